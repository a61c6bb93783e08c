#!/usr/bin/env bash
# Builds the examples and every kind of executable against the library, outside the checkout.
# Run it with `make test-install`. test/soak/install.sh does the installing itself, through opam.
set -euo pipefail
cd "$(dirname "$0")/../.."
source test/install/linking.sh

# refuses_cargo SCRIPT FOUND: a cargo that runs SCRIPT gets one sentence, which names FOUND.
refuses_cargo() {
  local least
  least=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
  mkdir -p "$work/fake"
  printf '#!/bin/sh\n%s\n' "$1" >"$work/fake/cargo"
  chmod +x "$work/fake/cargo"
  if PATH=$work/fake:$PATH dune build -p nx_array --cache disabled --build-dir "$work/refused" \
    ocaml/array/libnx_array_stubs.a 2>"$work/refusal"; then return 1; fi
  grep -F "cargo $least or later is needed (see https://rustup.rs), but found $2." "$work/refusal"
}

seal_with() {
  cd "$work/starter"
  NX_ARRAY_LIB=${OCAMLPATH%%:*}/nx_array LD=$1 dune build @default consumer/beside.exe
  [[ $(_build/default/consumer/beside.exe) == works ]]
}

# keeps_frame_pointers FLAGS WRAPPER: under an OCaml 5.3 that has them, rustc gets our flags beside
# the user's, through the user's own wrapper. The arguments name the variables that give those.
keeps_frame_pointers() {
  local script=$PWD/ocaml/array/build_stubs.sh real
  real=$(command -v ocamlc)
  cargo init --lib --vcs none --name tiny "$work/with $1"
  cd "$work/with $1"
  printf '[lib]\ncrate-type = ["staticlib"]\n' >>Cargo.toml
  echo '#[unsafe(no_mangle)] extern "C" fn tiny_nothing() {}' >src/lib.rs
  cat >ocamlc <<SH
#!/bin/sh
case "\$*" in
-version) echo 5.3.0 ;;
"-config-var with_frame_pointers") echo true ;;
*) exec "$real" "\$@" ;;
esac
SH
  cat >wrapper <<'SH'
#!/bin/sh
echo "$CFLAGS: $*" >>calls
exec "$@"
SH
  chmod +x ocamlc wrapper
  unset RUSTFLAGS CARGO_ENCODED_RUSTFLAGS RUSTC_WRAPPER
  env "$1=--cfg=users_own" "$2=$PWD/wrapper" PATH="$PWD:$PATH" INSIDE_DUNE="$PWD" \
    DUNE_SOURCEROOT="$PWD" sh "$script" tiny tiny_
  grep -e '-fno-omit-frame-pointer: .*opt-level=3.*--cfg=users_own.* -Cforce-frame-pointers=yes' calls
}

check_added_size() {
  cd "$work/starter/_build/default/consumer"
  strip -o "$work/bare" bare.exe
  strip -o "$work/with_package" with_package.exe
  echo $(($(wc -c <"$work/with_package") - $(wc -c <"$work/bare"))) >"$work/added"
  (($(cat "$work/added") < 12000000))
}

step "an old cargo is refused" refuses_cargo 'echo cargo 1.9.0' 1.9.0
step "a missing cargo is refused" refuses_cargo 'exit 127' none
host=$(rustc --print host-tuple | tr 'a-z-' 'A-Z_')
for flags in RUSTFLAGS CARGO_ENCODED_RUSTFLAGS "CARGO_TARGET_${host}_RUSTFLAGS"; do
  step "frame pointers, beside $flags" keeps_frame_pointers "$flags" RUSTC_WRAPPER
done
step "frame pointers, beside cargo's build settings" \
  keeps_frame_pointers CARGO_BUILD_RUSTFLAGS CARGO_BUILD_RUSTC_WRAPPER
step "a second Rust library, with fat LTO" build_neighbour
step "the starter" run_example ocaml/examples/starter "$work" --path "$PWD/rust/nx-array"
step "every link mode and the toplevel, beside the second library" link_every_way "$work/starter"
step "sealing, where ld is gold" seal_with ld.gold
step "sealing, where ld is lld" seal_with ld.lld
step "the matrixmultiply example" run_example ocaml/examples/matmul "$work" --path "$PWD/rust/nx-array"
step "the rustfft example" run_example ocaml/examples/fft "$work" --path "$PWD/rust/nx-array" \
  --features num-complex
step "the size of a stripped executable" check_added_size
echo "nx_array adds $(cat "$work/added") bytes to a stripped executable"

echo "install: $passed passed, 0 failed"
