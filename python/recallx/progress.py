"""Progress on standard error, for calls made with `verbose=True`."""

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import SupportsInt

from tqdm import tqdm

_verbose: ContextVar[bool] = ContextVar("verbose", default=False)


class _Bar(tqdm):
    monitor_interval = 0  # R's console may be written from the main thread only


_Bar.set_lock(threading.RLock())  # tqdm's own lock is a semaphore, which R would leave behind when it ends


@contextmanager
def talking(verbose: bool) -> Iterator[None]:
    token = _verbose.set(verbose)
    try:
        yield
    finally:
        _verbose.reset(token)


def be_silent() -> None:
    """For the rest of this thread's life."""
    _verbose.set(False)


def say(message: str) -> None:
    if _verbose.get():
        print(message, file=sys.stderr, flush=True)


def track[T](items: Iterable[T], task: str, total: int) -> Iterable[T]:
    """Show a bar once the loop has taken two seconds."""
    if not _verbose.get():
        return items
    return _Bar(items, task, total, leave=False, delay=2, mininterval=0.5, bar_format="{l_bar}{bar:30}| {remaining}")


def counted(number: SupportsInt, noun: str) -> str:
    return f"{int(number):,} {noun}{'' if number == 1 else 's'}"
