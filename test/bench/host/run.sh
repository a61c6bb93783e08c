#!/usr/bin/env bash
# The host's kernels against memmove, NumPy, PyTorch and JAX. Pass --help for the options.
set -euo pipefail
cd "$(dirname "$0")/../../.."

python=${NX_ARRAY_BENCH_PYTHON:-${XDG_CACHE_HOME:-$HOME/.cache}/nx_array/peers/bin/python}
[ -n "${NX_ARRAY_BENCH_PYTHON:-}" ] || [ -x "$python" ] || python=python3
if ! "$python" -c 'import ml_dtypes, numpy' 2>/dev/null; then
  echo "The benchmark needs NumPy and ml_dtypes in $python: see docs/benchmarks.md." >&2
  exit 1
fi

env -u CARGO_INCREMENTAL dune build --profile release test/bench/host/ours.exe
# The peers choose their own instruction sets.
exec env -u OPENBLAS_CORETYPE "$python" -B test/bench/host/bench.py "$@"
