#!/usr/bin/env bash
# Matrix products against PyPI's NumPy, which has OpenBLAS, and against the time to read the weights.
set -euo pipefail
cd "$(dirname "$0")/../../.."

unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE
export NX_ARRAY_THREADS=${1:-1} OPENBLAS_NUM_THREADS=${1:-1}
dune build test/bench/products/bench.exe
exec _build/default/test/bench/products/bench.exe python -B test/bench/kernels/numpy_peer.py
