"""Running the two examples. This script's own arguments, such as --gpu, go to each run."""

import subprocess
import sys
from pathlib import Path

BUILT = Path(__file__).resolve().parents[2] / "ocaml/examples/models/_build/default"


def attempt(example: str, *arguments: object) -> subprocess.CompletedProcess[str]:
    given = [it if isinstance(it, bytes) else str(it) for it in arguments]
    command = [str(BUILT / f"{example}.exe"), *sys.argv[1:], *given]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)


def run(example: str, *arguments: object) -> str:
    outcome = attempt(example, *arguments)
    assert outcome.returncode == 0, outcome.stderr
    return outcome.stdout


def refuses(saying: str, example: str, *arguments: object) -> None:
    outcome = attempt(example, *arguments)
    assert (outcome.returncode, outcome.stdout) == (1, ""), outcome
    assert outcome.stderr.startswith(f"{example}: ") and saying in outcome.stderr, outcome.stderr
