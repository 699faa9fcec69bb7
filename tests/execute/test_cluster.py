"""Unfit workers, failing tasks and dying workers, on joined and on local clusters."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from importlib import import_module

import pytest

import graphbuild
from graphbuild import GraphBuildError, InputError
from graphbuild.config import Settings
from graphbuild.execute import gpus, open_executor
from graphbuild.graph.writer import GraphWriter
from graphbuild.progress import Progress
from tests.execute.cluster import Cluster, wait_until

pytest.importorskip("distributed")
open_cluster = import_module("graphbuild.execute.cluster").open_cluster


def joined(cluster, probe=None, check=None, workers=None):
    return open_executor(cluster.address, workers, 1, "cpu", probe, check)


def record(folder, deadly, number):
    """Notes each run of a task. The first run of task `deadly` kills its worker."""
    with open(folder / "runs", "a") as file:
        print(number, file=file)
    if number == deadly and runs(folder).count(number) == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.15)
    return number


def claim(version):
    graphbuild.__version__ = graphbuild.version.__version__ = version


def runs(folder):
    return [int(line) for line in (folder / "runs").read_text().split()]


@pytest.fixture
def outdated(cluster):
    """Makes one worker report another version, when called."""

    def report(version):
        cluster.client.run(claim, version, workers=[address])

    address = min(cluster.client.nthreads())
    yield lambda: report("0.0.1") or address
    report(graphbuild.__version__)


def test_a_worker_with_another_version_is_named_before_any_work(cluster, outdated):
    message = f"{outdated()}: it has graphbuild 0.0.1"
    with pytest.raises(GraphBuildError, match=message), joined(cluster):
        pass


def test_a_worker_that_was_not_checked_at_the_start_is_checked_on_its_first_task(cluster, outdated):
    with joined(cluster) as executor:
        message = f"{outdated()} has graphbuild 0.0.1"
        with pytest.raises(GraphBuildError, match=message):
            executor.map(time.sleep, [0.1] * 20)


@pytest.mark.skipif(not os.path.exists("/proc/self/cwd"), reason="needs /proc")
def test_a_worker_that_cannot_see_the_storage_is_named_before_any_work(
    cluster, tmp_path, monkeypatch
):
    # One path that is another folder in each process, like a disk that is not shared.
    monkeypatch.chdir(tmp_path)
    with GraphWriter("/proc/self/cwd/graph", Settings()) as writer:
        with pytest.raises(GraphBuildError, match="--scratch"), joined(cluster, writer.scratch):
            pass
        refused = pytest.raises(GraphBuildError, match="does not see the output")
        with refused, joined(cluster, check=writer.access_check()):
            pass


def test_a_passing_failure_is_tried_again_and_a_lasting_one_is_raised_as_it_is(cluster, tmp_path):
    def run(failures):
        (tmp_path / f"{failures}-{time.monotonic_ns()}").touch()
        if len(list(tmp_path.glob(f"{failures}-*"))) <= failures:
            raise ConnectionResetError("the real cause")
        return failures

    with joined(cluster) as executor:
        assert executor.map(run, [0, 2]) == [0, 2]
        with pytest.raises(ConnectionResetError, match="the real cause") as caught:
            executor.map(run, [99])
    assert caught.traceback[-1].name == "run"
    assert len(list(tmp_path.glob("99-*"))) == 3


def test_a_dead_worker_costs_only_its_running_task(cluster, tmp_path):
    progress = Progress("Joining")
    with joined(cluster) as executor:
        assert executor.map(partial(record, tmp_path, 5), range(10), progress) == list(range(10))
    # A result that is still on its way to the client dies with the worker too.
    assert runs(tmp_path).count(5) == 2
    assert len(runs(tmp_path)) <= 12
    assert progress.done == 10


def test_the_least_memory_at_which_dask_pauses_a_worker_is_known(cluster):
    def limit(size, dask_worker):
        dask_worker.memory_manager.memory_limit = size

    for size, known in [(10**10, 8 * 10**9), (None, None)]:
        cluster.client.run(limit, size, workers=[min(cluster.client.nthreads())])
        with joined(cluster) as executor:
            assert executor.memory == known


def test_too_few_workers_are_waited_for_and_then_explained(cluster):
    waiting = open_cluster(cluster.client, 3, 1, "cpu", patience=0.1)
    with pytest.raises(GraphBuildError, match="2 of the 3 workers"), waiting:
        pass


def test_an_address_with_no_scheduler_is_explained():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        refused = pytest.raises(GraphBuildError, match="No Dask scheduler answers")
        with refused, open_cluster(address, None, 1, "cpu", patience=2):
            pass


def test_a_scheduler_that_dies_is_explained(tmp_path):
    with closing(Cluster(tmp_path)) as cluster:
        cluster.restore(1)
        gone = pytest.raises(GraphBuildError, match=r"scheduler is gone.*same command")
        with gone, open_cluster(cluster.address, None, 1, "cpu", patience=12) as executor:
            executor.map(partial(os.kill, cluster.scheduler.pid), [signal.SIGKILL])


def test_without_dask_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "graphbuild.execute.cluster", None)
    with pytest.raises(InputError, match=r"graphbuild\[dask\]"):
        open_executor("local", None, 1, "cpu")


def test_local_workers_keep_to_loopback_and_to_their_own_gpu_also_after_a_death(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(gpus, "usable_gpus", lambda device: ["5", "7"])

    def where(number):
        import psutil

        (tmp_path / f"{number}-{os.getpid()}").touch()
        wait_until(lambda: len(list(tmp_path.glob(f"{number}-*"))) == 2)
        hosts = {found.laddr.ip for found in psutil.Process().net_connections()}
        return os.environ["CUDA_VISIBLE_DEVICES"], hosts, os.getpid()

    with open_executor("local", None, 1, "auto", tmp_path) as executor:
        for number in range(2):
            places = sorted(executor.map(where, [number] * 2))
            assert [place[:2] for place in places] == [("5", {"127.0.0.1"}), ("7", {"127.0.0.1"})]
            os.kill(places[0][2], signal.SIGKILL)
    with pytest.raises(ProcessLookupError):
        os.kill(places[1][2], 0)


def test_local_workers_end_with_a_killed_script_that_has_no_main_guard(tmp_path):
    psutil = pytest.importorskip("psutil")
    (script := tmp_path / "script.py").write_text(
        "import os, pathlib\n"
        "from graphbuild.execute import open_executor\n"
        "with open_executor('local', 1, 1, 'cpu', pathlib.Path.cwd()) as executor:\n"
        "    print(*executor.map(lambda task: os.getpid(), [0]), flush=True)\n"
        "    input()\n"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, script], cwd=tmp_path, **pipes) as client:
        worker = psutil.Process(int(client.stdout.readline()))
        client.kill()

    def ended():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert wait_until(ended)
