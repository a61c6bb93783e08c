"""Checks the maths functions: their errors against mpmath, and their special values, layouts and
narrow dtypes against NumPy.

Usage: maths.py [SEED [POINTS]]. It prints the worst error of each function, in ulp.
"""

import math
import sys
import warnings

import numpy as np
from _session import DRAWS, Session, computed, identical, torch, within
from _strided import FLOATS, Strided, any_bits, random_shape, unpack
from mpmath import mp, mpf

mp.prec = 100
erfc = np.vectorize(math.erfc, otypes=[float])

# Each function in mpmath and in NumPy, where the name alone does not say.
SPELLED_OUT = {
    "exp2": (lambda x: mp.power(2, x), np.exp2),
    "log2": (lambda x: mp.log(x, 2), np.log2),
    "erf": (mp.erf, np.vectorize(math.erf, otypes=[float])),
    "rsqrt": (lambda x: 1 / mp.sqrt(x), lambda x: 1 / np.sqrt(x)),
    "sigmoid": (mp.sigmoid, lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))),
    "silu": (lambda x: x * mp.sigmoid(x), lambda x: np.maximum(x, -1e4) * wide("sigmoid", x)),
    "gelu": (
        lambda x: x * mp.ncdf(max(x, -99)),
        lambda x: np.maximum(x, -99) * (erfc(-x / 2**0.5) / 2),
    ),
    "pow": (mp.power, np.power),
}
NAMES = (
    "exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh erf rsqrt "
    "sigmoid silu gelu pow atan2"
).split()
BINARY = ("pow", "atan2")
# The error of gelu is in ulp of its argument.
BOUNDS = {"sigmoid": 3, "silu": 4, "gelu": 4}
# The float64 that is nearest to a multiple of pi / 2.
NEAREST_TO_AN_AXIS = 6381956970095103 * 2.0**797


def wide(name, *inputs):
    return (SPELLED_OUT[name][1] if name in SPELLED_OUT else getattr(np, name))(*inputs)


def ulp(dtype, x):
    info = np.finfo(dtype)
    exponent = np.frexp(np.minimum(np.abs(x), info.max))[1] - 1 - info.nmant
    return np.where(
        x == 0,
        info.smallest_subnormal,
        np.maximum(np.ldexp(1.0, exponent), info.smallest_subnormal),
    )


def arguments(rng, name, dtype, count):
    """Every exponent, the ranges in which the functions change most, and their hard places."""
    info, n = np.finfo(dtype), count // 8
    small = rng.choice([-1, 1], n) * 2.0 ** rng.uniform(-info.nmant, 0, n)
    reach = np.log2(float(info.max)) + info.nmant + 20
    turns = np.rint(2.0 ** rng.uniform(0, 45, n)) * (np.pi / 2)
    parts = [
        any_bits(rng, dtype, n),
        rng.uniform(-1, 1, n),
        rng.uniform(-2, 2, n),
        1 + small,
        small,
    ]
    parts += [rng.uniform(-8, 8, n), rng.uniform(-reach, reach, n), turns, [NEAREST_TO_AN_AXIS]]
    x = np.concatenate(parts).astype(dtype)
    if name == "pow":
        # Results over the whole range, and small exponents.
        spread = rng.uniform(-reach, reach, x.size) / np.log2(np.abs(x))
        y = np.where(rng.random(x.size) < 0.7, spread, rng.uniform(-4, 4, x.size))
        return [x, np.where(x < 0, np.rint(y), y).astype(dtype)]
    near = (x * rng.uniform(-3, 3, x.size)).astype(dtype)
    return [x, np.where(rng.random(x.size) < 0.7, near, rng.permutation(x))][: 1 + (name in BINARY)]


class Vector(Strided):
    def __init__(self, dtype, values):
        self.dtype, self.shape, self.strides, self.offset = dtype, [values.size], [1], 0
        self.data = values.astype(dtype).tobytes()


