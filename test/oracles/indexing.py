"""Checks indexing by data, sorting and searching against NumPy, bit for bit.

Usage: indexing.py [SEED [ROUNDS]]
"""

import sys
import warnings

import ml_dtypes
import numpy as np
from _session import DRAWS, Session, computed, identical, parts, stored, torch
from _strided import (
    COMPLEX,
    DTYPES,
    INTEGERS,
    TRUTHS,
    Strided,
    edges,
    halves,
    normal,
    numpy_type,
    pack,
    random_shape,
    unpack,
)

COMBINED = {"scatter_add": np.add, "scatter_min": np.minimum, "scatter_max": np.maximum}


def same_bits(expected):
    expected = np.asarray(expected)

    def codes(values):
        return values.ravel().view(np.uint8).reshape(*values.shape, values.itemsize)

    return expected, lambda actual: (codes(actual) == codes(expected)).all(-1)


def ranks(values):
    """Integers in the elements' order: NaNs last and equal, and the zeros equal."""
    return np.unique(parts(values), return_inverse=True)[1].reshape(values.shape)


def in_order(values, axis, descending):
    if torch and values.dtype.name != "uint64":
        wide = parts(values)
        wide = torch.tensor(wide if wide.dtype.kind == "f" else wide.astype(np.int64))
        return torch.argsort(wide, dim=axis, descending=descending, stable=True).numpy()
    return np.argsort(-ranks(values) if descending else ranks(values), axis, kind="stable")


def patterned(rng, dtype, count):
    """Sorted, reversed, in teeth or like organ pipes."""
    values = normal(rng, dtype, count)
    values = values[np.argsort(ranks(values))]
    teeth = values[np.argsort(np.arange(count) % rng.integers(2, 40), kind="stable")]
    pipes = np.concatenate([values[::2], values[1::2][::-1]])
    return np.ascontiguousarray([values, values[::-1], teeth, pipes][rng.integers(4)])


def with_values(array, values):
    """`array`, which repeats no element, holding those values."""
    elements = unpack(array.dtype, array.data).copy()
    elements[array.positions()] = values
    array.data = pack(array.dtype, elements)
    return array


