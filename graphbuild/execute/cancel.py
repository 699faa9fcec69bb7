"""How a running task reports its progress, and learns that it has been cancelled."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Listener = Callable[[float | None, int], None]
_local = threading.local()


class Cancelled(BaseException):
    """Raised inside a task whose executor has given up."""


def heartbeat(done: float | None = None, edges: int = 0) -> None:
    """Reports the share of this task that is done and its new edges. May raise `Cancelled`."""
    listener = getattr(_local, "listener", None)
    if listener:
        listener(done, edges)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Sends this thread's heartbeats to `listener`."""
    previous = getattr(_local, "listener", None)
    _local.listener = listener
    try:
        yield
    finally:
        _local.listener = previous


@contextmanager
def muted() -> Iterator[None]:
    """Inside this block a task can still be cancelled, but reports no progress."""
    outer = getattr(_local, "listener", None)
    with listening(outer and (lambda done, edges: outer(None, 0))):
        yield
