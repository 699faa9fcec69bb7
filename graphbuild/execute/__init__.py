"""Runs tasks on local threads or on Dask. Knows nothing of cosine."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from graphbuild.execute.protocol import Executor
from graphbuild.execute.threads import Threads


def open_executor(
    scheduler: Any,
    workers: int | None,
    threads: int,
    device: str,
    probe: Path | None = None,
    witness: Callable[[], None] | None = None,
) -> AbstractContextManager[Executor]:
    """Local threads, or with a `scheduler` ("local", an address or a Client) Dask's workers.

    `probe` is a folder that the workers must share with this process. Each worker also calls
    `witness` before any work, and is refused if that raises.
    """
    if scheduler is None:
        return nullcontext(Threads(threads))
    from graphbuild.execute.cluster import open_cluster

    return open_cluster(scheduler, workers, threads, device, probe, witness)
