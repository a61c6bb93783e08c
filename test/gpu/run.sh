#!/usr/bin/env bash
# Usage: run.sh (cuda | simulated) [PART_OF_A_TEST'S_NAME]
# Runs the contract suite on a GPU. NX_TEST_QUICK=1 takes a sample, for compute-sanitizer.
set -euo pipefail
cd "$(dirname "$0")/../.."
export NX_TEST_DEVICE=$1
shift

dune build test/gpu/contract.exe
suite=_build/default/test/gpu/contract.exe
if [[ $NX_TEST_DEVICE == cuda && $# == 0 ]]; then
  dune build test/dlpack/bridge.so
  test/bench/peers-python test/oracles/dlpack.py cuda
fi
[[ $NX_TEST_DEVICE == simulated && $# == 0 ]] || exec "$suite" "$@"

# The simulated GPU spends its time compiling, on one core. So each core takes a share of the cases.
shares=$(getconf _NPROCESSORS_ONLN)
seq 0 $((shares - 1)) | xargs -P "$shares" -I {} env "NX_TEST_SHARE={}/$shares" "$suite"
