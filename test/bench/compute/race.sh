#!/usr/bin/env bash
# Usage: race.sh SCRIPT [ARGUMENT...]
# Builds our side, and runs one of this folder's scripts against it.
set -euo pipefail
cd "$(dirname "$0")/../../.."

dune build test/bench/compute/ours.exe
# OpenBLAS reads these as NumPy is imported. Its idle threads would spin into the next turn.
[[ " $* " == *[\ =]all\ * ]] || export OPENBLAS_NUM_THREADS=1
export OPENBLAS_THREAD_TIMEOUT=22
exec test/bench/peers-python "test/bench/compute/$1" _build/default/test/bench/compute/ours.exe "${@:2}"
