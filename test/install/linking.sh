# shellcheck shell=bash
# Steps that link programs against an installed nx_array. They start in the checkout.
source test/support/steps.sh

build_neighbour() {
  cd test/install/neighbour
  cargo build --release --target-dir "$work/neighbour"
}

# link_every_way STARTER: in a copy of the starter that has been built.
link_every_way() {
  local program programs=(linked.exe linked.bc linked.bc.exe custom.bc beside.exe beside.bc.exe)
  cp -r test/install/consumer "$1"
  cd "$1"
  cp "$work/neighbour/release/libneighbour.a" consumer
  export NX_ARRAY_LIB=${OCAMLPATH%%:*}/nx_array
  dune build @default "${programs[@]/#/consumer/}"
  for program in "${programs[@]}"; do
    [[ $(CAML_LD_LIBRARY_PATH=$PWD/_build/default:$CAML_LD_LIBRARY_PATH \
      "_build/default/consumer/$program") == works ]]
  done
  # The script loads what `#require` would, since findlib may be absent.
  grep -E '^archive\(byte,toploop\) = ".* top/nx_array_top.cma"' "$NX_ARRAY_LIB/META"
  ocaml -noinit <consumer/toplevel.txt | tee "$work/toplevel"
  grep -F 61.5 "$work/toplevel"
}
