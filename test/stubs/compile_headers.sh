#!/bin/sh
# Usage: compile_headers.sh OCAML_WHERE NX_DTYPE_H NX_ARRAY_H CC [CFLAGS...]
set -eu
ocaml=$1 dtype=$2 array=$3 c=$4

# A C compiler may have been installed without its C++ half.
cxx=
for compiler in "$c" c++ clang++; do
  if echo | "$compiler" -x c++ -fsyntax-only - 2>/dev/null; then cxx=$compiler && break; fi
done
if [ -z "$cxx" ]; then
  echo "The header test needs a C++ compiler, such as g++." >&2
  exit 1
fi

compile() {
  set -- "$@" -fsyntax-only -Wall -Wextra -Wpedantic -Wshadow -Werror
  echo "#include \"$dtype\"" | "$@" -I. -
  echo "#include \"$array\"" | "$@" -I. -isystem "$ocaml" -
}
compile "$c" -x c -std=c11
compile "$cxx" -x c++ -std=c++11
compile "$cxx" -x c++ -std=c++20
