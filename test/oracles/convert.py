"""Checks ocaml/examples/convert.ml against safetensors and ml_dtypes, bit for bit.

With no argument it checks a generated checkpoint, and bad input.
With `MODEL DTYPE...` it checks that file instead.
"""

import json
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors
from _folders import run_in_fresh_folders
from huggingface_hub import split_state_dict_into_shards_factory
from safetensors.numpy import save_file

CONVERT = Path("_build/default/ocaml/examples/convert.exe").resolve()
FLOATS = {
    "F64": np.dtype(np.float64),
    "F32": np.dtype(np.float32),
    "F16": np.dtype(np.float16),
    "BF16": np.dtype(ml_dtypes.bfloat16),
    "F8_E4M3": np.dtype(ml_dtypes.float8_e4m3fn),
    "F8_E5M2": np.dtype(ml_dtypes.float8_e5m2),
    "F8_E8M0": np.dtype(ml_dtypes.float8_e8m0fnu),
    "F4": np.dtype(ml_dtypes.float4_e2m1fn),
}


def convert(folder, *arguments):
    return subprocess.run([CONVERT, *arguments], cwd=folder, capture_output=True, text=True)


def read(path):
    with safetensors.safe_open(path, "numpy") as file:
        return dict(safetensors.deserialize(Path(path).read_bytes())), file.metadata() or {}


def elements(tensor):
    data = np.frombuffer(tensor["data"], np.uint8)
    if tensor["dtype"] == "F4":
        data = np.stack([data & 15, data >> 4], axis=-1).ravel()
    return data.view(FLOATS[tensor["dtype"]])


def expected_cast(values, dtype):
    """ml_dtypes' cast, but that formats with no infinity saturate, and e2m1fn's NaN is +0."""
    if dtype == FLOATS["F4"]:
        values = np.where(np.isnan(values), 0.0, values)
    if dtype in (FLOATS["F4"], FLOATS["F8_E4M3"], FLOATS["F8_E8M0"]):
        largest = float(ml_dtypes.finfo(dtype).max)
        values = np.clip(values, -largest, largest)
    return values.astype(dtype)


def check_tensor(name, source, result, dtype):
    """Returns the worst error of the cast."""
    assert result["shape"] == source["shape"], name
    if source["dtype"] not in FLOATS or source["dtype"] == "F8_E8M0":
        assert result == source, name
        return 0.0
    values = elements(source).astype(np.float64)
    got, expected = elements(result), expected_cast(values, dtype)
    assert got.dtype == dtype, name
    bits = f"u{dtype.itemsize}"
    same = got.view(bits) == expected.view(bits)
    same |= np.isnan(got) & np.isnan(expected) & (np.signbit(got) == np.signbit(expected))
    assert same.all(), f"{name}: {values[~same][:5]} became {got[~same][:5]}"
    return np.fmax.reduce(np.abs(values - got.astype(np.float64)), initial=0.0)


def check_model(model, dtype):
    """Returns what the program printed."""
    with tempfile.TemporaryDirectory() as folder:
        run = convert(folder, "--dtype", dtype.name, model)
        assert (run.returncode, run.stderr) == (0, ""), run.stderr
        results, metadata = read(Path(folder, f"{model.stem}.{dtype.name}.safetensors"))
    sources, source_metadata = read(model)
    assert results.keys() == sources.keys()
    assert metadata == source_metadata
    with np.errstate(all="ignore"):
        worst = max(check_tensor(name, sources[name], results[name], dtype) for name in sources)
    assert re.search(r"worst error +(\S+),", run.stdout)[1] == f"{worst:.6g}", run.stdout
    return run.stdout


def check_generated(folder):
    random = np.random.default_rng(0)
    ordinary = {
        dtype.name: random.normal(size=(37, 50)).astype(dtype)
        for code, dtype in FLOATS.items()
        if code != "F4"
    }
    ordinary |= {
        "large": random.normal(size=(1500, 1002)).astype(np.float32),
        "empty": np.zeros((0, 3), np.float32),
        "ids": np.arange(-3, 4),
        'mask "é"': np.array([True, False, True]),
    }
    # Apart, because an infinite error would hide every other.
    extreme = {
        "every float16": np.arange(1 << 16, dtype=np.uint16).view(np.float16),
        "any float32": random.integers(1 << 32, size=1 << 16, dtype=np.uint32).view(np.float32),
        "past a tie": np.array([2 + 2**-10 + 2**-40, 2 + 2**-7 + 2**-35, 17 + 2**-30, 1e300]),
    }
    for name, tensors in [("ordinary", ordinary), ("extreme", extreme)]:
        model = folder / f"{name}.safetensors"
        save_file(tensors, model, metadata={"format": "pt"})
        for dtype in FLOATS.values():
            check_model(model, dtype)
            yield


