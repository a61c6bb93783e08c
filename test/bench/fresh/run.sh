#!/usr/bin/env bash
# Fresh outputs beside ~out, with OCaml data of the program's own; and on Linux, the memory that
# they take. It needs 3 GiB.
set -euo pipefail
cd "$(dirname "$0")/../../.."
dune build --profile release test/bench/fresh/{bench,resident}.exe
for megabytes in 50 1000; do
  for domains in 1 4; do _build/default/test/bench/fresh/bench.exe $megabytes $domains; done
done
[ -r /proc/self/status ] || exit 0
resident=_build/default/test/bench/fresh/resident.exe
$resident small
$resident worker
for domains in 1 2 4; do $resident mixed 10 $domains; done
