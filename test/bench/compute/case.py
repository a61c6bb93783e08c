"""One call of a kernel, described so that every contestant can make it."""

import math
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

Shape = tuple[int, ...]
Slice = tuple[int | None, int | None, int]

WHOLE: Slice = (None, None, 1)
EPSILON = 1e-5
NARROW_FLOATS = ("float16", "bfloat16")
# Values repeat after so many, which is quicker than drawing each. It is prime, so no rows match.
PERIOD = 100_003


def numpy_dtype(name: str) -> np.dtype:
    return np.dtype(getattr(ml_dtypes, name, name))


@dataclass(frozen=True)
class Operand:
    """An array in C order, which is sliced and then permuted."""

    stored: Shape
    dtype: str = "float32"
    # One of the kinds that `pattern` knows; or a number, which indices stay below.
    values: str | int = "any"
    slices: tuple[Slice, ...] = ()
    order: Shape = ()

    def pattern(self, seed: int) -> np.ndarray:
        """The elements, to be repeated. Every dtype that takes them holds them exactly."""
        rng, size = np.random.default_rng(seed), math.prod(self.stored)
        dtype, count = numpy_dtype(self.dtype), min(size, PERIOD)
        drawn: np.ndarray
        if isinstance(self.values, int):
            return rng.integers(0, self.values, size, dtype)
        if self.values in ("distinct", "sorted"):
            drawn = rng.standard_normal(size, np.float64 if self.dtype == "float64" else np.float32)
            if dtype.kind in "iu":
                drawn = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, size, dtype)
            drawn = np.sort(drawn) if self.values == "sorted" else drawn
        elif self.values in ("zeros", "ones"):
            drawn = np.full(1, self.values == "ones")
        elif self.values == "signs":
            drawn = rng.choice([1, 1 if dtype.kind == "u" else -1], count)
        elif dtype.kind == "b":
            drawn = rng.random(count) < 0.5
        elif dtype.kind in "iu":
            drawn = rng.integers(*(1, 8) if self.values == "positive" else (0, 100), count)
        else:
            drawn = rng.standard_normal(count, np.float32)
            forms = {"positive": 0.5 + np.abs(drawn), "unit": np.tanh(drawn) * 0.99}
            drawn = forms.get(self.values, drawn).astype(ml_dtypes.bfloat16)
        drawn = drawn.astype(dtype)
        # An npy file has no name for the narrowest floats.
        return drawn.astype(np.float32) if hasattr(ml_dtypes, self.dtype) else drawn

    def filled(self, pattern: np.ndarray) -> np.ndarray:
        return np.resize(pattern.astype(numpy_dtype(self.dtype)), self.stored)

    def view(self, stored: Any) -> Any:
        """Of an array of NumPy's or of JAX's."""
        sliced = stored[tuple(slice(*it) for it in self.slices)] if self.slices else stored
        return sliced.transpose(self.order) if self.order else sliced

    @property
    def shape(self) -> Shape:
        return self.view(np.broadcast_to(np.uint8(0), self.stored)).shape

    def __str__(self) -> str:
        def written(start: int | None, stop: int | None, step: int) -> str:
            return f"{start or ''}:{stop or ''}" + (f":{step}" if step != 1 else "")

        sliced = f"[{','.join(written(*it) for it in self.slices)}]" if self.slices else ""
        permuted = f" as {''.join(map(str, self.order))}" if self.order else ""
        return ("×".join(map(str, self.stored)) or "scalar") + sliced + permuted


@dataclass(frozen=True)
class Case:
    """The fields are the arguments of `call` in test/support/named.mli."""

    operation: str
    dtype: str
    operands: tuple[Operand, ...]
    axes: Shape = ()
    has_out: bool = True
    # If there are any, only these are timed.
    peers: tuple[str, ...] = ()

    def __str__(self) -> str:
        source = self.operands[self.operation == "where"].dtype
        dtypes = source if source == self.dtype else f"{source} to {self.dtype}"
        count = f"{len(self.operands)} pieces, " if self.operation == "concat" else ""
        shown = self.operands[: 1 if count or "norm" in self.operation else 3]
        label = {"pad": "widths", "top_k": "axis and k"}.get(self.operation, "axis")
        axes = f", {label} {' '.join(map(str, self.axes))}" if self.axes else ""
        operands, fresh = ", ".join(map(str, shown)), "" if self.has_out else ", fresh"
        return f"{self.operation} {dtypes} {count}{operands}{axes}{fresh}"
