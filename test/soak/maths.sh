#!/usr/bin/env bash
# Derives the maths coefficients again, and tries every float32 and many float64s in each function.
set -euo pipefail
cd "$(dirname "$0")/../.."
python rust/ops/derive_coefficients.py | diff - rust/ops/src/maths/coefficients.rs
cargo run --quiet --release --locked --package nx-array-cpu --example every_float32
dune build test/oracles/ops_driver/ops_driver.exe
python test/oracles/maths.py 1 100000
