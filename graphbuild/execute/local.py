"""A Dask cluster on loopback, whose workers are this module run as a program.

Any user of the machine can reach loopback, and a Dask port runs any code. So every connection needs
a TLS key, which is made for this cluster and passed to the workers through a pipe.

Dask's own worker processes import the caller's main script again, which breaks a script that
has no `if __name__ == "__main__"`; and they cannot each be given their own environment.
"""

import asyncio
import logging
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dask
import distributed

from graphbuild.errors import GraphBuildError, InputError
from graphbuild.progress import log

_LOOPBACK = "127.0.0.1"
_SETTINGS: dict[str, object] = {
    # Dask always listens for HTTP. With no routes it serves nothing there.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # No dashboard shows what Dask measures of itself, and the tasks want those cycles.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
}
_RESTARTS = 5  # For each worker.


@contextmanager
def local_cluster(
    gpus: list[str | None], threads: int, scratch: Path | None
) -> Iterator[tuple[str, distributed.Security, Callable[[], None]]]:
    """Starts a worker for each item of `gpus`. Dask's own files go to `scratch`.

    Yields the scheduler's address, the key, and a function that replaces dead workers.
    """
    folder = str(scratch) if scratch else None
    try:
        security = distributed.Security.temporary()
    except ImportError:
        raise InputError(
            "--scheduler local needs `cryptography`, which the `dask` extra installs."
        ) from None
    with dask.config.set({**_SETTINGS, "temporary-directory": folder}):
        cluster = distributed.LocalCluster(
            n_workers=0,
            host=_LOOPBACK,
            protocol="tls://",
            security=security,
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
    processes: list[subprocess.Popen[bytes]] = []
    deaths = [0] * len(gpus)

    def revive() -> None:
        for number, process in enumerate(processes):
            if (code := process.poll()) is None:
                continue
            deaths[number] += 1
            cause = f"signal {-code}" if code < 0 else f"exit status {code}"
            if deaths[number] > _RESTARTS:
                raise GraphBuildError(
                    f"Worker {number} keeps dying ({cause}). If it runs out of memory, lower "
                    "--memory or --workers; the same command resumes."
                )
            log.warning("Worker %d died (%s); starting another.", number, cause)
            _stop(process)
            processes[number] = _start(
                cluster.scheduler_address, security, threads, gpus[number], folder
            )

    with cluster:
        try:
            for gpu in gpus:
                processes.append(_start(cluster.scheduler_address, security, threads, gpu, folder))
            yield cluster.scheduler_address, security, revive
        finally:
            for process in processes:
                _stop(process)


def _start(
    address: str, security: distributed.Security, threads: int, gpu: str | None, folder: str | None
) -> subprocess.Popen[bytes]:
    # Tasks are the parallelism, so BLAS needs no threads of its own.
    environment = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    environment |= os.environ
    environment["PYTHONPATH"] = os.pathsep.join(os.path.abspath(path) for path in sys.path)
    if gpu is not None:
        environment["CUDA_VISIBLE_DEVICES"] = gpu
    if folder:
        environment["DASK_TEMPORARY_DIRECTORY"] = folder
    process = subprocess.Popen(
        [sys.executable, "-m", __name__, address, str(threads)],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        env=environment,
        start_new_session=True,  # Ctrl-C is for the client, which stops the tasks in good order.
    )
    assert process.stdin
    with suppress(BrokenPipeError):  # It has died, which `revive` will see.
        process.stdin.write(pickle.dumps(security))
    return process


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.communicate()


def _exit_with_parent() -> None:
    """Ends this worker when its stdin closes, which happens however the client ends."""
    os.read(0, 1)
    os._exit(0)


async def _serve(address: str, security: distributed.Security, threads: int) -> None:
    async with distributed.Worker(
        address,
        nthreads=threads,
        host=_LOOPBACK,
        protocol="tls://",
        security=security,
        dashboard=False,
        dashboard_address=f"{_LOOPBACK}:0",
        memory_limit=0,  # The build keeps to its own budget.
    ) as worker:
        await worker.finished()


if __name__ == "__main__":
    key = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    dask.config.set(_SETTINGS)
    asyncio.run(_serve(sys.argv[1], key, int(sys.argv[2])))
