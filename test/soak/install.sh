#!/usr/bin/env bash
# Installs the working tree as docs/install.md says, from the release archive and from a git URL,
# in a private opam root, and builds the starter against each.
set -euo pipefail
cd "$(dirname "$0")/../.."
source test/install/linking.sh
source test/install/opam.sh

command -v opam >/dev/null || {
  echo "The install check needs opam (https://opam.ocaml.org)." >&2
  exit 1
}
checkout=$work/checkout
archive=$work/nx_array-$(sed -n 's/^(version \(.*\))/\1/p' dune-project)
export DUNE_CACHE=disabled

commit_working_tree() {
  mkdir "$checkout"
  git ls-files -z --cached --others --exclude-standard |
    tar -c --null --files-from - --ignore-failed-read | tar -x -C "$checkout"
  cd "$checkout"
  git init --quiet
  git add --all
  git -c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false commit -qm Snapshot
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
  CARGO_HOME=$work/empty-cargo-home opam install --with-test .
}

install_git() {
  cargo fetch --locked --manifest-path "$checkout/Cargo.toml"
  LD=ld.lld opam pin add nx_array "git+file://$checkout"
}

in_switch() {
  eval "$(opam env --shell=bash)"
  "$@"
}

step "a commit of the working tree" commit_working_tree
step "make dist" unpack_archive
step "a second Rust library, with fat LTO" build_neighbour
use_opam_root "$work/opam"
step "opam's sandbox is on" init_opam

export OPAMSWITCH=archive
opam switch create "$OPAMSWITCH" --empty >/dev/null
step "cold install from the archive, with its tests, no network and an empty cargo home" install_archive
step "the starter, against the archive" \
  in_switch run_example ocaml/examples/starter "$work/archive" --path "$archive/rust/nx-array"
step "every link mode and the toplevel" in_switch link_every_way "$work/archive/starter"

export OPAMSWITCH=git
opam switch create "$OPAMSWITCH" --empty >/dev/null
step "cold install from a git URL, sealed by lld" install_git
export CARGO_PROFILE_RELEASE_LTO=fat
step "the starter, against the git URL, with fat LTO" \
  in_switch run_example ocaml/examples/starter "$work/git" --git "file://$checkout"
step "every link mode and the toplevel, with fat LTO" in_switch link_every_way "$work/git/starter"

unset CARGO_PROFILE_RELEASE_LTO
step "cargo package --workspace" package_crates

echo "install: $passed passed, 0 failed"
