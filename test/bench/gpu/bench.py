"""Times nx_array, PyTorch and a device copy in turn on one GPU, and prints a Markdown table."""

import argparse
import math
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

ROUNDS = 5
SQUARE = (8192, 8192)
ODD = (8191, 8193)
IMAGES = (64, 256, 64, 64)
HEADS = (128, 512, 12, 64)
AXES = {"transpose": (1, 0), "channels_last": (0, 2, 3, 1), "swap_middle": (0, 2, 1, 3)}

Run = Callable[[], object]


@dataclass(frozen=True)
class Case:
    """A kind, a dtype and a shape, as ours.ml reads them."""

    title: str
    kind: str
    dtype: str
    shape: tuple[int, ...]


KERNELS = [
    Case("transposed copy 8192², f32", "transpose", "float32", SQUARE),
    Case("transposed copy 8191×8193, f32", "transpose", "float32", ODD),
    Case("transposed copy 8192², bf16", "transpose", "bfloat16", SQUARE),
    Case("transposed copy 8191×8193, bf16", "transpose", "bfloat16", ODD),
    Case("NCHW to NHWC 64×256×64×64, f32", "channels_last", "float32", IMAGES),
    Case("NCHW to NHWC 64×256×64×64, bf16", "channels_last", "bfloat16", IMAGES),
    Case("swapping the middle axes of 128×512×12×64, bf16", "swap_middle", "bfloat16", HEADS),
    Case("cast 64M f32 to bf16", "cast", "bfloat16", SQUARE),
    Case("cast 64M f32 to e4m3fn", "cast", "float8_e4m3fn", SQUARE),
    Case("`a*b+c` on 64M f32", "fused", "float32", SQUARE),
]
# PyTorch has no such casts.
FOUR_BITS = [
    Case("cast 64M f32 to int4", "cast", "int4", SQUARE),
    Case("cast 64M f32 to e2m1fn", "cast", "float4_e2m1fn", SQUARE),
]
CONCAT = Case("concat of 1,000 pieces of 64 f32", "concat", "float32", (1000, 64))
TRANSFERS = [
    Case("host to device, 256 MiB", "upload", "float32", SQUARE),
    Case("device to host, 256 MiB", "download", "float32", SQUARE),
]
LAUNCH = Case("one-element add, launch to return", "launch", "float32", (1,))
CHAINS = [
    Case(f"`a*b + a - b` on {size:,} f32, fresh outputs", "chain", "float32", (size,))
    for size in (20_000, 300_000, 5_000_000)
]
STREAM = Case("`Stream.map ~device`, squaring 256 MiB", "stream", "float32", SQUARE)
IN_TURN = Case("upload, square, download", "in_turn", "float32", SQUARE)


def pytorch(case: Case, shape: tuple[int, ...], device: str) -> tuple[Run, int]:
    """PyTorch's way to do the case, checked, and the bytes that the case must read and write."""
    dtype = getattr(torch, case.dtype)
    a = torch.randn(shape, device=device).to(torch.float32 if case.kind == "cast" else dtype)
    inputs = 1
    if case.kind == "fused":
        b, c, out = torch.randn_like(a), torch.randn_like(a), torch.empty_like(a)
        expected, inputs = a * b + c, 3

        def run() -> object:
            return torch.mul(a, b, out=out).add_(c)
    elif case.kind == "launch":
        expected, out = a + a, torch.empty_like(a)

        def run() -> object:
            return torch.add(a, a, out=out)
    elif case.kind == "concat":
        expected, out, pieces = a.ravel(), torch.empty_like(a.ravel()), [it.clone() for it in a]

        def run() -> object:
            return torch.cat(pieces, out=out)
    elif case.kind == "chain":
        b = torch.randn_like(a)
        return lambda: a * b + a - b, 0
    elif case.kind == "stream":
        expected, src, out = a * a, a.cpu().clone(), torch.zeros(shape)

        def run() -> object:
            return out.copy_(a.copy_(src).mul_(a))
    else:
        axes = AXES.get(case.kind)
        src = a.permute(axes) if axes else a.cpu() if case.kind == "upload" else a
        expected = src.to(dtype)
        out = torch.empty(
            src.shape, dtype=dtype, device="cpu" if case.kind == "download" else device
        )

        def run() -> object:
            return out.copy_(src)

    run()
    if not torch.equal(out.to(device).float(), expected.to(device).float()):
        sys.exit(f"PyTorch's result is wrong: {case.title}")
    return run, inputs * a.nbytes + out.nbytes


