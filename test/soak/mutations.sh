#!/bin/sh
# Loads 200,000 damaged files of each format.
set -eu
MUTATIONS=200000 dune exec test/formats/test_mutations.exe
