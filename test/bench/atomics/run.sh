#!/usr/bin/env bash
# Atomics beside the standard library's, the pauses that calls cause other domains, and Ctrl-C.
# It needs 3 GiB of memory, and an idle machine.
set -euo pipefail
cd "$(dirname "$0")/../../.."
dune build --profile release test/bench/atomics/operations.exe test/bench/atomics/pauses.exe
_build/default/test/bench/atomics/operations.exe
_build/default/test/bench/atomics/pauses.exe
