#!/bin/sh
# Streams 1 GB and then 10 GB in the same memory. It needs 15 GB free in $TMPDIR.
set -eu
for gigabytes in 1 10; do
  dune exec test/dispatch/large.exe "$gigabytes"
done
