"""Times computing kernels beside the best peer, on one thread or on a GPU, and prints tables."""

import argparse
import importlib.util
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from cases import SECTIONS, Case
from peers import PEERS, Run

# The seconds of one of so many runs.
Timer = Callable[[int], float]

# A contestant runs a case in batches this long, and has several in each round.
BATCH_SECONDS, BATCHES = 0.002, 3
SLOW_SECONDS = 0.02
# Machines are noisy, so a smaller ratio is a tie.
TIE = 1.15


@cache
def noise(size: int) -> np.ndarray:
    """It is exact in bfloat16, so that every contestant starts from the same numbers."""
    block = np.random.default_rng(0).standard_normal(100_003, np.float32)
    return np.resize((block.view(np.uint32) & 0xFFFF0000).view(np.float32), size)


def inputs_of(case: Case) -> list[np.ndarray]:
    shapes, name, rng = (case.shape, *case.others), case.operation, np.random.default_rng(1)
    if name in ("sort", "argsort", "top_k", "search_sorted"):
        # Equal elements would make a sort easier.
        drawn = [rng.standard_normal(shape, np.float32) for shape in shapes]
        return [drawn[0], *map(np.sort, drawn[1:])]
    x, *others = (noise(np.prod(shape)).reshape(shape).copy() for shape in shapes)
    if name.startswith(("take", "scatter")):
        others[0] = rng.integers(0, case.shape[case.axes[0]], shapes[1])
    if name == "compress":
        others[0] = rng.random(shapes[1]) < 0.5
    return [np.abs(x) if name == "log" else x > 0 if name == "nonzero" else x, *others]


def check(case: Case, peer: str, ours: np.ndarray, theirs: Any) -> None:
    """The oracles judge the last bits. This only shows that both did the same job."""
    theirs = theirs.cpu().double().numpy() if peer == "PyTorch" else np.asarray(theirs, np.float64)
    if case.operation == "argsort":
        # A peer's need not be stable.
        x = inputs_of(case)[0]
        ours, theirs = (np.take_along_axis(x, it.astype(int), *case.axes) for it in (ours, theirs))
    theirs = theirs.reshape(ours.shape)
    tolerance = 2e-2 if "16" in case.dtype else 5e-3
    if not np.abs(ours - theirs).max() <= tolerance * np.abs(ours).max():
        sys.exit(f"{case.name}: {peer} has another result")


class Bench:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.device, self.rounds, self.folder = options.device, options.rounds, folder
        wanted = options.peers if self.device == "host" else ["PyTorch"]
        self.peers = [name for name in wanted if importlib.util.find_spec(PEERS[name][0])]
        command, pipe = [options.ours.resolve(), self.device], subprocess.PIPE
        self.ours, self.reference = (
            subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) for _ in range(2)
        )

    def prepare(self, process: subprocess.Popen[str], case: Case) -> Timer:
        def ask(*words: object) -> str:
            assert process.stdout
            print(*words, sep="\t", file=process.stdin, flush=True)
            return process.stdout.readline() or sys.exit(f"nx_array failed at {case.name}")

        inputs = inputs_of(case)
        for k, array in enumerate(inputs):
            np.save(self.folder / f"{k}.npy", array)
        ask(case.operation, case.dtype, ",".join(map(str, case.axes)), self.folder, len(inputs))
        return lambda runs: float(ask("time", runs))

    def time(self, run: Run, runs: int) -> float:
        start = time.perf_counter()
        for _ in range(runs):
            run()
        if self.device == "cuda":
            sys.modules["torch"].cuda.synchronize()
        return (time.perf_counter() - start) / runs

    def race(self, timers: dict[str, Timer]) -> dict[str, float]:
        least = {name: timer(1) for name, timer in timers.items()}
        for _ in range(self.rounds):
            for name, timer in timers.items():
                # A slow peer would take most of the run, and is far from any tie.
                if least[name] < SLOW_SECONDS or least[name] < 2 * least["ours"]:
                    for _ in range(BATCHES if least[name] < SLOW_SECONDS else 1):
                        least[name] = min(least[name], timer(1 + int(BATCH_SECONDS / least[name])))
        return least

    def row(self, case: Case) -> list[str]:
        timers = {"ours": self.prepare(self.ours, case)}
        ours = np.load(self.folder / "result.npy")
        if case.reference:
            timers[case.reference.name] = self.prepare(self.reference, case.reference)
        for peer in [it for it in self.peers if not case.reference and case.peer in (None, it)]:
            if run := PEERS[peer][1](case, inputs_of(case), self.device.replace("host", "cpu")):
                check(case, peer, ours, run())
                timers[peer] = partial(self.time, run)
        if case.floors:
            dst, src = (np.ones(ours.size, case.dtype) for _ in range(2))
            timers["floor"] = partial(self.time, partial(np.copyto, dst, src))
        times = self.race(timers)
        own, floor = times.pop("ours"), times.pop("floor", None)
        if not times:
            return [case.name, duration(own), *["–"] * 3, ""]
        best = min(times, key=times.__getitem__)
        notes = [verdict(own / times[best], case.target)]
        if floor and case.floors:
            notes.append(f"{own / floor:.2f} floors {verdict(own / floor, case.floors)}".strip())
        figures = [f"{own / times[best]:.2f}", f"{case.target:.1f}"]
        return [case.name, duration(own), best, *figures, "; ".join(filter(None, notes))]


def verdict(ratio: float, target: float) -> str:
    return "" if ratio <= target else "ties" if ratio <= TIE * target else "**misses**"


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"


def say(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ours", type=Path, help="the executable built from ours.ml")
    parser.add_argument("filter", nargs="?", default="", help="a pattern for 'SECTION/CASE'")
    parser.add_argument("--device", choices=SECTIONS, default="host")
    parser.add_argument("--rounds", type=int, default=4, help="default: %(default)s")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="only these")
    options = parser.parse_args()
    # JAX sizes its pool by the cores that it may use.
    if options.device == "host" and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    os.environ.update(JAX_PLATFORMS="cpu", THP_MEM_ALLOC_ENABLE="1")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options, Path(folder))
        modules = {name: importlib.import_module(PEERS[name][0]) for name in bench.peers}
        print("Peers:", ", ".join(f"{name} {it.__version__}" for name, it in modules.items()))
        for title, cases in SECTIONS[options.device].items():
            if cases := [it for it in cases if re.search(options.filter, f"{title}/{it.name}")]:
                print(f"\n### {title}\n")
                say("case", "our time", "best peer", "ratio", "target", "notes")
                say("---", "--:", "---", "--:", "--:", "---")
                for case in cases:
                    say(*bench.row(case))


if __name__ == "__main__":
    main()
