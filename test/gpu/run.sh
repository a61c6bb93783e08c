#!/usr/bin/env bash
# Usage: run.sh [PART_OF_A_TEST'S_NAME]
# Runs the contract suite on GPU 0. NX_TEST_QUICK=1 takes a sample, for compute-sanitizer.
set -euo pipefail
cd "$(dirname "$0")/../.."

dune build test/gpu/contract.exe
NX_TEST_DEVICE=cuda exec _build/default/test/gpu/contract.exe "$@"
