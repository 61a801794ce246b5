"""Sharing work among the CPU's cores.

BLAS spreads a matrix product over the cores, but the rest of NumPy uses one. NumPy lets go of the
GIL while it computes, though, so a thread per core with a one-core BLAS keeps them all busy.
"""

import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Job = TypeVar("Job")
Result = TypeVar("Result")

spare_cores = ContextVar("spare_cores", default=1)  # those that `spread` may use


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def cores() -> int:
    """As many as BLAS may use, so OMP_NUM_THREADS and threadpoolctl's limits govern us too."""
    return max((library["num_threads"] for library in _blas().info()), default=1)


@functools.cache
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, so it needs a pool of its own."""
    return ThreadPoolExecutor(count)


class Workers:
    def __init__(self, most: int) -> None:
        self.count = min(most, cores())
        self.cores_each = cores() // self.count

    def map(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
        """Each job's result, in the jobs' order."""
        if self.count == 1:
            yield from map(work, jobs)
        else:
            with _blas().limit(limits=self.cores_each):
                yield from _pool(self.count, os.getpid()).map(work, jobs)


@contextmanager
def cores_taken_from_blas() -> Iterator[None]:
    """Inside this, `spread` has the cores. It should span a whole prediction.

    Once woken, BLAS's threads spin for some 30 ms in wait for more work, and ours lose the cores.
    A program that calls us from threads of its own is already sharing them out, so it is let be.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    token = spare_cores.set(cores())
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        spare_cores.reset(token)


def spread(work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """Each job's result, in order. Waking a thread is slow, so this one takes a share too."""

    def work_through(share: slice) -> list[Result]:
        return [work(job) for job in jobs[share]]

    mine, *others = cut(len(jobs), spare_cores.get())
    theirs = _pool(spare_cores.get(), os.getpid()).map(work_through, others)
    return list(itertools.chain(work_through(mine), *theirs))


def cut(length: int, count: int) -> list[slice]:
    """`count` slices of nearly equal size, or fewer if some would be empty."""
    edges = sorted({length * index // count for index in range(count + 1)})
    return [slice(*pair) for pair in itertools.pairwise(edges)]
