"""Checks the exact elementwise operations and `concat` against NumPy and ml_dtypes, on seeded
shapes and layouts of every dtype.

Usage: ops.py [SEED [ROUNDS]]. A round calls each operation once on each dtype.
"""

import sys
import warnings

import numpy as np
from _session import DRAWS, RESULTS, TESTS, Session, computed, identical, joined, parts, stored
from _strided import COMPLEX, DTYPES, FLOATS, TRUTHS, Strided, any_bits, random_shape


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


def sign(a):
    return a if a.dtype.kind == "b" else np.where(a == 0, a, np.sign(a))


# These take nothing else, by their types.
ONLY_FOR = {
    **dict.fromkeys("sqrt round floor ceil trunc is_nan is_finite".split(), FLOATS),
    "conj": COMPLEX,
}
INEXACT = FLOATS + COMPLEX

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
    "ceil": (1, np.ceil, []),
    "trunc": (1, np.trunc, []),
    "sign": (1, sign, COMPLEX),
    "conj": (1, np.conj, []),
    "rem": (2, np.fmod, COMPLEX + TRUTHS),
    "clamp": (3, lambda a, least, greatest: minimum(maximum(a, least), greatest), COMPLEX),
    "logand": (2, np.bitwise_and, INEXACT),
    "logor": (2, np.bitwise_or, INEXACT),
    "logxor": (2, np.bitwise_xor, INEXACT),
    "lognot": (1, np.invert, INEXACT),
    "shift_left": (2, np.left_shift, INEXACT + TRUTHS),
    "shift_right": (2, np.right_shift, INEXACT + TRUTHS),
    "not_equal": (2, np.not_equal, []),
    "less_equal": (2, np.less_equal, COMPLEX),
    "greater": (2, np.greater, COMPLEX),
    "greater_equal": (2, np.greater_equal, COMPLEX),
    "is_nan": (1, np.isnan, []),
    "is_finite": (1, np.isfinite, []),
}


class Checks(Session):
    def elementwise(self, name, dtype):
        rng, (count, meaning, rejected) = self.rng, ELEMENTWISE[name]
        shape, draw = random_shape(rng), self.pick(DRAWS)
        dtypes = ["bool", dtype, dtype] if name == "where" else [dtype] * count
        out = int(rng.integers(count)) if rng.random() < 0.2 else -1
        is_a_bound = name == "clamp" and out > 0
        out = out if dtypes[out] == RESULTS.get(name, dtype) and not is_a_bound else -1

        def operand(k):
            own = self.broadcast_shape(shape) if k != out and rng.random() < 0.3 else shape
            own = [] if name == "clamp" and k > 0 else own
            return Strided(rng, dtypes[k], own, draw, k == out)

        operands = [operand(k) for k in range(count)]
        if dtype in rejected:
            return self.rejects([name, dtype], name, dtype, operands)
        inputs = [x.values().astype(computed(x.dtype)) for x in operands]
        values = np.asarray(meaning(*inputs))
        expected = values if name in TESTS else stored(dtype, values)
        oracle = identical(expected)
        if dtype in COMPLEX and name == "abs":
            oracle = close(expected, np.True_)
        if dtype in COMPLEX and name == "div":
            # NumPy multiplies by a reciprocal, which overflows or underflows at the extremes.
            size, limit = np.abs(inputs[1]), np.finfo(dtype).max ** 0.9
            is_moderate = (size == 0) | (1 / limit < size) & (size < limit)
            oracle = close(expected, is_moderate & ~(np.abs(expected) == np.finfo(dtype).max))
        self.gives(oracle, name, dtype, operands, out)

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
    checks = Checks(seed)
    for dtype in DTYPES * rounds:
        for name in ELEMENTWISE:
            if dtype in ONLY_FOR.get(name, DTYPES):
                checks.elementwise(name, dtype)
        checks.concat(dtype)
    checks.finish("ops")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
