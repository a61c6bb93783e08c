#!/usr/bin/env bash
# Whole models against ONNX Runtime and PyTorch. Pass --help for the options.
set -euo pipefail
cd "$(dirname "$0")/../../.."

if ! test/bench/peers-python -c 'import torch, transformers' 2>/dev/null; then
  echo "models: skipped, since PyTorch or transformers is missing: see docs/benchmarks.md." >&2
  exit
fi
ocaml/examples/models/build.sh
exec test/bench/peers-python test/bench/models/bench.py \
  ocaml/examples/models/_build/default/bench/ours.exe "$@"
