"""Compiles and runs the code in README.md and docs/*.md, or in the pages given as arguments.

Run it with `make test-docs`, or `make test-docs PAGES=docs/tutorial.md`. With
`--release FOLDER` it takes the pages and the crate from there, and lets messages differ.

Each page is one program, which runs in an empty folder and must exit with 0. Its `ocaml` blocks
are joined in order into one module, its `c` blocks into one file of stubs, and each `rust` block
is a module of one crate. They may use the libraries nx_array, nx_array.kernel and unix, and the
crates nx-array and ocaml-interop. Words after a block's language change its treatment:

    ```ocaml norun        compiled but not run; later blocks cannot see its names
    ```text output        these lines must be among what the page prints, together and in order
    ```toml file=PATH     in any language: written to PATH, instead of joining the program
    ```sh run             run at that point, after the files above it have been written

In a table whose last column is headed `OCaml`, each cell of that column is an expression. They are
run in order, after the page's blocks.

`file=` and `run` are for a page that builds a project step by step. They start in an empty folder
too, `cd` carries over, and $NX_ARRAY is this checkout. Any other block is ignored.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Kept between pages and between runs, so that the crates compile once.
CARGO_TARGET = ROOT / "_cargo/docs"
FENCE = re.compile(r"^( *)```(\w+)([^\n]*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
TABLE = re.compile(r"^\|.*\| OCaml \|\n.*\n((?:\|.*\n)+)", re.MULTILINE)

# A line that starts with a function's name. The text of a message is not stable.
MESSAGE = re.compile(r"^([\w.]+): .*$", re.MULTILINE)

MANIFEST = """
[package]
name = "page"
edition = "2024"

[lib]
path = "page.rs"
crate-type = ["staticlib"]

[dependencies]
nx-array = {{ path = '{source}/rust/nx-array' }}
ocaml-interop = {{ version = "0.12", features = ["no-caml-startup"] }}
"""


@dataclass
class Block:
    language: str
    words: list[str]
    line: int
    code: str

    @property
    def file(self) -> str | None:
        return next((word[5:] for word in self.words if word.startswith("file=")), None)


def parse(page: Path) -> list[Block]:
    text = page.read_text()
    blocks = [
        Block(m[2], m[3].split(), text.count("\n", 0, m.start(4)) + 1, textwrap.dedent(m[4]))
        for m in FENCE.finditer(text)
    ]
    for table in TABLE.finditer(text):
        for line, row in enumerate(table[1].splitlines(), text.count("\n", 0, table.start(1)) + 1):
            code = row.rsplit(" | ", 1)[1].strip("|` ").replace("\\|", "|")
            blocks.append(Block("ocaml", [], line, f"let _ = {code}\n"))
    return blocks


def write(path: str, text: str) -> str:
    """The shell command that writes a file."""
    quoted = shlex.quote(path)
    return f'mkdir -p "$(dirname {quoted})"; printf %s {shlex.quote(text)} > {quoted}'


def located(page: Path, block: Block) -> str:
    """The block's code, marked so that the compiler's errors point into the page."""
    if block.language == "rust":
        return f"pub mod line_{block.line} {{\n{block.code}}}\n"
    code = f'# {block.line} "{page}"\n{block.code}'
    return f"module _ () = struct\n{code}end\n" if "norun" in block.words else code


def program_commands(page: Path, blocks: list[Block]) -> list[str]:
    ocaml, c, rust = (
        "\n".join(located(page, b) for b in blocks if b.language == language and not b.file)
        for language in ("ocaml", "c", "rust")
    )
    if not (ocaml or c or rust):
        return []
    commands = [write("dune-project", "(lang dune 3.22)"), write("main.ml", ocaml)]
    # An example may name a value only to show its type, so unused names are allowed.
    fields = "(libraries nx_array nx_array.kernel unix) (flags :standard -w -26-27-32..39-60-69)"
    if c:
        commands.append(write("stubs.c", c))
        fields += "(foreign_stubs (language c) (names stubs) (flags :standard -Wall -Werror))"
    if rust:
        commands += [
            write("Cargo.toml", MANIFEST.format(source=Path.cwd())),
            write("page.rs", rust),
        ]
        commands.append('cp "$NX_ARRAY/Cargo.lock" .')
        commands.append('cargo build --quiet --release --target-dir "$DOCS_TARGET"')
        commands.append('cp "$DOCS_TARGET/release/libpage.a" .')
        fields += "(link_deps libpage.a) (link_flags -cclib libpage.a)"
    commands.append(write("dune", f"(executable (name main) {fields})"))
    commands.append("dune build --root . ./main.exe")
    return [*commands, "mkdir run", "cd run", "../_build/default/main.exe"]


def step_commands(blocks: list[Block]) -> list[str]:
    commands = []
    for block in blocks:
        if block.file:
            commands.append(write(block.file, block.code))
        elif block.language == "sh" and "run" in block.words:
            commands.append(block.code)
    return commands


def run(commands: list[str]) -> str:
    """Runs the commands in an empty folder, and returns what they print."""
    environment = os.environ | {"NX_ARRAY": os.getcwd(), "DOCS_TARGET": str(CARGO_TARGET)}
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.sh")
        script.write_text("\n".join(["mkdir work", "cd work", *commands]))
        return subprocess.run(
            ["bash", "-e", script],
            cwd=folder,
            env=environment,
            check=True,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        ).stdout


def trimmed(text: str, masks_messages: bool) -> str:
    text = MESSAGE.sub(r"\1: ...", text) if masks_messages else text
    return "\n" + "".join(line.rstrip() + "\n" for line in text.splitlines())


def faults(page: Path, blocks: list[Block], scripts: list[list[str]], is_old: bool) -> list[str]:
    try:
        printed = "".join(run(commands) for commands in scripts)
    except subprocess.CalledProcessError as error:
        return [f"{page}: exited with {error.returncode}, after printing:\n{error.stdout}"]
    return [
        f"{page}:{block.line}: this output is not in what was printed:\n{printed}"
        for block in blocks
        if "output" in block.words and trimmed(block.code, is_old) not in trimmed(printed, is_old)
    ]


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("pages", nargs="*", type=Path)
    parser.add_argument("--release", type=Path)
    arguments = parser.parse_args()
    os.chdir(arguments.release or ROOT)
    pages = arguments.pages
    passed = failed = 0
    for page in pages or [*Path().glob("README.md"), *sorted(Path("docs").glob("*.md"))]:
        blocks = parse(page)
        scripts = [s for s in (step_commands(blocks), program_commands(page, blocks)) if s]
        if not scripts and not any("output" in block.words for block in blocks):
            continue
        found = faults(page, blocks, scripts, is_old=bool(arguments.release))
        print("\n".join(found) or f"{page}: ok", flush=True)
        passed, failed = passed + (not found), failed + bool(found)
    print(f"docs: {passed} passed, {failed} failed")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
