"""Answers each line of input, a function's name and its arguments, with a time in seconds."""

import sys
import time
from functools import cache

import numpy as np


def products(count: int, has_scratch: int) -> float:
    """The output is allocated and touched beforehand. With scratch, so is the temporary."""
    a, b, c, d, out, scratch = (np.full(count, k, np.float32) for k in range(1, 7))
    start = time.perf_counter()
    if has_scratch:
        np.add(np.multiply(a, b, out=out), np.multiply(c, d, out=scratch), out=out)
    else:
        np.add(a * b, c * d, out=out)
    elapsed = time.perf_counter() - start
    assert (out == 14).all()
    return elapsed


@cache
def ones(*shape: int) -> np.ndarray:
    return np.ones(shape, np.float32)


def waves(count: int, rows: int, columns: int, dtype: np.dtype) -> np.ndarray:
    period = np.sin(np.arange(4099)).astype(dtype)
    return np.resize(period, (count, rows, columns))


def matvec(rows: int, columns: int, is_transposed: int) -> float:
    a = ones(columns, rows).T if is_transposed else ones(rows, columns)
    x, y = ones(columns), np.zeros(rows, np.float32)
    calls = max(1, 4_000_000 // a.size)
    np.matmul(a, x, out=y)
    start = time.perf_counter()
    for _ in range(calls):
        np.matmul(a, x, out=y)
    elapsed = time.perf_counter() - start
    assert (y == columns).all()
    return elapsed / calls


def matmul(count: int, m: int, k: int, n: int, transposed: int, bits: int) -> float:
    """The two bits of `transposed` say which operands are."""
    dtype = np.dtype(f"float{bits}")

    def operand(rows: int, columns: int, bit: int) -> np.ndarray:
        if transposed & bit:
            return waves(count, columns, rows, dtype).swapaxes(1, 2)
        return waves(count, rows, columns, dtype)

    a, b, out = operand(m, k, 1), operand(k, n, 2), np.ones((count, m, n), dtype)
    calls = max(1, 200_000_000 // (count * m * k * n))
    np.matmul(a, b, out=out)
    start = time.perf_counter()
    for _ in range(calls):
        np.matmul(a, b, out=out)
    return (time.perf_counter() - start) / calls


for line in sys.stdin:
    name, *numbers = line.split()
    print(globals()[name](*map(int, numbers)), flush=True)
