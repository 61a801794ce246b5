"""Sharing out the cores leaves the process as it was found."""

import os
import subprocess
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tinyyolo.fast.spread import CAN_PLACE_THREADS, cores_taken_from_blas, cut, spare_cores, spread
from tinyyolo.fast.threads import Workers, blas_limited_to, cores


@given(st.integers(1, 50), st.integers(1, 20))
def test_cuts_are_even_and_leave_nothing_out(length, count):
    parts = [range(length)[part] for part in cut(length, count)]
    assert [index for part in parts for index in part] == list(range(length))
    assert {len(part) for part in parts} <= {max(1, length // count), length // count + 1}


def test_jobs_run_side_by_side_and_come_back_in_order(monkeypatch):
    monkeypatch.setattr("tinyyolo.fast.spread.cores", lambda: 3)
    meeting = threading.Barrier(3, timeout=10)
    with cores_taken_from_blas():
        assert spread(lambda job: (meeting.wait(), job)[1], range(6)) == list(range(6))


@pytest.mark.parametrize("divisors", [[0, 1], [1, 0]])
def test_a_failure_reaches_the_caller_and_blas_gets_its_cores_back(divisors):
    before = cores()
    with pytest.raises(ZeroDivisionError), cores_taken_from_blas():
        assert cores() == 1
        spread(lambda divisor: 1 / divisor, divisors)
    assert (cores(), spare_cores.get()) == (before, 1)


@pytest.mark.skipif(not CAN_PLACE_THREADS or cores() < 2, reason="needs Linux, and two cores")
def test_threads_keep_to_their_own_cores_and_hold_no_other_thread_back():
    def allowed(_):
        return os.sched_getaffinity(0)

    before = allowed(0)
    with cores_taken_from_blas():
        mine, theirs = spread(allowed, range(2))
        with pytest.raises(ZeroDivisionError):
            spread(lambda divisor: 1 / divisor, range(2))
    assert mine | theirs == before
    assert not mine & theirs
    assert [allowed(0), *Workers(cores()).map(allowed, range(8))] == [before] * 9


def test_limits_that_overlap_leave_blas_its_cores():
    before, first, second = cores(), blas_limited_to(1), blas_limited_to(1)
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
    assert cores() == before


def test_work_can_still_be_spread_as_python_exits():
    program = """
import atexit
from tinyyolo.fast import spread
spread.cores = lambda: 2

def work():
    with spread.cores_taken_from_blas():
        print(spread.spread(abs, [-1, -2]))

atexit.register(work)
work()
"""
    assert subprocess.check_output([sys.executable, "-c", program]).count(b"[1, 2]") == 2
