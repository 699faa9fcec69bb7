"""LSH's candidates, scored in sweeps, give the edges that scoring in the buckets gives."""

from dataclasses import replace

import numpy as np
import pytest

from graphbuild.tuning import Tuning
from tests import inputs, oracle

SWEPT = Tuning(swept_bytes=0, lot_pairs=700, smallest_task=1e6)


def rows_of(seed, dtype=np.float32):
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((250, 24))[rng.integers(250, size=1500)]
    return (10 * rows + 3 * inputs.isotropic(rng, 1500, 24)).astype(dtype)


def is_swept(graph):
    return graph.manifest["plan"]["steps"][0]["swept"]


@pytest.mark.parametrize("seed", range(9))
def test_sweeps_give_the_same_edges_under_any_budget(build_rows, seed):
    metric, least = [("cosine", 0.9), ("euclidean", 21.0), ("dot", 2200.0)][seed % 3]
    rows = rows_of(seed, [np.float32, np.float16, np.int8][seed // 3])
    middle = 600 if seed % 2 else None
    how = {"metric": metric, "lsh_splits": 6, "lsh_rounds": 14, "device": "cpu"}
    how["against"] = rows[middle:] if middle else None
    tight = replace(SWEPT, map_tables=False, working_rows=211)
    plain, *swept = (
        build_rows(rows[:middle], least, tuning=t, **how) for t in (Tuning(), SWEPT, tight)
    )
    assert not is_swept(plain) and all(map(is_swept, swept))
    assert len({repr(graph.manifest["parts"]) for graph in swept}) == 1
    src, dst, weight = oracle.stored(swept[1])
    scores = oracle.scores_of(metric, rows, middle)
    due = (scores >= (-least if metric == "euclidean" else least)) & oracle.collide(rows, 6, 14, 0)
    assert len(src) > 500 and np.array_equal((src, dst), np.nonzero(np.triu(due)))
    assert np.array_equal((src, dst), oracle.stored(plain)[:2])
    oracle.check_weights(metric, rows, scores, src, dst, weight)
    assert swept[1].recall == pytest.approx(plain.recall)


@pytest.mark.parametrize("top_ups", [0, 3])
@pytest.mark.parametrize("family", ["hyperplane", "cross-polytope"])
def test_a_top_up_after_sweeps_adds_no_edge_twice(build_rows, family, top_ups):
    rows, careless = rows_of(0), replace(SWEPT, aim=10, top_ups=top_ups, family=family)
    graph = build_rows(rows, 0.9, recall=0.99, method="lsh", device="cpu", tuning=careless)
    assert is_swept(graph) and graph.manifest["plan"]["top_ups"] >= 1
    scores = oracle.cosines(rows)
    recall = oracle.check_subset(graph, scores, oracle.reaching(scores, 0.9))
    assert recall >= (0.99 if top_ups else 1) and recall == pytest.approx(graph.recall, abs=0.005)


def test_a_search_with_no_candidate_gives_an_empty_graph(build_rows):
    rows = inputs.isotropic(np.random.default_rng(0), 300, 64)
    graph = build_rows(rows, 0.99, lsh_splits=8, lsh_rounds=10, device="cpu", tuning=SWEPT)
    assert is_swept(graph) and graph.num_edges == 0
