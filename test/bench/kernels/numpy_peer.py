"""Answers each line of input, "COUNT plain" or "COUNT scratch", with seconds for a*b + c*d."""

import sys
import time

import numpy as np


def seconds(count: int, has_scratch: bool) -> float:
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


for line in sys.stdin:
    count, style = line.split()
    print(seconds(int(count), style == "scratch"), flush=True)