class Checks(Session):
    def results(self, name, dtype, inputs):
        return unpack(dtype, self.send(name, dtype, [Vector(dtype, x) for x in inputs])[1])

    def worst_error(self, name, dtype, count):
        inputs = arguments(self.rng, name, dtype, count)
        rough = wide(name, *(x.astype(np.float64) for x in inputs))
        is_plain = (
            np.isfinite(rough.astype(dtype))
            & np.isfinite(inputs).all(0)
            & (np.array(inputs) != 0).all(0)
        )
        inputs, rough = [x[is_plain] for x in inputs], rough[is_plain]
        exact = SPELLED_OUT[name][0] if name in SPELLED_OUT else getattr(mp, name)
        units = ulp(dtype, (inputs[0] if name == "gelu" else rough).astype(np.float64))
        errors = [
            float(abs(exact(*map(mpf, point)) - result) / unit)
            for result, unit, *point in zip(
                *(x.tolist() for x in (self.results(name, dtype, inputs), units, *inputs)),
                strict=True,
            )
        ]
        worst = int(np.argmax(errors))
        if not errors[worst] <= BOUNDS.get(name, 2):
            self.fail(f"{errors[worst]} ulp at {[float(x[worst]).hex() for x in inputs]}")
        return errors[worst]

    def special_values(self, name, dtype):
        """Where C99 gives a zero, an infinity or NaN, or is given one, the results are the same."""
        info = np.finfo(dtype)
        values = [
            0,
            0.5,
            1,
            2,
            3,
            1e4,
            float(info.max),
            float(info.smallest_subnormal),
            np.inf,
            np.nan,
        ]
        values = np.array([*values, *(-x for x in values)])
        inputs = [x.ravel() for x in np.meshgrid(*[values] * (1 + (name in BINARY)))]
        expected = wide(name, *inputs).astype(dtype)
        is_special = ~np.isfinite(expected) | (expected == 0) & (
            np.abs(inputs[0]) != info.smallest_subnormal
        )
        is_special |= (~np.isfinite(inputs) | (np.array(inputs) == 0)).any(0)
        actual = self.results(name, dtype, inputs)
        for i in np.flatnonzero(is_special & ~identical(expected)[1](actual)):
            self.fail(f"of {[x[i] for x in inputs]}: expected {expected[i]}, got {actual[i]}")

    def exact_results(self, dtype):
        pairs = [(b, e) for b in range(-40, 41) for e in range(30) if abs(b) ** e < 2**24]
        tens, twos = np.arange(11), np.arange(-140, 128)
        for name, inputs, expected in [
            ("pow", np.array(pairs).T, [b**e for b, e in pairs]),
            ("pow", [np.arange(4096) ** 2, np.full(4096, 0.5)], np.arange(4096)),
            ("log10", [10.0**tens], tens),
            ("log2", [2.0**twos], twos),
            ("exp2", [twos], 2.0**twos),
        ]:
            if not np.array_equal(self.results(name, dtype, inputs), expected):
                self.fail("a result that the format holds is not exact")

    def any_layout(self, name, dtype):
        shape, draw = random_shape(self.rng), self.pick(DRAWS)
        out = 0 if self.rng.random() < 0.2 else -1
        operands = [Strided(self.rng, dtype, shape, draw, out == 0)]
        if name in BINARY:
            operands.append(Strided(self.rng, dtype, self.broadcast_shape(shape), draw))
        inputs = [x.values().astype(np.float64) for x in operands]
        expected = np.asarray(wide(name, *inputs))
        if torch and dtype != "float64":
            function = getattr(torch, name, None) or getattr(torch.nn.functional, name)
            theirs = function(*map(torch.tensor, inputs)).numpy()
            # It gives NaN for the limits of silu and gelu.
            expected = np.where(np.isinf(inputs[0]), expected, theirs)
        unit = ulp(computed(dtype), np.nan_to_num(inputs[0] if name == "gelu" else expected))
        # NumPy's own error counts in float64, where its silu also underflows too soon.
        slack = BOUNDS.get(name, 2) * unit if dtype != "float64" else 8 * unit + 1e-300
        self.gives(within(dtype, expected, slack), name, dtype, operands, out)


def main(seed=0, points=2000):
    warnings.simplefilter("ignore")
    checks = Checks(seed)
    for name in NAMES:
        errors = [checks.worst_error(name, dtype, points) for dtype in ("float32", "float64")]
        print(f"{name}: {errors[0]:.2f} in float32, {errors[1]:.2f} in float64", flush=True)
        for dtype in FLOATS[:2]:
            checks.special_values(name, dtype)
        for dtype in FLOATS * 3:
            checks.any_layout(name, dtype)
    for dtype in FLOATS[:2]:
        checks.exact_results(dtype)
    checks.finish("maths")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
