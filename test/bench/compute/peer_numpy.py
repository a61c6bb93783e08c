"""Each case as NumPy does it best."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from case import NARROW_FLOATS, Case, numpy_dtype

VERSION = np.__version__
RENAMED = {
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "rem": "fmod",
    "neg": "negative",
    "round": "rint",
    "clamp": "clip",
    "logand": "bitwise_and",
    "logor": "bitwise_or",
    "logxor": "bitwise_xor",
    "lognot": "invert",
    "shift_left": "left_shift",
    "shift_right": "right_shift",
    "is_nan": "isnan",
    "is_finite": "isfinite",
}
# A method spares a layer of Python that the function of the same name has.
METHODS = "min max any all mean var argmax argmin sum prod cumsum cumprod".split()
TOTALS = "sum prod cumsum cumprod mean var matmul".split()


def start(threads: int, device: str) -> None:
    """OpenBLAS reads its count of threads from the environment."""


def updating(target: np.ndarray, update: Callable[[], object]) -> Callable[[], Any]:
    return lambda: (update(), target)[1]


def with_no_out(case: Case, x: np.ndarray, *others: np.ndarray) -> Callable[[], Any] | None:
    axis = case.axes[0] if case.axes else 0
    match case.operation:
        case "arange":
            return partial(np.arange, x.size, dtype=case.dtype)
        case "cast" | "copy" if case.has_out:
            out = np.empty(x.shape, numpy_dtype(case.dtype))
            return updating(out, partial(np.copyto, out, x, "unsafe"))
        case "cast" | "copy":
            order: Any = "C" if case.operation == "copy" else "K"
            return partial(x.astype, numpy_dtype(case.dtype), order)
        case "fill":
            return updating(x, partial(x.fill, others[0]))
        case "where":
            return partial(np.where, x, *others)
        case "pad":
            widths = np.reshape(case.axes, (-1, 2))
            return partial(np.pad, x, widths, constant_values=others[0])
        # With `out`, these two go through a buffer, and are slower.
        case "take":
            return partial(x.take, others[0], axis)
        case "compress":
            return partial(x.compress, others[0], axis)
        case "take_along":
            return partial(np.take_along_axis, x, others[0], axis)
        case "scatter":
            return updating(x, partial(x.__setitem__, others[0].ravel(), others[1]))
        case "scatter_add":
            return updating(x, partial(np.add.at, x, others[0].ravel(), others[1]))
        case "nonzero":
            return (lambda: x.nonzero()[0]) if x.ndim == 1 else partial(np.argwhere, x)
        case "sort" | "argsort":
            return partial(getattr(np, case.operation), x, axis)
        case "search_sorted":
            return partial(others[0].searchsorted, x)
        case "top_k":
            k = case.axes[1]
            return lambda: np.sort(np.partition(x, -k)[..., -k:])[..., ::-1]
    return None


def prepare(case: Case, stored: list[np.ndarray]) -> Callable[[], Any] | None:
    name, inputs = case.operation, [it.view(x) for it, x in zip(case.operands, stored, strict=True)]
    # Its totals of narrow floats are wrong or slow, and it cannot sort bfloat16.
    if (case.dtype in NARROW_FLOATS and name in TOTALS) or (
        case.dtype == "bfloat16" and name in ("sort", "argsort", "top_k", "search_sorted")
    ):
        return None
    if run := with_no_out(case, *inputs):
        return run
    if name in METHODS:
        call = partial(getattr(inputs[0], name), case.axes[0] if len(case.axes) == 1 else case.axes)
        call = partial(call, dtype=case.dtype) if name in TOTALS else call
    elif name == "concat":
        call = partial(np.concatenate, inputs, case.axes[0])
    elif name == "div" and "int" in case.dtype:
        call = partial(np.floor_divide, *inputs)
    elif hasattr(np, RENAMED.get(name, name)):
        call = partial(getattr(np, RENAMED.get(name, name)), *inputs)
    else:
        return None
    return partial(call, out=np.array(call(), order="C")) if case.has_out else call


def wait() -> None:
    """Its calls return when they have ended."""


def elements(result: Any, index: tuple[np.ndarray, ...]) -> np.ndarray:
    return np.asarray(result)[index].real.astype(np.float64)
