"""Times one case by nx_array and by its peers, in turns, and checks that they did the same job."""

import argparse
import importlib
import importlib.util
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from case import NARROW_FLOATS, Case, Operand

# The seconds of one of so many runs.
Timer = Callable[[int], float]

OURS, ALONE = "ours", "ours on one thread"
PEERS = {"NumPy": "numpy", "PyTorch": "torch", "JAX": "jax"}
# A contestant runs a case in batches this long, and has several in each round.
BATCH_SECONDS, BATCHES = 0.002, 3
# The last cache takes several runs to fill again after another contestant's turn.
FEWEST_RUNS = 4
SLOW_SECONDS = 0.005
# Idle threads spin for a while, and would take the next contestant's cores.
PAUSE = 0.01
# How many elements of each result are compared.
SAMPLES = 2000


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ours", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("filter", nargs="?", default="", help="only rows with this pattern")
    parser.add_argument("--device", choices=["host", "cuda"], default="host")
    parser.add_argument("--threads", choices=["1", "all"], default="1")
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="only these")


def described(operand: Operand) -> str:
    slices = (",".join("" if end is None else str(end) for end in it) for it in operand.slices)
    lists = (",".join(map(str, it)) for it in (operand.stored, operand.order))
    return " ".join([operand.dtype, *lists, *slices])


def agree(case: Case, first: np.ndarray, index: Any, ours: np.ndarray, theirs: np.ndarray) -> bool:
    """The oracles judge the last bits. This only shows that both did the same job."""
    if case.operation == "argsort":
        # A peer's need not be stable, so the elements at its positions are compared.
        x, axis = case.operands[0].view(first), case.axes[0]
        ours, theirs = (
            x[*index[:axis], it.astype(int), *index[axis + 1 :]].astype(float)
            for it in (ours, theirs)
        )
    is_narrow = case.dtype in NARROW_FLOATS or "float8" in case.dtype
    scale = np.abs(ours[np.isfinite(ours)]).max(initial=1e-2)
    return np.allclose(ours, theirs, 0, (4e-2 if is_narrow else 5e-3) * scale, equal_nan=True)


class Race:
    def __init__(self, options: argparse.Namespace) -> None:
        self.rounds, self.folder = options.rounds, tempfile.TemporaryDirectory()
        cores = sorted(os.sched_getaffinity(0))
        self.threads = 1 if options.threads == "1" else len(cores)
        if options.device == "host":
            os.sched_setaffinity(0, cores[-self.threads :])
        # Huge pages for PyTorch's fresh outputs, as ours and NumPy's have.
        os.environ["THP_MEM_ALLOC_ENABLE"] = "1"
        self.peers: dict[str, ModuleType] = {}
        for name in options.peers if options.device == "host" else ["PyTorch"]:
            if importlib.util.find_spec(PEERS[name]):
                self.peers[name] = importlib.import_module(f"peer_{name.lower()}")
                self.peers[name].start(self.threads, options.device)
        command, pipe = [options.ours.resolve(), options.device], subprocess.PIPE
        self.server = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)

    def versions(self) -> str:
        return ", ".join(f"{name} {peer.VERSION}" for name, peer in self.peers.items()) or "none"

    def ask(self, case: Case, *words: object) -> str:
        assert self.server.stdout
        print(*words, sep="\t", file=self.server.stdin, flush=True)
        return self.server.stdout.readline() or sys.exit(f"nx_array failed at {case}")

    def time_ours(self, case: Case, threads: int, runs: int) -> float:
        return float(self.ask(case, "time", threads, runs))

    def time_peer(self, peer: ModuleType, run: Callable[[], Any], runs: int) -> float:
        start = time.perf_counter()
        for _ in range(runs):
            run()
        peer.wait()
        return (time.perf_counter() - start) / runs

    def contestants(self, case: Case) -> dict[str, Timer]:
        patterns = [operand.pattern(k) for k, operand in enumerate(case.operands)]
        folder = Path(self.folder.name)
        for k, pattern in enumerate(patterns):
            np.save(folder / f"{k}.npy", pattern)
        request = (case.operation, case.dtype, ",".join(map(str, case.axes)), case.has_out)
        answer = self.ask(
            case, "prepare", folder, SAMPLES, *request, *map(described, case.operands)
        )
        step, *shape = map(int, answer.split())
        ours = np.load(folder / "result.npy")
        timers: dict[str, Timer] = {OURS: partial(self.time_ours, case, self.threads)}
        if self.threads > 1:
            timers[ALONE] = partial(self.time_ours, case, 1)
        peers = {name: it for name, it in self.peers.items() if name in (case.peers or PEERS)}
        stored = [it.filled(x) for it, x in zip(case.operands, patterns, strict=True) if peers]
        dissenters = []
        for name, peer in peers.items():
            is_updated = case.operation.startswith("scatter")
            if run := peer.prepare(case, [stored[0].copy(), *stored[1:]] if is_updated else stored):
                result = run()
                own, count = tuple(result.shape), math.prod(shape)
                index = np.unravel_index(np.arange(0, count, step), own) if own and count else ()
                if math.prod(own) == count and (
                    not count or agree(case, stored[0], index, ours, peer.elements(result, index))
                ):
                    timers[name] = partial(self.time_peer, peer, run)
                else:
                    dissenters.append(name)
        # A peer may keep a running total of narrow floats in that dtype, and lose it or overflow.
        may_differ = case.dtype in NARROW_FLOATS and case.operation.startswith(("cum", "logsumexp"))
        if dissenters and not timers.keys() & PEERS and not may_differ:
            sys.exit(f"{case}: no peer has our result")
        for name in dissenters:
            print(f"{case}: {name} has another result, and is left out", file=sys.stderr)
        return timers

    def times(self, case: Case) -> dict[str, float]:
        """The least time of each contestant."""
        timers = self.contestants(case)
        least = {name: timer(1) for name, timer in timers.items()}
        for _ in range(self.rounds):
            for name, timer in timers.items():
                is_slow = least[name] > SLOW_SECONDS
                others = (least[it] for it in least.keys() & PEERS)
                # A slow peer would take most of the run, and is far from being the best.
                if is_slow and name in PEERS and least[name] > 2 * min(others):
                    continue
                # It does not sleep, since a core that has just woken is slow.
                until = time.perf_counter() + (PAUSE if self.threads > 1 and self.peers else 0)
                while time.perf_counter() < until:
                    pass
                for _ in range(1 if is_slow else BATCHES):
                    runs = max(1 if is_slow else FEWEST_RUNS, int(BATCH_SECONDS / least[name]))
                    least[name] = min(least[name], timer(runs))
        return least


def best_peer(times: dict[str, float]) -> str | None:
    return min(times.keys() & PEERS, key=times.__getitem__, default=None)


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds >= 0.9995e-3 else f"{seconds * 1e6:.3g} µs"


def say(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
