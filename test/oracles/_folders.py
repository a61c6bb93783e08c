"""Running checks that need a folder."""

import tempfile
from pathlib import Path


def run_in_fresh_folders(*checks):
    """Returns how many cases passed. A check takes its folder, and yields after each case."""
    passed = 0
    for check in checks:
        with tempfile.TemporaryDirectory() as folder:
            passed += sum(1 for _ in check(Path(folder)))
    return passed
