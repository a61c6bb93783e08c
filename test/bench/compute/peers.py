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


def numpy_dtype(case: Case) -> np.dtype:
    return np.dtype(getattr(ml_dtypes, case.dtype, case.dtype))


def one_axis(case: Case) -> Any:
    return case.axes[0] if len(case.axes) == 1 else case.axes


def numpy(case: Case, inputs: list[np.ndarray], _: str) -> Run | None:
    if case.operation == "arange":
        return partial(np.arange, case.shape[0], dtype=case.dtype)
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
    x, *others = (torch.from_numpy(array).to(device, dtype) for array in inputs)
    if name == "layer_norm":
        return partial(torch.nn.functional.layer_norm, x, x.shape[1:], *others, EPSILON)
    renamed = {"max": torch.amax, "gelu": torch.nn.functional.gelu}
    call = partial(renamed.get(name) or getattr(torch, name), x, *others)
    call = partial(call, dim=one_axis(case)) if case.axes else call
    call = partial(call, correction=0) if name == "var" else call
    return partial(call, out=call())


def jax(case: Case, inputs: list[np.ndarray], _: str) -> Run | None:
    jax, name = importlib.import_module("jax"), case.operation
    if name == "arange":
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
