#!/bin/sh
# Turns a Rust staticlib into what dune's (foreign_archives NAME) expects: libNAME.a and dllNAME.so.
# It builds nx_array's own stubs, and is installed for other libraries' kernels.
#
# Usage, in a dune rule that has (sandbox none): build_stubs.sh NAME PREFIX [CARGO_OPTION...]
#
# NAME is the crate's library name. Only the symbols that start with PREFIX are exported. Cargo runs
# in the rule's source folder, so that relative paths and Cargo.lock work as they do by hand.
set -eu
least_cargo=1.89

fail() {
  echo "nx_array: $1" >&2
  exit 1
}

[ $# -ge 2 ] || fail "usage: build_stubs.sh NAME PREFIX [CARGO_OPTION...]"
name=$1 prefix=$2
shift 2

found=$(cargo --version 2>/dev/null | cut -d' ' -f2)
oldest=$(printf '%s\n' $least_cargo "${found:-0}" | sort -t. -k1,1n -k2,2n | head -n 1)
[ "$oldest" = $least_cargo ] ||
  fail "cargo $least_cargo or later is needed (see https://rustup.rs), but found ${found:-none}."

here=$(pwd -P)
context=$(cd "${INSIDE_DUNE:-/}" && pwd -P)
case $here/ in
"$context"/*) source=$DUNE_SOURCEROOT${here#"$context"} ;;
*) fail "build_stubs.sh must run in a dune rule that has (deps (sandbox none))." ;;
esac

OCAML_VERSION=$(ocamlc -version) OCAML_WHERE_PATH=$(ocamlc -where)
export OCAML_VERSION OCAML_WHERE_PATH
# Dune neither scans nor wipes this folder, and under opam it is inside the build's own.
target=$DUNE_SOURCEROOT/_cargo/ocaml-$OCAML_VERSION
object=$name.sealed.o profile=release

# When an OCaml 5.3 with frame pointers grows a stack, it follows them through native frames too,
# and crashes on a frame that has none. OCaml 5.4 no longer reads those frames.
# The flag goes in a wrapper of rustc. Cargo heeds only one source of rustflags, so ours would hide
# the user's, or be hidden by them.
if [ "${OCAML_VERSION%.*}" = 5.3 ] && [ "$(ocamlc -config-var with_frame_pointers)" = true ]; then
  cat >"$object.rustc" <<'SH'
#!/bin/sh
exec ${USERS_RUSTC_WRAPPER:+"$USERS_RUSTC_WRAPPER"} "$@" -Cforce-frame-pointers=yes
SH
  chmod +x "$object.rustc"
  export USERS_RUSTC_WRAPPER="${RUSTC_WRAPPER-${CARGO_BUILD_RUSTC_WRAPPER:-}}"
  export RUSTC_WRAPPER="$here/$object.rustc"
  export CFLAGS="${CFLAGS:-} -fno-omit-frame-pointer" CXXFLAGS="${CXXFLAGS:-} -fno-omit-frame-pointer"
  # Cargo would reuse crates that were compiled without the wrapper, but not from another profile.
  profile=frame-pointers
  set -- --config "profile.$profile.inherits='release'" "$@"
fi

(
  cd "$source"
  cargo build --quiet --profile $profile --target-dir "$target" "$@" && exit
  cargo tree --quiet --offline "$@" >/dev/null 2>&1 ||
    fail "cargo lacks some crates. If it cannot download them (opam's sandbox has no network), run 'cargo fetch' in the source first."
  fail "cargo failed: see above."
)
archive=$target/${CARGO_BUILD_TARGET:+$CARGO_BUILD_TARGET/}$profile/lib$name.a
[ -f "$archive" ] || fail "cargo made no $archive. The crate must be named $name, with crate-type = [\"staticlib\"]."

# Two Rust archives in one program clash on Rust's runtime and on ocaml-interop. So this one is
# sealed: linked into a single object, in which all but its exports are local.
cc=$(ocamlc -config-var c_compiler)
require_exports() {
  [ -n "$exports" ] || fail "the crate $name exports no function whose name starts with $prefix."
}

# shellcheck disable=SC2086 # one argument for each export
seal_elf() {
  symbols() { "${READELF:-readelf}" --syms --wide "$1" 2>/dev/null; }
  exports=$(symbols "$archive" |
    awk -v prefix="$prefix" '$5 == "GLOBAL" && $7 != "UND" && index($8, prefix) == 1 { print "--undefined=" $8 }')
  require_exports
  ld=${LD:-ld}
  # gold cannot drop unused code from an object. The binutils that have it have ld.bfd too.
  case $($ld --version) in "GNU gold"*) ld=${ld%.gold}.bfd ;; esac
  # lld learns the processor only from an object that is in no archive.
  $cc -x c -c /dev/null -o "$object.empty"
  $ld -r --gc-sections $exports "$object.empty" "$archive" -o "$object"
  # ld keeps the imports of the code that it dropped, and makes the weak ones strong. Another archive's
  # optional use of a recent libc function would then fail to link, so remove the unused imports.
  # Remove the section groups too, or the final link would swap ours for another archive's.
  # The list starts with a comment, since objcopy fails on an empty file, and does not say why.
  symbols "$object" | awk 'BEGIN { print "#" } $7 == "UND" && $8 { print $8 }' >"$object.symbols"
  "${OBJCOPY:-objcopy}" -w --keep-global-symbol="$prefix*" --strip-unneeded-symbols="$object.symbols" \
    --strip-debug -R .group -R .llvmbc -R .llvmcmd "$object"
  "${AR:-ar}" rcsD "lib$name.a" "$object"
  $cc -shared -o "dll$name.so" "$object" -lm -lpthread -ldl
}

# shellcheck disable=SC2086 # one argument for each export
seal_mach_o() {
  # nm may complain of the bitcode in Rust's own libraries, which have no export of ours.
  "${NM:-nm}" -gUj "$archive" 2>/dev/null | awk -v prefix="_$prefix" 'index($0, prefix) == 1' >"$object.symbols"
  exports=$(sed 's/^/-Wl,-u,/' "$object.symbols")
  require_exports
  $cc -r -nostdlib -Wl,-S "-Wl,-exported_symbols_list,$object.symbols" $exports "$archive" -o "$object"
  "${AR:-ar}" rcs "lib$name.a" "$object"
  $cc -shared -Wl,-undefined,dynamic_lookup,-dead_strip -o "dll$name.so" "$object"
}

rm -f "lib$name.a"
case $(ocamlc -config-var system) in
macosx) seal_mach_o ;;
*) seal_elf ;;
esac
rm "$object" "$object".*
