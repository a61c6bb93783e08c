"""Checks Npy and Safetensors against NumPy and Python's safetensors, both ways, bit for bit.

It also checks the stated limits under a memory cap, and writers under a cap on file size.
"""

import io
import resource
import struct
import subprocess
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors
from _folders import run_in_fresh_folders
from safetensors.numpy import save_file

DRIVER = Path("_build/default/test/formats/driver.exe").resolve()
MODES = ["copy", "map", "map_private", "open", "open_in_place"]
SHAPES = [(), (0, 3), (5,), (2, 3, 4)]
NATIVE = [np.dtype(code) for code in "f8 f4 f2 i8 u8 i4 u4 i2 u2 i1 u1 c16 c8 ?".split()]
PACKED = [np.dtype(d) for d in (ml_dtypes.float4_e2m1fn, ml_dtypes.int4, ml_dtypes.uint4)]
FLOAT8 = (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float8_e8m0fnu)
NARROW = [np.dtype(d) for d in (ml_dtypes.bfloat16, *FLOAT8)]
CODES = {
    "float64": "F64", "float32": "F32", "float16": "F16", "bfloat16": "BF16",
    "float8_e4m3fn": "F8_E4M3", "float8_e5m2": "F8_E5M2", "float4_e2m1fn": "F4",
    "int64": "I64", "uint64": "U64", "int32": "I32", "uint32": "U32", "int16": "I16",
    "uint16": "U16", "int8": "I8", "uint8": "U8", "complex64": "C64", "bool": "BOOL",
    "float8_e8m0fnu": "F8_E8M0",
}  # fmt: skip
MEMORY_CAP = (resource.RLIMIT_AS, 600 << 20)
RANDOM = np.random.default_rng(0)


def sample(dtype, shape):
    values = 2 if dtype.kind == "b" else 16 if dtype in PACKED else 256
    data = RANDOM.integers(values, size=int(np.prod(shape)) * dtype.itemsize, dtype=np.uint8)
    return data.view(dtype).reshape(shape)


def lines(arrays):
    return "".join(
        f"{name}\t{a.dtype.name}\t{','.join(map(str, a.shape))}\t{a.tobytes().hex()}\n"
        for name, a in arrays.items()
    )


def attempt(*arguments, arrays=None, cap=None):
    return subprocess.run(
        [DRIVER, *arguments],
        input=lines(arrays or {}),
        capture_output=True,
        text=True,
        timeout=60,
        preexec_fn=cap and (lambda: resource.setrlimit(cap[0], (cap[1], cap[1]))),
    )


def drive(*arguments, **options):
    run = attempt(*arguments, **options)
    assert (run.returncode, run.stderr) == (0, ""), (arguments, run.stderr)
    return run.stdout


def fails(saying, *arguments, **options):
    run = attempt(*arguments, **options)
    assert run.returncode == 2 and run.stderr.count("\n") == 1, (arguments, run.stderr)
    assert all(part in run.stderr for part in saying), (saying, run.stderr)


def check_npy(folder):
    path = folder / "a.npy"
    for dtype in NATIVE + NARROW + PACKED:
        named = [] if dtype in NATIVE else [dtype.name]
        for shape in SHAPES:
            a = sample(dtype, shape)
            np.save(path, a)
            for mode in MODES if shape == SHAPES[-1] else MODES[:2]:
                assert drive("npy", path, mode, *named) == lines({"a": a}), (dtype, shape, mode)
            for how in ("Npy.save", "Npy.write"):
                drive("save", path, how, arrays={"a": a})
                loaded = np.load(path)
                assert lines({"a": loaded.view(dtype) if named else loaded}) == lines({"a": a})
            yield
    for dtype in NATIVE:
        a = sample(dtype, SHAPES[-1])
        swapped = np.asfortranarray(a.byteswap().view(dtype.newbyteorder(">")))
        for version, mode in zip([(1, 0), (2, 0), (3, 0)], ["copy", "map", "open"], strict=True):
            with path.open("wb") as file:
                np.lib.format.write_array(file, swapped, version)
            assert drive("npy", path, mode) == lines({"a": a}), (dtype, version)
        yield
    for a, cause in [
        (np.array([{}]), "|O"),
        (np.array(["text"]), "<U4"),
        (np.zeros(2, [("x", "f4", (2,)), ("y", [("z", "i2")])]), "structured"),
    ]:
        np.save(path, a)
        fails(["Bad_file", cause], "npy", path, "copy")
        yield


