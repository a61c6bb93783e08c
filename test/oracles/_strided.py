"""Seeded strided arrays of every dtype, as bytes for the library and as values for NumPy."""

import math

import ml_dtypes
import numpy as np

FLOATS = (
    "float64 float32 float16 bfloat16 float8_e4m3fn float8_e5m2 float4_e2m1fn float8_e8m0fnu"
).split()
INTEGERS = "int64 uint64 int32 uint32 int16 uint16 int8 uint8 int4 uint4".split()
COMPLEX = ["complex128", "complex64"]
TRUTHS = ["bool", "bit"]
DTYPES = FLOATS + INTEGERS + COMPLEX + TRUTHS
PACKED_BITS = {"float4_e2m1fn": 4, "int4": 4, "uint4": 4, "bit": 1}


def numpy_type(dtype):
    return np.dtype(bool if dtype in TRUTHS else getattr(ml_dtypes, dtype, dtype))


def pack(dtype, values):
    codes = values.view(np.uint8)
    if dtype not in PACKED_BITS:
        return codes.tobytes()
    bits = np.unpackbits(codes[:, None], axis=1, count=PACKED_BITS[dtype], bitorder="little")
    return np.packbits(bits, bitorder="little").tobytes()


def unpack(dtype, data):
    codes = np.frombuffer(data, np.uint8)
    if dtype in PACKED_BITS:
        bits = np.unpackbits(codes, bitorder="little").reshape(-1, PACKED_BITS[dtype])
        codes = np.packbits(bits, axis=1, bitorder="little").ravel()
    return codes != 0 if dtype == "bool" else codes.view(numpy_type(dtype))


def any_bits(rng, dtype, count):
    """Uniform codes: every exponent, and NaNs with payloads."""
    return unpack(dtype, rng.bytes(count * numpy_type(dtype).itemsize))[:count]


def from_reals(dtype, draw):
    if dtype in COMPLEX:
        return np.stack([draw(), draw()], -1).view(complex).ravel().astype(dtype)
    if dtype in INTEGERS:
        return draw().astype(np.int64).astype(numpy_type(dtype))
    return draw().astype(numpy_type(dtype))


def halves(rng, dtype, count):
    """Small multiples of 1/2: many ties, many equal pairs, and exact sums."""
    least = 0 if dtype.startswith("uint") else -8
    return from_reals(dtype, lambda: rng.integers(least, 9, count) / 2)


def normal(rng, dtype, count):
    return from_reals(dtype, lambda: rng.normal(0, 3, count))


def edges(rng, dtype, count):
    if dtype in TRUTHS:
        return rng.random(count) < rng.choice([0.01, 0.5, 0.99])
    if dtype in INTEGERS:
        info = ml_dtypes.iinfo(numpy_type(dtype))
        choices = [info.min, info.min + 1, max(info.min, -1), 0, 1, 2, info.max]
        return rng.choice(np.array(choices, numpy_type(dtype)), count)
    info = ml_dtypes.finfo(numpy_type(dtype))
    choices = [0, 1, 2.5, float(info.max), float(info.smallest_subnormal), np.inf, np.nan]
    choices = choices[: rng.choice([1, 6, 7])]
    return from_reals(dtype, lambda: rng.choice(choices, count) * rng.choice([-1.0, 1.0], count))


def random_shape(rng):
    """Mostly small, sometimes empty, and sometimes past the sizes of tiles and of threads."""
    style = rng.random()
    if style < 0.05:
        return [int(n) for n in rng.integers(0, 3, rng.integers(1, 4))]
    if style < 0.55:
        return [int(n) for n in rng.integers(1, 6, rng.integers(0, 6))]
    numel = 600_000 if style > 0.985 else 40_000 if style > 0.88 else 2_000
    shares = rng.dirichlet([0.7] * rng.integers(1, 5))
    return [max(1, int(numel**share * rng.uniform(0.7, 1.3))) for share in shares]


def random_strides(rng, shape, is_written):
    """Permuted, padded, stepped and reversed; if only read, also broadcast or windowed."""
    is_plain = rng.random() < 0.3
    order = list(reversed(range(len(shape))))
    if not is_plain and rng.random() < 0.6:
        rng.shuffle(order)
    strides, pitch = [0] * len(shape), 1
    for axis in order:
        step, sign, pad, repeat = rng.random(4) < (0 if is_plain else 0.18)
        pitch *= 2 if step else 1
        strides[axis] = -pitch if sign else pitch
        pitch = pitch * max(shape[axis], 1) + int(pad)
        if repeat and not is_written:
            strides[axis] = int(rng.integers(0, 3))
    return strides


class Strided:
    def __init__(self, rng, dtype, shape, draw, is_written=False):
        self.dtype, self.shape = dtype, list(shape)
        self.strides = random_strides(rng, shape, is_written)
        reaches = [max(n - 1, 0) * stride for n, stride in zip(shape, self.strides, strict=True)]
        self.offset = int(rng.integers(0, 9)) - sum(min(reach, 0) for reach in reaches)
        end = self.offset + sum(max(reach, 0) for reach in reaches) + 1
        self.data = pack(dtype, draw(rng, dtype, 8 * math.ceil(end / 8) + 8))
        if dtype == "bool":
            # Any byte that is not zero is true.
            truths = np.frombuffer(self.data, np.uint8)
            self.data = (truths * rng.integers(1, 256, truths.size, np.uint8)).tobytes()

    def positions(self):
        indices = np.indices(self.shape, sparse=True)
        return np.asarray(sum(map(np.multiply, indices, self.strides), self.offset))

    def values(self):
        return np.asarray(unpack(self.dtype, self.data)[self.positions()])

    def __str__(self):
        shape, strides = (",".join(map(str, ints)) for ints in (self.shape, self.strides))
        return f"{self.dtype} {self.offset} {shape} {strides} {len(self.data)}"
