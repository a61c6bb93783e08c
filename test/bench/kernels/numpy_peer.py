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


for line in sys.stdin:
    name, *numbers = line.split()
    print(globals()[name](*map(int, numbers)), flush=True)
