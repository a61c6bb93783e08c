#!/bin/sh
# Converts two published checkpoints (360 MB, downloaded once), and checks every bit of the results.
set -eu
for repository in sentence-transformers/all-MiniLM-L6-v2 HuggingFaceTB/SmolLM2-135M-Instruct; do
  model=$(python -c 'import sys, huggingface_hub
print(huggingface_hub.hf_hub_download(sys.argv[1], "model.safetensors"))' "$repository")
  python test/oracles/convert.py "$model" bfloat16 float8_e4m3fn
done
