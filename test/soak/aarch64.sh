#!/bin/sh
# Runs the tests of the OCaml-free crates on an emulated AArch64, so that the NEON kernels run.
# Arguments go to `cargo test`. Rust for that target comes from conda-forge, into the cache folder.
set -eu
target=aarch64-unknown-linux-gnu
version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/nx_array/rust-$version-aarch64

fail() {
  echo "$1" >&2
  exit 1
}

for program in aarch64-linux-gnu-gcc qemu-aarch64; do
  command -v "$program" >/dev/null ||
    fail "$program is missing. On Debian: apt-get install gcc-aarch64-linux-gnu qemu-user"
done
if [ ! -d "$prefix/lib/rustlib/$target" ]; then
  conda=$(command -v micromamba || command -v mamba || command -v conda) ||
    fail "Rust for $target is installed with micromamba: see https://mamba.readthedocs.io."
  rm -rf "$prefix"
  "$conda" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
    "rust=$version" "rust-std-$target=$version"
fi

export PATH="$prefix/bin:$PATH" CARGO_TARGET_DIR=_cargo/aarch64
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu"
# A dependency's build script must not take the host's compiler, or its flags.
export CC_aarch64_unknown_linux_gnu=aarch64-linux-gnu-gcc
unset CFLAGS

# The compiler vectorises the kernels only with these settings.
for package in nx-array-loops nx-array-cpu; do
  for setting in opt-level=3 debug-assertions=false overflow-checks=false; do
    set -- --config "profile.dev.package.$package.$setting" "$@"
  done
done
cargo test --locked --no-fail-fast --target "$target" --tests \
  --package nx-array-core --package nx-array-loops --package nx-array-cpu "$@"
