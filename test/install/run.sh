#!/usr/bin/env bash
# Installs the working tree as docs/install.md says, from the release archive and from a git URL,
# and builds the starter against each, outside the checkout. Run it with `make test-install`.
# With KEEP=1 it leaves its folder behind.
set -euo pipefail
cd "$(dirname "$0")/../.."
source test/install/opam.sh

command -v opam >/dev/null || {
  echo "The install check needs opam (https://opam.ocaml.org)." >&2
  exit 1
}
work=$(mktemp -d)
trap '[[ -n ${KEEP:-} ]] && echo "Kept $work" || rm -rf "$work"' EXIT
checkout=$work/checkout
archive=$work/nx_array-$(sed -n 's/^(version \(.*\))/\1/p' dune-project)
export DUNE_CACHE=disabled
passed=0

# step TITLE COMMAND...: shows what the command printed only if it fails.
step() {
  local start=$SECONDS status
  set +e
  (
    set -ex
    "${@:2}"
  ) >"$work/log" 2>&1
  status=$?
  set -e
  if ((status != 0)); then
    cat "$work/log"
    echo "FAILED: $1"
    exit 1
  fi
  passed=$((passed + 1))
  echo "ok: $1 ($((SECONDS - start)) s)"
}

commit_working_tree() {
  mkdir "$checkout"
  git ls-files -z --cached --others --exclude-standard |
    tar -c --null --files-from - --ignore-failed-read | tar -x -C "$checkout"
  cd "$checkout"
  git init --quiet
  git add --all
  git -c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false commit -qm Snapshot
}

# refuses_cargo SCRIPT FOUND: a cargo that runs SCRIPT gets one sentence, which names FOUND.
refuses_cargo() {
  local least
  least=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
  mkdir -p "$work/fake"
  printf '#!/bin/sh\n%s\n' "$1" >"$work/fake/cargo"
  chmod +x "$work/fake/cargo"
  cd "$checkout"
  if PATH=$work/fake:$PATH dune build -p nx_array 2>"$work/refusal"; then return 1; fi
  grep -F "cargo $least or later is needed (see https://rustup.rs), but found $2." "$work/refusal"
}

package_crates() {
  cd "$checkout"
  CARGO_PROFILE_DEV_OPT_LEVEL=0 cargo package --workspace --locked --target-dir "$work/packaged"
  ls "$work"/packaged/package/nx-array-[0-9]*.crate
}

unpack_archive() {
  make -C "$checkout" dist
  tar -x -z -f "$checkout/_dist/${archive##*/}.tar.gz" -C "$work"
}

# opam's sandbox has no network.
install_archive() {
  cd "$archive"
  mkdir "$work/empty-cargo-home"
  CARGO_HOME=$work/empty-cargo-home opam install .
}

install_git() {
  cargo fetch --locked --manifest-path "$checkout/Cargo.toml"
  opam pin add nx_array "git+file://$checkout"
}

# run_example NAME CARGO_ADD_OPTION...: follows the example's README, in $work/$OPAMSWITCH/NAME.
run_example() {
  mkdir -p "$work/$OPAMSWITCH/_cargo"
  cd "$work/$OPAMSWITCH"
  cp -r "$checkout/ocaml/examples/$1" .
  cd "$1"
  ln -s ../_cargo _cargo # the examples share their compiled crates
  cargo add nx-array "${@:2}"
  opam exec -- dune test
}

build_neighbour() {
  cd "$checkout/test/install/neighbour"
  cargo build --release --target-dir "$work/neighbour"
}

link_every_way() {
  local program programs=(linked.exe linked.bc linked.bc.exe custom.bc beside.exe beside.bc.exe)
  cd "$work/$OPAMSWITCH/starter"
  cp -r "$checkout/test/install/consumer" .
  cp "$work/neighbour/release/libneighbour.a" consumer
  eval "$(opam env --shell=bash)"
  dune build @default "${programs[@]/#/consumer/}"
  for program in "${programs[@]}"; do
    [[ $(CAML_LD_LIBRARY_PATH=$PWD/_build/default:$CAML_LD_LIBRARY_PATH \
      "_build/default/consumer/$program") == works ]]
  done
  ocaml -noinit <consumer/toplevel.txt | tee "$work/toplevel"
  grep -F 61.5 "$work/toplevel"
}

check_added_size() {
  cd "$work/$OPAMSWITCH/starter/_build/default/consumer"
  strip -o "$work/bare" bare.exe
  strip -o "$work/with_package" with_package.exe
  echo $(($(wc -c <"$work/with_package") - $(wc -c <"$work/bare"))) >"$work/added"
  (($(cat "$work/added") < 10000000))
}

step "a commit of the working tree" commit_working_tree
step "an old cargo is refused" refuses_cargo 'echo cargo 1.9.0' 1.9.0
step "a missing cargo is refused" refuses_cargo 'exit 127' none
step "make dist" unpack_archive
step "a second Rust library, with fat LTO" build_neighbour
use_opam_root "$work/opam"
step "opam's sandbox is on" init_opam

export OPAMSWITCH=archive
opam switch create "$OPAMSWITCH" --empty >/dev/null
step "cold install from the archive, with no network and an empty cargo home" install_archive
step "the starter, against the archive" run_example starter --path "$archive/rust/nx-array"
step "every link mode and the toplevel, beside the second library" link_every_way
step "the matrixmultiply example" run_example matmul --path "$archive/rust/nx-array"
step "the size of a stripped executable" check_added_size
echo "nx_array adds $(cat "$work/added") bytes to a stripped executable"

export OPAMSWITCH=git
opam switch create "$OPAMSWITCH" --empty >/dev/null
step "cold install from a git URL" install_git
export CARGO_PROFILE_RELEASE_LTO=fat
step "the starter, against the git URL, with fat LTO" run_example starter --git "file://$checkout"
step "every link mode and the toplevel, with fat LTO" link_every_way

unset CARGO_PROFILE_RELEASE_LTO
step "cargo package --workspace" package_crates

echo "install: $passed passed, 0 failed"
