"""The errors that carry a message for the user: where, what, and what to do."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

from graphbuild.urls import without_secrets

_NO_MEMORY = re.compile("std::bad_alloc|not enough memory|failed to map segment")
_NO_THREAD = re.compile("can't start new thread|Failed to launch worker thread")


class GraphBuildError(Exception):
    """The work could not be done (a full disk, a failed device). The CLI exits with 1."""

    def __init__(self, message: str = "") -> None:
        super().__init__(without_secrets(message))


class InputError(GraphBuildError, ValueError):
    """An argument or an input file is wrong. The CLI exits with 2."""


def is_disk_full(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def raise_if_exhausted(error: BaseException) -> None:
    """Call this before blaming a file: a lack of memory or threads is no fault of the file's."""
    if isinstance(error, MemoryError):
        raise error
    # Arrow, its codecs and Python's threads report both under types that have other uses too.
    if getattr(error, "errno", None) == errno.ENOMEM or _NO_MEMORY.search(str(error)):
        raise MemoryError(str(error)) from error
    if _NO_THREAD.search(str(error)):
        raise GraphBuildError(
            "A thread could not be started. Use fewer --threads, or raise the limit on processes "
            "(ulimit -u, or a container's pids.max) or on address space (ulimit -v)."
        ) from error


@contextmanager
def starting_threads() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise_if_exhausted(error)
        raise
