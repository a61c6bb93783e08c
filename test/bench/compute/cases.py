"""What is measured."""

from dataclasses import dataclass, replace

Shape = tuple[int, ...]

IN_CACHE, FROM_MEMORY, ON_GPU = 32_000, 12_000_000, 48_000_000
MATHS = ("exp", "log", "sin", "tanh", "sigmoid", "erf", "gelu")


@dataclass(frozen=True)
class Case:
    operation: str
    shape: Shape
    axes: Shape = ()
    dtype: str = "float32"
    # Our time, over that of the best peer or of the reference.
    target: float = 1.0
    # The shapes of the other inputs.
    others: tuple[Shape, ...] = ()
    # Another case of ours, to compare with in place of the peers.
    reference: "Case | None" = None
    # Our time, over that of a copy of the result.
    floors: float | None = None
    # Only this peer is timed.
    peer: str | None = None

    @property
    def name(self) -> str:
        shapes = " and ".join("×".join(map(str, shape)) for shape in (self.shape, *self.others[:1]))
        shapes = shapes.partition(" and ")[0] if self.operation == "layer_norm" else shapes
        axes = f", axis {' and '.join(map(str, self.axes))}" if self.axes else ""
        axes = f", k = {self.axes[1]}" if self.operation == "top_k" else axes
        dtype = "" if self.dtype == "float32" else f" {self.dtype}"
        return f"{self.operation}{dtype} {shapes}{axes}"


def rows(size: int, lengths: Shape) -> list[Shape]:
    return [(size // length, length) for length in lengths if length <= size]


def row_kernels(size: int, target: float) -> list[Case]:
    shapes = rows(size, (32, 384, 4096))
    return [Case("softmax", shape, (1,), target=target) for shape in shapes] + [
        Case("layer_norm", shape, (1,), target=target, others=(shape[1:],) * 2) for shape in shapes
    ]


def scans(size: int, target: float) -> list[Case]:
    cases = [Case("cumsum", shape, (axis,)) for shape in rows(size, (8, 1000)) for axis in (0, 1)]
    return [replace(case, target=target) for case in [Case("cumsum", (size,), (0,)), *cases]]


def on_host(size: int) -> list[Case]:
    side = round(size**0.5) // 2 * 2
    square, vector = (side, side), (size,)
    loop = Case("bigarray_loop", vector)
    return [
        *(
            Case(name, vector, dtype=dtype, floors=1.5 if size == FROM_MEMORY else None)
            for dtype in ("float32", "float64")
            for name in MATHS
        ),
        *row_kernels(size, 0.8),
        *(
            Case(name, shape, (axis,))
            for name in ("sum", "max", "argmax", "mean", "var")
            for axis, lengths in ((1, (2, 10, 32, 50, 1000, min(size, 10**6))), (0, (3, 50, 1000)))
            for shape in rows(size, lengths)
        ),
        Case("sum", vector, (0,), "bfloat16"),
        Case("add", vector, dtype="float16", others=(vector,)),
        Case("add", square, others=((side, 1),)),
        Case("sum", (size // 112, 2, 28, 2), (1, 3), target=8, reference=Case("sum", square, (0,))),
        *scans(size, 1.0),
        Case("fold", vector, target=3, reference=loop),
        Case("iter", vector, target=3, reference=loop),
        Case("arange", vector),
        Case("arange", vector, dtype="int64"),
    ]


def on_gpu(size: int) -> list[Case]:
    vector, images = (size,), (size // (256 * 3136), 256, 3136)
    return [
        *(Case(name, vector, target=1.1) for name in MATHS),
        *row_kernels(size, 1.0),
        *(Case("softmax", shape, (1,), "bfloat16") for shape in rows(size, (128, 4096))),
        *(Case("softmax", shape, (1,)) for shape in rows(size, (77, 50_257))),
        *(
            Case(name, shape, (1,))
            for name in ("sum", "max")
            for shape in rows(size, (3, 10, 32, 50, 301, 3000))
        ),
        Case("sum", images, (0, 2)),
        Case("sum", rows(size, (1000,))[0], (0,)),
        Case("sum", vector, (0,)),
        Case("sum", vector, (0,), "bfloat16"),
        Case("sum", rows(size, (768,))[0], (1,), "bfloat16"),
        *(Case("argmax", shape, (1,), target=1.1) for shape in rows(size, (10, 1000, size))),
        *scans(size, 1.1),
    ]


def lookups(size: int, take: float, floors: float | None = None) -> list[Case]:
    vector, table = (size,), (size // 128, 128)
    return [
        Case("take", table, (0,), target=take, others=(table[:1],), floors=floors),
        Case("take", vector, (0,), target=take, others=(vector,)),
        *(Case(name, vector, (0,), others=(vector, vector)) for name in ("scatter", "scatter_add")),
        Case("scatter_add", table, (0,), others=((table[0], 1), table)),
    ]


def sorts(size: int, lengths: Shape, sort: float, argsort: float) -> list[Case]:
    shapes = rows(size, (size, *lengths))
    return [
        *(Case("sort", shape, (1,), target=sort) for shape in shapes),
        *(Case("argsort", shape, (1,), target=argsort) for shape in shapes),
    ]


def by_data_on_host() -> list[Case]:
    million, masked = (1_000_000,), (4_000_000,)
    against_numpy = [
        Case("compress", masked, (0,), target=0.5, others=(masked,)),
        Case("nonzero", masked, dtype="bool"),
        *sorts(1_000_000, (4, 16, 100, 1000), 1.5, 1.0),
        Case("sort", million, (0,), "float64", 1.5),
        Case("argsort", million, (0,), "float64"),
        Case("search_sorted", million, others=(million,)),
    ]
    return [
        *lookups(IN_CACHE, 1.0),
        *lookups(FROM_MEMORY, 1.0, 1.3),
        *(replace(case, peer="NumPy") for case in against_numpy),
        *(Case("top_k", shape, (1, 10), target=0.5) for shape in [(1, 10**6), (64, 50_000)]),
    ]


def by_data_on_gpu(size: int) -> list[Case]:
    return [
        *lookups(size, 1.1),
        *sorts(size, (16, 1000, 50_000), 2.0, 2.0),
        *(Case("top_k", shape, (1, 10), target=2.0) for shape in rows(size, (size, 50_000))),
    ]


SECTIONS = {
    "host": {
        "In the cache": on_host(IN_CACHE),
        "From memory": on_host(FROM_MEMORY),
        "Indexing and sorting": by_data_on_host(),
    },
    "cuda": {"Computing": on_gpu(ON_GPU), "By data": by_data_on_gpu(ON_GPU)},
}
