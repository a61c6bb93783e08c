"""Checks `Ops` against NumPy and ml_dtypes, on seeded shapes and layouts of all 21 dtypes.

Usage: ops.py [SEED [ROUNDS]]. A round calls each operation once on each dtype.
"""

import os
import subprocess
import sys
import warnings

import ml_dtypes
import numpy as np
from _strided import (
    COMPLEX,
    DTYPES,
    FLOATS,
    INTEGERS,
    TRUTHS,
    Strided,
    any_bits,
    edges,
    halves,
    normal,
    numpy_type,
    random_shape,
    unpack,
)

DRIVER = "_build/default/test/oracles/ops_driver/ops_driver.exe"
DRAWS = [any_bits, edges, halves, normal]


def computed(dtype):
    if dtype in FLOATS and dtype != "float64":
        return np.dtype(np.float32)
    return numpy_type({"int4": "int8", "uint4": "uint8"}.get(dtype, dtype))


def stored(dtype, values):
    """Where ml_dtypes and the library differ: formats with no infinity saturate."""
    values = np.asarray(values)
    if dtype in ("float8_e4m3fn", "float4_e2m1fn"):
        greatest = float(ml_dtypes.finfo(numpy_type(dtype)).max)
        values = np.asarray(np.clip(values, -greatest, greatest))
    if dtype == "float4_e2m1fn":
        values = np.where(np.isnan(values), 0, values)
    return values.astype(numpy_type(dtype))


def parts(values):
    """Values in a NumPy type that holds them exactly, complex ones as pairs."""
    if values.dtype.kind == "c":
        return np.stack([values.real, values.imag], -1).astype(np.float64)
    return values if values.dtype.kind in "iub" else values.astype(np.float64)


def joined(re, im):
    return np.stack([re, im], -1).view(np.result_type(re, np.complex64))[..., 0]


def identical(expected):
    def check(actual):
        a, e = parts(actual), parts(expected)
        return (a == e) & (np.signbit(a) == np.signbit(e)) | (a != a) & (e != e)

    return expected, check


def close(expected, is_judged):
    """Complex numbers, within four units of the last place of the modulus."""

    def check(actual):
        info = np.finfo(expected.dtype)
        bound = 4 * (info.eps * np.abs(expected) + info.smallest_subnormal)
        is_near = np.abs(parts(actual) - parts(expected)) <= np.asarray(bound)[..., None]
        return (is_near | identical(expected)[1](actual)).all(-1) | ~is_judged

    return expected, check


