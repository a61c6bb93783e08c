"""Cases that follow one operation across row lengths, in the cache and from memory."""

from dataclasses import replace

from case import Case, Operand, Shape

IN_CACHE, FROM_MEMORY, ON_GPU = 32_000, 12_000_000, 48_000_000
MATHS = ("exp", "log", "sin", "tanh", "sigmoid", "erf", "gelu")

# A case, and perhaps another of ours that stands in place of the peers.
Entry = Case | tuple[Case, Case]


def of(name: str, shape: Shape, axes: Shape = (), *others: Shape, dtype: str = "float32") -> Case:
    is_ordered = name in ("sort", "argsort", "top_k", "search_sorted")
    values = "distinct" if is_ordered else "positive" if name == "log" else "any"
    first = Operand(shape, dtype, values)
    second = {
        "compress": replace(first, dtype="bool"),
        "search_sorted": replace(first, values="sorted"),
    }.get(name, first)
    if name.startswith(("take", "scatter")):
        second = Operand((), "int64", shape[0])
    rest = (replace(first if k else second, stored=it) for k, it in enumerate(others))
    has_out = name not in ("arange", "compress", "nonzero", "top_k")
    return Case(name, dtype, (first, *rest), axes, has_out)


def rows(size: int, lengths: Shape) -> list[Shape]:
    return [(size // length, length) for length in lengths if length <= size]


def row_kernels(size: int) -> list[Case]:
    shapes = rows(size, (32, 384, 4096))
    return [of("softmax", shape, (1,)) for shape in shapes] + [
        of("layer_norm", shape, (1,), shape[1:], shape[1:]) for shape in shapes
    ]


def scans(size: int) -> list[Case]:
    cases = [of("cumsum", shape, (axis,)) for shape in rows(size, (8, 1000)) for axis in (0, 1)]
    return [of("cumsum", (size,), (0,)), *cases]


def on_host(size: int) -> list[Entry]:
    side = round(size**0.5) // 2 * 2
    square, vector = (side, side), (size,)
    return [
        *(of(name, vector, dtype=dtype) for dtype in ("float32", "float64") for name in MATHS),
        *row_kernels(size),
        *(
            of(name, shape, (axis,))
            for name in ("sum", "max", "argmax", "mean", "var")
            for axis, lengths in ((1, (2, 10, 32, 50, 1000, min(size, 10**6))), (0, (3, 50, 1000)))
            for shape in rows(size, lengths)
        ),
        of("sum", vector, (0,), dtype="bfloat16"),
        of("add", vector, (), vector, dtype="float16"),
        of("add", square, (), (side, 1)),
        (of("sum", (size // 112, 2, 28, 2), (1, 3)), of("sum", square, (0,))),
        *scans(size),
        *((of(name, vector), of("bigarray_loop", vector)) for name in ("fold", "iter")),
        (of("fold", vector), of("stdlib_fold", vector)),
        *(of("arange", vector, dtype=dtype) for dtype in ("float32", "int64")),
    ]


def maths_against_a_copy(size: int) -> list[Entry]:
    return [
        (of(name, (size,), dtype=dtype), of("copy", (size,), dtype=dtype))
        for dtype in ("float32", "float64")
        for name in MATHS
    ]


def on_gpu(size: int) -> list[Entry]:
    vector, images = (size,), (size // (256 * 3136), 256, 3136)
    return [
        *(of(name, vector) for name in MATHS),
        *row_kernels(size),
        *(of("softmax", shape, (1,), dtype="bfloat16") for shape in rows(size, (128, 4096))),
        *(of("softmax", shape, (1,)) for shape in rows(size, (77, 50_257))),
        *(
            of(name, shape, (1,))
            for name in ("sum", "max")
            for shape in rows(size, (3, 10, 32, 50, 301, 3000))
        ),
        of("sum", images, (0, 2)),
        of("sum", rows(size, (1000,))[0], (0,)),
        *(of("sum", vector, (0,), dtype=dtype) for dtype in ("float32", "bfloat16")),
        of("sum", rows(size, (768,))[0], (1,), dtype="bfloat16"),
        *(of("argmax", shape, (1,)) for shape in rows(size, (10, 1000, size))),
        *scans(size),
    ]


def lookups(size: int) -> list[Entry]:
    vector, table = (size,), (size // 128, 128)
    return [
        of("take", table, (0,), table[:1]),
        of("take", vector, (0,), vector),
        *(of(name, vector, (0,), vector, vector) for name in ("scatter", "scatter_add")),
        of("scatter_add", table, (0,), (table[0], 1), table),
    ]


def sorts(size: int, lengths: Shape) -> list[Case]:
    shapes = rows(size, (size, *lengths))
    return [of(name, shape, (1,)) for name in ("sort", "argsort") for shape in shapes]


def by_data_on_host() -> list[Entry]:
    million, masked = (1_000_000,), (4_000_000,)
    against_numpy = [
        of("compress", masked, (0,), masked),
        of("nonzero", masked, dtype="bool"),
        *sorts(1_000_000, (4, 16, 100, 1000)),
        *(of(name, million, (0,), dtype="float64") for name in ("sort", "argsort")),
        of("search_sorted", million, (), million),
    ]
    table = (FROM_MEMORY // 128, 128)
    return [
        *lookups(IN_CACHE),
        *lookups(FROM_MEMORY),
        (of("take", table, (0,), table[:1]), of("copy", table)),
        *(replace(case, peers=("NumPy",)) for case in against_numpy),
        *(of("top_k", shape, (1, 10)) for shape in [(1, 10**6), (64, 50_000)]),
    ]


def by_data_on_gpu(size: int) -> list[Entry]:
    return [
        *lookups(size),
        *sorts(size, (16, 1000, 50_000)),
        *(of("top_k", shape, (1, 10)) for shape in rows(size, (size, 50_000))),
    ]


SECTIONS = {
    "host": {
        "In the cache": on_host(IN_CACHE),
        "From memory": on_host(FROM_MEMORY),
        "Maths against a copy": maths_against_a_copy(FROM_MEMORY),
        "Indexing and sorting": by_data_on_host(),
    },
    "cuda": {"Computing": on_gpu(ON_GPU), "By data": by_data_on_gpu(ON_GPU)},
}