def check_checkpoints(folder):
    path = folder / "a.npz"
    good = {
        "plain": sample(NATIVE[1], (3, 4)),
        "fortran": np.asfortranarray(sample(NATIVE[0], (3, 4))),
    }
    fields = [(f"field {i}", "f4", (2,)) for i in range(50)] + [("y", [("z]", "i2")])]
    odd = {
        "text": np.array(["a", "bc"]),
        "date": np.array([["2020-01-01"]], "M8[D]"),
        "object": np.array({}),
        "records": np.zeros(7, fields),
    }
    for save in (np.savez, np.savez_compressed):
        save(path, **odd, **good)
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr("notes.txt", "hello")
        described = "".join(
            f"{name}\t{np.lib.format.dtype_to_descr(a.dtype)}\t{','.join(map(str, a.shape))}\n"
            for name, a in odd.items()
        )
        expected = described + lines(good) + "notes.txt\tbytes\t5\n"
        for mode in MODES[:-1]:
            assert drive("checkpoint", path, mode) == expected, (save, mode)
            yield
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/data.pkl", "")
    fails(["Bad_file", "PyTorch pickle"], "checkpoint", path, "copy")
    yield


def check_npz(folder):
    path = folder / "a.npz"
    arrays = {f"é/{d} {shape}": sample(d, shape) for d in NATIVE for shape in SHAPES}
    arrays["fortran"] = np.asfortranarray(sample(NATIVE[0], (3, 4)))
    raw = {d.name: sample(d, (3, 5)) for d in NARROW + PACKED}
    for how, save, method in [
        ("stored", np.savez, zipfile.ZIP_STORED),
        ("deflated", np.savez_compressed, zipfile.ZIP_DEFLATED),
    ]:
        save(path, **arrays)
        assert drive("npz", path) == lines(arrays)
        drive("save", path, how, arrays=arrays | raw)
        with np.load(path) as file:
            assert {member.compress_type for member in file.zip.infolist()} == {method}
            loaded = {name: a.view(name) if name in raw else a for name, a in file.items()}
        assert lines(loaded) == lines(arrays | raw)
        yield
        # Into a pipe, each member's sizes come after its data.
        with subprocess.Popen(["cp", "/dev/stdin", path], stdin=subprocess.PIPE) as pipe:
            save(pipe.stdin, **arrays)
        assert drive("npz", path) == lines(arrays)
        yield
    # Replacing a member leaves the old one in the file, unlisted.
    np.savez(path, a=np.zeros(3), b=np.zeros(2))
    with zipfile.ZipFile(path, "a") as members:
        members.filelist.remove(members.NameToInfo.pop("a.npy"))
        with members.open("a.npy", "w") as member:
            np.save(member, np.ones(4))
    assert drive("npz", path) == lines({"b": np.zeros(2), "a": np.ones(4)})
    yield
    # Our own part of the format, written here by hand: a comment names a raw member's dtype.
    with zipfile.ZipFile(path, "w") as members:
        for name, a in raw.items():
            with members.open(f"{name}.npy", "w") as member:
                np.save(member, a.view(f"V{a.itemsize}"))
            members.filelist[-1].comment = f"dtype={name}".encode()
    assert drive("npz", path) == lines(raw)
    yield
    np.savez(path, w=raw["bfloat16"])
    fails(["Bad_file", "w.npy", "~dtype"], "npz", path)
    yield


def check_safetensors(folder):
    path = folder / "a.safetensors"
    dtypes = [dtype for dtype in NATIVE + NARROW if dtype.name in CODES]
    arrays = {f'"é" {d} {shape}': sample(d, shape) for d in dtypes for shape in SHAPES}
    save_file(arrays, path)
    for mode in MODES:
        assert set(drive("safetensors", path, mode).split("\n")) == set(lines(arrays).split("\n"))
        yield
    # Python's writer has no NumPy dtype for F4, but its reader checks one.
    arrays["packed"] = sample(PACKED[0], (2, 3))
    for how in ("Safetensors.save", "Safetensors.write"):
        drive("save", path, how, arrays=arrays)
        with safetensors.safe_open(path, "numpy") as file:
            assert file.metadata() == {"by": how}
        tensors = dict(safetensors.deserialize(path.read_bytes()))
        assert tensors.keys() == arrays.keys()
        for name, a in arrays.items():
            data = np.frombuffer(a.tobytes(), np.uint8)
            data = data[::2] | data[1::2] << 4 if a.dtype in PACKED else data
            expected = {"dtype": CODES[a.dtype.name], "shape": [*a.shape], "data": data.tobytes()}
            assert tensors[name] == expected, name
        yield


