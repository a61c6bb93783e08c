"""The processes that are timed. Each has its own memory and threads, and they take turns."""

import multiprocessing
import os
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
from cases import FLOAT4, Case, Operand, values
from peers import PEERS, NumPy, Peer, Run

# In one round, a contestant repeats a case for this long.
BUDGET_NS = 25_000_000
MAILBOX_BYTES = 128 << 20


def stored(array: np.ndarray, operand: Operand) -> np.ndarray:
    """The bytes of a peer's array as we hold them."""
    flat = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return flat[::2] | flat[1::2] << 4 if operand.dtype == FLOAT4 else flat


def inputs_of(case: Case) -> list[np.ndarray]:
    return [values(case, k) for k in range(len(case.inputs))]


def blank_output(case: Case) -> np.ndarray:
    return np.full(case.output.held_shape, 0, case.output.held_dtype)


class Mailbox:
    """A mapped file through which our inputs and everyone's outputs pass."""

    def __init__(self, path: str) -> None:
        self.bytes = np.memmap(path, np.uint8, "r+", shape=MAILBOX_BYTES)

    def put(self, array: np.ndarray, operand: Operand) -> None:
        self.bytes[: operand.stored_bytes] = stored(array, operand)

    def holds(self, expected: np.ndarray) -> bool:
        """Also spoils the contents, so that they pass only once."""
        is_equal = np.array_equal(self.bytes[: expected.size], expected)
        self.bytes[0] = ~expected[0]
        return is_equal


def expected_output(case: Case) -> np.ndarray:
    run = NumPy(1).prepare(case, inputs_of(case), blank_output(case))
    assert run is not None
    return stored(run(), case.output)


class Ours:
    """ours.exe."""

    def __init__(self, executable: str, mailbox_path: str) -> None:
        self.mailbox = Mailbox(mailbox_path)
        self.process = subprocess.Popen(
            [executable, mailbox_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def ask(self, *words: object) -> int:
        assert self.process.stdin and self.process.stdout
        texts = (",".join(map(str, w)) if isinstance(w, tuple) else w for w in words)
        print(*texts, file=self.process.stdin, flush=True)
        if not (reply := self.process.stdout.readline()):
            raise SystemExit(f"ours.exe failed on {words}")
        return int(reply)

    def prepare(self, case: Case, operation: str, threads: int) -> Callable[[], float]:
        """Loads the case anew, runs the operation once into the mailbox, and returns its timer."""
        self.ask("clear")
        for operand, array in zip(case.inputs, inputs_of(case), strict=True):
            self.mailbox.put(array, operand)
            self.ask("input", operand.dtype, operand.shape, operand.view)
        self.ask("output", case.output.dtype, case.output.shape, str(case.is_fresh).lower())
        self.ask("threads", threads)
        self.ask("check", operation)

        def timer() -> float:
            self.ask("threads", threads)
            return self.ask("time", operation, BUDGET_NS)

        return timer


class PeerState:
    """What lives in a peer's process."""

    def __init__(self, name: str, threads: int, mailbox_path: str) -> None:
        # JAX sizes its pool by the cores that it may use.
        if name == "JAX" and hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-threads:])
        # Idle OpenMP threads would spin for 200 ms, through the next contestant's turn.
        os.environ.update(KMP_BLOCKTIME="1", JAX_PLATFORMS="cpu", THP_MEM_ALLOC_ENABLE="1")
        self.peer: Peer = PEERS[name](threads)
        self.mailbox = Mailbox(mailbox_path)
        self.run: Run | None = None

    def version(self) -> str:
        return str(self.peer.module.__version__)

    def prepare(self, case: Case) -> bool:
        self.is_fresh = case.is_fresh
        self.run = self.peer.prepare(case, inputs_of(case), blank_output(case))
        if self.run is not None:
            self.mailbox.put(self.peer.to_numpy(self.run()), case.output)
        return self.run is not None

    def time(self) -> float:
        assert self.run is not None
        times: list[int] = []
        while sum(times) < BUDGET_NS:
            start = time.perf_counter_ns()
            self.run()
            times.append(time.perf_counter_ns() - start)
        return sum(times) / len(times) if self.is_fresh else min(times)

    def add_one_element(self, count: int) -> float:
        x, y, z = (self.peer.tensor(np.full(1, value, np.float32)) for value in (1, 2, 0))
        add, start = self.peer.module.add, time.perf_counter_ns()
        for _ in range(count):
            add(x, y, out=z)
        elapsed = time.perf_counter_ns() - start
        assert z[0] == 3
        return elapsed


state: PeerState


def start_peer(name: str, threads: int, mailbox_path: str) -> None:
    global state
    state = PeerState(name, threads, mailbox_path)


def call_peer(method: Callable[..., Any], *arguments: object) -> Any:
    return method(state, *arguments)


class PeerProcess:
    def __init__(self, name: str, threads: int, mailbox_path: str) -> None:
        context = multiprocessing.get_context("spawn")
        self.executor = ProcessPoolExecutor(1, context, start_peer, (name, threads, mailbox_path))

    def ask(self, method: Callable[..., Any], *arguments: object) -> Any:
        return self.executor.submit(call_peer, method, *arguments).result()
