"""The tables, and their verdicts."""

import os
import platform
import re
import subprocess
from pathlib import Path

from cases import Call, Case
from peers import PEERS

# A name and a number of threads.
Entrant = tuple[str, int]
# In nanoseconds.
Times = dict[Entrant, float]

OURS, FLOOR, SLICES = "ours", "floor", "slices"
# Machines are noisy, so a smaller ratio is a tie.
TIE = 1.15

TITLES = {
    "full": "Full size",
    "1M": "One million elements",
    "fresh": "Fresh outputs",
    "crate": "A kernel written with the crate",
}


def processor() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores"


def setting(peers: list[str], rounds: int) -> str:
    def output(*command: str) -> str:
        return subprocess.check_output(command, text=True).strip()

    ocaml, rust = output("ocamlopt", "-version"), output("rustc", "--version").split()[1]
    return (
        f"{processor()}, {platform.system()}; OCaml {ocaml}, Rust {rust}.\n"
        f"Peers: {', '.join(peers) or 'none'}. The least of {rounds} rounds."
    )


def line(*cells: str) -> str:
    return "| " + " | ".join(cells) + " |"


def heading(title: str, *columns: str) -> list[str]:
    rule = ["---", *["--:"] * (len(columns) - 2), "---"]
    return ["", f"### {title}", "", line(*columns), line(*rule)]


def duration(nanoseconds: float) -> str:
    unit, size = next(u for u in (("ms", 1e6), ("µs", 1e3), ("ns", 1)) if nanoseconds >= u[1])
    return f"{nanoseconds / size:.3g} {unit}"


def ratio(value: float | None) -> str:
    return "–" if value is None else f"{value:.2f}" if value < 10 else f"{value:.0f}"


def verdict(times: Times) -> str:
    one, two, notes = times[OURS, 1], times[OURS, 2], []
    for (name, threads), theirs in times.items():
        if name in (*PEERS, SLICES) and times[OURS, threads] > theirs * TIE:
            notes.append(f"**loses to {label((name, threads))}**")
    if two > one * TIE:
        notes.append("**slower on two threads**")
    return ", ".join(notes)


def label(entrant: Entrant) -> str:
    name, threads = entrant
    return name if threads == 1 else f"{name} ×{threads}"


class Table:
    def __init__(self, section: str, peers: list[Entrant]) -> None:
        self.title = TITLES[section]
        others = [(SLICES, 1)] if section == "crate" else peers
        self.entrants = sorted([(OURS, 1), (OURS, 2), *others], key=lambda entrant: entrant[1])

    def heading(self) -> list[str]:
        names = map(label, self.entrants)
        return heading(self.title, "case", "our time", "floor", *names, "notes")

    def row(self, case: Case, times: Times) -> str:
        floor = times[FLOOR, 1]
        ratios = (ratio(times[e] / floor if e in times else None) for e in self.entrants)
        durations = duration(times[OURS, 1]), duration(floor)
        return line(case.name, *durations, *ratios, verdict(times))


CALLS_HEADING = heading("One call", "call", "our time", "reference", "its time", "ratio")


def call_row(call: Call, times: Times) -> str:
    ours, theirs = times[OURS, 1], times[FLOOR, 1]
    figures = duration(theirs), ratio(ours / theirs)
    return line(call.name, duration(ours), call.reference_name, *figures)


def replace_between_markers(page: Path, text: str) -> None:
    begin, end = "<!-- begin measurements -->", "<!-- end measurements -->"
    before, has_begin, rest = page.read_text(encoding="utf-8").partition(begin)
    _, has_end, after = rest.partition(end)
    if not (has_begin and has_end):
        raise SystemExit(f"{page} lacks {begin} or {end}")
    page.write_text(f"{before}{begin}\n\n{text}\n\n{end}{after}", encoding="utf-8")
