#!/usr/bin/env bash
# The oracles of maths, statistics, row kernels and indexing, with PyTorch's results as their references,
# and DLPack with its tensors.
# docs/benchmarks.md says how to install it.
set -euo pipefail
cd "$(dirname "$0")/../.."
dune build test/oracles/ops_driver/ops_driver.exe test/dlpack/bridge.so
for oracle in maths reductions indexing; do
  NX_TEST_ORACLE=pytorch test/bench/peers-python test/oracles/$oracle.py 2
done
test/bench/peers-python test/oracles/dlpack.py cpu
