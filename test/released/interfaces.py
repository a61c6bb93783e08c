"""Checks that the installed modules still match the .mli files of a release.

Usage: interfaces.py FOLDER_OF_THE_RELEASE

Each old interface becomes a signature that today's module must satisfy. The other modules that it
names are today's, so each value must have kept its type, and each variant its cases.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

# Files that the top module of their library includes, and files that are no public interface.
INCLUDED = {"errors", "strided", "printer", "door", "load_mode", "language", "run"}
PRIVATE = {"scope", "members", "node"}
LIBRARIES = {"array": "Nx_array", "kernel": "Nx_array_kernel"}
ALIASES = """
open Nx_array
module Errors = Nx_array
module Strided = Nx_array
module Load_mode = Nx_array
module Affine = Nx_array_kernel.Affine
module Language = Nx_array_kernel
module Node = Nx_array_kernel__Node
"""
INCLUDE = re.compile(r"^include module type of (struct\n.*?^end|\w+)$", re.MULTILINE | re.DOTALL)
DTYPE = re.compile(r"^type \('v, 's\) t =\n((?:  \| .*\n)+)", re.MULTILINE)
# A name that opening the module brings into scope, other than a submodule.
NAME = re.compile(
    r"^(?:val|external|exception) (\( \S+ \)|\w+)|^(?:type|and) (?:(?:\(.*?\)|\S+) )?([a-z]\w*)",
    re.MULTILINE,
)


def constraint(interface: Path, library: str) -> str:
    """OCaml that compiles only if today's module has the old interface."""
    text, cases = INCLUDE.sub("", interface.read_text()), ""
    if interface.stem == "dtype":
        # It may gain cases, so the old ones are checked one by one.
        found = DTYPE.search(text)
        assert found, "dtype.mli does not define its type as expected"
        text = text.replace(found[0], "type ('v, 's) t = ('v, 's) Dtype.t\n")
        cases = re.sub(r"  \| (\w+) : (.*)", r"let _ : \2 = \1", found[1])
    is_top = interface.stem in INCLUDED | {library.lower()}
    module = library if is_top else f"{library}.{interface.stem.capitalize()}"
    return (
        f'module _ : sig\n# 1 "{interface}"\n{text}\nend = {module}\n'
        f"module _ = struct open Dtype\n{cases}end\n"
    )


def names(interface: str) -> set[str]:
    return {value or f"type {ty}" for value, ty in NAME.findall(interface)}


def main() -> int:
    release = Path(sys.argv[1], "ocaml")
    constraints = [
        constraint(interface, library)
        for folder, library in LIBRARIES.items()
        for interface in sorted((release / folder).glob("*.mli"))
        if interface.stem not in PRIVATE
    ]
    with tempfile.TemporaryDirectory() as folder:
        files = {
            "dune-project": "(lang dune 3.22)",
            "dune": "(library (name check) (libraries nx_array nx_array.kernel) (flags -w -a))",
            "released.ml": ALIASES + "".join(constraints),
            "opened.ml": "include Nx_array_kernel",
        }
        for name, text in files.items():
            Path(folder, name).write_text(text)
        subprocess.run(["dune", "build", "--root", "."], cwd=folder, check=True)
        installed = Path(os.environ["OCAMLPATH"].split(os.pathsep)[0], "nx_array")
        folders = ["-I", str(installed), "-I", str(installed / "kernel")]
        command = ["ocamlc", "-w", "-a", "-i", *folders, "opened.ml"]
        today = subprocess.check_output(command, cwd=folder, text=True)
    old = "".join((release / "kernel" / name).read_text() for name in ("language.mli", "run.mli"))
    if gained := names(today) - names(old):
        print(
            f"Programs open Nx_array_kernel, so it may gain only submodules, not {sorted(gained)}"
        )
        return 1
    print(f"{len(constraints)} interfaces match, and {len(names(today))} names may be opened")
    return 0


if __name__ == "__main__":
    sys.exit(main())
