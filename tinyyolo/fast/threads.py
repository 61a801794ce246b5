"""Sharing work among the CPU's cores.

BLAS spreads a matrix product over the cores, but the rest of NumPy uses one. NumPy lets go of the
GIL while it computes, though, so a thread per core with a one-core BLAS keeps them all busy.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Job = TypeVar("Job")
Result = TypeVar("Result")

_limiting = threading.Lock()


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def cores() -> int:
    """As many as BLAS may use, so OMP_NUM_THREADS and threadpoolctl's limits govern us too."""
    return max((library["num_threads"] for library in _blas().info()), default=1)


@contextmanager
def blas_limited_to(count: int) -> Iterator[None]:
    """The limit is the whole process's. Were two threads to set it, the last might leave it low."""
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _blas().limit(limits=count):
            yield
    finally:
        _limiting.release()


@functools.cache
def pool(purpose: str, count: int, process: int) -> ThreadPoolExecutor:
    """Threads that last. Each `process` needs its own, as a fork leaves the parent's behind."""
    return ThreadPoolExecutor(count, thread_name_prefix=purpose)


class Workers:
    def __init__(self, most: int) -> None:
        self.count = min(most, cores())
        self.cores_each = cores() // self.count

    def map(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
        """Each job's result, in the jobs' order."""
        if self.count == 1:
            yield from map(work, jobs)
        else:
            with blas_limited_to(self.cores_each):
                yield from pool("training", self.count, os.getpid()).map(work, jobs)
