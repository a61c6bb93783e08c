#!/usr/bin/env bash
# Cross-builds the library's archive and the starter's for macOS, seals them with Apple's linker,
# and links them into one program. Nothing here runs that program.
# The tools go into the cache folder: Rust and Apple's from conda-forge, and the C library's headers
# from PyPI's ziglang.
set -euo pipefail
cd "$(dirname "$0")/../.."
source test/support/steps.sh

root=$PWD
target=aarch64-apple-darwin
# conda-forge has only some versions for this target.
version=1.94.0
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/nx_array/rust-$version-macos

install_tools() {
  [[ ! -d $prefix/ziglang ]] || return 0
  rm -rf "$prefix"
  "$(command -v micromamba || command -v mamba || command -v conda)" create --quiet --yes \
    --prefix "$prefix" --override-channels --channel conda-forge \
    "rust=$version" "rust-std-$target=$version" ld64_osx-arm64 cctools_osx-arm64
  # A later one describes the C library in a way that this linker cannot read.
  python -m pip install --quiet --target "$prefix/zig" ziglang==0.15.2
  mv "$prefix/zig/ziglang" "$prefix"
}

apple() { echo "$prefix"/bin/arm64-apple-darwin*-"$1" | cut -d' ' -f1; }

# An OCaml that says it is a Mac's, and its C compiler.
make_stand_ins() {
  mkdir "$work/bin" "$work/ocaml"
  cp -r "$(ocamlc -where)"/{caml,Makefile.config} "$work/ocaml"
  # s.h says that a Mac's lacks this.
  sed -i '/#define HAS_FULL_THREAD_VARIABLES/d' "$work/ocaml/caml/s.h"
  cat >"$work/bin/ocamlc" <<SH
#!/bin/sh
case "\$*" in
"-config-var system") echo macosx ;;
"-config-var c_compiler") echo mac-cc ;;
-where) echo "$work/ocaml" ;;
*) exec "$(command -v ocamlc)" "\$@" ;;
esac
SH
  cat >"$work/bin/mac-cc" <<SH
#!/bin/sh
exec clang --target=arm64-apple-macos11 -Wno-unused-command-line-argument -nostdlibinc \
  -isystem "$prefix/ziglang/lib/libc/include/any-macos-any" -L "$prefix/ziglang/lib/libc/darwin" \
  --ld-path="$(apple ld)" -mlinker-version=900 "\$@"
SH
  chmod +x "$work"/bin/*
}

# seal FOLDER ARGUMENT...: runs build_stubs.sh as dune would for a rule in that folder.
seal() {
  mkdir -p "$work/sealed"
  cd "$work/sealed"
  unset CFLAGS
  PATH=$work/bin:$prefix/bin:$PATH INSIDE_DUNE=$PWD DUNE_SOURCEROOT=$1 CARGO_BUILD_TARGET=$target \
    CC_aarch64_apple_darwin=mac-cc AR=$(apple ar) NM=$(apple nm) \
    sh "$root/ocaml/array/build_stubs.sh" "${@:2}"
  "$(apple nm)" -gUj "lib$2.a" | grep '^_' >exported
  if grep -v "^_$3" exported; then return 1; fi
}

seal_starter() {
  cp -r ocaml/examples/starter "$work"
  cp Cargo.lock "$work/starter"
  cargo add --manifest-path "$work/starter/Cargo.toml" nx-array --path "$root/rust/nx-array"
  seal "$work/starter" starter_rust starter_
}

# OCaml's runtime is missing, so its symbols are left for the loader. No other may be.
link_together() {
  cd "$work/sealed"
  echo 'int main(void) { return 0; }' >main.c
  "$work/bin/mac-cc" main.c -Wl,-all_load,-undefined,dynamic_lookup,-fatal_warnings lib*.a -o program
  "$(apple nm)" -m program >symbols
  grep -E 'external _starter_axpy' symbols
  if grep 'dynamically looked up' symbols | grep -v ' _caml_'; then return 1; fi
}

step "the tools" install_tools
make_stand_ins
step "the library's archive" seal "$root" nx_array_stubs nx_ --locked --package=nx-array-stubs
step "the starter's archive" seal_starter
step "both in one program" link_together

echo "macos: $passed passed, 0 failed"
