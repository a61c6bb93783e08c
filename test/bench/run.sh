#!/usr/bin/env bash
# Usage: run.sh [TOPIC [ARGUMENT...]]
# Runs one topic's benchmark, or with no argument every topic's but gpu's, which needs a GPU.
set -euo pipefail
cd "$(dirname "$0")/../.."
# Incremental builds give up some optimisation.
unset CARGO_INCREMENTAL

topics=()
for script in test/bench/*/run.sh; do
  topics+=("$(basename "$(dirname "$script")")")
done

if [ $# -eq 0 ]; then
  for topic in "${topics[@]}"; do
    [ "$topic" = gpu ] && continue
    echo "== $topic"
    bash "test/bench/$topic/run.sh"
  done
elif [ -f "test/bench/$1/run.sh" ]; then
  exec bash "test/bench/$1/run.sh" "${@:2}"
else
  echo "There is no benchmark named '$1'. The topics are: ${topics[*]}." >&2
  exit 2
fi