class Bench:
    """Our process and PyTorch, on one device."""

    def __init__(self, ours: subprocess.Popen[str], device: str) -> None:
        self.ours = ours
        self.device = device

    def ask(self, line: str) -> str:
        assert self.ours.stdout
        print(line, file=self.ours.stdin, flush=True)
        return self.ours.stdout.readline() or sys.exit(f"nx_array failed at: {line}")

    def shape(self, case: Case) -> tuple[int, ...]:
        return case.shape if self.device == "cuda" else tuple(-(-n // 8) for n in case.shape)

    def prepare(self, case: Case) -> None:
        self.ask(" ".join([case.kind, case.dtype, *map(str, self.shape(case))]))

    def prepare_both(self, case: Case) -> tuple[Run, int]:
        self.prepare(case)
        return pytorch(case, self.shape(case), self.device)

    def wait(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()

    def time(self, run: Run, runs: int, counts_wait: bool) -> float:
        self.wait()
        start = time.perf_counter()
        for _ in range(runs):
            run()
        launched = time.perf_counter()
        self.wait()
        return ((time.perf_counter() if counts_wait else launched) - start) / runs

    def race(self, peers: list[Run], runs: int, counts_wait: bool = True) -> list[float]:
        """The least seconds for one run: ours, and then each peer's."""
        rounds = [
            [float(self.ask(f"time {runs}"))] + [self.time(p, runs, counts_wait) for p in peers]
            for _ in range(ROUNDS)
        ]
        return [min(times) for times in zip(*rounds, strict=True)]


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def rate(size: int, seconds: float) -> str:
    return f"{size / seconds / 1e9:,.1f} GB/s"


def device_copy(moved: int, device: str) -> Run:
    src = torch.randn(moved // 8, device=device)
    dst = torch.empty_like(src)
    return lambda: dst.copy_(src)


def four_bit_row(bench: Bench, case: Case) -> None:
    bench.prepare(case)
    moved = math.prod(bench.shape(case)) * (32 + 4) // 8
    ours, copy = bench.race([device_copy(moved, bench.device)], runs=40)
    row(case.title, f"{copy / ours:.0%}", "", rate(moved, copy))


def kernel_row(bench: Bench, case: Case) -> None:
    run, moved = bench.prepare_both(case)
    ours, theirs, copy = bench.race([run, device_copy(moved, bench.device)], runs=40)
    shares = [f"{copy / seconds:.0%}" for seconds in (ours, theirs)]
    row(case.title, *shares, rate(moved, copy))


def transfer_row(bench: Bench, case: Case) -> None:
    run, moved = bench.prepare_both(case)
    ours, theirs = bench.race([run], runs=2)
    rates = [rate(moved // 2, seconds) for seconds in (ours, theirs)]
    row(case.title, *rates, "")


def time_row(bench: Bench, case: Case, runs: int) -> None:
    run, _ = bench.prepare_both(case)
    ours, theirs = bench.race([run], runs, counts_wait=case != LAUNCH)
    times = [f"{seconds * 1e6:.1f} µs" for seconds in (ours, theirs)]
    row(case.title, *times, "")


def stream_row(bench: Bench) -> None:
    run, _ = bench.prepare_both(STREAM)
    ours, theirs = bench.race([run], runs=1)
    bench.prepare(IN_TURN)
    (in_turn,) = bench.race([], runs=1)
    size = 4 * math.prod(bench.shape(STREAM))
    row(STREAM.title, rate(size, ours), rate(size, theirs), "")
    row("the same steps in turn", rate(size, in_turn), "", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ours", type=Path, help="the executable built from ours.ml")
    parser.add_argument(
        "--rehearse", action="store_true", help="run small cases on the host, to try the script"
    )
    options = parser.parse_args()
    if not options.rehearse and not torch.cuda.is_available():
        sys.exit("The benchmark needs a GPU, and a PyTorch that is built for CUDA.")
    device = "cpu" if options.rehearse else "cuda"
    card = "A rehearsal on the host" if options.rehearse else torch.cuda.get_device_name(0)

    print(f"{card}, PyTorch {torch.__version__}. The least of {ROUNDS} rounds.")
    print("Percentages are of the speed of a device copy that moves as many bytes.\n")
    row("case", "nx_array", "PyTorch", "device copy")
    row(*["---"] * 4)
    command = [options.ours.resolve(), device]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as ours:
        bench = Bench(ours, device)
        for case in KERNELS:
            kernel_row(bench, case)
        for case in FOUR_BITS:
            four_bit_row(bench, case)
        time_row(bench, CONCAT, runs=100)
        for case in TRANSFERS:
            transfer_row(bench, case)
        time_row(bench, LAUNCH, runs=500)
        for case in CHAINS:
            time_row(bench, case, runs=3000)
        stream_row(bench)


if __name__ == "__main__":
    main()
