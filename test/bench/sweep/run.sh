#!/usr/bin/env bash
# Random cases of all of Ops against the best peer. Pass --help for the options.
exec "$(dirname "$0")/../compute/race.sh" sweep.py "$@"
