#!/usr/bin/env bash
# Streams and files, against NumPy and safetensors. It needs 5 GB in $TMPDIR, and as much memory.
# The arguments, if any, pick among: overlap, queue, strided, convert, files, checkpoints.
set -euo pipefail
cd "$(dirname "$0")/../../.."

dune build --profile release test/bench/streams/ours.exe
exec python -B test/bench/streams/bench.py "$@"
