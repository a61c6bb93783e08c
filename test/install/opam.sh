# shellcheck shell=bash
# A private opam root, with its sandbox on, that needs no package repository.

# stand_in REPOSITORY NAME VERSION [FIELDS]: an empty package, for a tool that is on PATH.
stand_in() {
  mkdir -p "$1/packages/$2/$2.$3"
  printf 'opam-version: "2.0"\n%s\n' "${4:-}" >"$1/packages/$2/$2.$3/opam"
}

# use_opam_root FOLDER: for the rest of this shell.
use_opam_root() {
  # With these set, opam would take the user's own switch, and so the compiler, off PATH.
  unset OPAMSWITCH OPAM_SWITCH_PREFIX OPAM_LAST_ENV
  export OPAMROOT=$1 OPAMYES=1 OPAMROOTISOK=1 OPAMNODEPEXTS=1 OPAMCOLOR=never
}

init_opam() {
  local repository=$OPAMROOT-repository name
  stand_in "$repository" ocaml "$(ocamlc -version)" \
    'setenv: [[OCAMLPATH += "%{lib}%"] [CAML_LD_LIBRARY_PATH += "%{stublibs}%"]]'
  # Not `dune --version`, which is "n/a" in conda-forge's build.
  stand_in "$repository" dune "$(sed -n 's/^(lang dune \(.*\))/\1/p' dune-project)"
  for name in base-threads base-unix conf-rust-2024; do stand_in "$repository" "$name" 1; done
  echo 'opam-version: "2.0"' >"$repository/repo"
  opam init --bare --no-setup --no-opamrc local "$repository"

  # opam turns its sandbox off when that does not work.
  opam option --global wrap-build-commands | grep sandbox.sh
}
