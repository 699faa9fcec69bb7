"""Runs tasks on local threads or on Dask. Also cancelling, and the memory budget."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from graphbuild.errors import InputError
from graphbuild.execute.gpus import local_workers
from graphbuild.execute.protocol import Executor
from graphbuild.execute.threads import Threads

__all__ = ["Executor", "Threads", "local_workers", "open_executor"]


def open_executor(
    scheduler: Any,
    workers: int | None,
    threads: int,
    device: str,
    probe: Path | None = None,
    check: Callable[[], None] | None = None,
) -> AbstractContextManager[Executor]:
    """Local threads, or with a `scheduler` ("local", an address or a Client) Dask's workers.

    "local" starts `workers` processes of `threads` threads; otherwise `workers` is how many to
    wait for. `probe` is a folder that they must share with this process. Each worker also calls
    `check` before any work, and is refused if that raises.
    """
    if scheduler is None:
        return nullcontext(Threads(threads))
    try:
        from graphbuild.execute.cluster import open_cluster
    except ImportError as error:
        raise InputError(
            f"--scheduler needs Dask ({error}). Install it: pip install 'graphbuild[dask]'"
        ) from None
    return open_cluster(scheduler, workers, threads, device, probe, check)
