"""Work on arrays in memory, spread over the threads that the user allows."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

_LONG_SORT = 2**20
_MANY_SAMPLES = 600
_THREAD_LIMITS = ("OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_allowed_outside = ContextVar("allowed_outside", default=0)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """A context for work that is spread over threads of its own."""
    token = _allowed_outside.set(allowed_threads())
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _allowed_outside.reset(token)


def blas_for(samples: int) -> AbstractContextManager[None]:
    """A context for a whole step. With few samples BLAS threads gain little, and spin through each pass."""
    return single_blas_thread() if samples < _MANY_SAMPLES else nullcontext()


def allowed_threads() -> int:
    """The threads that the user allows numerical work, as through ``OMP_NUM_THREADS``."""
    pools = _blas().lib_controllers
    return _allowed_outside.get() or min((pool.num_threads for pool in pools), default=0) or _without_blas()


def _without_blas() -> int:
    """What a BLAS would allow, where threadpoolctl sees none, as with Apple's Accelerate."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = (os.environ.get(name, "").split(",")[0].strip() for name in _THREAD_LIMITS)
    return min([cores, *(int(limit) for limit in limits if limit.isdecimal() and int(limit) > 0)])


def in_threads(function: Callable[[Any], Any], items: Sequence[Any], most: int = 0) -> Iterator[Any]:
    """`map`, in order, on up to ``most`` threads. They keep just ahead, so results do not pile up."""
    threads = min(allowed_threads(), len(items), most or len(items))
    if threads < 2:
        yield from map(function, items)
        return
    running: deque[Future[Any]] = deque()
    with ThreadPoolExecutor(threads) as pool, _blas().limit(limits=1):
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def sort_in_threads(values: np.ndarray) -> None:
    """Sort in place; a long array as two halves at once."""
    if len(values) < _LONG_SORT:
        values.sort()
        return
    values.partition(len(values) // 2)
    list(in_threads(np.ndarray.sort, np.split(values, [len(values) // 2])))
