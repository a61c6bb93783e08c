"""Each case as NumPy, PyTorch and JAX do it best. Each gives None for a case that it lacks."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
from cases import Case

EPSILON = 1e-5
# Does the work, and returns the output.
Run = Callable[[], Any]
BY_DATA = "take scatter scatter_add compress nonzero sort argsort top_k search_sorted".split()


def numpy_dtype(case: Case) -> np.dtype:
    return np.dtype(getattr(ml_dtypes, case.dtype, case.dtype))


def one_axis(case: Case) -> Any:
    return case.axes[0] if len(case.axes) == 1 else case.axes


def numpy_by_data(case: Case, x: np.ndarray, *others: np.ndarray) -> Run:
    def updating(update: Callable[[np.ndarray], object]) -> Run:
        def run() -> np.ndarray:
            update(x)
            return x

        run()
        return run

    def top_k() -> np.ndarray:
        axis, k = case.axes
        return np.sort(np.partition(x, -k, axis)[:, -k:])[:, ::-1]

    match case.operation:
        case "take":
            return partial(np.take, x, others[0], *case.axes)
        case "scatter":
            return updating(lambda x: x.__setitem__(others[0], others[1]))
        case "scatter_add":
            return updating(lambda x: np.add.at(x, others[0].ravel(), others[1]))
        case "compress":
            return partial(np.compress, others[0], x)
        case "nonzero":
            return partial(np.flatnonzero, x)
        case "sort" | "argsort":
            return partial(getattr(np, case.operation), x, *case.axes)
        case "search_sorted":
            return partial(np.searchsorted, others[0], x)
    return top_k


def pytorch_by_data(torch: Any, case: Case, x: Any, *others: Any) -> Run:
    axis, name = case.axes[0], case.operation
    # Without it, a GPU's scatter gives other bits on each run.
    torch.use_deterministic_algorithms(name.startswith("scatter"))
    torch.utils.deterministic.fill_uninitialized_memory = False
    if name == "take":
        call = partial(torch.index_select, x, axis, *others)
        return partial(call, out=call())
    if name == "top_k":
        return lambda: torch.topk(x, case.axes[1], axis)[0]
    if name in ("sort", "argsort"):
        return lambda: torch.sort(x, dim=axis, stable=True)[name == "argsort"]
    method = x.scatter_ if name == "scatter" else x.index_add_
    update = partial(method, axis, others[0].ravel(), others[1])
    update()
    return update


def numpy(case: Case, inputs: list[np.ndarray], _: str) -> Run | None:
    if case.operation == "arange":
        return partial(np.arange, case.shape[0], dtype=case.dtype)
    if case.operation in BY_DATA:
        return numpy_by_data(case, inputs[0].astype(case.dtype), *inputs[1:])
    # Its bfloat16 sums accumulate in bfloat16, and so are wrong.
    if not hasattr(np, case.operation) or case.dtype == "bfloat16":
        return None
    call = partial(getattr(np, case.operation), *(x.astype(case.dtype) for x in inputs))
    call = partial(call, axis=one_axis(case)) if case.axes else call
    return partial(call, out=np.asarray(call()))


def pytorch(case: Case, inputs: list[np.ndarray], device: str) -> Run | None:
    torch, name = importlib.import_module("torch"), case.operation
    torch.set_num_threads(1)
    dtype = getattr(torch, case.dtype)
    if name == "arange":
        return partial(torch.arange, case.shape[0], dtype=dtype, device=device)
    tensors = map(torch.from_numpy, inputs)
    x, *others = (it.to(device, dtype if it.is_floating_point() else None) for it in tensors)
    torch.use_deterministic_algorithms(False)
    if name in BY_DATA:
        return pytorch_by_data(torch, case, x, *others)
    if name == "layer_norm":
        return partial(torch.nn.functional.layer_norm, x, x.shape[1:], *others, EPSILON)
    renamed = {"max": torch.amax, "gelu": torch.nn.functional.gelu}
    call = partial(renamed.get(name) or getattr(torch, name), x, *others)
    call = partial(call, dim=one_axis(case)) if case.axes else call
    call = partial(call, correction=0) if name == "var" else call
    return partial(call, out=call())


def jax(case: Case, inputs: list[np.ndarray], _: str) -> Run | None:
    jax, name = importlib.import_module("jax"), case.operation
    if name == "top_k":
        array, top_k = jax.numpy.array(inputs[0]), jax.jit(lambda x: jax.lax.top_k(x, case.axes[1]))
        return lambda: top_k(array)[0].block_until_ready()
    if name == "arange" or name in BY_DATA:
        return None
    jax.config.update("jax_enable_x64", case.dtype == "float64")

    def layer_norm(x: Any, scale: Any, bias: Any, axis: int) -> Any:
        return jax.nn.standardize(x, axis, epsilon=EPSILON) * scale + bias

    own = {
        "layer_norm": layer_norm,
        "erf": jax.lax.erf,
        "gelu": partial(jax.nn.gelu, approximate=False),
    }
    call = own.get(name) or getattr(jax.numpy, name, None) or getattr(jax.nn, name)
    call = partial(call, axis=one_axis(case)) if case.axes else call
    arrays = [jax.numpy.array(x.astype(numpy_dtype(case))) for x in inputs]
    # Donating the last output is how JAX writes into memory that is already there.
    into = jax.jit(lambda _, *xs: call(*xs), donate_argnums=0, keep_unused=True)
    output = jax.numpy.array(jax.jit(call)(*arrays))

    def run() -> Any:
        nonlocal output
        output = into(output, *arrays).block_until_ready()
        return output

    return run


PEERS = {"NumPy": ("numpy", numpy), "PyTorch": ("torch", pytorch), "JAX": ("jax", jax)}
