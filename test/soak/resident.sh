#!/usr/bin/env bash
# Usage: resident.sh [SECONDS]
# Computes on arrays of mixed sizes for ten minutes, and fails unless resident memory stays flat.
set -euo pipefail
cd "$(dirname "$0")/../.."
dune exec test/bench/fresh/resident.exe -- mixed "${1:-600}" 2