def check_other_layouts(folder):
    """Shards as Hugging Face's own code writes them, and npz files, give what one file does."""
    random = np.random.default_rng(1)
    tensors = {f"layer.{i}.weight": random.normal(size=(9, 20)).astype("f4") for i in range(300)}
    tensors["ids"] = np.arange(5)
    model = folder / "tiny-1.5B"
    model.mkdir()
    split = split_state_dict_into_shards_factory(
        tensors,
        get_storage_size=lambda tensor: tensor.nbytes,
        filename_pattern="model{suffix}.safetensors",
        max_shard_size=800,
    )
    assert len(split.filename_to_tensors) == 300
    for shard, names in split.filename_to_tensors.items():
        save_file({name: tensors[name] for name in names}, model / shard, {"format": "pt"})
    index = {"metadata": split.metadata, "weight_map": split.tensor_to_filename}
    (model / "model.safetensors.index.json").write_text(json.dumps(index, indent=2))
    save_file(tensors, folder / "whole.safetensors", {"format": "pt"})
    np.savez(folder / "stored.npz", **{name: np.asfortranarray(a) for name, a in tensors.items()})
    np.savez_compressed(folder / "deflated.npz", **tensors)

    def converted(path, name):
        run = convert(folder, path)
        assert (run.returncode, run.stderr) == (0, ""), run.stderr
        return read(folder / f"{name}.bfloat16.safetensors")

    expected = converted("whole.safetensors", "whole")
    assert converted("tiny-1.5B/", "tiny-1.5B") == expected
    assert converted("tiny-1.5B/model.safetensors.index.json", "model") == expected
    assert converted("stored.npz", "stored")[0] == expected[0]
    assert converted("deflated.npz", "deflated")[0] == expected[0]
    for own in (shard, "model.safetensors.index.json"):
        run = convert(folder, "--output", model / own, model)
        assert run.returncode == 2 and "would replace the model" in run.stderr, run.stderr
    yield
    np.savez(folder / "mixed.npz", good=np.ones(2), text=np.array("a"), wide=np.array(1j))
    run = convert(folder, "mixed.npz")
    assert run.returncode == 0
    assert re.findall(r'"(\w+)" is left out', run.stderr) == ["text", "wide"]
    assert read(folder / "mixed.bfloat16.safetensors")[0].keys() == {"good"}
    yield


def check_sample(folder):
    before = set(folder.iterdir())
    assert convert(folder).returncode == 0
    (output,) = set(folder.iterdir()) - before
    assert {tensor["dtype"] for tensor in read(output)[0].values()} == {"BF16", "I64"}
    yield


def check_bad_input(folder):
    save_file({"odd": np.ones(3, np.float32)}, folder / "good")
    (folder / "cut").write_bytes((folder / "good").read_bytes()[:-1])
    (folder / "text").write_text("This is not a checkpoint.\n")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for arguments, status, cause in [
        (["--dtype", "int8", "good"], 2, "float8_e4m3fn"),
        (["good", "cut"], 2, "one model"),
        (["--output", "./good", "good"], 2, "would replace the model"),
        (["absent"], 1, "No such file"),
        (["cut"], 1, "convert: cut: "),
        (["text"], 1, "convert: text: "),
        (["--output", "nowhere/out", "good"], 1, "nowhere"),
        (["--dtype", "float4_e2m1fn", "good"], 1, "odd"),
    ]:
        run = convert(folder, *arguments)
        assert run.returncode == status and cause in run.stderr, (arguments, run.stderr)
        assert {path: path.read_bytes() for path in folder.iterdir()} == before, arguments
        yield


def main():
    # Fewer than there are shards.
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    passed = 0
    if sys.argv[1:]:
        for name in sys.argv[2:]:
            print(check_model(Path(sys.argv[1]).absolute(), np.dtype(name)))
            passed += 1
    else:
        checks = (check_generated, check_other_layouts, check_sample, check_bad_input)
        passed = run_in_fresh_folders(*checks)
    print(f"convert: {passed} passed, 0 failed")


if __name__ == "__main__":
    main()
