"""Answers each line of input, `matmul` and its arguments, with a time in seconds."""

import sys
import time

import numpy as np


def waves(count: int, rows: int, columns: int, dtype: np.dtype) -> np.ndarray:
    period = np.sin(np.arange(4099)).astype(dtype)
    return np.resize(period, (count, rows, columns))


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
    print(matmul(*map(int, line.split()[1:])), flush=True)