def archive(count, method, claimed=None):
    """One member, whose header says `count` bytes and which has 100. The directory may lie."""
    header, file = io.BytesIO(), io.BytesIO()
    fields = {"descr": "|u1", "fortran_order": False, "shape": (count,)}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(file, "w", method) as members:
        members.writestr("a.npy", header.getvalue() + bytes(100))
        for field in claimed or []:
            setattr(members.filelist[0], field, header.tell() + count)
    return file.getvalue()


def sharing_bytes():
    file = io.BytesIO(archive(100, zipfile.ZIP_DEFLATED))
    with zipfile.ZipFile(file, "a") as members:
        members.writestr("b.npy", b"")
        for field in ("header_offset", "compress_size", "file_size", "CRC", "compress_type"):
            setattr(members.filelist[1], field, getattr(members.filelist[0], field))
    return file.getvalue()


def with_long_headers(filler):
    """A small archive of 100 members, whose headers are mostly `filler`."""
    text = f"{{'descr': '|u1', 'fortran_order': False, 'shape': ({filler * 65_000}1,)}}\n"
    member = b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text.encode() + b"\7"
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as members:
        for k in range(100):
            members.writestr(f"{k}.npy", member)
    return file.getvalue()


def check_long_headers(folder):
    # The cap is on processor time, and parsing each header whole would take several times as much.
    path, cap = folder / "a.npz", (resource.RLIMIT_CPU, 2)
    path.write_bytes(with_long_headers(" "))
    assert drive("npz", path, cap=cap) == lines({k: np.array([7], np.uint8) for k in range(100)})
    yield
    path.write_bytes(with_long_headers("+"))
    fails(["Bad_file", "512 bytes"], "npz", path, cap=cap)
    yield


def check_limits(folder):
    path, huge = folder / "a", 1 << 40
    corrupt = bytearray(archive(100, zipfile.ZIP_STORED))
    corrupt[200] ^= 1
    for contents, cause in [
        (archive(huge, zipfile.ZIP_DEFLATED), "truncated"),
        (archive(huge, zipfile.ZIP_DEFLATED, ["file_size"]), "limit of 1032"),
        (archive(huge, zipfile.ZIP_STORED, ["file_size"]), "limit of 1 "),
        (archive(huge, zipfile.ZIP_STORED, ["file_size", "compress_size"]), "archive holds"),
        (sharing_bytes(), "overlap"),
        (corrupt, "checksum"),
    ]:
        path.write_bytes(contents)
        fails(["Bad_file", cause], "npz", path, cap=MEMORY_CAP)
        yield
    # Sparse files, that do hold the headers which they claim.
    for start, kind, limit in [
        (b"\x93NUMPY\2\0" + struct.pack("<I", 1 << 31), "npy", "65535"),
        (struct.pack("<Q", 1 << 31), "safetensors", "100000000"),
    ]:
        with path.open("wb") as file:
            file.write(start)
            file.truncate(1 << 32)
        fails(["Bad_file", limit], kind, path, "copy", cap=MEMORY_CAP)
        yield
    # Zeros expand as far as anything real does.
    np.savez_compressed(folder / "zeros.npz", a=np.zeros(64 << 20, np.uint8))
    assert (folder / "zeros.npz").stat().st_size * 1000 < 64 << 20
    drive("repack", folder / "zeros.npz", path, cap=MEMORY_CAP)
    with np.load(path) as file:
        assert np.array_equal(file["a"], np.zeros(64 << 20, np.uint8))
    yield


def check_no_room(folder):
    path, cap = folder / "a.npy", (resource.RLIMIT_FSIZE, 4096)
    arrays = {"a": sample(np.dtype("u1"), (100_000,))}
    np.save(path, arrays["a"])
    before = path.read_bytes()
    for how in "Npy.save Npy.write stored deflated Safetensors.save Safetensors.write".split():
        fails(["Sys_error", "a.npy", "too large"], "save", path, how, arrays=arrays, cap=cap)
        assert [*folder.iterdir()] == [path] and path.read_bytes() == before, how
        yield
    fails(["Lost", "a.npy", "too large"], "save", path, "in place", arrays=arrays, cap=cap)
    yield


def main():
    formats = (check_npy, check_npz, check_safetensors, check_checkpoints)
    passed = run_in_fresh_folders(*formats, check_long_headers, check_limits, check_no_room)
    print(f"files: {passed} passed, 0 failed")


if __name__ == "__main__":
    main()
