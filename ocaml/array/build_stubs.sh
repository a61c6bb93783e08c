#!/bin/sh
# Builds the Rust archive, and the bytecode stub library from it. Run by dune.
# Usage: build_stubs.sh OCAML_VERSION OCAML_WHERE SYSTEM CC [CFLAGS...]
set -eu
export OCAML_VERSION="$1" OCAML_WHERE_PATH="$2"
system=$3
shift 3

manifest=../../Cargo.toml
least=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' $manifest)
found=$(cargo --version 2>/dev/null | cut -d' ' -f2)
if [ "$(printf '%s\n' "$least" "${found:-0}" | sort -t. -k1,1n -k2,2n | head -n 1)" != "$least" ]; then
  echo "nx_array needs cargo $least or later (see https://rustup.rs), but found ${found:-none}." >&2
  exit 1
fi

# Dune neither scans nor wipes this folder, and under opam it is inside the build's own.
target=${DUNE_SOURCEROOT:-../..}/_cargo/ocaml-$OCAML_VERSION
if ! cargo build --quiet --release --locked --manifest-path $manifest --target-dir "$target" \
  --package nx-array-stubs; then
  echo "nx_array: cargo failed. If it could not download, run 'cargo fetch --locked' in the source first." >&2
  exit 1
fi
archive=$target/release/libnx_array_stubs.a

rm -f libnx_array_stubs.a
if [ "$system" = macosx ]; then
  cp "$archive" libnx_array_stubs.a
  "$@" -shared -undefined dynamic_lookup -o dllnx_array_stubs.so -Wl,-force_load,libnx_array_stubs.a
  exit
fi

# Two Rust archives in one program clash on Rust's runtime and on ocaml-interop. So link ours into
# one object, and make all but its nx_ symbols local. That also drops most of its size.
exports=$("${READELF:-readelf}" --syms --wide "$archive" 2>/dev/null |
  awk '$5 == "GLOBAL" && $7 != "UND" && $8 ~ /^nx_/ { print "--undefined=" $8 }')
# shellcheck disable=SC2086 # one argument for each export
"${LD:-ld}" -r --gc-sections --force-group-allocation $exports "$archive" -o nx_array_stubs.o
"${OBJCOPY:-objcopy}" -w --keep-global-symbol='nx_*' --strip-debug -R .llvmbc -R .llvmcmd nx_array_stubs.o
"${AR:-ar}" rcs libnx_array_stubs.a nx_array_stubs.o
"$@" -shared -o dllnx_array_stubs.so nx_array_stubs.o -lm -lpthread -ldl
rm nx_array_stubs.o
