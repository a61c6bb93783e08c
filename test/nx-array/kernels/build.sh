#!/bin/sh
# Builds the crate's example kernels with cargo alone, so that their archive is not sealed.
# Usage: build.sh OCAML_VERSION OCAML_WHERE_PATH
set -eu
export OCAML_VERSION="$1" OCAML_WHERE_PATH="$2"
target=$DUNE_SOURCEROOT/_cargo/ocaml-$OCAML_VERSION
# As docs/install.md asks of such a build.
[ "${OCAML_VERSION%.*}" != 5.3 ] || export RUSTFLAGS="${RUSTFLAGS:-} -Cforce-frame-pointers=yes"
cargo build --quiet --release --locked --manifest-path ../../../Cargo.toml --target-dir "$target" \
  --package nx-array --example kernels
cp "$target/release/examples/libkernels.a" .
