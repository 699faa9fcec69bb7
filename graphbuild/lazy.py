"""A value that is made on first use, once, however many threads ask for it."""

import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class lazy(Generic[T]):
    """`functools.cached_property` with the lock that it has only up to Python 3.11.

    Without the lock each thread makes a value of its own, so a table would be mapped, and counted
    against the memory budget, once for each.
    """

    def __init__(self, make: Callable[[Any], T]) -> None:
        self._make, self._lock, self.__doc__ = make, threading.RLock(), make.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        # Once it is among the instance's attributes, Python finds it there without this call.
        values, name = vars(instance), self._make.__name__
        with self._lock:
            if name not in values:
                values[name] = self._make(instance)
            return values[name]
