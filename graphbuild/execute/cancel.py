"""How a running task reports its progress, and learns that it is cancelled or must start again."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from graphbuild.errors import GraphBuildError

Task = TypeVar("Task")
Result = TypeVar("Result")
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


class RedoTask(GraphBuildError):
    """A task's device has failed, and the task will succeed on the one that has taken over."""


def redoing(run: Callable[[Task], Result], task: Task) -> Result:
    try:
        return run(task)
    except RedoTask:
        pass  # The second run must not hold the first one's frames.
    return run(task)
