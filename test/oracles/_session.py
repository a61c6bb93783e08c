"""Calling `Ops` through the driver, and judging what it gives."""

import os
import subprocess
import sys

import ml_dtypes
import numpy as np
from _strided import FLOATS, Strided, any_bits, edges, halves, normal, numpy_type, unpack

DRIVER = "_build/default/test/oracles/ops_driver/ops_driver.exe"
DRAWS = [any_bits, edges, halves, normal]
TESTS = "equal not_equal less less_equal greater greater_equal is_nan is_finite".split()
POSITIONS = "argmax argmin argsort nonzero search_sorted top_k_positions".split()
RESULTS = dict.fromkeys(TESTS, "bool") | dict.fromkeys(POSITIONS, "int64")
ALWAYS_FRESH = "compress nonzero top_k top_k_positions".split()

# Set by test/soak/pytorch.sh, to take the references from PyTorch.
torch = __import__("torch") if os.environ.get("NX_TEST_ORACLE") == "pytorch" else None


def computed(dtype):
    if dtype in FLOATS and dtype != "float64":
        return np.dtype(np.float32)
    return numpy_type({"int4": "int8", "uint4": "uint8"}.get(dtype, dtype))


def stored(dtype, values):
    """Where ml_dtypes and the library differ: formats with no infinity saturate."""
    values = np.asarray(values)
    if dtype in ("float8_e4m3fn", "float8_e8m0fnu", "float4_e2m1fn"):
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


def within(dtype, exact, slack):
    """Some number within `slack` of `exact`, rounded as the library does. NaN must be NaN."""
    slack = np.where(np.isfinite(exact), slack, 0)
    low, high = (stored(dtype, np.asarray(exact + way * slack, computed(dtype))) for way in (-1, 1))

    def check(actual):
        least, greatest, a = parts(low), parts(high), parts(actual)
        # The lower bound alone is NaN if it is below zero and the dtype, e8m0, has no sign.
        return ~(a < least) & (a <= greatest) | (a != a) & (least != least)

    return low, check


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

    def send(
        self, name, dtype, operands, out=-1, axes=None, keep_dims=False, number=0, inputs=None
    ):
        inputs = inputs or len(operands)
        axes = "all" if axes is None else ",".join(map(str, axes))
        line = f"{name} {dtype} {axes} {int(keep_dims)} {number} {out} {inputs} {len(operands)}"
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
        if out < 0 and name not in ALWAYS_FRESH and self.rng.random() < 0.5:
            options["inputs"] = len(operands)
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

    def broadcast_shape(self, shape):
        """A shape that broadcasts to it."""
        return [self.pick([n, n, 1]) for n in shape[self.rng.integers(len(shape) + 1) :]]

    def finish(self, name):
        self.driver.communicate()
        print(f"{name}: {self.calls} calls, {self.failures} failed")
        sys.exit(self.failures > 0 or self.driver.returncode != 0)
