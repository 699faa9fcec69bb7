"""`verify --inputs` measures a stored graph, and takes nothing on trust."""

import numpy as np
import pytest

from graphbuild import GraphBuildError, InputError
from graphbuild.config import Settings
from graphbuild.graph.edges import Edges
from graphbuild.pipeline import recheck
from tests import inputs, oracle

ROWS = inputs.clusters(np.random.default_rng(0), 900, 20).astype(np.float32)
SHAPES = [{}, {"center": True}, {"max_neighbors": 3}, {"min_neighbors": 3}]


def audit(graph, rows=ROWS, **settings):
    return recheck.audit_stored(graph, rows, Settings(**settings))


def spoil(monkeypatch, change):
    read = recheck.read_part
    monkeypatch.setattr(recheck, "read_part", lambda *part: map(change, read(*part)))


@pytest.mark.parametrize("settings", SHAPES, ids=str)
def test_a_complete_graph_passes_and_one_that_lost_edges_does_not(
    build_rows, monkeypatch, settings
):
    graph = build_rows(ROWS, 0.9, **settings)
    assert audit(graph) == {"recall": 1, "recall_low": 1, "recall_high": 1}
    spoil(monkeypatch, lambda edges: Edges(*(column[::2] for column in edges)))
    assert audit(graph)["recall_high"] < 0.7


def test_the_recall_of_lsh_is_measured_again(build_rows):
    graph, scores = build_rows(ROWS, 0.9, lsh_splits=12), oracle.cosines(ROWS)
    recall = oracle.check_subset(graph, scores, oracle.reaching(scores, 0.9))
    assert recall < 0.9 and audit(graph)["recall"] == pytest.approx(recall)


def test_a_wrong_weight_is_an_error(build_rows, monkeypatch):
    graph = build_rows(ROWS, 0.9)
    spoil(monkeypatch, lambda edges: edges._replace(weight=edges.weight - 1e-5))
    with pytest.raises(GraphBuildError, match="but their cosine is"):
        audit(graph)


def test_other_inputs_are_refused(build_rows):
    graph = build_rows(ROWS[:500], 0.9, against=ROWS[500:])
    assert audit(graph, ROWS[:500], against=ROWS[500:])["recall_low"] == 1
    with pytest.raises(InputError, match="with --against"):
        audit(graph, ROWS[:500])
    with pytest.raises(InputError, match="are not those"):
        audit(graph, ROWS[:500][::-1], against=ROWS[500:])
