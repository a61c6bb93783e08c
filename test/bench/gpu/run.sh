#!/usr/bin/env bash
# The GPU's kernels and transfers against PyTorch and a device copy. Pass --help for the options.
set -euo pipefail
cd "$(dirname "$0")/../../.."

dune build --profile release test/bench/gpu/ours.exe
exec test/bench/peers-python test/bench/gpu/bench.py _build/default/test/bench/gpu/ours.exe "$@"
