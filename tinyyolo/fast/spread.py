"""Sharing jobs of about a millisecond among the cores, as one image's layers need."""

import itertools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from tinyyolo.fast.threads import Job, Result, blas_limited_to, cores, pool

CAN_PLACE_THREADS = hasattr(os, "sched_setaffinity")

spare_cores = ContextVar("spare_cores", default=1)  # how many `spread` may use


@contextmanager
def cores_taken_from_blas() -> Iterator[None]:
    """Inside this, `spread` has the cores. It should span a whole prediction.

    Once woken, BLAS's threads spin for about 0.1 s in wait for more work, and ours lose the cores.
    A program that calls us from its own threads is already sharing the cores, so BLAS keeps them.
    """
    main = threading.main_thread()
    if threading.current_thread() is not main or not main.is_alive():  # at exit, pools are shut
        yield
        return
    token = spare_cores.set(cores())
    try:
        with blas_limited_to(1):
            yield
    finally:
        spare_cores.reset(token)


def spread(work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """Each job's result, in order. Waking a thread is slow, so this one takes a share too."""
    shares = cut(len(jobs), spare_cores.get())
    if len(shares) == 1:
        return [work(job) for job in jobs]
    allowed = sorted(os.sched_getaffinity(0)) if CAN_PLACE_THREADS else []

    def work_through(index: int) -> list[Result]:
        # After a pause, Linux may wake all our threads on one core. So give each its own cores.
        _keep_to(allowed[index :: len(shares)] or allowed)
        return [work(job) for job in jobs[shares[index]]]

    threads = pool("predicting", spare_cores.get(), os.getpid())
    theirs = threads.map(work_through, range(1, len(shares)))
    try:
        return list(itertools.chain(work_through(0), *theirs))
    finally:
        _keep_to(allowed)


def _keep_to(allowed: list[int]) -> None:
    """Let this thread run on those cores only."""
    if allowed:
        os.sched_setaffinity(0, allowed)


def cut(length: int, count: int) -> list[slice]:
    """`count` slices of nearly equal size, or fewer if some would be empty."""
    edges = sorted({length * index // count for index in range(count + 1)})
    return [slice(*pair) for pair in itertools.pairwise(edges)]
