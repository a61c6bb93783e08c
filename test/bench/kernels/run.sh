#!/usr/bin/env bash
# The kernel language against memmove, Ops, NumPy and hand-written C.
# With the argument cuda, it times the maps with reductions on a GPU.
set -euo pipefail
cd "$(dirname "$0")/../../.."

python=${NX_ARRAY_BENCH_PYTHON:-${XDG_CACHE_HOME:-$HOME/.cache}/nx_array/peers/bin/python}
[ -n "${NX_ARRAY_BENCH_PYTHON:-}" ] || [ -x "$python" ] || python=python3
peer=("$python" -B test/bench/kernels/numpy_peer.py)
if ! "$python" -c 'import numpy' 2>/dev/null; then
  echo "There is no NumPy in $python, so its row is left out." >&2
  peer=()
fi

export OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
dune build --profile release test/bench/kernels/bench.exe
[ $# -eq 0 ] || peer=("$@")
exec _build/default/test/bench/kernels/bench.exe ${peer[@]+"${peer[@]}"}
