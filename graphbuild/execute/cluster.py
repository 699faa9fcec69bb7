"""Connects to a Dask cluster, and finds unfit workers before any work starts."""

import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import cloudpickle
import distributed

from graphbuild import __version__
from graphbuild.errors import GraphBuildError, InputError
from graphbuild.execute import dispatch, worker
from graphbuild.execute.gpus import assign_gpus
from graphbuild.execute.local import local_cluster
from graphbuild.progress import log

CONNECT_SECONDS = 10.0


@contextmanager
def open_cluster(
    scheduler: Any,
    workers: int | None,
    threads: int,
    device: str,
    probe: Path | None,
    witness: Callable[[], None] | None,
) -> Iterator[dispatch.DaskExecutor]:
    with ExitStack() as stack:
        revive: Callable[[], None] = lambda: None  # noqa: E731
        ours = scheduler == "local"
        if ours:
            gpus = assign_gpus(workers, device)
            workers = len(gpus)
            log.info("Starting %d local Dask worker%s.", workers, "s" * (workers != 1))
            scheduler, revive = stack.enter_context(local_cluster(gpus, threads, probe))
        client = (
            stack.enter_context(_connect(scheduler)) if isinstance(scheduler, str) else scheduler
        )
        if not isinstance(client, distributed.Client) or client.asynchronous:
            raise InputError(f"scheduler: {client!r} is not a synchronous Dask Client.")
        with dispatch.explaining_lost_scheduler(client):
            _wait_for_workers(client, workers or 1, revive, quietly=ours)
            _check_workers(client, probe, witness)
            executor = dispatch.DaskExecutor(client, probe, revive)
        try:
            yield executor
        finally:
            if not ours:
                dispatch.tell_workers(client, worker.collect)


def _connect(address: str) -> distributed.Client:
    try:
        return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"--scheduler {address}: {error}. Give tcp://HOST:PORT.") from None
    except OSError:
        raise GraphBuildError(
            f"No Dask scheduler answers at {address}. Check the address that `dask scheduler` "
            "printed, or start a cluster on this machine with --scheduler local."
        ) from None


def _wait_for_workers(
    client: distributed.Client, wanted: int, revive: Callable[[], None], quietly: bool
) -> None:
    start = time.monotonic()
    while (count := len(client.nthreads())) < wanted:
        if time.monotonic() - start > dispatch.WORKER_PATIENCE:
            raise GraphBuildError(
                f"The Dask scheduler at {client.scheduler.address} has {count} of the {wanted} "
                f"workers needed. Start them with: dask worker {client.scheduler.address}"
            )
        if not quietly:
            log.info("Waiting for Dask workers: %d of %d are there.", count, wanted)
            quietly = True
        revive()
        time.sleep(0.05)


def _check_workers(
    client: distributed.Client, probe: Path | None, witness: Callable[[], None] | None
) -> None:
    version, python = __version__, sys.version_info[:2]
    token = secrets.token_hex(8)
    mark = probe and str(probe / f"probe-{token}")
    check = witness and cloudpickle.dumps(witness)

    # Nested, so that it travels as code and runs even where graphbuild is not installed.
    def inspect() -> str | None:
        import pickle

        try:
            import graphbuild
        except ImportError as error:
            return f"it cannot import graphbuild ({error})"
        if graphbuild.__version__ != version:
            return f"it has graphbuild {graphbuild.__version__}, and this is version {version}"
        try:
            if mark:
                with open(mark, "r+b"):
                    pass
        except OSError as error:
            return (
                f"it cannot use the scratch folder {mark.rpartition('/')[0] if mark else ''} "
                f"({error.strerror}); give a --scratch that every worker has at the same path"
            )
        try:
            if check:
                pickle.loads(check)()
        except Exception as error:
            return str(error).rstrip(".")
        return None

    # Code does not travel between versions of Python, so they are compared first.
    faults = {}
    for address, about in client.get_versions(check=False)["workers"].items():
        theirs = about["host"]["python"].split(".")[:2]
        if theirs != [str(number) for number in python]:
            faults[address] = f"it runs Python {'.'.join(theirs)}, not {python[0]}.{python[1]}"
    if not faults:
        try:
            if mark:
                Path(mark).touch()
            faults = client.run(inspect, on_error="return")
        finally:
            if mark:
                with suppress(OSError):
                    Path(mark).unlink()
    # A worker that has just died is no reason to stop.
    lines = [
        f"  {address}: {fault}."
        for address, fault in faults.items()
        if fault and not isinstance(fault, OSError)
    ]
    if lines:
        lines[5:] = [f"  and {len(lines) - 5} more."] * (len(lines) > 5)
        raise GraphBuildError("\n".join(["A Dask worker cannot take part in this build:", *lines]))
