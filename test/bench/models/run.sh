#!/usr/bin/env bash
# Whole models against ONNX Runtime and PyTorch. Pass --help for the options.
set -euo pipefail
cd "$(dirname "$0")/../../.."

ocaml/examples/models/build.sh
exec test/bench/peers-python test/bench/models/bench.py \
  ocaml/examples/models/_build/default/bench/ours.exe "$@"
