#!/usr/bin/env bash
# Atomics beside the standard library's, the pauses that calls cause other domains, and how waits end.
# It needs 3 GiB of memory, and an idle machine.
set -euo pipefail
cd "$(dirname "$0")/../../.."
dune build --profile release test/bench/atomics/{operations,pauses,waits}.exe
for program in operations pauses waits; do "_build/default/test/bench/atomics/$program.exe"; done
