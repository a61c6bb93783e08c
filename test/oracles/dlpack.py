"""Checks DLPack both ways, in one process, against NumPy.

With `cpu` or `cuda` as its argument it checks PyTorch's tensors on that device instead.
"""

import ctypes
import subprocess
import sys
import time
import weakref
from pathlib import Path

import numpy as np

BUILD = Path("_build/default").resolve()
EXAMPLE = Path("ocaml/examples/python").resolve()
BRIDGE = ctypes.CDLL(BUILD / "test/dlpack/bridge.so")
BRIDGE.ask.restype = ctypes.c_char_p
PYTHON = ctypes.pythonapi
PYTHON.PyCapsule_New.restype = ctypes.py_object
PYTHON.PyCapsule_GetPointer.restype = ctypes.c_void_p
FRESH, USED = b"dltensor_versioned", b"used_dltensor_versioned"
SHARED = "float64 float32 float16 int64 uint64 int32 uint32 int16 uint16 int8 uint8".split()
SHARED += ["complex128", "complex64", "bool"]
RANDOM = np.random.default_rng(0)


def attempt(*words):
    return BRIDGE.ask(" ".join(map(str, words)).encode()).decode()


def ask(*words):
    answer = attempt(*words)
    assert not answer.startswith("!"), answer
    return answer


def take(tensor):
    capsule = ctypes.py_object(tensor.__dlpack__(max_version=(1, 3)))
    name = ask("import", PYTHON.PyCapsule_GetPointer(capsule, FRESH))
    PYTHON.PyCapsule_SetName(capsule, USED)
    return name


class Lent:
    """One of OCaml's arrays, for `from_dlpack`."""

    def __init__(self, name, device=(1, 0)):
        self.name, self.device = name, device

    def __dlpack__(self, **_):
        return PYTHON.PyCapsule_New(ctypes.c_void_p(int(ask(self.name, "export"))), FRESH, None)

    def __dlpack_device__(self):
        return self.device


def description(dtype, device, shape, data):
    return " ".join([dtype, device, *map(str, shape), data.hex()])


def eventually(holds):
    deadline = time.monotonic() + 20
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def sample(dtype, shape):
    count = int(np.prod(shape)) * np.dtype(dtype).itemsize
    data = RANDOM.integers(2 if dtype == "bool" else 256, size=count, dtype=np.uint8)
    return data.view(dtype).reshape(shape)


def check_views():
    for dtype in SHARED:
        a = sample(dtype, (4, 1, 6))
        broadcast = np.broadcast_to(a, (4, 2, 6))
        for view in (a, a.T, a[::-1, :, 1::2], a[2, 0, 3, ...], a[:0], broadcast):
            name = take(view)
            assert ask(name, "describe") == description(dtype, "host", view.shape, view.tobytes())
            back = np.from_dlpack(Lent(name))
            assert (back.dtype, back.shape) == (view.dtype, view.shape)
            assert back.tobytes() == view.tobytes()
            assert back.flags.writeable == view.flags.writeable
            assert view.size == 0 or back.ctypes.data == view.ctypes.data
            yield


def check_writes():
    a = np.arange(6.0)
    ask(take(a[:3]), "add", take(a[3:]))
    assert a.tolist() == [3, 5, 7, 3, 4, 5]
    assert "shares memory" in attempt(take(a[1:]), "add", take(a[:-1]))
    ours = ask(take(a.reshape(2, 3)), "transposed_copy")
    theirs = np.from_dlpack(Lent(ours))
    theirs[0, 1] = -1
    assert ask(ours, "describe") == description("float64", "host", (3, 2), theirs.tobytes())
    assert not np.from_dlpack(Lent(ask(ours, "read_only"))).flags.writeable
    yield


def check_lifetimes():
    a = np.ones(100_000)
    name, alive = take(a), weakref.ref(a)
    del a
    assert alive() is not None
    before = int(ask("live_bytes"))
    ours = ask(name, "transposed_copy")
    theirs = np.from_dlpack(Lent(ours))
    ask(ours, "free")
    assert int(ask("live_bytes")) >= before + theirs.nbytes and theirs.sum() == 100_000
    del theirs
    eventually(lambda: int(ask("live_bytes")) == before)
    ask(name, "free")
    eventually(lambda: alive() is None)
    yield


def check_exit():
    """Python exits while a deleter is waiting for the GIL."""
    script = """if True:
        import ctypes, sys, dlpack, numpy
        name = dlpack.take(numpy.ones(3))
        sys.setswitchinterval(0.2)
        keeping_the_gil = ctypes.PyDLL(dlpack.BRIDGE._name)
        keeping_the_gil.ask(f"{name} free".encode())
        ctypes.PyDLL(None).usleep(50_000)
        class Slow:
            def __del__(self, sleep=ctypes.CDLL(None).usleep):
                sleep(300_000)
        slow = Slow()
    """
    environment = {"PYTHONPATH": str(Path(__file__).parent), "PYTHONDONTWRITEBYTECODE": "1"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True, timeout=60)
    yield


def check_example():
    output = subprocess.check_output([sys.executable, EXAMPLE / "softmax.py"], text=True)
    assert "[[0.25 0.75]\n [0.5  0.5 ]]" in output and "read-only" in output, output
    yield


def check_pytorch(device):
    import torch

    place, code = ("cuda:0", (2, 0)) if device == "cuda" else ("host", (1, 0))

    def data(tensor):
        flat = tensor.contiguous().reshape(-1).view(torch.uint8)
        return flat.cpu().numpy().tobytes()

    for dtype in [*SHARED, "bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"]:
        kind = getattr(torch, dtype)
        raw = sample("bool" if dtype == "bool" else "uint8", (4, 1, 6 * kind.itemsize))
        a = torch.from_numpy(raw.view(np.uint8)).to(device).view(kind)
        for view in (a, a.permute(2, 1, 0), a[1:, :, 1::2], a.expand(4, 2, 6)):
            name = take(view)
            assert ask(name, "describe") == description(dtype, place, view.shape, data(view))
            back = torch.from_dlpack(Lent(name, code))
            assert (back.dtype, back.shape, back.device) == (kind, view.shape, view.device)
            assert back.data_ptr() == view.data_ptr() and data(back) == data(view)
            yield
    pairs = torch.tensor([0x21, 0x43], dtype=torch.uint8, device=device)
    expected = description("float4_e2m1fn", place, (2, 2), bytes([1, 2, 3, 4]))
    assert ask(take(pairs.view(torch.float4_e2m1fn_x2)), "describe") == expected

    # PyTorch's kernels are still pending at the import, and ours at the export.
    slow = torch.ones(4096 if device == "cuda" else 64, device=device).diag()
    for round in range(1, 6):
        a = slow * round
        for _ in range(10):
            a = a @ slow
        corner = take(a[:1, :1])
        assert ask(corner, "describe").endswith(np.float32(round).tobytes().hex())
        ask(corner, "free")
        name = take(a)
        alive = weakref.ref(a.untyped_storage())
        del a
        ours = ask(ask(name, "add", name), "transposed_copy")
        ask(name, "free")
        theirs = torch.from_dlpack(Lent(ours, code))
        ask(ours, "free")
        assert torch.equal(theirs, slow * 2 * round)
        eventually(lambda alive=alive: alive() is None)
        yield


def main():
    checks = [check_views(), check_writes(), check_lifetimes(), check_exit(), check_example()]
    chosen = [check_pytorch(sys.argv[1])] if sys.argv[1:] else checks
    print(f"dlpack: {sum(1 for check in chosen for _ in check)} passed, 0 failed")


if __name__ == "__main__":
    main()
