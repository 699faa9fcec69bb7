import gzip
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from graphbuild.errors import GraphBuildError
from graphbuild.execute.budget import Budget
from graphbuild.execute.threads import Threads
from graphbuild.sources.files import file
from graphbuild.sources.formats.example_writer import write_examples
from graphbuild.sources.records import batch
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.resolve import resolve
from graphbuild.staging import matrix, schedule, stage
from graphbuild.tuning import Tuning
from tests.sources.staging import names, normal, refusal, staged
from tests.sources.writers import EVERY, NAMED, tfrecord

ROWS = normal(40, 3)
FILES = ["tfrecord", "gzip", "parquet-list", "parquet-large-list", "parquet-spark", "pair"]


class Remote:
    """As a cluster may: tasks travel as bytes, run in any order, and run twice."""

    slots, threads, memory = 5, 1, None

    def __init__(self):
        self.traffic, self.task_types = 0, set()

    def limited(self, threads):
        return self

    def map(self, run, tasks, progress=None, costs=None):
        def send(value):
            self.traffic += len(data := pickle.dumps(value))
            return pickle.loads(data)

        self.task_types.update(map(type, tasks))
        runs = [send(run), pickle.loads(pickle.dumps(run))]
        results = [send(runs[0](send(task))) for task in reversed(tasks)]
        for task in tasks:
            runs[1](task)
        return results[::-1]


@pytest.fixture
def tiny_steps():
    """Everything that is cut at megabytes is cut at a few rows."""
    reading = {"batch_rows": 8, "batch_bytes": 200, "plain_bytes": 200, "span_bytes": 500}
    return Tuning(**reading, page_bytes=2000, opening_bytes=0, least_hash_bytes=1000)


@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_inputs_gives_one_result_on_any_executor_and_budget(seed, tiny_steps, tmp_path):
    rng, policy = np.random.default_rng(seed), ["first", "last"][seed % 2]
    ids = [f"n{n}" for n in rng.integers(10**6 if seed % 3 else 90, size=160)]
    rows = normal(160, 3, seed)
    rows[rng.random(160) < 0.05] = 0
    rows[rng.random(160) < 0.03 * (seed % 4), 1] = np.nan
    bounds = [0, *sorted(rng.choice(range(1, 160), 5, replace=False)), 160]
    forms = rng.choice(FILES[: 1 if seed < 4 else None], 6)
    inputs = [
        NAMED[form](tmp_path / str(a), ids[a:b], rows[a:b])
        for form, a, b in zip(forms, bounds, bounds[1:], strict=False)
    ]
    sound = np.flatnonzero(np.isfinite(rows).all(axis=1))
    kept = sorted({ids[n]: n for n in (sound if policy == "last" else sound[::-1])}.values())
    digest = staged(([ids[n] for n in kept], rows[kept]), tuning=tiny_steps).vectors.digest
    for executor, memory in ((Threads(1), 1 << 30), (Threads(7), 1 << 30), (Remote(), 1)):
        options = {"on_duplicate_id": policy, "on_bad_record": "skip"}
        result = staged(inputs, executor=executor, memory=memory, **options, tuning=tiny_steps)
        assert result.ids == [ids[n] for n in kept]
        assert np.array_equal(result.rows, rows[kept])
        assert result.vectors.digest == digest
        dropped = {"duplicate_ids": len(sound) - len(kept), "bad_records": 160 - len(sound)}
        assert result.dropped == dropped


def test_the_digest_changes_with_any_id_value_order_shape_or_side():
    ids, nudged = names(40), ROWS.astype(np.float64)
    nudged[39, 2] = np.nextafter(nudged[39, 2], 9)
    swap = [1, 0, *range(2, 40)]
    results = [
        staged((ids, ROWS)),
        staged((ids, nudged)),
        staged(([*ids[:39], "other"], ROWS)),
        staged((ids, ROWS[swap])),
        staged(([ids[n] for n in swap], ROWS[swap])),
        staged((ids[:39], ROWS[:39])),
        staged((ids[:9], ROWS[:9]), (ids[9:], ROWS[9:])),
        staged((ids[:8], ROWS[:8]), (ids[8:], ROWS[8:])),
        staged(np.zeros((3, 2))),
        staged(np.zeros((3, 4))),
    ]
    assert len({result.vectors.digest for result in results}) == len(results)


def test_the_digest_keeps_the_value_that_stored_graphs_have():
    rows = np.arange(120).reshape(3, 40) / 8
    assert staged((list("abc"), rows)).vectors.digest == "9f1cc92a41913a482b7d026a9971bda8"
    assert staged(rows + 0.1).vectors.digest == "7c4a85f5d914f15c94cf65ae32930040"


def test_the_first_bad_record_in_input_order_is_reported_whichever_is_met_first(
    tiny_steps, tmp_path
):
    rows = ROWS.copy()
    rows[[21, 35]] = np.nan
    for shard in range(4):
        tfrecord(tmp_path / str(shard), names(40, 40 * shard), rows if shard else ROWS)
    for executor in (Threads(8), Remote()):
        assert refusal(tmp_path, executor=executor, tuning=tiny_steps).startswith(
            f"{tmp_path}/1, record 21: "
        )


