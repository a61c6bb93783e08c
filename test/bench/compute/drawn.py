"""Cases that are drawn from a seed, so that nobody chose their shapes."""

import math
from collections.abc import Callable
from dataclasses import replace
from random import Random

from case import WHOLE, Case, Operand, Shape

LEAST, MOST = 100, 50_000_000
SHORT = (2, 3, 4, 5, 7, 8, 10, 12, 16)
# A name that is repeated is drawn more often.
FLOATS = ["float32"] * 11 + ["float64"] * 4 + ["bfloat16"] * 3 + ["float16"] * 2
INTEGERS = ["int32", "int64", "uint8"] * 2 + ["int16", "int8"]
REALS = FLOATS + INTEGERS
# A product has at most so many multiplications, which bounds the run's time.
MOST_PRODUCTS = 2_000_000_000

ARITHMETIC = {
    "add sub mul add sub mul div": REALS + ["complex64"],
    "minimum maximum rem neg abs sign clamp": REALS,
    "sqrt round floor ceil trunc": FLOATS,
    "logand logor logxor lognot": INTEGERS + ["bool"] * 4,
    "shift_left shift_right": INTEGERS,
    "conj": ["complex64", "complex128"],
}
COMPARISONS = {
    "equal not_equal less less_equal greater greater_equal where where where": REALS,
    "is_nan is_finite": FLOATS,
}
MATHS = {
    "exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh": FLOATS,
    "erf rsqrt sigmoid silu gelu pow atan2": FLOATS,
}
REDUCTIONS = {
    "sum sum sum": REALS + ["bool"],
    "prod min max max argmax argmin": REALS,
    "mean mean var logsumexp": FLOATS,
    "any all": ["bool"],
}
UNARY = "neg abs sign sqrt round floor ceil trunc lognot conj is_nan is_finite".split()
POSITIVE = "sqrt rsqrt log log2 log10 log1p pow div rem shift_left shift_right".split()


