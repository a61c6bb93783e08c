"""Each case as JAX does it best: compiled, with the views inside the compiled function."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import peer_numpy
from case import EPSILON, Case, numpy_dtype

VERSION = jax.__version__
# It cannot compile a result whose shape depends on data, and its sorts and updates are far behind.
ABSENT = "arange fill compress nonzero sort argsort scatter scatter_add".split()
elements, wait = peer_numpy.elements, peer_numpy.wait


def start(threads: int, device: str) -> None:
    """It makes a thread for each core that the process may use."""
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)


def apply(case: Case, x: Any, *others: Any) -> Any:
    name, dtype = case.operation, numpy_dtype(case.dtype)
    axis: Any = case.axes[0] if len(case.axes) == 1 else case.axes
    match name:
        case "cast" | "copy":
            return jnp.array(x, dtype)
        case "concat":
            return jnp.concatenate([x, *others], axis)
        case "pad":
            return jnp.pad(x, np.reshape(case.axes, (-1, 2)), constant_values=others[0])
        case "div" if "int" in case.dtype:
            return jax.lax.div(*jnp.broadcast_arrays(x, *others))
        case "erf" | "rsqrt":
            return getattr(jax.lax, name)(x)
        case "gelu":
            return jax.nn.gelu(x, approximate=False)
        case "layer_norm":
            return jax.nn.standardize(x, axis, epsilon=EPSILON) * others[0] + others[1]
        case "rms_norm":
            return x * jax.lax.rsqrt((x * x).mean(axis, keepdims=True) + EPSILON) * others[0]
        case "sum" | "prod" | "cumsum" | "cumprod" if x.dtype != dtype:
            return getattr(jnp, name)(x, axis, dtype)
        case "take":
            return jnp.take(x, others[0], axis, mode="clip")
        case "take_along":
            return jnp.take_along_axis(x, others[0], axis, mode="clip")
        case "search_sorted":
            return jnp.searchsorted(others[0], x)
        case "top_k":
            return jax.lax.top_k(x, case.axes[1])[0]
    name = peer_numpy.RENAMED.get(name, name)
    call = getattr(jnp, name, None) or getattr(jax.nn, name)
    return call(x, *others, axis=axis) if case.axes else call(x, *others)


def prepare(case: Case, stored: list[np.ndarray]) -> Callable[[], Any] | None:
    # For other dtypes, its `top_k` sorts.
    if case.operation in ABSENT or (case.operation == "top_k" and case.dtype != "float32"):
        return None
    arrays = list(map(jnp.array, stored))

    def call(*stored: Any) -> Any:
        return apply(case, *(it.view(x) for it, x in zip(case.operands, stored, strict=True)))

    if not case.has_out:
        fresh = partial(jax.jit(call), *arrays)
        return lambda: fresh().block_until_ready()
    # Donating the last output is how it writes into memory that is already there.
    into = jax.jit(lambda _, *xs: call(*xs), donate_argnums=0, keep_unused=True)
    kind = jax.eval_shape(call, *arrays)
    output = jnp.array(np.zeros(kind.shape, kind.dtype))

    def run() -> Any:
        nonlocal output
        output = into(output, *arrays).block_until_ready()
        return output

    return run
