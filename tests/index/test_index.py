"""An index is made from rows alone, and answers any number of questions."""

import numpy as np
import pytest

from graphbuild.config import Settings
from graphbuild.index.index import Design, build_index
from graphbuild.metrics import metric_named
from graphbuild.pipeline.resources import open_resources, read_inputs
from graphbuild.planning.list_sample import exact_lists
from graphbuild.planning.sample import take_sample
from graphbuild.search.collectors.samples import sample_edges
from graphbuild.search.goal import Goal
from graphbuild.search.interval import Draw
from tests import inputs, oracle


@pytest.mark.parametrize("name", ["cosine", "euclidean", "dot"])
def test_one_index_gives_edges_at_any_threshold_and_lists_of_any_length(tmp_path, name):
    rng, settings = np.random.default_rng(0), Settings(k=1, metric=name, device="cpu", threads=2)
    rows = inputs.clusters(rng, 1200, 80).astype(np.float32)
    scores, nodes = oracle.scores_of(name, rows), np.arange(0, 1200, 7)
    np.fill_diagonal(scores, -np.inf)
    with open_resources(settings, tmp_path) as resources:
        vectors, resources = read_inputs(rows, settings, resources)
        metric = metric_named(name).fitted(vectors.rows, resources.threads.map)
        index = build_index(vectors, Design.usual(vectors, metric, resources), resources, rng)
        assert len(index.cells.centroids) > 1 and index.projection.width < 80

        for threshold in np.quantile(scores[nodes], [0.9, 0.999]):
            found = sample_edges(index, Draw(nodes, nodes * 0.0 + 1, 1), threshold, rng, resources)
            assert np.array_equal(found.degrees, (scores[nodes] >= threshold).sum(axis=1))
        for k in (1, 20):
            goal = Goal.of(Settings(k=k, metric=name)).fitted(vectors.rows, resources.threads)
            sample = take_sample(index, 0, goal, resources)
            lists = exact_lists(sample, sample.ranker, nodes).lists
            assert np.array_equal(lists.dst.reshape(-1, k), oracle.lists(scores, k)[nodes])
