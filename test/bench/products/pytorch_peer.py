"""Answers the questions of numpy_peer.py, on a GPU."""

import sys
import time

import torch

CALLS = 50


def matmul(count: int, m: int, k: int, n: int, transposed: int, bits: int) -> float:
    def operand(rows: int, columns: int, is_transposed: int) -> torch.Tensor:
        shape = (count, columns, rows) if is_transposed else (count, rows, columns)
        stored = torch.rand(shape, dtype=getattr(torch, f"float{bits}"), device="cuda")
        return stored.mT if is_transposed else stored

    a, b = operand(m, k, transposed & 1), operand(k, n, transposed & 2)
    out = a @ b
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        torch.matmul(a, b, out=out)
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / CALLS


for line in sys.stdin:
    print(matmul(*map(int, line.split()[1:])), flush=True)
