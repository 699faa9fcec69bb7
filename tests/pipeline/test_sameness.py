"""The same settings give the same edges, however the work is run or resumed."""

from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np
import pytest

from graphbuild import build_graph_from_config
from graphbuild.backends.cpu import CpuBackend
from graphbuild.config import Settings
from graphbuild.graph.parts import Parts
from graphbuild.tuning import Tuning
from tests import inputs, oracle
from tests.inputs import curved

SETTINGS = [
    {},
    {"lsh_splits": 8, "lsh_rounds": 6},
    {"recall": 0.9, "method": "lsh"},
    {"recall": 0.9, "method": "cells"},
    {"max_neighbors": 4, "min_neighbors": 2},
    {"min_neighbors": 2},
    {"max_neighbors": 60},
    {"k": 5, "recall": 0.9, "method": "cells"},
    {"k": 5, "recall": 0.9, "method": "lsh"},
    {"k": 5, "mutual": True, "metric": "euclidean"},
]
ROWS = inputs.clusters(np.random.default_rng(0), 6000, 30).astype(np.float32)
MANY_TASKS = Tuning(smallest_task=1, tasks=12)


@pytest.fixture
def build_rows(build_rows):
    return partial(build_rows, tuning=MANY_TASKS)


def same(a, b):
    return all(map(np.array_equal, oracle.stored(a), oracle.stored(b)))


def stopped(path, monkeypatch, after, tuning=MANY_TASKS, **settings):
    """Leaves a build that has finished this many tasks, and gives the call that resumes it."""
    config = Settings(similarity_threshold=0.8, threads=1, tuning=tuning, **settings)
    write, calls = Parts.write, count()

    def failing(*arguments):
        if next(calls) >= after:
            raise KeyboardInterrupt
        return write(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Parts, "write", failing)
        build_graph_from_config(ROWS, path, config)

    def resume(**changes):
        tuning = replace(MANY_TASKS, **changes)
        return build_graph_from_config(ROWS, path, replace(config, threads=3, tuning=tuning))

    return resume


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_threads_and_memory_change_no_edge(build_rows, settings):
    first = build_rows(ROWS, 0.8, threads=1, **settings)
    on_disk = replace(MANY_TASKS, map_tables=False)
    second = build_rows(ROWS, 0.8, threads=4, tuning=on_disk, **settings)
    assert same(first, second) and first.recall_low == second.recall_low


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_a_resume_redoes_only_unfinished_tasks(build_rows, tmp_path, monkeypatch, settings):
    whole = build_rows(ROWS, 0.8, **settings)
    for after in {2, whole.manifest["tasks"] - 1}:
        graph = stopped(tmp_path / f"stopped-{after}", monkeypatch, after, **settings)()
        assert same(graph, whole) and graph.manifest["tasks_resumed"] == after


def test_a_resume_keeps_fine_codes_coarse_cells_and_polytopes(build_rows, tmp_path, monkeypatch):
    tuning = replace(MANY_TASKS, fine=True, cells=25, coarse=True, family="cross-polytope")
    for number, settings in enumerate(SETTINGS[2:4]):
        whole = build_rows(ROWS, 0.8, tuning=tuning, **settings)
        graph = stopped(tmp_path / f"stopped-{number}", monkeypatch, 3, tuning, **settings)()
        assert same(graph, whole) and graph.manifest["tasks_resumed"] == 3
        assert graph.manifest["candidates"] == whole.manifest["candidates"] > whole.num_edges


@pytest.mark.parametrize("damaged", [False, True])
def test_a_resume_starts_from_the_saved_shortlists(build_rows, tmp_path, caplog, damaged):
    stamps = []

    class Stopping(CpuBackend):
        def meet(self, members, tiles):
            stamps.append(members.stamp if tiles.leaf == 0 else "leaves")
            if members.stamp == stop:
                raise KeyboardInterrupt
            return super().meet(members, tiles)

    rule = {"k": 10, "recall": 0.99, "tuning": Tuning(unsaved_cycles=0)}
    whole, stop = build_rows(curved(surface=22), None, **rule), 1
    build = partial(build_graph_from_config, curved(surface=22), tmp_path / "stopped")
    with pytest.raises(KeyboardInterrupt):
        build(config := Settings(similarity_threshold=None, backend=Stopping(), **rule))
    saved = max((tmp_path / "stopped").rglob("*.data"))
    saved.write_bytes(saved.read_bytes()[:: -1 if damaged else 1])
    stop, stamps[:] = None, []
    assert same(build(config), whole) and ("leaves" in stamps) == damaged
    assert ("shortlists are damaged" in caplog.text) == damaged


def test_a_resume_that_draws_other_directions_starts_again(tmp_path, monkeypatch, caplog):
    tuning = replace(MANY_TASKS, family="cross-polytope")
    resume = stopped(tmp_path / "stopped", monkeypatch, 3, tuning, **SETTINGS[2])
    exact = np.linalg.qr  # Another machine's LAPACK, rounding very differently.
    monkeypatch.setattr(np.linalg, "qr", lambda a: exact(a.astype(np.float16).astype(a.dtype)))
    graph, scores = resume(family="cross-polytope"), oracle.cosines(ROWS)
    assert graph.manifest["tasks_resumed"] == 0 and "the last run" in caplog.text
    assert oracle.check_subset(graph, scores, oracle.reaching(scores, 0.8)) >= 0.9


def test_a_resume_keeps_the_cells_that_the_first_run_chose(build_rows, tmp_path, monkeypatch):
    whole = build_rows(ROWS, 0.8, **SETTINGS[3])
    resume = stopped(tmp_path / "stopped", monkeypatch, 3, **SETTINGS[3])
    graph = resume(cells=5)
    assert same(graph, whole) and graph.manifest["tasks_resumed"] == 3


@pytest.mark.parametrize("change", [{"group_rows": 100}, {"tasks": 5}], ids=str)
def test_work_that_was_cut_another_way_is_never_mixed_in(
    build_rows, tmp_path, monkeypatch, caplog, change
):
    whole, resume = build_rows(ROWS, 0.8), stopped(tmp_path / "stopped", monkeypatch, 3)
    graph = resume(**change)
    assert same(graph, whole) and graph.manifest["tasks_resumed"] == 0
    assert "the last run" in caplog.text
