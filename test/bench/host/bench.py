"""Times the host's kernels beside memmove and the peers, and prints Markdown tables."""

import argparse
import importlib.util
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import report
from cases import CALLS, SECTIONS, Call, Case
from contestants import BUDGET_NS, MAILBOX_BYTES, Ours, PeerProcess, PeerState, expected_output
from peers import PEERS
from report import FLOOR, OURS, SLICES, Entrant, Times

ROOT = Path(__file__).resolve().parents[3]
# Long enough for the last contestant's threads to stop spinning.
PAUSE_SECONDS = 0.002
# A peer this slow would take most of the run, and is far from any tie.
SLOW_NS, SLOW_ROUNDS = 100e6, 2


class Bench:
    def __init__(self, mailbox_path: str, peers: list[str], rounds: int) -> None:
        self.rounds = rounds
        self.ours = Ours(str(ROOT / "_build/default/test/bench/host/ours.exe"), mailbox_path)
        self.peers = {
            (name, threads): PeerProcess(name, threads, mailbox_path)
            for name in peers
            for threads in ((1,) if name == "NumPy" else (1, 2))
        }

    def versions(self) -> list[str]:
        return [
            f"{name} {peer.ask(PeerState.version)}"
            for (name, threads), peer in self.peers.items()
            if threads == 1
        ]

    def race(self, timers: dict[Entrant, Callable[[], float]]) -> Times:
        """Each entrant's least time, over rounds in which they take turns."""
        least = dict.fromkeys(timers, float("inf"))
        for turn in range(self.rounds):
            for entrant, timer in timers.items():
                if turn >= SLOW_ROUNDS and entrant[0] in PEERS and least[entrant] > SLOW_NS:
                    continue
                time.sleep(PAUSE_SECONDS)
                least[entrant] = min(least[entrant], timer())
        return least

    def case(self, case: Case) -> Times:
        expected, ours = expected_output(case), self.ours
        timers: dict[Entrant, Callable[[], float]] = {
            (FLOOR, 1): partial(ours.ask, "floor", case.floor_bytes, BUDGET_NS)
        }

        def enter(entrant: Entrant, timer: Callable[[], float]) -> None:
            if not ours.mailbox.holds(expected):
                name, threads = entrant
                raise SystemExit(f"{case.name}: {name} on {threads} thread(s) differs from NumPy")
            timers[entrant] = timer

        operations = {(OURS, 1): case.operation, (OURS, 2): case.operation}
        is_crate = case.operation.startswith("axpy")
        if is_crate and all(operand.view == "whole" for operand in case.inputs):
            operations[SLICES, 1] = "slices:" + case.operation
        for entrant, operation in operations.items():
            enter(entrant, ours.prepare(case, operation, threads=entrant[1]))
        for entrant, peer in self.peers.items():
            if not is_crate and peer.ask(PeerState.prepare, case):
                enter(entrant, partial(peer.ask, PeerState.time))
        return self.race(timers)

    def call(self, call: Call) -> Times | None:
        """For one call. None if its reference is a peer that is missing."""
        reference = partial(self.ours.ask, "calls", call.reference, call.count)
        if peer := self.peers.get((call.reference, 1)):
            reference = partial(peer.ask, PeerState.add_one_element, call.count)
        elif call.reference in PEERS:
            return None
        self.ours.ask("clear")
        self.ours.ask("threads", 1)
        ours = partial(self.ours.ask, "calls", call.ours, call.count)
        times = self.race({(OURS, 1): ours, (FLOOR, 1): reference})
        return {entrant: total / call.count for entrant, total in times.items()}


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="test/bench/run.sh host", description=__doc__)
    parser.add_argument(
        "filter",
        nargs="?",
        default="",
        type=re.compile,
        help="run the rows whose SECTION/NAME has this regular expression; the sections are "
        + ", ".join([*SECTIONS, "calls"]),
    )
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="only these")
    parser.add_argument(
        "--update-docs", action="store_true", help="rewrite those tables in docs/benchmarks.md"
    )
    chosen = parser.parse_args()
    if chosen.rounds < 1:
        parser.error("--rounds must be at least 1")
    if chosen.update_docs and chosen.filter.pattern:
        parser.error("--update-docs needs every row, so it takes no filter")
    rows = [f"{key}/{row.name}" for key, rows in SECTIONS.items() for row in rows]
    if not any(map(chosen.filter.search, rows + [f"calls/{call.name}" for call in CALLS])):
        parser.error(f"no row matches {chosen.filter.pattern!r}")
    return chosen


def run(bench: Bench, wanted: re.Pattern[str]) -> str:
    """Prints the report as it grows, and returns it."""
    lines: list[str] = []

    def say(*new: str) -> None:
        lines.extend(new)
        print(*new, sep="\n", flush=True)

    say(report.setting(bench.versions(), bench.rounds))
    for section, cases in SECTIONS.items():
        if cases := [case for case in cases if wanted.search(f"{section}/{case.name}")]:
            table = report.Table(section, [*bench.peers])
            say(*table.heading())
            for case in cases:
                say(table.row(case, bench.case(case)))
    if calls := [call for call in CALLS if wanted.search(f"calls/{call.name}")]:
        say(*report.CALLS_HEADING)
        for call in calls:
            if call_times := bench.call(call):
                say(report.call_row(call, call_times))
    return "\n".join(lines)


def main() -> None:
    chosen = options()
    found = [name for name in chosen.peers if importlib.util.find_spec(PEERS[name].module_name)]
    if missing := [name for name in chosen.peers if name not in found]:
        print(f"Not in {sys.executable}: {', '.join(missing)}.", file=sys.stderr)
    # A file on a disk would be written back during the timings.
    folder = "/dev/shm" if has_room("/dev/shm") else None
    with tempfile.NamedTemporaryFile(dir=folder) as mailbox:
        mailbox.truncate(MAILBOX_BYTES)
        text = run(Bench(mailbox.name, found, chosen.rounds), chosen.filter)
    if chosen.update_docs:
        report.replace_between_markers(ROOT / "docs/benchmarks.md", text)


def has_room(folder: str) -> bool:
    if not os.access(folder, os.W_OK):
        return False
    space = os.statvfs(folder)
    return space.f_bavail * space.f_frsize > MAILBOX_BYTES


if __name__ == "__main__":
    main()
