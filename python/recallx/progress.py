"""Progress on standard error, for calls made with `verbose=True`."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import SupportsInt, TypeVar

from tqdm import tqdm

from .threads import using_threads

T = TypeVar("T")

_verbose: ContextVar[bool] = ContextVar("verbose", default=False)


class _Bar(tqdm):
    monitor_interval = 0  # R's console may be written from the main thread only


@contextmanager
def running(n_jobs: int | None, verbose: bool) -> Iterator[None]:
    """The threads and the progress messages of one public call."""
    with talking(verbose), using_threads(n_jobs):
        yield


@contextmanager
def talking(verbose: bool) -> Iterator[None]:
    token = _verbose.set(verbose)
    try:
        yield
    finally:
        _verbose.reset(token)


def say(message: str) -> None:
    if _verbose.get():
        print(message, file=sys.stderr, flush=True)


def track(items: Iterable[T], task: str, total: int) -> Iterable[T]:
    """Show a bar once the loop has taken two seconds."""
    if not _verbose.get():
        return items
    return _Bar(items, task, total, leave=False, delay=2, mininterval=0.5, bar_format="{l_bar}{bar:30}| {remaining}")


def counted(number: SupportsInt, noun: str) -> str:
    return f"{int(number):,} {noun}{'' if number == 1 else 's'}"
