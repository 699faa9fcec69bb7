"""Keeps BLAS on one thread while any build runs, as our own threads call it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

# The limit is the whole process's. Builds on several threads end in any order, so the last one to
# end undoes what all of them set, latest first.
_lock = threading.Lock()
_limits: list[Any] = []
_users = 0


@cache
def _controller() -> ThreadpoolController:
    """Finding the libraries takes a millisecond. Ours is NumPy's, so later ones do not matter."""
    import numpy  # noqa: F401

    return ThreadpoolController()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    global _users
    with _lock:
        _limits.append(_controller().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            while _limits and not _users:
                _limits.pop().restore_original_limits()
