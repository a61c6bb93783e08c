"""Each case as PyTorch does it best, in its eager mode."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from case import EPSILON, WHOLE, Case, Operand

VERSION = torch.__version__
functional = torch.nn.functional
RENAMED = {
    "rem": torch.fmod,
    "logand": torch.bitwise_and,
    "logor": torch.bitwise_or,
    "logxor": torch.bitwise_xor,
    "lognot": torch.bitwise_not,
    "shift_left": torch.bitwise_left_shift,
    "shift_right": torch.bitwise_right_shift,
    "equal": torch.eq,
    "conj": torch.conj_physical,
    "min": torch.amin,
    "max": torch.amax,
    "gelu": functional.gelu,
}
TAKES_NUMBERS = "add sub mul div rem pow clamp fill pad less less_equal greater".split()
TAKES_NUMBERS += "greater_equal equal not_equal logand logor logxor shift_left shift_right".split()
place = "cpu"


def start(threads: int, device: str) -> None:
    global place
    place = device.replace("host", "cpu")
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    warnings.filterwarnings("ignore", "torch.searchsorted")
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]


def tensor(operand: Operand, stored: np.ndarray) -> tuple[torch.Tensor, list[int]]:
    """And the axes that are still to be flipped, since it has no negative strides."""
    as_bytes = torch.from_numpy(stored.reshape(-1).view(np.uint8))
    name = operand.dtype
    whole = as_bytes.view(getattr(torch, name)).reshape(operand.stored).to(place)
    forwards = (slice(*(WHOLE if it[2] < 0 else it)) for it in operand.slices)
    order = operand.order or tuple(range(whole.dim()))
    flipped = [order.index(axis) for axis, it in enumerate(operand.slices) if it[2] < 0]
    return whole[tuple(forwards)].permute(order), flipped


def bound(case: Case, x: Any, *others: Any) -> tuple[Callable[..., Any], bool]:
    """The call, and whether it takes `out`."""
    name, dtype = case.operation, getattr(torch, case.dtype)
    axis = case.axes[0] if case.axes else 0
    match name:
        case "arange":
            return partial(torch.arange, x.numel(), dtype=dtype, device=place), False
        case "cast" | "copy" if case.has_out:
            return partial(torch.empty(x.shape, dtype=dtype, device=place).copy_, x), False
        case "cast":
            return partial(x.to, dtype), False
        case "copy":
            return partial(x.clone, memory_format=torch.contiguous_format), False
        case "fill":
            return partial(x.fill_, *others), False
        case "concat":
            return partial(torch.cat, [x, *others], axis), True
        case "pad":
            widths = np.reshape(case.axes, (-1, 2))[::-1].ravel().tolist()
            return partial(functional.pad, x, widths, value=others[0]), False
        case "is_nan" | "is_finite":
            return partial(getattr(torch, name.replace("_", "")), x), False
        case "silu":
            return partial(functional.silu, x), False
        case "div" if "int" in case.dtype:
            return partial(torch.div, x, *others, rounding_mode="trunc"), True
        case "layer_norm" | "rms_norm":
            return partial(getattr(functional, name), x, x.shape[-1:], *others, EPSILON), False
        case "prod":
            call = partial(torch.prod, x, dtype=dtype)
            return (partial(call, dim=axis), True) if len(case.axes) == 1 else (call, False)
        case "sum" | "cumsum" | "cumprod":
            dim = case.axes if name == "sum" else axis
            return partial(getattr(torch, name), x, dim, dtype=dtype), True
        case "var":
            return partial(torch.var, x, case.axes, correction=0), True
        case "take":
            return partial(torch.index_select, x, axis, *others), True
        case "take_along":
            return partial(torch.gather, x, axis, *others), True
        case "scatter":
            return partial(x.scatter_, axis, others[0].expand_as(others[1]), others[1]), False
        case "scatter_add":
            return partial(x.index_add_, axis, others[0].ravel(), others[1]), False
        case "compress":
            return partial(x.__getitem__, (slice(None),) * axis + others), False
        case "search_sorted":
            return partial(torch.searchsorted, others[0], x), True
        case "top_k":
            return lambda: torch.topk(x, case.axes[1], axis)[0], False
        case "sort" | "argsort":
            return lambda: torch.sort(x, dim=axis, stable=True)[name == "argsort"], False
    dims = case.axes[:1] if len(case.axes) < 2 else (case.axes,)
    return partial(RENAMED.get(name) or getattr(torch, name), x, *others, *dims), True


def prepare(case: Case, stored: list[np.ndarray]) -> Callable[[], Any] | None:
    # Without it, a GPU's scatter gives other bits on each run.
    torch.use_deterministic_algorithms(case.operation.startswith("scatter") and place != "cpu")
    pairs = [tensor(*pair) for pair in zip(case.operands, stored, strict=True)]
    takes_numbers = case.operation in TAKES_NUMBERS
    views = [x.flip(flipped) if flipped else x for x, flipped in pairs]
    given = (x.item() if takes_numbers and not x.dim() else x for x in views)
    call, takes_out = bound(case, *given)
    run = partial(call, out=call().contiguous()) if takes_out and case.has_out else call
    flips = [(view, x, flipped) for view, (x, flipped) in zip(views, pairs, strict=True) if flipped]

    def flip_and_run() -> Any:
        """PyTorch has no negative strides, so its user pays for a reversed copy."""
        for view, x, flipped in flips:
            view.set_(x.flip(flipped))
        return run()

    return flip_and_run if flips else run


def wait() -> None:
    if place == "cuda":
        torch.cuda.synchronize()


def elements(result: torch.Tensor, index: tuple[np.ndarray, ...]) -> np.ndarray:
    result = result.real if result.is_complex() else result
    result = result.float() if "float8" in str(result.dtype) else result
    return result[tuple(map(torch.from_numpy, index))].cpu().double().numpy()
