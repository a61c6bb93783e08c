"""What is measured. Every contestant reads these descriptions."""

import math
from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np

Shape = tuple[int, ...]

# The peers have no packed int4 or bit, so they hold those as bytes.
ELEMENTS_IN_A_BYTE = {"int4": 2, "bit": 8}
FLOAT4 = "float4_e2m1fn"


@dataclass(frozen=True)
class Operand:
    dtype: str
    shape: Shape
    view: str = "whole"  # or permute:AXES, step:STEP, or windows:AXES (3×3, then permuted)

    @property
    def held_dtype(self) -> np.dtype:
        name = "uint8" if self.dtype in ELEMENTS_IN_A_BYTE else self.dtype
        return np.dtype(getattr(ml_dtypes, name, name))

    @property
    def held_shape(self) -> Shape:
        if self.dtype in ELEMENTS_IN_A_BYTE:
            return (self.shape[0] // ELEMENTS_IN_A_BYTE[self.dtype],)
        return self.shape

    @property
    def stored_bytes(self) -> int:
        held = math.prod(self.held_shape) * self.held_dtype.itemsize
        return held // 2 if self.dtype == FLOAT4 else held


@dataclass(frozen=True)
class Case:
    name: str
    operation: str  # copy, cast, add, chain, sum:AXES, concat, axpy or axpy_in_place
    inputs: tuple[Operand, ...]
    output: Operand
    is_fresh: bool = False

    @property
    def floor_bytes(self) -> int:
        read = sum(x.stored_bytes // (2 if x.view == "step:2" else 1) for x in self.inputs)
        return (read + self.output.stored_bytes) // 2


def integers(text: str) -> Shape:
    """The numbers in a name such as permute:1,0."""
    return tuple(int(word) for word in text.partition(":")[2].split(","))


def values(case: Case, k: int) -> np.ndarray:
    """Seeded contents for input k, on which every contestant must agree to the bit."""
    operand, random, period = case.inputs[k], np.random.default_rng(k), 100_003
    block: np.ndarray
    if case.operation.startswith(("sum", "chain")):
        block = random.integers(-3, 4, period)  # exact in any order
    elif operand.dtype in ("int8", "bool"):
        block = random.integers(-8, 8, period) // (8 if operand.dtype == "bool" else 1)
    elif operand.held_dtype == np.uint8 or case.output.held_dtype.kind in "iu":
        block = random.uniform(0, 256, period)
    else:
        block = random.standard_normal(period)
    return np.resize(block.astype(operand.held_dtype), operand.held_shape)


def copies(side: int) -> list[Case]:
    def copy(name: str, source: Operand, shape: Shape) -> Case:
        return Case(name, "copy", (source,), Operand(source.dtype, shape))

    def permuted(name: str, dtype: str, shape: Shape, axes: Shape) -> Case:
        source = Operand(dtype, shape, "permute:" + ",".join(map(str, axes)))
        return copy(name, source, tuple(shape[axis] for axis in axes))

    n, f32, is_full = side * side, "float32", side == FULL_SIDE
    batch, image = (32, (1080, 1920, 3)) if is_full else (5, (480, 720, 3))
    planes = (8, 16) if is_full else (1, 8)
    patches = Operand(f32, (*planes, 128, 128), "windows:0,1,2,3,4,5")
    columns = replace(patches, view="windows:0,1,4,5,2,3")
    return [
        copy("copy f32", Operand(f32, (n,)), (n,)),
        permuted("transpose f32", f32, (side, side), (1, 0)),
        permuted("transpose f32, odd sides", f32, (side - 1, side + 1), (1, 0)),
        permuted("transpose f16", "float16", (side, side), (1, 0)),
        permuted("transpose u8", "uint8", (side, side), (1, 0)),
        permuted("NCHW to NHWC f32", f32, (batch, 64, 56, 56), (0, 2, 3, 1)),
        permuted("HWC to CHW u8", "uint8", image, (2, 0, 1)),
        copy("reversed f32", Operand(f32, (n,), "step:-1"), (n,)),
        copy("every second f32", Operand(f32, (n,), "step:2"), (n // 2,)),
        copy("3×3 windows f32, im2col", columns, (*planes, 3, 3, 126, 126)),
        copy("3×3 windows f32, innermost", patches, (*planes, 126, 126, 3, 3)),
    ]


DTYPES = {
    "f64": "float64",
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "e4m3fn": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "e2m1fn": FLOAT4,
    "i32": "int32",
    "i8": "int8",
    "u8": "uint8",
}


def casts(side: int) -> list[Case]:
    def cast(source: str, result: str) -> Case:
        x, y = (Operand(DTYPES.get(name, name), (side * side,)) for name in (source, result))
        return Case(f"{source} to {result}", "cast", (x,), y)

    def both_ways(wide: str, narrow: str) -> list[Case]:
        return [cast(wide, narrow), cast(narrow, wide)]

    return [
        *both_ways("f32", "f16"),
        *both_ways("f32", "bf16"),
        *both_ways("f32", "e4m3fn"),
        *both_ways("f32", "e5m2"),
        cast("f32", "e2m1fn"),
        cast("e2m1fn", "f32"),
        cast("f64", "f32"),
        cast("f32", "i32"),
        cast("u8", "f32"),
        cast("f32", "u8"),
        *both_ways("i8", "int4"),
        *both_ways("bool", "bit"),
    ]


def arithmetic(side: int) -> list[Case]:
    matrix, row = Operand("float32", (side, side)), Operand("float32", (side,))
    narrow, transposed = replace(matrix, dtype="bfloat16"), replace(matrix, view="permute:1,0")
    pieces, joined = Operand("float32", (10_000, 64)), Operand("float32", (640_000,))
    concat = Case("concat of 10,000 × 64 f32", "concat", (pieces,), joined)
    return [
        Case("add f32", "add", (matrix, matrix), matrix),
        Case("add f32, broadcast row", "add", (matrix, row), matrix),
        Case("add bf16", "add", (narrow, narrow), narrow),
        Case("add f32, one transposed", "add", (matrix, transposed), matrix),
        Case("sum f32", "sum:0,1", (matrix,), Operand("float32", ())),
        Case("sum f32, axis 0", "sum:0", (matrix,), row),
        Case("sum f32, axis 1", "sum:1", (matrix,), row),
        *([concat] if side == FULL_SIDE else []),
    ]


def crate(side: int) -> list[Case]:
    vector, matrix = Operand("float32", (side * side,)), Operand("float32", (side, side))
    transposed = replace(matrix, view="permute:1,0")
    return [
        Case("axpy", "axpy", (vector, vector), vector),
        Case("axpy in place", "axpy_in_place", (vector, vector), vector),
        Case("axpy, one transposed", "axpy", (transposed, matrix), matrix),
    ]


FULL_SIDE, SMALL_SIDE = 4096, 1024
FULL = copies(FULL_SIDE) + casts(FULL_SIDE) + arithmetic(FULL_SIDE)
SMALL = copies(SMALL_SIDE) + casts(SMALL_SIDE) + arithmetic(SMALL_SIDE)
FRESH = ("copy f32", "f32 to bf16", "add f32")
SHORT = Operand("float32", (30_000,))
CHAIN = Case("`a*b + a - b`, 30,000", "chain", (SHORT, SHORT), SHORT, is_fresh=True)

SECTIONS = {
    "full": FULL,
    "1M": SMALL,
    "fresh": [
        replace(case, name=case.name + suffix, is_fresh=True)
        for cases, suffix in ((FULL, ""), (SMALL, ", 1M"))
        for case in cases
        if case.name in FRESH
    ]
    + [CHAIN],
    "crate": crate(FULL_SIDE)
    + [replace(case, name=case.name + ", 1M") for case in crate(SMALL_SIDE)],
}


@dataclass(frozen=True)
class Call:
    name: str
    ours: str  # a loop of calls.ml
    reference_name: str
    reference: str  # the same, or a peer's name
    count: int = 200_000


BIGARRAY = "`Bigarray.Genarray.create`"
CALLS = [
    Call("door, three operands", "door", "six atomic updates", "six_atomics"),
    Call("`Ops.add ~out`, one element", "add", "NumPy", "NumPy", 20_000),
    Call("`Ops.add ~out`, one element", "add", "PyTorch", "PyTorch", 20_000),
    Call("`get`", "get", "two atomic updates", "two_atomics"),
    Call("`set`", "set", "two atomic updates", "two_atomics"),
    Call("`create`, one element", "create", BIGARRAY, "bigarray_create"),
    Call("`create`, 4 MB, filled", "create_filled", BIGARRAY, "bigarray_create_filled", 50),
]
