#!/bin/sh
# Changes indices, masks and elements during the calls that read them, under valgrind.
set -eu
dune build test/ops/test_racing_indices.exe
# The flags are those of stress.sh, for its reasons.
valgrind --quiet --fair-sched=yes --max-stackframe=131072 --undef-value-errors=no \
  --error-exitcode=1 _build/default/test/ops/test_racing_indices.exe
