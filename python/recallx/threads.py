"""One thread pool for each call. Work is cut in the same places at any thread count, so results are too."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import numba
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before it can be limited)
from threadpoolctl import ThreadpoolController

from .errors import check_whole

T = TypeVar("T")
R = TypeVar("R")

kernel: Any = numba.njit(nogil=True, cache=True, error_model="numpy")

# Workers start with an empty context, so work nested in a worker runs there and cannot deadlock the pool.
_pool: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("pool", default=None)
_blas = ThreadpoolController().select(user_api="blas")


def thread_count(n_jobs: int | None) -> int:
    """None and -1 mean every core that this process may use."""
    if n_jobs is None or n_jobs == -1:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    check_whole("n_jobs", n_jobs, 1)
    return n_jobs


@contextmanager
def using_threads(n_jobs: int | None) -> Iterator[None]:
    """Run `stream` and `each` on `n_jobs` threads. BLAS gets one, as its sums depend on how many it has."""
    count = thread_count(n_jobs)
    pool = ThreadPoolExecutor(count, "recallx", lambda: _blas.limit(limits=1))  # MKL's limit is for each thread
    token = _pool.set((pool, count) if count > 1 else None)
    with _blas.limit(limits=1):
        try:
            yield
        finally:
            _pool.reset(token)
            pool.shutdown(cancel_futures=True)


def active_threads() -> int:
    """For a library that has threads of its own."""
    return active[1] if (active := _pool.get()) else 1


def stream(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Results in order. Items are drawn on the calling thread, only a few ahead, which bounds memory."""
    if (active := _pool.get()) is None:
        yield from map(function, items)
        return
    pool, count = active
    running: deque[Future[R]] = deque()
    for item in items:
        running.append(pool.submit(function, item))
        if len(running) > 2 * count:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def each(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Results in order. A lone item runs on the calling thread, so that its own steps can use the pool."""
    items, active = list(items), _pool.get()
    return list(map(function, items) if active is None or len(items) < 2 else active[0].map(function, items))


def spans(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def even_spans(length: int, work: int, *, grain: int = 200_000, most: int = 16) -> list[slice]:
    """Cut `length` items into a power of two of spans, each worth at least `grain` of the `work`."""
    parts = min(1 << max(int(work // grain).bit_length() - 1, 0), most)
    return spans(length, max(-(-length // parts), 1))
