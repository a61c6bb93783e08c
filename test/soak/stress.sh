#!/usr/bin/env bash
# Usage: stress.sh [SECONDS [SEED]]
# Runs the stress test for ten minutes each: as it is, on OCaml's debug runtime, and under valgrind.
set -euo pipefail
cd "$(dirname "$0")/../.."
seconds=${1:-600}
seed=${2:-$RANDOM}
if ! command -v valgrind >/dev/null; then
  echo "stress.sh needs valgrind." >&2
  exit 1
fi
dune build test/stress/stress.exe test/stress/stress_debug.exe
built=_build/default/test/stress

echo "-- plain"
MALLOC_PERTURB_=165 $built/stress.exe "$seconds" "$seed"
echo "-- debug runtime"
MALLOC_PERTURB_=165 OCAMLRUNPARAM=v=0 $built/stress_debug.exe "$seconds" "$seed"
echo "-- valgrind"
# With no timer: when a signal interrupts a wait, valgrind takes glibc's live stack frame for a dead
# one. And a store of 4 bits rightly reads the other 4, which a fresh array leaves undefined.
# The small frame limit lets it tell a switch to one of OCaml's stacks from a call. It would still
# mistake a switch to a stack that lies just above a thread's own, and then call that one's header
# dead. Thread-local storage is at the top of each thread's stack, so more of it keeps them apart.
export GLIBC_TUNABLES=glibc.rtld.optional_static_tls=262144
NX_STRESS_NO_TIDY=1 valgrind --quiet --fair-sched=yes --max-stackframe=131072 \
  --undef-value-errors=no --error-exitcode=1 --exit-on-first-error=yes $built/stress.exe "$seconds" "$seed" 0
