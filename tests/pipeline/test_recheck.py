"""`verify --inputs` measures a stored graph, and takes nothing on trust."""

import numpy as np
import pytest

from graphbuild import GraphBuildError, InputError
from graphbuild.config import Settings
from graphbuild.graph.edges import Edges
from graphbuild.graph.parts import Parts
from graphbuild.graph.reader import StoredGraph
from graphbuild.pipeline import recheck
from graphbuild.storage import open_folder
from graphbuild.tuning import Tuning
from tests import inputs, oracle

ROWS = inputs.clusters(np.random.default_rng(0), 900, 20).astype(np.float32)
SHAPES = [{}, {"center": True}, {"max_neighbors": 3}, {"min_neighbors": 3}]


def audit(graph, rows=ROWS, **settings):
    return recheck.audit_stored(graph, rows, Settings(**settings))


def spoilt(graph, change):
    """A graph with the same manifest, whose edges were changed before they were stored."""
    edges, manifest = change(Edges(*oracle.stored(graph))), graph.manifest
    folder, names = open_folder(graph.path), np.dtype(np.int32)
    parts = Parts(folder, "edges", names, graph.path, Tuning())
    columns = (np.ascontiguousarray(c, t) for c, t in zip(edges, (names, names, "f4"), strict=True))
    part = parts.write_file("spoilt.parquet", iter([Edges(*columns)]), {})
    return StoredGraph(folder, manifest | {"parts": [part._asdict()], "edges": part.edges})


@pytest.mark.parametrize("settings", SHAPES, ids=str)
def test_a_complete_graph_passes_and_one_that_lost_edges_does_not(build_rows, settings):
    graph = build_rows(ROWS, 0.9, **settings)
    assert audit(graph) == {"recall": 1, "recall_low": 1, "recall_high": 1}
    graph = spoilt(graph, lambda edges: Edges(*(column[::2] for column in edges)))
    assert audit(graph)["recall_high"] < 0.7


def test_the_recall_of_lsh_is_measured_again(build_rows):
    graph, scores = build_rows(ROWS, 0.9, lsh_splits=12), oracle.cosines(ROWS)
    recall = oracle.check_subset(graph, scores, oracle.reaching(scores, 0.9))
    assert recall < 0.9 and audit(graph)["recall"] == pytest.approx(recall)


def test_a_wrong_weight_is_an_error(build_rows):
    graph = build_rows(ROWS, 0.9)
    graph = spoilt(graph, lambda edges: edges._replace(weight=edges.weight - 1e-5))
    with pytest.raises(GraphBuildError, match="but their cosine is"):
        audit(graph)


def test_other_inputs_are_refused(build_rows):
    graph = build_rows(ROWS[:500], 0.9, against=ROWS[500:])
    assert audit(graph, ROWS[:500], against=ROWS[500:])["recall_low"] == 1
    with pytest.raises(InputError, match="with --against"):
        audit(graph, ROWS[:500])
    with pytest.raises(InputError, match="are not those"):
        audit(graph, ROWS[:500][::-1], against=ROWS[500:])
