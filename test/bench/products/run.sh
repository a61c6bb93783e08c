#!/usr/bin/env bash
# Usage: run.sh [THREADS | cuda]
# Matrix products against PyPI's NumPy, which has OpenBLAS, or against PyTorch on a GPU, and against
# the time to read the weights.
set -euo pipefail
cd "$(dirname "$0")/../../.."

dune build test/bench/products/bench.exe
bench=_build/default/test/bench/products/bench.exe
[ "${1:-}" != cuda ] || exec $bench cuda test/bench/peers-python test/bench/products/pytorch_peer.py

unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE
export NX_ARRAY_THREADS=${1:-1} OPENBLAS_NUM_THREADS=${1:-1}
exec $bench python -B test/bench/products/numpy_peer.py
