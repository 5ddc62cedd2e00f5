"""One thread pool for each call. Work is cut in the same places at any thread count, so results are too."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numba
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before it can be limited)
from threadpoolctl import ThreadpoolController

from ..errors import check_whole
from ..progress import be_silent, talking

_OPTIONS = {"nogil": True, "cache": True, "error_model": "numpy", "no_cfunc_wrapper": True}
kernel: Any = numba.njit(**_OPTIONS)
# Sums of whole numbers are exact in any order, so the compiler may vectorise them.
whole_number_kernel: Any = numba.njit(**_OPTIONS, fastmath={"reassoc"})
# For what only kernels call. Without a wrapper for Python, it compiles in half the time.
inner: Any = numba.njit(**_OPTIONS | {"cache": False, "no_cpython_wrapper": True})

_pool: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("pool", default=None)
_blas = ThreadpoolController().select(user_api="blas")


def thread_count(n_jobs: int | None) -> int:
    """None and -1 mean every core that this process may use."""
    if n_jobs is None or n_jobs == -1:
        return os.process_cpu_count() or 1
    check_whole("n_jobs", n_jobs, 1)
    return n_jobs


@contextmanager
def running(n_jobs: int | None, verbose: bool) -> Iterator[None]:
    """The threads and the progress messages of one public call."""
    with talking(verbose), using_threads(n_jobs):
        yield


@contextmanager
def using_threads(n_jobs: int | None) -> Iterator[None]:
    """Run `stream` and `each` on `n_jobs` threads. BLAS gets one, as its sums depend on how many it has."""
    count = thread_count(n_jobs)
    pool = ThreadPoolExecutor(count, "recallx", _start_worker)
    token = _pool.set((pool, count) if count > 1 else None)
    with _blas.limit(limits=1):
        try:
            yield
        finally:
            _pool.reset(token)
            pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    """A worker may inherit its caller's context. Work nested in it must run there, or it would deadlock the pool."""
    _pool.set(None)
    be_silent()  # R's console may be written from the main thread only
    _blas.limit(limits=1)  # MKL's limit is for each thread


def active_threads() -> int:
    """For a library that has threads of its own."""
    return active[1] if (active := _pool.get()) else 1


def stream[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Results in order. Items are drawn on the calling thread, only a few ahead, which bounds memory."""
    if (active := _pool.get()) is None:
        return map(function, items)
    pool, count = active
    return pool.map(function, items, buffersize=2 * count)


def each[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Results in order. A lone item runs on the calling thread, so that its own steps can use the pool."""
    items, active = list(items), _pool.get()
    return list(map(function, items) if active is None or len(items) < 2 else active[0].map(function, items))


def meanwhile[R](function: Callable[[], R]) -> Callable[[], R]:
    """Start on another thread, if there is one. Call what this returns for the result."""
    return active[0].submit(function).result if (active := _pool.get()) else function


def spans(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def even_spans(length: int, work: int, *, grain: int = 200_000, most: int = 16) -> list[slice]:
    """Cut `length` items into a power of two of spans, each worth at least `grain` of the `work`."""
    if work < 2 * grain and length:
        return [slice(0, length)]
    parts = min(1 << max(int(work // grain).bit_length() - 1, 0), most)
    return spans(length, max(math.ceil(length / parts), 1))
