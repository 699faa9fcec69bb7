"""Keeps BLAS on one thread while any build runs, as our own threads call it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

# The limit is the whole process's. Builds on several threads end in any order, so the last one to
# end undoes what all of them set, latest first.
_lock = threading.Lock()
_limits: list[threadpool_limits] = []
_users = 0


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    global _users
    with _lock:
        _limits.append(threadpool_limits(1, "blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            while _limits and not _users:
                _limits.pop().restore_original_limits()
