"""The same settings give the same edges, however the work is run or resumed."""

import numpy as np
import pytest

from graphbuild import GraphBuilderConfig, build_graph_from_config
from graphbuild.blocking import tasks
from graphbuild.budget import Budget
from graphbuild.graph.parts import Parts
from graphbuild.planning import survey
from tests import inputs, oracle

SETTINGS = [
    {},
    {"lsh_splits": 8, "lsh_rounds": 6},
    {"recall": 0.9, "method": "lsh"},
    {"recall": 0.9, "method": "cells"},
    {"max_neighbors": 4, "min_neighbors": 2},
    {"min_neighbors": 2},
]
ROWS = inputs.clusters(np.random.default_rng(0), 6000, 30).astype(np.float32)


@pytest.fixture(autouse=True)
def many_tasks(monkeypatch):
    monkeypatch.setattr(tasks, "SMALLEST_TASK", 1)
    monkeypatch.setattr(tasks, "TASKS", 12)


def same(a, b):
    return all(map(np.array_equal, oracle.stored(a), oracle.stored(b)))


def stopped(path, monkeypatch, after, **settings):
    """Leaves a build that has finished this many tasks, and gives the call that resumes it."""
    config = GraphBuilderConfig(similarity_threshold=0.8, progress=False, threads=1, **settings)
    write, calls = Parts.write, iter(range(10**6))

    def failing(*arguments):
        if next(calls) >= after:
            raise KeyboardInterrupt
        return write(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Parts, "write", failing)
        build_graph_from_config(ROWS, path, config)
    config.threads = 3
    return lambda: build_graph_from_config(ROWS, path, config)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_threads_and_memory_change_no_edge(build_rows, monkeypatch, settings):
    first = build_rows(ROWS, 0.8, threads=1, **settings)
    monkeypatch.setattr(Budget, "hold", lambda _, table, leaving=0: table)
    second = build_rows(ROWS, 0.8, threads=4, **settings)
    assert same(first, second) and first.recall_low == second.recall_low


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_a_resume_redoes_only_unfinished_tasks(build_rows, tmp_path, monkeypatch, settings):
    whole = build_rows(ROWS, 0.8, **settings)
    for after in (3, whole.manifest["tasks"] - 1):
        graph = stopped(tmp_path / f"stopped-{after}", monkeypatch, after, **settings)()
        assert same(graph, whole) and graph.manifest["tasks_resumed"] == after


def test_a_resume_keeps_the_cells_that_the_first_run_chose(build_rows, tmp_path, monkeypatch):
    whole = build_rows(ROWS, 0.8, **SETTINGS[3])
    resume = stopped(tmp_path / "stopped", monkeypatch, 3, **SETTINGS[3])
    monkeypatch.setattr(survey, "cell_count", lambda rows: 5)
    graph = resume()
    assert same(graph, whole) and graph.manifest["tasks_resumed"] == 3


@pytest.mark.parametrize("change", [("GROUP_ROWS", 100), ("TASKS", 5)])
def test_work_that_was_cut_another_way_is_never_mixed_in(
    build_rows, tmp_path, monkeypatch, caplog, change
):
    whole, resume = build_rows(ROWS, 0.8), stopped(tmp_path / "stopped", monkeypatch, 3)
    monkeypatch.setattr(tasks, *change)
    graph = resume()
    assert same(graph, whole) and graph.manifest["tasks_resumed"] == 0
    assert "the last run" in caplog.text
