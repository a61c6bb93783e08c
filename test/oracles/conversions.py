"""Conversions against ml_dtypes: every code of every narrow type, and every tie with its
neighbours, on each instruction set of this machine and from nx_dtype.h."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np

ROOT = Path(__file__).resolve().parents[2]
NARROW_FLOATS = "float16 bfloat16 float8_e4m3fn float8_e5m2 float8_e8m0fnu float4_e2m1fn".split()
NIBBLES = ["float4_e2m1fn", "int4", "uint4"]
SATURATING = {"float8_e4m3fn": 448, "float4_e2m1fn": 6, "float8_e8m0fnu": 2.0**127}


def dtype(name):
    return np.dtype(getattr(ml_dtypes, name, name))


def codes_of(values):
    codes = values.view(f"u{values.itemsize}")
    return codes & 15 if values.dtype.name in NIBBLES else codes


def every_code(name):
    count = 16 if name in NIBBLES else 256 ** dtype(name).itemsize
    return np.arange(count).astype(f"u{dtype(name).itemsize}").view(dtype(name))


def ties(name):
    """Each finite value, each midpoint, and the midpoint past the greatest value."""
    values = every_code(name).astype(np.float64)
    values = np.unique(np.abs(values[np.isfinite(values)]))
    values = np.append(values, 2 * values[-1] - values[-2])
    points = np.concatenate([values, (values[1:] + values[:-1]) / 2])
    return np.concatenate([points, -points])


def floats_around(points, name):
    limits = np.finfo(name)
    ends = [np.inf, np.nan, limits.max, limits.smallest_subnormal]
    points = np.concatenate([points, ends, np.negative(ends)]).astype(name)
    sides = [np.nextafter(points, dtype(name).type(side)) for side in (-np.inf, np.inf)]
    noise = np.frombuffer(np.random.default_rng(0).bytes(1 << 18), name)
    return np.concatenate([points, *sides, noise])


def integers_around(points, name):
    limits = np.iinfo(name)
    near = {int(point) + step for point in points for step in (-1, 0, 1)}
    inside = sorted(n for n in near if limits.min <= n <= limits.max)
    return np.array([limits.min, *inside, limits.max], name)


def exactly_roundable(values):
    """Doubles that round as the values do. A long integer keeps a sticky low bit."""
    if values.dtype.name not in ("int64", "uint64"):
        return values.astype(np.float64)

    def shortened(n):
        dropped = max(abs(n).bit_length() - 53, 0)
        kept = abs(n) >> dropped | (abs(n) % (1 << dropped) != 0)
        return float(kept << dropped) * (-1 if n < 0 else 1)

    return np.array([shortened(n) for n in values.tolist()])


def reference(values, name):
    """What ml_dtypes gives, but for the formats that saturate here."""
    wide = exactly_roundable(values)
    if name not in SATURATING:
        return wide.astype(dtype(name))
    wide = np.where(np.abs(wide) > SATURATING[name], np.copysign(SATURATING[name], wide), wide)
    return (np.where(np.isnan(wide), 0.0, wide) if name in NIBBLES else wide).astype(dtype(name))


def mismatches(actual, expected):
    """Bit for bit, but a NaN need only be one of the same sign."""
    a, b = actual.astype(np.float64), expected.astype(np.float64)
    same_nan = np.isnan(a) & np.isnan(b) & (np.signbit(a) == np.signbit(b))
    return np.flatnonzero((codes_of(actual) != codes_of(expected)) & ~same_nan)


def output_of(command, data=b""):
    return subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True, cwd=ROOT).stdout


def on_level(driver, level):
    def cast(values, name):
        codes = codes_of(values)
        if values.dtype.name in NIBBLES:
            codes = codes[0::2] | codes[1::2] << 4
        command = [driver, level, values.dtype.name, name, str(len(values))]
        output = np.frombuffer(output_of(command, codes.tobytes()), np.uint8)
        if name in NIBBLES:
            output = np.stack([output & 15, output >> 4], axis=1).ravel()[: len(values)]
        return output.view(dtype(name))

    return cast


def with_header(folder):
    program = Path(folder) / "header_cast"
    compiler = shlex.split(os.environ.get("CC", "cc"))
    output_of([*compiler, "-O2", "-Iocaml/array", "test/oracles/header_cast.c", "-o", program])

    def cast(values, name):
        output = output_of([program, values.dtype.name, name], values.tobytes())
        return np.frombuffer(output, dtype(name))

    return cast


def build_driver():
    build = ["cargo", "build", "--quiet", "--package=nx-array-cpu", "--example=cast_on_level"]
    messages = map(json.loads, output_of([*build, "--message-format=json"]).splitlines())
    return next(message["executable"] for message in messages if message.get("executable"))


def cases():
    """(values, target, whether the header has that conversion)"""
    for name in NARROW_FLOATS:
        points = ties(name)
        for source in ("float32", "float64"):
            yield floats_around(points, source), name, True
            yield every_code(name), source, source == "float32"
        for source in ("int32", "uint32", "int64", "uint64"):
            yield integers_around(points, source), name, False
        for source in [*NARROW_FLOATS, "int16", "uint16", "int8", "uint8", "int4", "uint4"]:
            yield every_code(source), name, False


def main():
    if tuple(map(int, ml_dtypes.__version__.split(".")[:2])) < (0, 7):
        sys.exit("conversions: ml_dtypes rounds twice before 0.7, so install 0.7 or later")
    np.seterr(all="ignore")
    driver = build_driver()
    levels = {level: on_level(driver, level) for level in output_of([driver]).decode().split()}
    passed = failed = 0
    with tempfile.TemporaryDirectory() as folder:
        header = {"nx_dtype.h": with_header(folder)}
        for values, target, is_in_header in cases():
            expected = reference(values, target)
            for name, cast in (levels | header if is_in_header else levels).items():
                actual = cast(values, target)
                wrong = mismatches(actual, expected)
                for i in wrong[:3]:
                    print(
                        f"FAILED {name}: {values.dtype} {codes_of(values)[i]:#x} to {target} is "
                        f"{codes_of(actual)[i]:#x}, not {codes_of(expected)[i]:#x}"
                    )
                passed, failed = passed + (len(wrong) == 0), failed + (len(wrong) > 0)
    print(f"conversions: checked on {', '.join([*levels, *header])}")
    print(f"conversions: {passed} passed, {failed} failed")
    sys.exit(failed > 0)


if __name__ == "__main__":
    main()
