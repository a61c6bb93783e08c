#!/usr/bin/env bash
# Fresh outputs beside ~out, with OCaml data of the program's own. It needs 3 GiB of memory.
set -euo pipefail
cd "$(dirname "$0")/../../.."
dune build --profile release test/bench/fresh/bench.exe
for megabytes in 50 1000; do
  for domains in 1 4; do _build/default/test/bench/fresh/bench.exe $megabytes $domains; done
done
