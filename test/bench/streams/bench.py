"""Times streams and file formats on cached files: the least of some rounds, outputs checked."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

OURS = Path("_build/default/test/bench/streams/ours.exe").resolve()
ROUNDS = 3
Arrays = dict[str, Any]
FORMATS: dict[str, tuple[Callable[[Path], Arrays], Callable[[Arrays, Path], None]]] = {
    "npy": (lambda path: {"a": np.load(path)}, lambda arrays, path: np.save(path, arrays["a"])),
    "npz": (lambda path: dict(np.load(path)), lambda arrays, path: np.savez(path, **arrays)),
    "safetensors": (load_file, save_file),
}


def ours(*arguments: str | Path) -> list[float]:
    return [float(word) for word in subprocess.check_output([OURS, *arguments]).split()]


def timed(action: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = action(*arguments)
    return time.perf_counter() - start, result


def least(action: Callable[..., Any], *arguments: Any) -> float:
    return min(timed(action, *arguments)[0] for _ in range(ROUNDS))


def floats(count: int) -> Any:
    return np.resize(np.random.default_rng(0).standard_normal(1_000_003, np.float32), count)


def settle(path: Path) -> None:
    """Keeps the writing back of an input from disturbing what is timed."""
    with path.open("rb") as file:
        os.fsync(file)


def overlap(folder: Path) -> None:
    path = folder / "a.npy"
    np.save(path, floats(1 << 28))
    settle(path)
    print(f"updating 1 GiB in place needs two idle cores; the load is {os.getloadavg()[0]:.1f}")
    for mib in ("4", "16"):
        transfers, work, serial, streamed, _ = ours("overlap", path, mib)
        longer = max(transfers, work)
        print(f"chunks of {mib} MiB: transfers alone {transfers:.3f} s, work alone {work:.3f} s")
        print(f"  serial loop    {serial:.3f} s, {serial / longer:.2f} x the longer")
        print(f"  Stream.update  {streamed:.3f} s, {streamed / longer:.2f} x")
    assert np.array_equal(np.load(path, "r"), floats(1 << 28))


def queue_in_python(length: int) -> None:
    cells = np.zeros((length + 1, 1), np.int32)
    with ThreadPoolExecutor(1) as worker:
        for k in range(length):
            worker.submit(np.copyto, cells[k + 1], cells[k])


def queue(_: Path) -> None:
    each = least(queue_in_python, 100_000) / 100_000
    print(f"NumPy's copies, queued for one thread of Python's: {each * 1e6:.1f} us each")
    for length in (25_000, 100_000, 400_000):
        seconds = min(ours("queue", str(length))[0] for _ in range(ROUNDS))
        print(f"a chain of {length} queued copies: {seconds / length * 1e6:.1f} us each")
    for count in (8_000, 32_000, 128_000):
        for axis, name in enumerate(("rows", "columns")):
            seconds = min(ours("fan_in", str(axis), str(count))[0] for _ in range(ROUNDS))
            print(f"{count} copies into one array's {name}: {seconds / count * 1e6:.1f} us each")


def columns_in_numpy(path: Path, stored: Any, width: int) -> None:
    np.load(path, "r+").view(stored)[:, :width] = 1


def strided(folder: Path) -> None:
    path = folder / "a.npy"
    for dtype, shape, width in [
        ("float32", (4 << 20, 2), 1),
        ("float32", (1 << 17, 64), 16),
        ("float32", (1 << 12, 2048), 1024),
        ("uint4", (4 << 20, 2), 1),
    ]:
        stored = np.dtype("u1" if dtype == "uint4" else dtype)
        np.save(path, np.zeros(shape, "V1" if dtype == "uint4" else stored))
        settle(path)
        seconds = min(ours("columns", path, dtype, str(width))[0] for _ in range(ROUNDS))
        written = np.load(path).view(stored)
        assert written[:, :width].all() and not written[:, width:].any()
        numpy = least(columns_in_numpy, path, stored, width)
        print(f"{width} of the columns of {dtype} {shape}, in place:", end=" ")
        print(f"{seconds * 1e3:.1f} ms, NumPy's mapping {numpy * 1e3:.1f} ms")


def convert(folder: Path) -> None:
    source, mine, theirs = (folder / f"{name}.npy" for name in ("source", "mine", "theirs"))
    np.save(source, floats(500_000_000))
    settle(source)
    rounds = []
    for _ in range(ROUNDS):
        mine.unlink(missing_ok=True)
        theirs.unlink(missing_ok=True)
        numpy = timed(lambda: np.save(theirs, np.load(source).astype(np.float16)))[0]
        rounds.append((numpy, *ours("convert", source, mine)))
    assert np.array_equal(np.load(mine, "r").view("u2"), np.load(theirs, "r").view("u2"))
    (numpy, seconds, _), peak = np.min(rounds, axis=0), np.max(rounds, axis=0)[2]
    print(f"converting 2 GB of float32 to float16: {seconds:.2f} s, NumPy {numpy:.2f} s")
    print(f"  {numpy / seconds:.1f} x as fast, in {peak:.0f} MiB")


def replace(save: Callable[[Arrays, Path], None], arrays: Arrays, path: Path) -> None:
    new = path.with_stem("new")
    save(arrays, new)
    settle(new)
    new.replace(path)


def opened(path: Path) -> Any:
    """Reads the names or the header of each file, and none of the data."""
    if path.suffix == ".json":
        shards = set(json.loads(path.read_text())["weight_map"].values())
        return [opened(path.with_name(shard)) for shard in shards]
    return safe_open(path, "np").keys() if path.suffix == ".safetensors" else np.load(path, "r")


def files(folder: Path) -> None:
    arrays = {"a": floats(50_000_000)}
    for name, (load, save) in FORMATS.items():
        source, small, copy = (folder / f"{stem}.{name}" for stem in ("source", "small", "copy"))
        save(arrays, source)
        settle(source)
        rounds = []
        for _ in range(ROUNDS):
            mine = ours("copy", source, copy)[:2]
            loading, loaded = timed(load, copy)
            assert np.array_equal(loaded["a"], arrays["a"])
            copy.unlink()
            rounds.append((*mine, loading, timed(save, loaded, copy)[0]))
            copy.unlink()
        times = np.min(rounds, axis=0) * 1e3
        print(f"{name}, 200 MB: load {times[0]:.0f} ms, Python {times[2]:.0f} ms;", end=" ")
        print(f"save {times[1]:.0f} ms, Python {times[3]:.0f} ms")
        copy.touch()
        replacing = min(ours("copy", source, copy)[1] for _ in range(ROUNDS))
        print(f"  over an old file, and so with a sync: {replacing * 1e3:.0f} ms", end="")
        print(f", Python {least(replace, save, arrays, copy) * 1e3:.0f} ms")
        copy.unlink()
        if name != "npz":
            save({"a": floats(1000)}, small)
            for size, path in (("4 kB", small), ("200 MB", source)):
                times = np.min([ours("open", path) for _ in range(ROUNDS)], axis=0) * 1e6
                print(f"  {size:>6}: Map {times[0]:.0f} us, Open {times[1]:.0f} us", end="")
                print(f", Python {least(opened, path) * 1e6:.0f} us")
        source.unlink()


def checkpoints(folder: Path) -> None:
    for count in (10_000, 100_000):
        arrays: Arrays = {f"model.layers.{k}.weight": np.ones(4, np.float32) for k in range(count)}
        save_file(arrays, folder / "one.safetensors")
        np.savez(folder / "one.npz", **arrays)
        names = list(arrays)
        shards = {f"{k}.safetensors": names[k : k + 200] for k in range(0, count, 200)}
        for shard, held in shards.items():
            save_file({name: arrays[name] for name in held}, folder / shard)
        places = {name: shard for shard, held in shards.items() for name in held}
        (folder / "index.json").write_text(json.dumps({"weight_map": places}))
        for file in ("one.safetensors", "index.json", "one.npz"):
            seconds, peak = min(ours("checkpoint", folder / file) for _ in range(ROUNDS))
            print(f"{count} tensors, {file}: {seconds * 1e3:.0f} ms, {peak:.0f} MiB at the peak")
            print(f"  Python {least(opened, folder / file) * 1e3:.0f} ms")


def main() -> None:
    cases = {case.__name__: case for case in (overlap, queue, strided, convert, files, checkpoints)}
    if unknown := set(sys.argv[1:]) - cases.keys():
        sys.exit(f"There is no case {unknown.pop()!r}. The cases are: {', '.join(cases)}.")
    for name in sys.argv[1:] or cases:
        with tempfile.TemporaryDirectory() as folder:
            cases[name](Path(folder))


if __name__ == "__main__":
    main()
