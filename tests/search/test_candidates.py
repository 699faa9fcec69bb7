"""LSH's candidates, scored in sweeps, give the edges that scoring in the buckets gives."""

from dataclasses import replace

import numpy as np
import pytest

from graphbuild.config import Settings
from graphbuild.graph.edges import Edges
from graphbuild.graph.parts import Parts
from graphbuild.index.hashes import PolytopeHash
from graphbuild.index.index import Design, build_index
from graphbuild.metrics.cosine import COSINE
from graphbuild.pipeline.resources import open_resources, read_inputs
from graphbuild.search.collectors.stored import EdgeCollector
from graphbuild.search.engine import Queries, search
from graphbuild.search.runner import Runner
from graphbuild.search.tiles.sweep import Sweep
from graphbuild.search.tiles.swept_buckets import SweptBuckets
from graphbuild.storage.folder import LocalFolder
from graphbuild.tuning import Tuning
from tests import inputs, oracle

SWEPT = Tuning(swept_bytes=0, lot_pairs=700, smallest_task=1e6)


def rows_of(seed, dtype=np.float32):
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((250, 24))[rng.integers(250, size=1500)]
    return (10 * rows + 3 * inputs.isotropic(rng, 1500, 24)).astype(dtype)


def is_swept(graph):
    return graph.manifest["plan"]["steps"][0]["tiles"] == "SweptBuckets"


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


def searched(folder, rows, due, threads, steps):
    """The pairs that these tiles find, and which of the `due` ones they say that they missed."""
    settings = Settings(similarity_threshold=0.8, device="cpu", threads=threads, tuning=SWEPT)
    (folder / "parts").mkdir(parents=True)
    with open_resources(settings, folder) as resources:
        vectors, resources = read_inputs(rows, settings, resources)
        design = Design.usual(vectors, COSINE, resources)
        index = build_index(vectors, design, resources, np.random.default_rng(0))
        parts = Parts(LocalFolder(folder), "parts", np.dtype(np.int32), folder, SWEPT)
        collector = EdgeCollector(0.8, Runner(parts, COSINE, resources))
        sampled = Edges(*due, np.ones(len(due[0]))).only(slice(None, None, 5))
        for tiles in steps:
            search(
                index,
                Queries(sampled=sampled._replace(weight=5 * sampled.weight)),
                tiles,
                collector,
            )
        found = Edges.joined(
            batch for done in collector.done.values() for batch in parts.read(done)
        )
        missed = collector.rest.holds(*due) if collector.rest else np.zeros(len(due[0]), bool)
    return found.src * len(rows) + found.dst, missed, collector.sizes["count"]


def test_components_replace_most_rounds_and_a_top_up_finds_just_what_is_left(tmp_path):
    rng = np.random.default_rng(0)
    centres = np.append(rng.integers(100, size=2400), 100 + np.arange(600) // 2)
    rows = rng.standard_normal((400, 48))[centres] + 0.45 * inputs.isotropic(rng, 3000, 48)
    due = np.nonzero(np.triu(oracle.reaching(oracle.cosines(rows), 0.8)))
    hash = PolytopeHash((24, 12), 40, 0, 0.0)
    plain, short = SweptBuckets(hash, 1e8), SweptBuckets(hash, 1e8, aim=0.97)
    more = SweptBuckets(replace(hash, rounds=45), 1e8, 40)
    plans = [(2, [plain]), (1, [short]), (3, [short]), (2, [short, more]), (2, [short, Sweep()])]
    runs = [searched(tmp_path / str(at), rows, due, *plan) for at, plan in enumerate(plans)]
    for found, missed, _ in runs:
        assert np.array_equal(np.sort(found), (due[0] * len(rows) + due[1])[~missed])
    misses = [missed.mean() for _, missed, _ in runs]
    assert 0 == misses[4] < misses[3] < misses[1] < 0.03 and runs[1][2] < runs[0][2] / 2
    assert np.array_equal(runs[1][0], runs[2][0])
