"""Times chosen cases of computing, each beside the best peer, and prints tables."""

import argparse
import re
from dataclasses import replace

from chosen import SECTIONS, Entry
from race import OURS, Race, add_options, best_peer, duration, say


def say_row(race: Race, entry: Entry) -> None:
    other: str | None
    if isinstance(entry, tuple):
        own, theirs = (race.times(replace(case, peers=(OURS,)))[OURS] for case in entry)
        case, other = entry[0], f"our {entry[1]}"
    else:
        case, times = entry, race.times(entry)
        other = best_peer(times)
        own, theirs = times[OURS], times[other or OURS]
    say(case, duration(own), other or "–", f"{own / theirs:.2f}" if other else "–")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    options = parser.parse_intermixed_args()
    race = Race(options)
    print("Peers:", race.versions())
    for title, entries in SECTIONS[options.device].items():
        names = (f"{title}/{it[0] if isinstance(it, tuple) else it}" for it in entries)
        pairs = zip(entries, names, strict=True)
        if wanted := [entry for entry, name in pairs if re.search(options.filter, name)]:
            print(f"\n### {title}\n")
            say("case", "our time", "beside", "ratio")
            say("---", "--:", "---", "--:")
            for entry in wanted:
                say_row(race, entry)


if __name__ == "__main__":
    main()
