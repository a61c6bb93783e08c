#!/bin/sh
# The example models against transformers, on the published weights (360 MB, downloaded once).
# docs/benchmarks.md says how to install it.
set -eu
cd "$(dirname "$0")/../.."
ocaml/examples/models/build.sh
test/bench/peers-python test/models/published.py
