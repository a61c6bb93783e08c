#!/bin/sh
# Usage: run.sh (embed | generate) ARGUMENT...
# Builds an example if need be, and runs it. Give it --help for its arguments.
set -eu
here=$(dirname "$0")
case ${1:-} in
embed | generate) example=$1 && shift ;;
*) echo "Usage: $0 (embed | generate) ARGUMENT..." >&2 && exit 2 ;;
esac
"$here/build.sh" </dev/null
exec "$here/_build/default/$example.exe" "$@"
