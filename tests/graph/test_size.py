import numpy as np
import pytest

from benchmarks.datasets import synthetic
from graphbuild import GraphBuilderConfig, build_graph_from_config
from graphbuild.graph.edges import Edges
from graphbuild.graph.size import bytes_per_edge


@pytest.mark.parametrize(
    ("recipe", "rows", "threshold"),
    [("dense", 15_000, 0.95), ("sparse", 6000, 0.8), ("sparse", 800, -1)],
)
def test_the_forecast_from_a_sample_is_near_the_stored_size(tmp_path, recipe, rows, threshold):
    vectors = synthetic.embeddings(synthetic.RECIPES[recipe], rows, seed=1, dim=48)
    config = GraphBuilderConfig(similarity_threshold=threshold, device="cpu")
    graph = build_graph_from_config(vectors, tmp_path, config)
    columns = zip(*(batch.columns for batch in graph.edges()), strict=True)
    src, dst, weight = map(np.concatenate, columns)
    degrees = np.bincount(np.concatenate([src, dst]))
    some = np.random.default_rng(0).choice(len(src), 2000)
    sample = Edges(src[some], dst[some], weight[some])
    stored = sum(part["bytes"] for part in graph.manifest["parts"]) / len(src)
    assert bytes_per_edge(sample, degrees[sample.src], np.ones(2000)) == pytest.approx(stored, 0.3)
    assert recipe != "dense" or stored <= 6
