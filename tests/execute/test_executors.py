"""What every executor promises, on threads and on Dask."""

import os
import signal
import threading
import time
from functools import partial

import pytest

from graphbuild import InputError
from graphbuild.execute import Threads, open_executor
from graphbuild.execute.cancel import heartbeat
from graphbuild.progress import Progress
from tests.execute.cluster import wait_until


@pytest.fixture(params=["threads", "dask"])
def executor(request, tmp_path):
    scheduler = request.getfixturevalue("cluster").client if request.param == "dask" else None
    with open_executor(scheduler, None, 2, "cpu", tmp_path) as executor:
        yield executor


def spin(folder):
    """Runs until it is stopped, and is marked for as long as it runs."""
    (folder / "spinning").touch()
    try:
        wait_until(heartbeat)
    finally:
        (folder / "spinning").unlink()


def test_results_come_in_the_order_of_the_tasks(executor):
    def square(number):
        time.sleep(0.05 * (number == 0))
        return number**2

    assert executor.map(square, range(500)) == [number**2 for number in range(500)]
    assert executor.map(square, []) == []


def test_tasks_that_look_like_dask_graphs_arrive_as_they_are(executor):
    tasks = [(len, "abc"), ["a", ("b", 1)], {"x": None}]
    assert executor.map(lambda task: task, tasks) == tasks


def test_progress_adds_up_to_the_costs_and_the_edges(executor):
    def run(edges):
        heartbeat(0.5, edges)
        heartbeat(0.25, edges)

    progress = Progress("Joining")
    executor.map(run, [1, 20, 300], progress, [2.0, 3.0, 5.0])
    assert (progress.done, progress.edges) == (10, 642)


def test_a_large_function_is_shared_and_leaves_no_file(executor, tmp_path):
    data = os.urandom(1 << 20)
    assert executor.map(data.__getitem__, [0, 9999]) == [data[0], data[9999]]
    assert not os.listdir(tmp_path)


def test_one_long_task_does_not_hold_up_the_others(executor, tmp_path):
    def run(number):
        if number == 0:
            wait_until(lambda: len(os.listdir(tmp_path)) == 20, 20)
        (tmp_path / str(number)).touch()

    executor.map(run, range(21))
    assert len(os.listdir(tmp_path)) == 21


def fail(error):
    raise error


@pytest.mark.parametrize(
    ("stop", "error"),
    [
        (partial(fail, InputError("bad record")), InputError),
        (partial(fail, ZeroDivisionError("a bug")), ZeroDivisionError),
        (partial(os.kill, os.getpid(), signal.SIGINT), KeyboardInterrupt),
    ],
)
def test_an_error_or_ctrl_c_stops_the_running_tasks_and_is_raised(executor, tmp_path, stop, error):
    def run(number):
        if number == 0:
            spin(tmp_path)
        wait_until((tmp_path / "spinning").exists)
        stop()

    with pytest.raises(error):
        executor.map(run, range(2))
    assert not os.listdir(tmp_path)
    assert executor.map(abs, [-1]) == [1]


def test_ctrl_c_is_noticed_under_a_handler_that_restarts_waits():
    ran_on = []

    def run(_):
        time.sleep(0.1)  # Until the caller waits.
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        for _ in range(2000):
            time.sleep(0.01)
            heartbeat()
        ran_on.append(True)

    signal.siginterrupt(signal.SIGINT, False)  # As importing Polars does.
    try:
        with pytest.raises(KeyboardInterrupt):
            Threads(1).map(run, [0])
    finally:
        signal.siginterrupt(signal.SIGINT, True)
    assert not ran_on


def test_a_limited_executor_runs_fewer_tasks_at_once_in_each_process(tmp_path):
    pytest.importorskip("distributed")

    def run(number):
        (tmp_path / f"running-{number}").touch()
        time.sleep(0.02)
        count = len(list(tmp_path.glob("running-*")))
        (tmp_path / f"running-{number}").unlink()
        return count

    with open_executor("local", 1, 4, "cpu", tmp_path) as executor:
        assert max(executor.limited(2).map(run, range(40))) == 2
