#!/usr/bin/env bash
# The host's kernels against memmove, NumPy, PyTorch and JAX. Pass --help for the options.
set -euo pipefail
cd "$(dirname "$0")/../../.."

dune build --profile release test/bench/host/ours.exe
exec test/bench/peers-python test/bench/host/bench.py "$@"