class Draw(Random):
    def log_uniform(self, least: float, most: float) -> int:
        return round(math.exp(self.uniform(math.log(least), math.log(most))))

    def operation(self, table: dict[str, list[str]]) -> tuple[str, str]:
        name, dtypes = self.choice([(it, table[names]) for names in table for it in names.split()])
        return name, self.choice(dtypes)

    def shape(self, size: int, rank: int = 0) -> Shape:
        """Of about that size. Some axes are short, some are round, and the others are odd."""
        rank = rank or self.choices([1, 2, 3, 4], [4, 8, 5, 3])[0]
        extents: list[int] = []
        for left in range(rank, 1, -1):
            rest = size / math.prod(extents)
            extent = max(2, round(rest ** (self.uniform(0.5, 1.5) / left)))
            if self.random() < 0.3:
                extent = self.choice(SHORT)
            elif self.random() < 0.5:
                extent = 2 ** round(math.log2(extent))
            extents.append(extent)
        extents.append(max(2, size // math.prod(extents)))
        self.shuffle(extents)
        return tuple(extents)

    def laid_out(self, shape: Shape, dtype: str, values: str | int = "any") -> Operand:
        """An operand of that shape: most often in C order, or else a view."""
        rank, stored, slices = len(shape), list(shape), [WHOLE] * len(shape)
        layouts = {"plain": 65, "permuted": 15, "part": 9, "inside": 4, "stepped": 4, "flipped": 3}
        layout, axis = self.choices(list(layouts), list(layouts.values()))[0], self.randrange(rank)
        if layout == "permuted" and rank > 1:
            order = list(range(rank))
            while order == sorted(order):
                self.shuffle(order)
            permuted = tuple(shape[order.index(k)] for k in range(rank))
            return Operand(permuted, dtype, values, order=tuple(order))
        if layout == "part":
            # As the queries are a part of an array that has the keys and the values too.
            stored[-1] *= self.choice([2, 3])
            slices[-1] = (shape[-1], 2 * shape[-1], 1)
        elif layout == "inside":
            for k in range(max(0, rank - 2), rank):
                stored[k], slices[k] = shape[k] + 2, (1, -1, 1)
        elif layout == "stepped":
            stored[axis], slices[axis] = 2 * shape[axis], (None, None, 2)
        elif layout == "flipped":
            slices[axis] = (None, None, -1)
        else:
            return Operand(shape, dtype, values)
        return Operand(tuple(stored), dtype, values, tuple(slices))

    def beside(self, shape: Shape, dtype: str, values: str = "any") -> Operand:
        """A further operand, which is as large or is broadcast."""
        some = tuple(self.choice([1, extent]) for extent in shape)
        smaller = [(), (), shape[-1:], shape[-1:], (*shape[:-1], 1), some]
        if self.random() < 0.5:
            return self.laid_out(shape, dtype, values)
        return Operand(self.choice(smaller), dtype, values)

    def axis(self, shape: Shape) -> int:
        return len(shape) - 1 if self.random() < 0.4 else self.randrange(len(shape))

    def elementwise(self, table: dict[str, list[str]], size: int) -> Case:
        (name, dtype), shape = self.operation(table), self.shape(size)
        values = "positive" if name in POSITIVE else "unit" if name in ("asin", "acos") else "any"
        operands = [self.laid_out(shape, dtype, values)]
        if name == "clamp":
            operands += [Operand((), dtype, "zeros"), Operand((), dtype, "positive")]
        elif name in ("pow", "atan2") or (name not in UNARY and table is not MATHS):
            operands.append(self.beside(shape, dtype, values))
        if name == "where":
            operands.insert(0, self.laid_out(shape, "bool"))
        return Case(name, dtype, tuple(operands))

    def moving(self, size: int) -> Case:
        name = self.choice("cast cast cast cast copy copy concat concat pad fill".split())
        shape, dtype = self.shape(size), self.choice(REALS)
        first, number = self.laid_out(shape, dtype, "positive"), Operand((), dtype, "ones")
        if name == "cast":
            others = REALS + ["bool", "float8_e4m3fn"] if "float" in dtype else FLOATS + INTEGERS
            return Case(name, self.choice([it for it in others if it != dtype]), (first,))
        if name == "concat":
            axis = self.axis(shape)
            count = min(shape[axis], self.log_uniform(2, 16))
            piece = (*shape[:axis], shape[axis] // count, *shape[axis + 1 :])
            return Case(name, dtype, (self.laid_out(piece, dtype),) * count, (axis,))
        if name == "pad":
            widths = [0] * (2 * len(shape) - 4) + [self.randint(1, 3)] * min(4, 2 * len(shape))
            return Case(name, dtype, (first, number), tuple(widths))
        # PyTorch's flip is a copy, so it cannot fill one.
        is_flipped = any(step < 0 for *_, step in first.slices)
        plain = replace(first, slices=()) if is_flipped else first
        return Case(name, dtype, (plain, number) if name == "fill" else (first,))

    def total(self, name: str, dtype: str, shape: Shape, axes: Shape) -> Case:
        # A product of other numbers would leave the range. A test most often finds no fault.
        values = {"any": ["zeros", "any"], "all": ["ones", "any"]}.get(name, ["any"])
        operand = self.laid_out(shape, dtype, "signs" if "prod" in name else self.choice(values))
        is_widened = name.endswith(("sum", "prod")) and "float" not in dtype
        return Case(name, "int64" if is_widened else dtype, (operand,), axes)

    def reduction(self, size: int) -> Case:
        (name, dtype), shape = self.operation(REDUCTIONS), self.shape(size)
        every, chance = range(len(shape)), self.random()
        if name.startswith("arg") or chance < 0.65:
            return self.total(name, dtype, shape, (self.axis(shape),))
        count = len(shape) if chance < 0.85 or name == "prod" else min(2, len(shape))
        return self.total(name, dtype, shape, tuple(sorted(self.sample(every, count))))

    def scan(self, size: int) -> Case:
        name, shape = self.choice(["cumsum"] * 3 + ["cumprod"]), self.shape(size)
        return self.total(name, self.choice(REALS), shape, (self.axis(shape),))

    def row_kernel(self, size: int) -> Case:
        name = self.choice("softmax softmax log_softmax layer_norm layer_norm rms_norm".split())
        shape, dtype = self.shape(size, self.randint(2, 4)), self.choice(FLOATS)
        count = {"layer_norm": 2, "rms_norm": 1}.get(name, 0)
        axis = len(shape) - 1 if count or self.random() < 0.5 else self.axis(shape)
        affine = (Operand(shape[-1:], dtype),) * count
        return Case(name, dtype, (self.laid_out(shape, dtype), *affine), (axis,))

    def indexing(self, size: int) -> Case:
        name = self.choice("take take take take_along compress nonzero".split())
        shape, dtype = self.shape(size), self.choice(REALS)
        axis, first = self.choice([0, self.axis(shape)]), self.laid_out(shape, dtype)
        count = max(1, round(shape[axis] * self.choice([0.25, 1])))
        if name == "nonzero":
            return Case(name, "bool", (replace(first, dtype="bool"),), has_out=False)
        if name == "compress":
            return Case(name, dtype, (first, Operand((shape[axis],), "bool")), (axis,), False)
        along = (*shape[:axis], count, *shape[axis + 1 :])
        indices = Operand((count,) if name == "take" else along, "int64", shape[axis])
        return Case(name, dtype, (first, indices), (axis,))

    def search(self, size: int) -> Case:
        shape, dtype = self.shape(size), self.choice(REALS)
        first = self.laid_out(shape, dtype, "distinct")
        if self.random() < 0.5:
            table = Operand((self.log_uniform(10, size),), dtype, "sorted")
            return Case("search_sorted", dtype, (first, table))
        k = self.log_uniform(1, min(100, shape[-1]))
        return Case("top_k", dtype, (first,), (len(shape) - 1, k), False)

    def product(self, size: int) -> Case:
        """The larger factor has the size."""
        dtype = self.choice([it for it in FLOATS if it != "float16"])
        *batch, depth, long = self.shape(size, self.choice([2, 2, 3]))
        other = self.log_uniform(1, max(1, min(long, MOST_PRODUCTS / size, MOST * depth / size)))
        rows, columns = self.choice([(other, long), (long, other)])
        shapes = (*batch, rows, depth), (*self.choice([batch, []]), depth, columns)
        return Case("matmul", dtype, tuple(self.laid_out(it, dtype) for it in shapes))

    def sort(self, size: int) -> Case:
        shape, dtype = self.shape(size), self.choice([it for it in REALS if it != "bfloat16"])
        first, name = self.laid_out(shape, dtype, "distinct"), self.choice(["sort", "argsort"])
        return Case(name, dtype, (first,), (self.axis(shape),))

    def scatter(self, size: int) -> Case:
        shape = self.shape(size, self.randint(1, 2))
        name, dtype = self.choice(["scatter", "scatter_add"]), self.choice(["float32", "int64"])
        indices = Operand((shape[0], 1)[: len(shape)], "int64", shape[0])
        return Case(name, dtype, (Operand(shape, dtype), indices, Operand(shape, dtype)), (0,))


# Each with how many of a hundred cases are in it.
FAMILIES: dict[str, tuple[int, Callable[[Draw, int], Case]]] = {
    "arithmetic": (20, lambda draw, size: draw.elementwise(ARITHMETIC, size)),
    "comparisons": (8, lambda draw, size: draw.elementwise(COMPARISONS, size)),
    "maths": (13, lambda draw, size: draw.elementwise(MATHS, size)),
    "moving": (12, Draw.moving),
    "reductions": (18, Draw.reduction),
    "scans": (4, Draw.scan),
    "row kernels": (7, Draw.row_kernel),
    "indexing": (7, Draw.indexing),
    "searches": (3, Draw.search),
    "products": (4, Draw.product),
    "sorts": (2, Draw.sort),
    "scatters": (2, Draw.scatter),
}
# Ours are stable, or give the same bits on every run. The peers' need not, so the job is another.
APART = ("sorts", "scatters")


def cases(seed: int, count: int) -> list[tuple[str, int, Case]]:
    """Each with its family and its size. A greater count only adds cases."""
    draw, drawn = Draw(seed), []
    for _ in range(count):
        family = draw.choices(list(FAMILIES), [share for share, _ in FAMILIES.values()])[0]
        size = draw.log_uniform(LEAST, MOST)
        case = FAMILIES[family][1](draw, size)
        is_fresh = draw.random() < 0.5 and case.operation != "fill" and family != "scatters"
        drawn.append((family, size, replace(case, has_out=case.has_out and not is_fresh)))
    return drawn
