"""Calls OCaml on a tensor, in place. It may be NumPy's, or PyTorch's on the host or a GPU.

Run `make build`, and then `python ocaml/examples/python/softmax.py`.
"""

import ctypes
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[3]
OCAML = ctypes.CDLL(f"{ROOT}/_build/default/ocaml/examples/python/softmax.so")
OCAML.softmax.restype = ctypes.c_char_p
ctypes.pythonapi.PyCapsule_GetPointer.restype = ctypes.c_void_p
# A capsule keeps the address of its name, so this must live as long as the program.
USED = b"used_dltensor_versioned"


def softmax(tensor: Any) -> None:
    capsule = ctypes.py_object(tensor.__dlpack__(max_version=(1, 3)))
    address = ctypes.pythonapi.PyCapsule_GetPointer(capsule, b"dltensor_versioned")
    is_taken = ctypes.c_int()
    error = OCAML.softmax(ctypes.c_void_p(address), ctypes.byref(is_taken))
    if is_taken:
        # Under its first name, the capsule would call the deleter too.
        ctypes.pythonapi.PyCapsule_SetName(capsule, USED)
    if error:
        raise ValueError(error.decode())


if __name__ == "__main__":
    scores = np.log(np.array([[1, 3], [5, 5]], np.float32))
    softmax(scores)
    print(scores.round(6))
    try:
        softmax(np.broadcast_to(scores, (3, 2, 2)))
    except ValueError as error:
        print(error)
