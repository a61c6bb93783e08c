#!/usr/bin/env bash
# Checks that programs written against each release work with today's library.
# Run it with `make test-released`.
set -euo pipefail
cd "$(dirname "$0")/../.."
source test/support/steps.sh

releases=(478636a)

unpack() {
  git cat-file -e "$1^{commit}" || {
    echo "This clone lacks commit $1. If it is shallow, run 'git fetch --unshallow'."
    return 1
  }
  mkdir "$old"
  git archive "$1" | tar -x -C "$old"
}

# start_project FOLDER...: a project of these folders of the release, and nothing else of it.
start_project() {
  project=$(mktemp -d -p "$work")
  (cd "$old" && cp -r --parents "$@" "$project")
  echo '(lang dune 3.22)' >"$project/dune-project"
  cd "$project"
}

examples() {
  start_project ocaml/examples test/support
  rm -r ocaml/examples/{starter,matmul}
  dune build @default @runtest
  dune exec ocaml/examples/convert.exe -- --dtype float16 --output converted.safetensors
  [[ -s converted.safetensors ]]
}

# The C suite compiles against today's headers. The other calls kernels of the released crate.
# These paths are the release's own, and not those of today's test/.
suites() {
  start_project test/support test/door test/crate
  # In a workspace of its own. Cargo would take the members of the release's for today's, since they
  # have the same relative paths, and the two share what is built.
  cp -r "$old/rust/nx-array/examples/kernels" src
  cp "$old/Cargo.lock" .
  cat >Cargo.toml <<TOML
[package]
name = "kernels"
edition = "2024"
autobins = false

[lib]
path = "src/main.rs"
crate-type = ["staticlib"]

[dependencies]
nx-array.path = "$old/rust/nx-array"
nx-array-loops.path = "$old/rust/loops"
ocaml-interop = { version = "0.12", features = ["no-caml-startup"] }
TOML
  cargo build --release --target-dir "$work/kernels"
  cp "$work/kernels/release/libkernels.a" test/crate/kernels
  echo '(library (name rust_kernels) (modes native) (no_dynlink) (libraries nx_array)
          (foreign_archives kernels))' >test/crate/kernels/dune
  # One case wants a kernel to take all of Dtype.all. An old kernel declines the newer dtypes.
  sed -i 's/^    N.Dtype.all;$/    (List.take 21 N.Dtype.all);/' test/crate/crate.ml
  dune exec test/crate/crate.exe
  for suite in admission loops runtime; do dune exec "test/door/test_$suite.exe"; done
}

for release in "${releases[@]}"; do
  old=$work/$release
  step "$release: its source" unpack "$release"
  step "$release: its interfaces" python test/released/interfaces.py "$old"
  step "$release: its examples" examples
  for example in starter matmul; do
    step "$release: its $example, with its crate" \
      run_example "$old/ocaml/examples/$example" "$old-examples" --path "$old/rust/nx-array"
  done
  step "$release: its suites for C kernels and for its crate" suites
  step "$release: the programs in its docs" python test/docs/run.py --release "$old"
done

echo "released: $passed passed, 0 failed"