@pytest.mark.parametrize("form", ["tfrecord", "npy", "parquet-spark", "array"])
def test_regular_input_is_written_once_and_no_row_or_id_travels(form, tmp_path):
    rows, executor = normal(6000, 8), Remote()
    inputs = [
        EVERY[form](tmp_path / str(n), list(range(n, n + 3000)), rows[n : n + 3000])
        for n in (0, 3000)
    ]
    assert np.array_equal(staged(inputs, executor=executor).rows, rows)
    assert executor.traffic < 6000 * 2
    assert matrix.Copy not in executor.task_types


def test_under_against_the_sides_follow_each_other_and_may_share_ids(tmp_path):
    left = tfrecord(tmp_path / "a", ["a", "b", "a"], ROWS[:3])
    result = staged(left, (["b", "c"], ROWS[3:5]), on_duplicate_id="first")
    assert result.ids == ["a", "b", "b", "c"]
    assert result.nodes["side"].to_pylist() == [0, 0, 1, 1]
    assert np.array_equal(result.rows, ROWS[[0, 1, 3, 4]])
    assert result.vectors.sides.sets == [range(2), range(2, 4)]
    assert result.dropped["duplicate_ids"] == 1


def test_under_against_a_side_may_be_empty_or_the_same_file_but_of_no_other_dimension(tmp_path):
    path = tfrecord(tmp_path / "a", names(40), ROWS)
    assert staged(path, path).ids == names(40) * 2
    assert staged(ROWS[:0], path).vectors.sides.sets == [range(0), range(40)]
    assert staged(path, ROWS[:0]).vectors.sides.sets == [range(40), range(40, 40)]
    assert "need one dimension" in refusal(path, ROWS[:, :2], on_bad_record="skip")


@pytest.mark.parametrize("center", [False, True])
def test_inputs_with_no_records_give_no_nodes(center, tmp_path):
    inputs = [tfrecord(tmp_path / "a", [], []), tfrecord(tmp_path / "b", [], [], gzip.compress)]
    assert staged(inputs, center=center).ids == []


def test_no_more_tasks_run_at_once_than_the_memory_allows():
    running, seen = [], []

    def run(task):
        running.append(task)
        seen.append(len(running))
        both.wait(60)
        running.pop()

    both = threading.Barrier(2)
    schedule.readers(Threads(8), Budget(2 * schedule.TASK_MEMORY, 8, used=0)).map(run, range(40))
    assert max(seen) == 2


def stage_into(folder, inputs):
    options = ReadOptions()
    return stage.stage(resolve(inputs), None, options, folder, Threads(2), Budget(2**30, 2))


def test_vectors_that_cannot_fit_the_disk_are_refused_before_they_are_read(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=400))
    with pytest.raises(GraphBuildError, match=r"has 400 B free, and the vectors need 480 B"):
        stage_into(tmp_path, ROWS)


@pytest.mark.parametrize("form", ["tfrecord", "gzip"])
def test_a_disk_that_fills_up_is_explained_and_nothing_is_left(form, tmp_path):
    resource = pytest.importorskip("resource")
    path = EVERY[form](tmp_path / "data", names(400), normal(400, 100))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    (tmp_path / "scratch").mkdir()
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(GraphBuildError, match=r"no space left.*--scratch"):
            stage_into(tmp_path / "scratch", path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert os.listdir(tmp_path / "scratch") == []


def test_ctrl_c_stops_a_task_that_would_never_end(tmp_path):
    class Endless(file.File):
        def read(self, span, options, keep=False):
            for first in range(0, 2**62, 40):
                if first == 400:
                    time.sleep(0.2)  # Until the caller waits for its threads.
                    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                yield batch.Batch.of_matrix(first, None, ROWS)
                assert time.monotonic() < deadline

    deadline = time.monotonic() + 60
    with pytest.raises(KeyboardInterrupt):
        stage_into(tmp_path, [Endless("endless", os.devnull, 1)])
    assert time.monotonic() < deadline
    assert os.listdir(tmp_path) == []


MEASURE = """
import sys
from pathlib import Path
from graphbuild.execute.budget import Budget
from graphbuild.execute.threads import Threads
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.resolve import resolve
from graphbuild.staging.stage import stage

def peak():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) << 10

before, folder, options = peak(), Path(sys.argv[1]), ReadOptions(on_duplicate_id="last")
sources = resolve(folder / "in")
vectors = stage(sources, None, options, folder, Threads(8), Budget(64 << 20, 8, 0), center=True)
print(vectors.count, peak() - before, "pyarrow" in sys.modules)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_ids_and_vectors_larger_than_the_budget_are_staged_within_it_and_without_arrow(tmp_path):
    (tmp_path / "in").mkdir()
    for shard in range(8):  # 120 MB of IDs, each of them twice, and 100 MB of vectors.
        ids = [b"%0150d" % n for n in range(shard // 2, 400_000, 4)]
        write_examples(tmp_path / "in" / str(shard), ids, np.ones((len(ids), 32)))
    command = [sys.executable, "-c", MEASURE, tmp_path]
    done = subprocess.run(command, capture_output=True, check=True, cwd=Path(__file__).parents[2])
    count, growth, arrow = done.stdout.split()
    assert (int(count), arrow) == (400_000, b"False")
    assert int(growth) < 64 << 20
    shutil.rmtree(tmp_path)
