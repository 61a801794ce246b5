"""Memory that is used again and again. Fresh memory costs a page fault for every 4 kB."""

import math
import threading
from collections.abc import Callable

import numpy as np

from tinyyolo.backend import Array

Allocate = Callable[[tuple[int, ...], np.dtype], Array]


class Buffers:
    def __init__(self) -> None:
        self.pool: dict[str, Array] = {}

    def get(self, name: str, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        """An array with arbitrary contents, which lasts until `name` is asked for again."""
        size = math.prod(shape) * dtype.itemsize
        if name not in self.pool or self.pool[name].size < size:
            memory = np.empty(size + 64, np.uint8)
            self.pool[name] = memory[-memory.ctypes.data % 64 :]  # start on a cache line
        return np.ndarray(shape, dtype, self.pool[name])


class PerThread(Buffers, threading.local):
    """All of a thread's layers share these, so they tend to stay in its cache."""


scratch = PerThread().get


def runs(array: Array) -> Array:
    """View the last axis as one opaque item, which NumPy copies far faster than a short row."""
    return array.view(f"V{array.shape[-1] * array.itemsize}")[..., 0]


def take_rows(rows: Array, indices: Array, out: Array) -> None:
    """out = rows[indices], for arrays whose last axis is the channels."""
    channels = rows.shape[-1]
    rows.reshape(-1, channels).take(indices, axis=0, out=out.reshape(-1, channels), mode="clip")
