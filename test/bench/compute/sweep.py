"""Times cases that are drawn from a seed, each beside the best peer, and sums up each family."""

import argparse
import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import geometric_mean

import chart
import drawn
from race import ALONE, OURS, Race, add_options, best_peer, duration, say

# Machines are noisy, so a smaller ratio is a tie.
TIE = 1.15
LARGE = 1_000_000
WORST = 12


@dataclass(frozen=True)
class Row:
    name: str
    family: str
    size: int
    seconds: float
    peer: str
    ratio: float

    @property
    def cells(self) -> tuple[str, ...]:
        return self.name, duration(self.seconds), self.peer, f"{self.ratio:.2f}"


def say_summary(name: str, rows: list[Row]) -> None:
    if ratios := [row.ratio for row in rows]:
        large = [row.ratio for row in rows if row.size > LARGE]
        means = (f"{geometric_mean(it):.2f}" if it else "–" for it in (ratios, large))
        counts = (sum(ratio > bound for ratio in ratios) for bound in (TIE, 2))
        say(name, len(rows), *means, *counts, f"{max(ratios):.2f}")


def report(title: str, rows: list[Row]) -> None:
    print(f"\n{title}\n")
    say("family", "rows", "geometric mean", "above 1M alone", "lost", "over 2×", "worst")
    say("---", *["--:"] * 6)
    for family in drawn.FAMILIES:
        if family == drawn.APART[0]:
            say_summary("**all those**", [row for row in rows if row.family not in drawn.APART])
        say_summary(family, [row for row in rows if row.family == family])
    print()
    say("the worst rows", "our time", "beside", "ratio")
    say("---", "--:", "---", "--:")
    for row in sorted(rows, key=lambda row: -row.ratio)[:WORST]:
        say(*row.cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    parser.add_argument("--seed", type=int, default=1, help="default: %(default)s")
    parser.add_argument("--cases", type=int, default=300, help="default: %(default)s")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the rows in")
    options = parser.parse_intermixed_args()
    race = Race(options)
    beside_peers: list[Row] = []
    beside_one_thread: list[Row] = []
    for number, (family, size, case) in enumerate(drawn.cases(options.seed, options.cases)):
        if not re.search(options.filter, f"{number} {family}: {case}"):
            continue
        if family == "sorts" and options.device == "host":
            # PyTorch's take seconds, and are never the best.
            case = replace(case, peers=("NumPy",))
        times = race.times(case)
        if race.peers and not best_peer(times):
            print(f"Case {number} is left out, since no peer here has it: {case}")
        for rows, other in (beside_peers, best_peer(times)), (beside_one_thread, ALONE):
            if other in times:
                ratio = times[OURS] / times[other]
                rows.append(Row(str(case), family, size, times[OURS], other, ratio))
                print(number, *rows[-1].cells, sep=" | ", file=sys.stderr, flush=True)
    where = "the GPU" if options.device == "cuda" else f"{race.threads} of the host's threads"
    if beside_peers:
        report(f"Seed {options.seed}, on {where}, beside {race.versions()}.", beside_peers)
    if beside_one_thread:
        report(f"Seed {options.seed}, on {where}, beside one of them.", beside_one_thread)
    if options.chart:
        points = [(it.family, it.size > LARGE, it.ratio) for it in beside_peers]
        options.chart.write_text(chart.draw(points, f"On {where}, beside {race.versions()}"))


if __name__ == "__main__":
    main()
