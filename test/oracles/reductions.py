"""Checks reductions, scans and row kernels against NumPy in a wider precision, on seeded shapes and
layouts of every dtype.

Usage: reductions.py [SEED [ROUNDS]]. A round calls each operation on each dtype.
"""

import sys
import warnings

import ml_dtypes
import numpy as np
from _session import DRAWS, Session, computed, identical, stored, torch, within
from _strided import (
    COMPLEX,
    DTYPES,
    FLOATS,
    INTEGERS,
    TRUTHS,
    Strided,
    edges,
    from_reals,
    halves,
    normal,
    numpy_type,
    random_shape,
)

EPSILON = 1e-5


def units(rng, dtype, count):
    """Mostly 1 and -1, so that their products neither overflow nor round."""
    reals = from_reals(dtype, lambda: rng.choice([1.0, -1.0], count))
    return (reals.real * rng.choice([1, 1j], count)).astype(dtype) if dtype in COMPLEX else reals


def far_from_zero(rng, dtype, count):
    mean = min(float(ml_dtypes.finfo(numpy_type(dtype)).max) / 4, 1e6)
    return from_reals(dtype, lambda: rng.normal(mean, 2, count))


def masked(rng, dtype, count):
    share = rng.choice([0.1, 0.9]) if dtype not in ("float8_e4m3fn", "float4_e2m1fn") else 0
    return from_reals(
        dtype, lambda: np.where(rng.random(count) < share, -np.inf, rng.normal(0, 9, count))
    )


def expected_total(name, dtype, source, draw, **axes):
    """Of a sum, a product or a scan."""
    total, values = getattr(np, name), source.values().astype(computed(source.dtype))
    values = values if dtype in COMPLEX else values.real
    if dtype in INTEGERS:
        if values.dtype.kind == "f":
            info = ml_dtypes.iinfo(numpy_type(dtype))
            values = np.clip(np.nan_to_num(values.astype(np.longdouble)), info.min, info.max)
            values = values.astype(computed(dtype))
        return identical(stored(dtype, total(values.astype(np.uint64), **axes)))
    wide = (
        np.asarray(values)
        .astype(computed(dtype))
        .astype(np.clongdouble if dtype in COMPLEX else np.longdouble)
    )
    # A pairwise sum's error is a few roundings of the sum of magnitudes. Halves add exactly.
    slack = (
        16 * np.finfo(computed(dtype)).eps * total(np.abs(wide), **axes) if draw is normal else 0
    )
    return within(
        dtype, np.asarray(total(wide, **axes)), slack * (1 + 1j) if dtype in COMPLEX else slack
    )


def expected_extreme(name, dtype, source, **axes):
    values = source.values().astype(computed(dtype))
    result = getattr(np, name)(values, **axes)
    if dtype in FLOATS:
        zero = values.dtype.type(-0.0 if name == "min" else 0.0)
        has_it = ((values == 0) & (np.signbit(values) == np.signbit(zero))).any(**axes)
        result = np.where(result == 0, np.where(has_it, zero, -zero), result)
    return identical(stored(dtype, result))


def centred(x, axis):
    deviations = x - x.mean(axis, keepdims=True)
    return deviations - deviations.mean(axis, keepdims=True)


def logsumexp(x, axis, keepdims):
    greatest = x.max(axis, keepdims=True, initial=-np.inf)
    pivot = np.where(np.isfinite(greatest), greatest, 0)
    result = pivot + np.log(np.exp(x - pivot).sum(axis, keepdims=True))
    return result.reshape(x.sum(axis, keepdims=keepdims).shape)


