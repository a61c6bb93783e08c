#!/bin/sh
# Builds the library in this checkout, and then this project against it, into ./_build.
set -eu
cd "$(dirname "$0")/../../.."
test/toolchain/with-ocaml sh -c 'dune build @install &&
  test/toolchain/with-build dune build --root ocaml/examples/models --no-print-directory' >&2