class Checks(Session):
    def array(self, dtype, shape, is_written=False, draws=DRAWS):
        return Strided(self.rng, dtype, shape, self.pick(draws), is_written)

    def shape_and_axis(self):
        shape = random_shape(self.rng) or [7]
        return shape, int(self.rng.integers(-len(shape), len(shape)))

    def indices(self, shape, extent):
        dtype = self.pick(INTEGERS + ["int64", "int32"] * 3)
        info, reach = ml_dtypes.iinfo(numpy_type(dtype)), max(1, self.pick([extent, extent, 3]))
        reach = min(reach, max(extent, 1))
        low, high = max(info.min, -reach), min(info.max + 1, reach)
        return Strided(
            self.rng, dtype, shape, lambda rng, _, n: rng.integers(low, high, n).astype(info.dtype)
        )

    def count_for(self, shape, axis):
        """Of indices along the axis."""
        return 0 if shape[axis] == 0 else self.pick([0, 1, 3, shape[axis], 2 * shape[axis] + 1])

    def take(self, dtype):
        shape, axis = self.shape_and_axis()
        count = self.count_for(shape, axis)
        own = self.pick([[count], [count], [2, count], [] if count else [0]])
        a, indices = self.array(dtype, shape), self.indices(own, shape[axis])
        expected = a.values()[
            (slice(None),) * (axis % len(shape)) + (indices.values().astype(int),)
        ]
        self.gives(same_bits(expected), "take", dtype, [a, indices], axes=[axis])

    def along(self, shape, axis, count):
        own = [self.pick([n, n, 1]) for n in shape]
        own[axis] = count
        return own

    def take_along(self, dtype):
        shape, axis = self.shape_and_axis()
        a = self.array(dtype, self.along(shape, axis, shape[axis]))
        indices = self.indices(self.along(shape, axis, self.count_for(shape, axis)), shape[axis])
        expected = np.take_along_axis(a.values(), indices.values().astype(int), axis)
        self.gives(same_bits(expected), "take_along", dtype, [a, indices], axes=[axis])

    def scatter(self, dtype):
        name = self.pick(["scatter", "scatter_add", *([] if dtype in COMPLEX else COMBINED)])
        shape, axis = self.shape_and_axis()
        count = min(self.count_for(shape, axis), 1000 if name in COMBINED else 10**9)
        # NumPy's extremes do not order the zeros, so those get none that is negative.
        draws = DRAWS if name in ("scatter", "scatter_add") else [halves]
        target = self.array(dtype, shape, True, draws)
        indices = self.indices(
            self.along(shape, axis, self.pick([count] * 4 + [min(count, 1)])), shape[axis]
        )
        src = self.array(dtype, self.broadcast_shape(self.along(shape, axis, count)), False, draws)
        expected = np.moveaxis(target.values().copy(), axis, 0)
        whole = list(shape)
        whole[axis] = np.broadcast_shapes(indices.shape, src.shape)[axis]
        places, values = (
            np.moveaxis(np.broadcast_to(x, whole), axis, 0)
            for x in (indices.values().astype(int), src.values())
        )
        if name == "scatter":
            np.put_along_axis(expected, places, values, 0)
        for k in range(len(places) if name in COMBINED else 0):
            old = np.take_along_axis(expected, places[k : k + 1], 0).astype(computed(dtype))
            new = COMBINED[name](old, values[k : k + 1].astype(old.dtype))
            np.put_along_axis(expected, places[k : k + 1], stored(dtype, new), 0)
        oracle = (identical if name in COMBINED else same_bits)(np.moveaxis(expected, 0, axis))
        self.gives(oracle, name, dtype, [target, indices, src], 0, axes=[axis])

    def compress(self, dtype):
        shape, axis = self.shape_and_axis()
        a, mask = (
            self.array(dtype, shape),
            self.array(self.pick(TRUTHS), [shape[axis]], draws=[edges]),
        )
        expected = np.compress(mask.values(), a.values(), axis)
        self.gives(same_bits(expected), "compress", dtype, [a, mask], axes=[axis])

    def nonzero(self, dtype):
        a = self.array(dtype, random_shape(self.rng))
        self.gives(same_bits(np.argwhere(a.values() != 0)), "nonzero", dtype, [a])

    def pad(self, dtype, shape=None):
        a = self.array(dtype, shape or random_shape(self.rng))
        x = self.array(dtype, [], draws=[halves])
        widths = self.rng.integers(0, 3, (len(a.shape), 2))
        expected = np.full(a.shape + widths.sum(1), x.values())
        expected[tuple(slice(k, k + n) for k, n in zip(widths[:, 0], a.shape, strict=True))] = (
            a.values()
        )
        self.gives(same_bits(expected), "pad", dtype, [a, x], axes=widths.ravel())

    def order(self, dtype):
        (shape, axis), descending = self.shape_and_axis(), self.pick([False, True])
        in_place = self.rng.random() < 0.3
        a = self.array(dtype, shape, in_place, [*DRAWS, patterned])
        positions = in_order(a.values(), axis, descending)
        elements, options = (
            np.take_along_axis(a.values(), positions, axis),
            {"keep_dims": descending},
        )
        self.gives(same_bits(positions), "argsort", dtype, [a], axes=[axis], **options)
        self.gives(same_bits(elements), "sort", dtype, [a], in_place - 1, axes=[axis], **options)
        k = min(shape[axis], self.pick([0, 1, 2, 10, shape[axis] // 2, shape[axis]]))
        for name, whole in ("top_k", elements), ("top_k_positions", positions):
            expected = same_bits(np.take(whole, range(k), axis))
            self.gives(expected, name, dtype, [a], axes=[axis, k], **options)

    def search_sorted(self, dtype):
        draws, side = [self.pick(DRAWS)], self.pick(["left", "right"])
        vector = self.array(dtype, [self.pick([0, 1, 2, 7, 64, 1001])], True, draws)
        with_values(vector, vector.values()[in_order(vector.values(), 0, False)])
        a = self.array(dtype, random_shape(self.rng), False, draws)
        expected = same_bits(np.searchsorted(parts(vector.values()), parts(a.values()), side))
        self.gives(expected, "search_sorted", dtype, [a, vector], keep_dims=side == "right")


def main(seed=0, rounds=20):
    warnings.simplefilter("ignore")
    checks = Checks(seed)
    for dtype in DTYPES * rounds:
        for name in "take take_along scatter scatter compress nonzero pad".split():
            getattr(checks, name)(dtype)
        if dtype not in COMPLEX:
            checks.order(dtype)
            checks.search_sorted(dtype)
    # Large arrays are padded by slabs, or else border by border.
    for shape in [[40, 300, 7], [2, 9000, 10], [9000, 5], [30, 700]] * 3:
        checks.pad(checks.pick(["float32", "int64", "uint8"]), shape)
    checks.rejects(["Ops.sort", "complex64"], "sort", "complex64", [checks.array("complex64", [3])])
    checks.finish("indexing")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
