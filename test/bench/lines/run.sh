#!/usr/bin/env bash
# Kernels along an axis in safe Rust, against the same with raw pointers. It is a project of its own.
set -euo pipefail
cd "$(dirname "$0")/../../.."
root=$PWD

dune build @install
mkdir -p _cargo/lines
cp -r test/bench/lines/project/. test/bench/kernels/timing.ml _cargo/lines
cargo add --quiet --manifest-path _cargo/lines/Cargo.toml nx-array --features num-complex \
  --path "$root/rust/nx-array"
exec test/toolchain/with-build dune exec --no-print-directory --root _cargo/lines ./bench.exe