def statistic(name, x, correction, axis, keepdims):
    """The exact result, and what its error is relative to."""
    if name == "mean":
        exact, scale = x.mean(axis, keepdims=keepdims), np.abs(x).mean(axis, keepdims=keepdims)
    elif name == "var":
        squares = (centred(x, axis) ** 2).sum(axis, keepdims=keepdims)
        exact = scale = squares / max(x.size // max(squares.size, 1) - correction, 0)
    else:
        exact = logsumexp(x, axis, keepdims)
        scale = 1 + np.abs(exact)
    # PyTorch takes no axes to mean all of them, and is not wider than float64.
    if torch and axis and x.size and x.dtype == np.float64:
        options = {"correction": correction} if name == "var" else {}
        exact = getattr(torch, name)(torch.tensor(x), axis, keepdim=keepdims, **options).numpy()
    return np.asarray(exact), scale


def normalised(name, x, axis, scale=1.0, bias=0.0):
    """The same for a row kernel."""
    if name.endswith("softmax"):
        shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
        logs = shifted - logsumexp(shifted, axis, True)
        if torch and x.dtype == np.float64:
            logs = torch.log_softmax(torch.tensor(x), axis).numpy()
        size = 1 + np.abs(np.where(np.isfinite(logs), logs, 0))
        return (logs, size) if name == "log_softmax" else (np.exp(logs), np.exp(logs) * size)
    deviations = centred(x, axis) if name == "layer_norm" else x
    unit = deviations / np.sqrt((deviations**2).mean(axis, keepdims=True) + EPSILON)
    if torch and x.size and x.dtype == np.float64:
        rows = torch.tensor(x).movedim(axis, -1)
        unit = getattr(torch.nn.functional, name)(rows, rows.shape[-1:], eps=EPSILON)
        unit = unit.movedim(-1, axis).numpy()
    return unit * scale + bias, (1 + np.abs(unit)) * np.abs(scale) + np.abs(bias)


def widened(source):
    return source.values().astype(np.longdouble if source.dtype == "float64" else np.float64)


def roughly(dtype, exact, scale):
    info = np.finfo(computed(dtype))
    return within(dtype, exact, 16 * info.eps * scale + 4 * info.smallest_subnormal)


class Checks(Session):
    def axes(self, shape):
        rng = self.rng
        axes = [int(k) - self.pick([0, len(shape)]) for k in rng.permutation(len(shape))]
        return None if rng.random() < 0.2 else tuple(axes[: rng.integers(len(shape) + 1)])

    def terms(self, name, dtype):
        """The dtype of what is added or multiplied into `dtype`, and how it is drawn."""
        origin = self.pick([dtype, self.pick(DTYPES)])
        if dtype in INTEGERS:
            return origin, self.pick(DRAWS)
        # Whether a float total overflows depends on its order.
        return (dtype, units) if name.endswith("prod") else (origin, self.pick([halves, normal]))

    def reduce(self, name, dtype):
        shape, is_total = random_shape(self.rng), name in ("sum", "prod")
        axes, keep_dims = self.axes(shape), bool(self.rng.integers(2))
        if name.startswith("arg"):
            axes = axes[:1] if axes else None
        origin, draw = self.terms(name, dtype) if is_total else (dtype, self.pick(DRAWS))
        source = Strided(self.rng, origin, shape, draw)
        call, options = (name, dtype, [source]), {"axes": axes, "keep_dims": keep_dims}
        if dtype in (TRUTHS if is_total else COMPLEX):
            return self.rejects([name, dtype], *call, **options)
        if is_total:
            oracle = expected_total(name, dtype, source, draw, axis=axes, keepdims=keep_dims)
        elif name in ("any", "all"):
            oracle = identical(
                np.asarray(getattr(np, name)(source.values(), axes, keepdims=keep_dims))
            )
        elif 0 in (shape if axes is None else [shape[k] for k in axes]):
            return self.rejects([name, "no element"], *call, **options)
        elif name.startswith("arg"):
            values, axis = source.values().astype(computed(dtype)), axes[0] if axes else None
            oracle = identical(np.asarray(getattr(np, name)(values, axis, keepdims=keep_dims)))
        else:
            oracle = expected_extreme(name, dtype, source, axis=axes, keepdims=keep_dims)
        self.gives(oracle, *call, **options)

    def statistic(self, name, dtype):
        shape = random_shape(self.rng)
        draws = [normal, far_from_zero, *([masked, edges] if name == "logsumexp" else [])]
        source, axes = Strided(self.rng, dtype, shape, self.pick(draws)), self.axes(shape)
        keep_dims, correction = bool(self.rng.integers(2)), self.pick([0, 0, 1, 2])
        oracle = roughly(dtype, *statistic(name, widened(source), correction, axes, keep_dims))
        self.gives(oracle, name, dtype, [source], axes=axes, keep_dims=keep_dims, number=correction)

    def along_an_axis(self, dtype, draw, may_be_output):
        """An input, one of its axes, and the index of the output if the call is to be in place."""
        shape, is_output = random_shape(self.rng) or [1], may_be_output and self.rng.random() < 0.25
        axis = int(self.rng.integers(-len(shape), len(shape)))
        return Strided(self.rng, dtype, shape, draw, is_output), axis, 0 if is_output else -1

    def scan(self, name, dtype):
        origin, draw = self.terms(name, dtype)
        source, axis, out = self.along_an_axis(origin, draw, origin == dtype)
        if dtype in TRUTHS:
            return self.rejects([name, dtype], name, dtype, [source], axes=[axis])
        oracle = expected_total(name, dtype, source, draw, axis=axis)
        self.gives(oracle, name, dtype, [source], out, axes=[axis])

    def row_kernel(self, name, dtype):
        draws = [normal, far_from_zero, *([masked] if name.endswith("softmax") else [])]
        source, axis, out = self.along_an_axis(dtype, self.pick(draws), True)
        count = self.rng.integers({"layer_norm": 3, "rms_norm": 2}.get(name, 1))
        affine = [
            Strided(self.rng, dtype, self.broadcast_shape(source.shape), normal)
            for _ in range(count)
        ]
        oracle = roughly(dtype, *normalised(name, widened(source), axis, *map(widened, affine)))
        self.gives(oracle, name, dtype, [source, *affine], out, axes=[axis], number=EPSILON)


def main(seed=0, rounds=25):
    warnings.simplefilter("ignore")
    checks = Checks(seed)
    for dtype in DTYPES * rounds:
        logical = ["any", "all"] if dtype in TRUTHS else []
        for name in ["sum", "sum", "sum", "prod", "min", "max", "argmax", "argmin", *logical]:
            checks.reduce(name, dtype)
        for name in ("cumsum", "cumprod"):
            checks.scan(name, dtype)
        # The widest are where an error shows.
        for _ in range(3 if dtype in FLOATS[:2] else int(dtype in FLOATS)):
            for name in ("mean", "var", "logsumexp"):
                checks.statistic(name, dtype)
            for name in ("softmax", "log_softmax", "layer_norm", "rms_norm"):
                checks.row_kernel(name, dtype)
    checks.finish("reductions")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
