"""Checks the shape of the Rust source: which crate and file may use which, and what may be where.

docs/architecture.md gives the reasons.
"""

import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

RUST = Path("rust")
WIDTH = 100

# What each crate may depend on, besides `core`.
ARROWS = {
    "core": "",
    "ops": "",
    "loops": "",
    "memory": "",
    "kernel": "ops",
    "device": "kernel memory ops",
    "cpu": "device kernel loops memory ops",
    "gpu": "device kernel memory ops",
    "cuda": "device kernel memory",
    "simulator": "cpu device kernel memory",
    "formats": "loops memory",
    "dispatch": "cpu cuda device formats gpu kernel loops memory ops simulator",
    "stubs": "cpu device dispatch formats kernel loops memory ops",
    "nx-array": "loops ops",
}

# A kernel's author links a second copy of these, whose statics would not be the library's.
WITHOUT_STATICS = ["core", "ops", "loops"]

MAY_NAME_CUDA = [
    "cuda/",
    "kernel/src/emit/",
    "dispatch/src/gpus.rs",
    "stubs/src/externals/device.rs",
]

Module = tuple[str, ...]


def sources(crate: str) -> list[Path]:
    return sorted((RUST / crate / "src").rglob("*.rs"))


def code(file: Path) -> str:
    return re.sub(r"//.*", "", file.read_text())


def wrong_arrows(crate: str) -> Iterator[str]:
    if crate not in ARROWS:
        yield f"{crate} is not in the table of crates"
        return
    manifest = tomllib.loads((RUST / crate / "Cargo.toml").read_text())
    for dependency in manifest.get("dependencies", {}):
        own = dependency.removeprefix("nx-array-")
        if dependency.startswith("nx-array") and own not in ["core", *ARROWS[crate].split()]:
            yield f"{crate} may not depend on {own}"


def flatten(tree: str) -> Iterator[list[str]]:
    """The paths in what follows `use`."""
    if group := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        spread = ",".join(group[1] + item.strip() for item in group[2].split(",") if item.strip())
        yield from flatten(tree[: group.start()] + spread + tree[group.end() :])
    else:
        for path in tree.split(","):
            yield [part for part in path.split(" as ")[0].strip().split("::") if part != "self"]


class Crate:
    """The files of a crate, and which of them each one names."""

    def __init__(self, name: str) -> None:
        self.files: dict[Module, Path] = {}
        for file in sources(name):
            parts = file.relative_to(RUST / name / "src").with_suffix("").parts
            self.files[parts[:-1] if parts[-1] in ("mod", "lib") else parts] = file

    def paths(self, module: Module, pattern: str) -> Iterator[list[str]]:
        for tree in re.findall(pattern, code(self.files[module])):
            yield from flatten(tree)

    def resolve(self, module: Module, path: list[str]) -> Module | None:
        """The file that defines what `path` names, past any that only export it again."""
        if not path or (path[0] not in ("crate", "super") and (*module, path[0]) not in self.files):
            return None
        for part in path:
            if part in ("crate", "super"):
                module = () if part == "crate" else module[:-1]
            elif (*module, part) in self.files:
                module = (*module, part)
            else:
                for exported in self.paths(module, r"\bpub(?:\(\w+\))? use ([^;]+);"):
                    if exported[-1] == part:
                        return self.resolve(module, exported)
                break
        return module

    def imports(self, module: Module) -> set[Module | None]:
        used = self.paths(module, r"(?m)^use ([^;]+);")
        inline = self.paths(module, r"(?<!use )(?<![$\w:])((?:crate|super)(?:::\w+)+)")
        return {self.resolve(module, path) for path in [*used, *inline]} - {module}

    def mutual_imports(self) -> Iterator[str]:
        imports = {module: self.imports(module) for module in self.files}
        for a in self.files:
            for b in self.files:
                if a < b and b in imports[a] and a in imports[b]:
                    yield f"{self.files[a]} and {self.files[b]} import each other"


def faults() -> Iterator[str]:
    for crate in sorted(folder.name for folder in RUST.iterdir() if folder.is_dir()):
        yield from wrong_arrows(crate)
        yield from Crate(crate).mutual_imports()
        for file in sources(crate):
            if crate in WITHOUT_STATICS and re.search(r"(?<!')\bstatic\b", code(file)):
                yield f"{file} has a static"
            may_name_cuda = file.relative_to(RUST).as_posix().startswith(tuple(MAY_NAME_CUDA))
            if not may_name_cuda and "cuda" in file.read_text().lower():
                yield f"{file} names CUDA"
    # rustfmt leaves macros, comments and strings as they are.
    for file in sorted([*RUST.glob("*/*/**/*.rs"), *RUST.glob("*/src/**/*.txt")]):
        for number, line in enumerate(file.read_text().splitlines(), 1):
            if len(line) > WIDTH:
                yield f"{file}:{number} is longer than {WIDTH}"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
