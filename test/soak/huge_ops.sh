#!/bin/sh
# Runs the built-in kernels on arrays of more than 2^31 elements.
set -eu
dune exec test/ops/huge.exe
