#!/usr/bin/env bash
# Maths, reductions, scans and row kernels against the best peer. Pass --help for the options.
set -euo pipefail
cd "$(dirname "$0")/../../.."

dune build --profile release test/bench/compute/ours.exe
exec test/bench/peers-python test/bench/compute/bench.py _build/default/test/bench/compute/ours.exe "$@"
