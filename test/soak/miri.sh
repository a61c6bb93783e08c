#!/usr/bin/env bash
# Runs under Miri the crates that have no statics: core's tests, and the loops and the definitions
# through the host's kernels. It needs `rustup toolchain install nightly --component miri,rust-src`.
set -euo pipefail
cd "$(dirname "$0")/../.."
if ! cargo +nightly miri --version >/dev/null 2>&1; then
  echo "miri: skipped, since there is no nightly Rust with Miri"
  exit
fi

# Addresses cross as integers in the C interface, so provenance cannot be strict. Sub-byte elements
# are loaded atomically even from read-only bytes, which Rust allows and only Tree Borrows models.
export MIRIFLAGS='-Zmiri-permissive-provenance -Zmiri-tree-borrows' CARGO_TARGET_DIR=target/miri
miri() { cargo +nightly miri test --locked "$@"; }
miri --package nx-array-core --test subbyte
miri --package nx-array-cpu --test small
if [[ $(uname -m) == x86_64 ]]; then
  # Miri lacks the instruction that rounds to float16, which the two skipped tests reach.
  RUSTFLAGS='-C target-feature=+avx2,+f16c,+fma,+popcnt' miri --package nx-array-cpu --test small -- \
    --skip each_dtype --skip each_operation
fi
