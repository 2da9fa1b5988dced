"""Shares work among the cores, in a way that cannot change its result."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

import joblib
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
NAME = "svsure"
MOST_THREADS = 4  # more would mostly wait for Python's lock, and each holds its own arrays


@cache
def _pools() -> ThreadpoolController:
    """Listed once, on first use. SciPy has a BLAS of its own, which must be loaded by then."""
    from scipy import linalg  # noqa: F401

    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager:
    """The library multiplies many small matrices, which BLAS's own threads only slow down."""
    return _pools().limit(limits=1, user_api="blas")


def thread_count() -> int:
    """One for each core that this process may use, by its affinity and its container's quota."""
    return min(joblib.cpu_count(), MOST_THREADS)


def in_order(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """``map`` on threads. The results come in order, so their sum is the same on any number.

    Work that is already on one of these threads starts no more.
    """
    if (count := thread_count()) == 1 or threading.current_thread().name.startswith(NAME):
        yield from map(work, items)
        return
    with ThreadPoolExecutor(count, NAME) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > count:  # no further ahead, to spare memory and answer an interrupt
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
