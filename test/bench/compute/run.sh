#!/usr/bin/env bash
# Maths, reductions, scans and row kernels against the best peer. Pass --help for the options.
exec "$(dirname "$0")/race.sh" bench.py "$@"
