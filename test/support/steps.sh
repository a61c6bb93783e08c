# shellcheck shell=bash
# For a check that is a series of steps in the scratch folder $work. With KEEP=1 that is left behind.

work=$(mktemp -d)
trap '[[ -n ${KEEP:-} ]] && echo "Kept $work" || rm -rf "$work"' EXIT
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

# run_example SOURCE FOLDER CARGO_ADD_OPTION...: follows the README of the project in SOURCE, in a
# copy of it under FOLDER.
run_example() {
  mkdir -p "$2/_cargo"
  cp -r "$1" "$2"
  cd "$2/${1##*/}"
  ln -s ../_cargo _cargo # the examples share their compiled crates
  cargo add nx-array "${@:3}"
  dune test --root .
}
