"""Connects to a Dask cluster, and finds unfit workers before any work starts."""

import pickle
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import cloudpickle
import distributed

from graphbuild.errors import GraphBuildError, InputError
from graphbuild.execute.futures import DaskExecutor, ask_workers, explaining_lost_scheduler
from graphbuild.execute.gpus import assign_gpus
from graphbuild.execute.kept import end_build
from graphbuild.execute.local import local_cluster
from graphbuild.execute.worker import memory_limit
from graphbuild.progress import log
from graphbuild.version import __version__


@contextmanager
def open_cluster(
    scheduler: Any,
    workers: int | None,
    threads: int,
    device: str,
    probe: Path | None = None,
    check: Callable[[], None] | None = None,
    patience: float = 120.0,
) -> Iterator[DaskExecutor]:
    """See `open_executor`. Waits `patience` seconds for workers, and less for the scheduler."""
    with ExitStack() as stack:
        revive: Callable[[], None] | None = None  # Replaces a local cluster's dead workers.
        security = None
        if ours := scheduler == "local":
            workers = len(gpus := assign_gpus(workers, device))
            log.info("Starting %d local Dask worker%s.", workers, "s" * (workers != 1))
            scheduler, security, revive = stack.enter_context(local_cluster(gpus, threads, probe))
        client = scheduler
        if isinstance(scheduler, str):
            client = stack.enter_context(_connect(scheduler, patience / 12, security))
        if not isinstance(client, distributed.Client) or client.asynchronous:
            raise InputError(f"scheduler: {client!r} is not a synchronous Dask Client.")

        def wait_for_workers(wanted: int = 1, quietly: bool = False) -> None:
            deadline, address = time.monotonic() + patience, client.scheduler.address
            while True:
                if revive:
                    revive()
                if (count := len(client.nthreads())) >= wanted:
                    return
                if time.monotonic() > deadline:
                    raise GraphBuildError(
                        f"The Dask scheduler at {address} has {count} of the {wanted} workers "
                        f"needed. Start them with `dask worker {address}`, and run this again."
                    )
                if not quietly:
                    log.info("Waiting for Dask workers: %d of %d are there.", count, wanted)
                    quietly = True
                time.sleep(0.05)

        with explaining_lost_scheduler(client):
            wait_for_workers(workers or 1, quietly=ours)
            _check_workers(client, probe, check)
            each = list(client.nthreads().values()) or [1]
            memory = min(filter(None, ask_workers(client, memory_limit)), default=None)
        if not ours:
            stack.callback(ask_workers, client, end_build)
        yield DaskExecutor(client, probe, wait_for_workers, sum(each), max(each), memory)


def _connect(address: str, seconds: float, security: Any) -> distributed.Client:
    try:
        return distributed.Client(address, timeout=seconds, security=security, set_as_default=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"--scheduler {address}: {error}. Give tcp://HOST:PORT.") from None
    except OSError:
        raise GraphBuildError(
            f"No Dask scheduler answers at {address}. Check the address that `dask scheduler` "
            "printed, or start a cluster on this machine with --scheduler local."
        ) from None


def _check_workers(
    client: distributed.Client, probe: Path | None, check: Callable[[], None] | None
) -> None:
    mark, pickled = probe and probe / f"probe-{secrets.token_hex(8)}", cloudpickle.dumps(check)

    # Nested, so that it travels as code and runs even where graphbuild is not installed.
    def inspect() -> str | None:
        try:
            theirs = import_module("graphbuild").__version__
        except ImportError as error:
            return f"it cannot import graphbuild ({error})"
        if theirs != __version__:
            return f"it has graphbuild {theirs}, and this is version {__version__}"
        try:
            if mark:
                mark.open("r+b").close()
        except OSError as error:
            return (
                f"it cannot use the scratch folder {probe} ({error.strerror}); "
                "give a --scratch that every worker has at the same path"
            )
        try:
            if run := pickle.loads(pickled):
                run()
        except Exception as error:
            return str(error).rstrip(".")
        return None

    # Code does not travel between versions of Python, so they are compared first.
    faults, python = {}, "{}.{}".format(*sys.version_info)
    for address, about in client.get_versions(check=False)["workers"].items():
        if (theirs := ".".join(about["host"]["python"].split(".")[:2])) != python:
            faults[address] = f"it runs Python {theirs}, not {python}"
    with ExitStack() as stack:
        if mark:
            mark.touch()
            stack.callback(mark.unlink, missing_ok=True)
        faults = faults or client.run(inspect, on_error="return")
    # A worker that has just died answers with an OSError, and is no reason to stop.
    lines = [f"  {at}: {x}." for at, x in faults.items() if x and not isinstance(x, OSError)]
    if lines:
        lines[5:] = [f"  and {len(lines) - 5} more."] * (len(lines) > 5)
        raise GraphBuildError("\n".join(["A Dask worker cannot take part in this build:", *lines]))
