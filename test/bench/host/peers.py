"""Each case as NumPy, PyTorch and JAX do it best."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from cases import FLOAT4, Case, integers

# Does the work, and returns the output.
Run = Callable[[], Any]


def strided(view: str, x: Any) -> Any:
    """The views that NumPy and JAX write alike."""
    if view.startswith("permute"):
        return x.transpose(integers(view))
    return x[:: integers(view)[0]] if view.startswith("step") else x


def pack_nibbles(pairs: Any) -> Any:
    low = pairs & 0x0F0F
    low |= low >> 4
    return low


def unpack_nibbles(packed: Any, pairs: Any, signed: Any) -> None:
    """`pairs` and `signed` are the output, as int16 and as int8."""
    pairs[...] = packed
    pairs |= pairs << 4
    signed <<= 4
    signed >>= 4


class Peer:
    module_name: str

    def __init__(self, threads: int) -> None:
        self.module = importlib.import_module(self.module_name)

    def prepare(self, case: Case, inputs: list[np.ndarray], out: np.ndarray) -> Run | None:
        """None if the library cannot do the case."""
        raise NotImplementedError

    def to_numpy(self, output: Any) -> np.ndarray:
        return np.asarray(output)

    def tensor(self, array: np.ndarray) -> Any:
        return array


class NumPy(Peer):
    module_name = "numpy"

    def prepare(self, case: Case, inputs: list[np.ndarray], out: np.ndarray) -> Run | None:
        views = [strided(x.view, array) for x, array in zip(case.inputs, inputs, strict=True)]
        x, y, given = views[0], views[-1], None if case.is_fresh else out
        if (view := case.inputs[0].view).startswith("windows"):
            x = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3)).transpose(
                integers(view)
            )

        def store(result: np.ndarray) -> np.ndarray:
            np.copyto(out, result, casting="unsafe")
            return out

        def unpack() -> np.ndarray:
            unpack_nibbles(x, out.view(np.int16), out)
            return out

        match case.operation.partition(":")[0], case.inputs[0].dtype, case.output.dtype:
            case "cast", _, "bit":
                return lambda: np.packbits(x, bitorder="little")
            case "cast", "bit", _:
                return lambda: np.unpackbits(x, bitorder="little").view(bool)
            case "cast", _, "int4":
                return lambda: store(pack_nibbles(x.view(np.int16)))
            case "cast", "int4", _:
                return unpack
            case "copy" | "cast", _, _:
                return (lambda: x.astype(out.dtype, "C")) if case.is_fresh else lambda: store(x)
            case "add", _, _:
                return lambda: np.add(x, y, out=given)
            case "chain", _, _:
                return lambda: x * y + x - y
            case "sum", _, _:
                axes = integers(case.operation)
                return lambda: np.sum(x, axis=axes, out=given)
            case "concat", _, _:
                pieces = [row.copy() for row in x]
                return lambda: np.concatenate(pieces, out=given)
        return lambda: np.ascontiguousarray(2 * x + y)


class PyTorch(Peer):
    module_name = "torch"

    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        self.module.set_num_threads(threads)

    def tensor(self, array: np.ndarray) -> Any:
        """On NumPy's memory, which has huge pages as ours does."""
        as_bytes = self.module.from_numpy(array.reshape(-1).view(np.uint8))
        return as_bytes.view(getattr(self.module, array.dtype.name)).reshape(array.shape)

    def to_numpy(self, output: Any) -> np.ndarray:
        return output.reshape(-1).view(self.module.uint8).numpy()

    def prepare(self, case: Case, inputs: list[np.ndarray], out: np.ndarray) -> Run | None:
        torch, view = self.module, case.inputs[0].view
        if {case.inputs[0].dtype, case.output.dtype} & {"bit", FLOAT4}:
            return None
        views = [
            tensor.permute(integers(x.view)) if x.view.startswith("permute") else tensor
            for x, tensor in zip(case.inputs, map(self.tensor, inputs), strict=True)
        ]
        x, y, z = views[0], views[-1], self.tensor(out)
        given = None if case.is_fresh else z
        if view == "step:-1":
            return lambda: x.flip(0)  # It has no negative strides, and `flip` has no `out`.
        if view.startswith("windows"):
            x = x.unfold(2, 3, 1).unfold(3, 3, 1).permute(integers(view))
        x = x[::2] if view == "step:2" else x

        def unpack() -> Any:
            unpack_nibbles(x, z.view(torch.int16), z)
            return z

        match case.operation.partition(":")[0], case.inputs[0].dtype, case.output.dtype:
            case "cast", _, "int4":
                return lambda: z.copy_(pack_nibbles(x.view(torch.int16)))
            case "cast", "int4", _:
                return unpack
            case "copy" | "cast", _, _:
                return (lambda: x.to(z.dtype, copy=True)) if case.is_fresh else lambda: z.copy_(x)
            case "add", _, _:
                return lambda: torch.add(x, y, out=given)
            case "chain", _, _:
                return lambda: x * y + x - y
            case "sum", _, _:
                axes = integers(case.operation)
                return lambda: torch.sum(x, dim=axes, out=given)
            case "concat", _, _:
                pieces = [row.clone() for row in x]
                return lambda: torch.cat(pieces, out=given)
        return None


class Jax(Peer):
    module_name = "jax"

    def function(self, case: Case, arrays: tuple[Any, ...]) -> Any:
        jnp, bitcast = self.module.numpy, self.module.lax.bitcast_convert_type
        views = [strided(x.view, array) for x, array in zip(case.inputs, arrays, strict=True)]
        x = views[0]
        match case.operation.partition(":")[0], case.inputs[0].dtype, case.output.dtype:
            case "copy", _, _ if (view := case.inputs[0].view).startswith("windows"):
                rows, cols = x.shape[2] - 2, x.shape[3] - 2
                shifts = [x[..., i : i + rows, j : j + cols] for i in range(3) for j in range(3)]
                return jnp.stack(shifts, integers(view).index(4)).reshape(case.output.shape)
            case "cast", _, "bit":
                return jnp.packbits(x, bitorder="little")
            case "cast", "bit", _:
                return jnp.unpackbits(x, bitorder="little").astype(bool)
            case "cast", _, "int4":
                return pack_nibbles(bitcast(x.reshape(-1, 2), jnp.int16)).astype(jnp.uint8)
            case "cast", "int4", _:
                return bitcast(x, jnp.int4).reshape(-1).astype(jnp.int8)
            case "add", _, _:
                return x + views[1]
            case "chain", _, _:
                return x * views[1] + x - views[1]
            case "sum", _, _:
                return x.sum(integers(case.operation))
        return jnp.array(x, case.output.held_dtype, copy=True)

    def prepare(self, case: Case, inputs: list[np.ndarray], out: np.ndarray) -> Run | None:
        if case.operation == "concat":
            return None  # Compiling for 10,000 arguments takes too long.
        jax = self.module
        jax.config.update("jax_enable_x64", case.inputs[0].dtype == "float64")
        arrays = [jax.numpy.array(array) for array in inputs]
        if case.is_fresh:
            fresh = jax.jit(lambda *xs: self.function(case, xs))
            return lambda: fresh(*arrays).block_until_ready()
        # Donating the last output is how JAX writes into memory that is already there.
        into = jax.jit(lambda _, *xs: self.function(case, xs), donate_argnums=0, keep_unused=True)
        output = jax.numpy.array(out)

        def run() -> Any:
            nonlocal output
            output = into(output, *arrays).block_until_ready()
            return output

        return run


PEERS: dict[str, type[Peer]] = {"NumPy": NumPy, "PyTorch": PyTorch, "JAX": Jax}