def multiply(a, b):
    if a.dtype.kind != "c":
        return a * b
    # NumPy's own complex product fuses its multiplications and additions.
    return joined(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def divide(a, b):
    if a.dtype.kind not in "iu":
        return a / b
    divisor = np.where(b == 0, 1, b).astype(b.dtype)
    return np.where(b == 0, 0, (a - np.fmod(a, divisor)) // divisor)


def minimum(a, b):
    if a.dtype.kind != "f":
        return np.minimum(a, b)
    return np.where(a == b, np.where(np.signbit(a), a, b), np.minimum(a, b))


def maximum(a, b):
    return -minimum(-a, -b) if a.dtype.kind == "f" else np.maximum(a, b)


# Each operation's number of inputs, meaning, and the dtypes that it must reject.
ELEMENTWISE = {
    "add": (2, np.add, []),
    "sub": (2, np.subtract, TRUTHS),
    "mul": (2, multiply, []),
    "div": (2, divide, TRUTHS),
    "minimum": (2, minimum, COMPLEX),
    "maximum": (2, maximum, COMPLEX),
    "neg": (1, np.negative, TRUTHS),
    "abs": (1, np.abs, []),
    "sqrt": (1, np.sqrt, []),
    "round": (1, np.rint, []),
    "floor": (1, np.floor, []),
    "equal": (2, np.equal, []),
    "less": (2, np.less, COMPLEX),
    "where": (3, np.where, []),
}


def expected_sum(dtype, source, draw, **axes):
    values = source.values().astype(computed(source.dtype))
    values = values if dtype in COMPLEX else values.real
    if dtype in INTEGERS:
        if values.dtype.kind == "f":
            info = ml_dtypes.iinfo(numpy_type(dtype))
            values = np.clip(np.nan_to_num(values.astype(np.longdouble)), info.min, info.max)
            values = values.astype(computed(dtype))
        return identical(stored(dtype, np.sum(values.astype(np.uint64), **axes)))
    values = np.asarray(values).astype(computed(dtype))
    wide = values.astype(np.clongdouble if dtype in COMPLEX else np.longdouble)
    total = np.asarray(wide.sum(**axes))
    # A pairwise sum's error is a few roundings of the sum of magnitudes. Halves add exactly.
    slack = 0 if draw is halves else 16 * np.finfo(values.dtype).eps * np.abs(wide).sum(**axes)
    slack = slack * (1 + 1j) if dtype in COMPLEX else slack
    low, high = (stored(dtype, (total + way * slack).astype(values.dtype)) for way in (-1, 1))
    return low, lambda actual: (parts(low) <= parts(actual)) & (parts(actual) <= parts(high))


def expected_extreme(name, dtype, source, **axes):
    values = source.values().astype(computed(dtype))
    result = getattr(np, name)(values, **axes)
    if dtype in FLOATS:
        zero = values.dtype.type(-0.0 if name == "min" else 0.0)
        has_it = ((values == 0) & (np.signbit(values) == np.signbit(zero))).any(**axes)
        result = np.where(result == 0, np.where(has_it, zero, -zero), result)
    return identical(stored(dtype, result))


RESULTS = {"equal": "bool", "less": "bool", "argmax": "int64"}


class Session:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.driver = subprocess.Popen(
            [DRIVER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"NX_ARRAY_THREADS": "3", **os.environ},
        )
        self.calls = self.failures = 0

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def send(self, name, dtype, operands, out=-1, axes=None, keep_dims=False):
        axes = "all" if axes is None else ",".join(map(str, axes))
        line = f"{name} {dtype} {axes} {int(keep_dims)} {out} {len(operands)}"
        self.call = " | ".join([line, *map(str, operands[:5])])
        self.calls += 1
        self.driver.stdin.write(f"{line}\n".encode())
        for operand in operands:
            self.driver.stdin.write(f"{operand}\n".encode() + operand.data)
        self.driver.stdin.flush()
        answer = self.driver.stdout.readline().decode().rstrip("\n")
        if not answer:
            sys.exit(f"the driver died in {self.call}")
        if not answer.startswith("done"):
            return answer, None
        _, shape, length = answer.split(" ")
        return tuple(int(n) for n in shape.split(",") if n), self.driver.stdout.read(int(length))

    def fail(self, why):
        self.failures += 1
        print(f"FAILED {self.call}\n  {why}")

    def rejects(self, words, *call, **options):
        answer, data = self.send(*call, **options)
        if data is not None or not all(word in answer for word in ["Invalid_argument", *words]):
            self.fail(f"expected an error that says {words}, got {answer}")

    def gives(self, oracle, name, dtype, operands, out=-1, **options):
        (expected, check), result = oracle, RESULTS.get(name, dtype)
        if out < 0 and self.rng.random() < 0.5:
            operands = [*operands, Strided(self.rng, result, expected.shape, any_bits, True)]
            out = len(operands) - 1
        shape, data = self.send(name, dtype, operands, out, **options)
        if shape != expected.shape:
            return self.fail(f"expected shape {expected.shape}, got {shape}")
        elements = unpack(result, data)
        if out < 0:
            actual = elements[: expected.size].reshape(shape)
        else:
            positions = operands[out].positions()
            actual, before = np.asarray(elements[positions]), unpack(result, operands[out].data)
            if np.delete(elements, positions).tobytes() != np.delete(before, positions).tobytes():
                self.fail("it wrote outside the output")
        is_right = np.asarray(check(actual))
        if not is_right.all():
            index = tuple(np.argwhere(~is_right)[0][: len(shape)].tolist())
            self.fail(f"at {index}: expected {expected[index]}, got {actual[index]}")

    def elementwise(self, name, dtype):
        rng, (count, meaning, rejected) = self.rng, ELEMENTWISE[name]
        shape, draw = random_shape(rng), self.pick(DRAWS)
        dtypes = ["bool", dtype, dtype] if name == "where" else [dtype] * count
        out = int(rng.integers(count)) if rng.random() < 0.2 else -1
        out = out if dtypes[out] == RESULTS.get(name, dtype) else -1

        def operand(k):
            own = shape
            if k != out and rng.random() < 0.3:
                own = [self.pick([n, n, 1]) for n in shape[rng.integers(len(shape) + 1) :]]
            return Strided(rng, dtypes[k], own, draw, k == out)

        operands = [operand(k) for k in range(count)]
        if dtype in rejected:
            return self.rejects([name, dtype], name, dtype, operands)
        inputs = [x.values().astype(computed(x.dtype)) for x in operands]
        values = np.asarray(meaning(*inputs))
        expected = values if name in ("equal", "less") else stored(dtype, values)
        oracle = identical(expected)
        if dtype in COMPLEX and name == "abs":
            oracle = close(expected, np.True_)
        if dtype in COMPLEX and name == "div":
            # NumPy multiplies by a reciprocal, which overflows or underflows at the extremes.
            size, limit = np.abs(inputs[1]), np.finfo(dtype).max ** 0.9
            is_moderate = (size == 0) | (1 / limit < size) & (size < limit)
            oracle = close(expected, is_moderate & ~(np.abs(expected) == np.finfo(dtype).max))
        self.gives(oracle, name, dtype, operands, out)

    def reduce(self, name, dtype):
        rng, shape = self.rng, random_shape(self.rng)
        axes = [int(k) - self.pick([0, len(shape)]) for k in rng.permutation(len(shape))]
        axes = None if rng.random() < 0.2 else tuple(axes[: rng.integers(len(shape) + 1)])
        if name == "argmax":
            axes = axes[:1] if axes else None
        keep_dims = bool(rng.integers(2))
        origin, draw = dtype, self.pick(DRAWS)
        if name == "sum":
            origin = self.pick([dtype, self.pick(DTYPES)])
            # Whether a float sum overflows depends on its order.
            draw = draw if dtype in INTEGERS else self.pick([halves, normal])
        source = Strided(rng, origin, shape, draw)
        call, options = (name, dtype, [source]), {"axes": axes, "keep_dims": keep_dims}
        if dtype in (TRUTHS if name == "sum" else COMPLEX):
            return self.rejects([name, dtype], *call, **options)
        if name == "sum":
            oracle = expected_sum(dtype, source, draw, axis=axes, keepdims=keep_dims)
        elif 0 in (shape if axes is None else [shape[k] for k in axes]):
            return self.rejects([name, "no element"], *call, **options)
        elif name == "argmax":
            values, axis = source.values().astype(computed(dtype)), axes[0] if axes else None
            oracle = identical(np.asarray(np.argmax(values, axis, keepdims=keep_dims)))
        else:
            oracle = expected_extreme(name, dtype, source, axis=axes, keepdims=keep_dims)
        self.gives(oracle, *call, **options)

    def concat(self, dtype):
        shape = random_shape(self.rng) or [3]
        axis = int(self.rng.integers(-len(shape), len(shape)))
        cuts = self.rng.integers(0, shape[axis] + 1, self.pick([0, 1, 2, 5, 120]))
        pieces = []
        for extent in np.diff([0, *sorted(cuts), shape[axis]]):
            shape[axis] = int(extent)
            pieces.append(Strided(self.rng, dtype, shape, any_bits))
        expected = np.concatenate([piece.values() for piece in pieces], axis)
        self.gives(identical(expected), "concat", dtype, pieces, axes=[axis])


def main(seed=0, rounds=25):
    warnings.simplefilter("ignore")
    session = Session(seed)
    for dtype in DTYPES * rounds:
        for name in ELEMENTWISE:
            if dtype in FLOATS or name not in ("sqrt", "round", "floor"):
                session.elementwise(name, dtype)
        for name in ("sum", "sum", "sum", "min", "max", "argmax"):
            session.reduce(name, dtype)
        session.concat(dtype)
    session.driver.communicate()
    print(f"ops: {session.calls} calls, {session.failures} failed")
    sys.exit(session.failures > 0 or session.driver.returncode != 0)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
