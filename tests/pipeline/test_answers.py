"""Python does what the commands do."""

import dataclasses
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphbuild import (
    GraphBuilderConfig,
    GraphBuildError,
    InputError,
    build,
    build_index,
    dedup,
    plan,
)
from graphbuild.pipeline.keywords import BuildKeywords
from tests import inputs, oracle

ROWS = inputs.clusters(np.random.default_rng(0), 200, 16)
IDS = [f"r{n}" for n in range(200)]
TABLE = pa.table({"id": IDS, "embedding": list(ROWS), "text": [f"text {n}" for n in range(200)]})
SCORES = oracle.cosines(ROWS)


@pytest.fixture(scope="module")
def graph():
    return build(TABLE, threshold=0.9)


def test_a_groups_number_depends_only_on_its_members(graph):
    from scipy.sparse.csgraph import connected_components

    def numbers(table):
        found = build(table, threshold=0.9).groups().to_pydict()
        return dict(zip(found["id"], found["group"], strict=True))

    groups, due = graph.groups(), connected_components(SCORES >= 0.9)[1]
    assert (np.equal.outer(*[groups["group"]] * 2) == np.equal.outer(due, due)).all()
    assert groups["first"].to_pylist() == np.unique(due, return_index=True)[1][due].tolist()
    fewer = TABLE.take(np.flatnonzero(due != due[0])[::-1])
    assert len(fewer) > 100 and numbers(fewer).items() < numbers(TABLE).items()


def test_pairs_come_as_a_table_with_their_texts(graph):
    found = graph.pairs(near=0.95, limit=3, show="text", inputs=TABLE).to_pylist()
    due = np.sort(abs(SCORES[np.triu_indices(200, 1)] - 0.95))[:3]
    assert np.allclose(sorted(abs(pair["weight"] - 0.95) for pair in found), due, atol=1e-6)
    assert all(pair["dst_text"] == f"text {pair['dst'][1:]}" for pair in found)
    row = (SCORES >= 0.9).sum(axis=1).argmax()
    assert graph.pairs(id=IDS[row], limit=1)["dst"].to_pylist() == [IDS[SCORES[row].argmax()]]


def test_a_report_is_written(graph, tmp_path):
    graph.report(tmp_path / "page.html", show="text", inputs=TABLE)
    assert "text " in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    "how", [{"threshold": 0.9}, {"threshold": 1}, {"k": 2, "metric": "euclidean"}], ids=repr
)
def test_parquet_edges_have_the_ids(tmp_path, how):
    for number, data in enumerate((TABLE, ROWS)):
        (graph := build(data, **how)).export("parquet", path := tmp_path / f"{number}.parquet")
        assert pq.read_table(path).to_pydict() == graph.to_arrow().to_pydict()


def test_verify_finds_damage(tmp_path):
    graph, index = build(TABLE, threshold=0.9), build_index(TABLE, output=tmp_path / "index")
    assert graph.verify(TABLE)["recall"] == 1 and index.verify() == {"ok": True, "rows": 200}
    for own, pattern in ((graph, "edges/*"), (index, "*.rows")):
        next(own.path.glob(pattern)).write_bytes(b"?")
        with pytest.raises(GraphBuildError):
            own.verify()


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.usefixtures("either_way")
def test_lists_as_umap_takes_them_start_with_the_row_itself(metric):
    from scipy.spatial.distance import cdist

    graph, due = build(ROWS, k=4, metric=metric), cdist(ROWS, ROWS, metric)
    indices, distances = graph.to_knn(mode="distance", include_self=True)
    assert (indices == np.argsort(due)[:, :5]).all() and not distances[:, 0].any()
    assert distances.dtype == np.float32 and np.allclose(distances, np.sort(due)[:, :5], atol=1e-5)
    with pytest.raises(InputError, match="two sets"):
        build(ROWS[:2], against=build_index(ROWS), k=1).to_knn(include_self=True)


def test_plan_takes_keywords_and_says_how_many_rows_dedup_would_drop():
    config = GraphBuilderConfig(similarity_threshold=0.9)
    for how in ({"threshold": 0.9}, {"config": config}, {"graph_builder_config": config}):
        assert plan(TABLE, **how).edges == (SCORES >= 0.9).sum() // 2
    assert plan(TABLE, config, k=3, threshold=-1).edges == 600
    rows = inputs.clusters(np.random.default_rng(1), 6000, 16)
    for how in ({}, {"against": rows[:3000] + 0.1}):
        table = plan(rows[3000:], threshold=0.95, **how).thresholds
        for row in (row for row in table if row["threshold"] in (0.9, 0.97)):
            due = 3000 - sum(
                dedup(rows[3000:], threshold=row["threshold"], **how)["keep"].to_pylist()
            )
            assert abs(row["duplicates"] - due) <= 0.2 * due + 10


def test_every_setting_is_a_typed_keyword_and_survives_json():
    names = {field.name for field in dataclasses.fields(GraphBuilderConfig)}
    assert {*BuildKeywords.__annotations__, "k"} == names
    config = GraphBuilderConfig(k=3, within=["a", "b"], memory="1GB", ids=["names.txt"])
    assert GraphBuilderConfig(**json.loads(json.dumps(dataclasses.asdict(config)))) == config


def test_a_misspelt_keyword_is_named(graph):
    for call, meant in (
        (lambda: build(TABLE, k=1, withn="a"), "within"),
        (lambda: plan(TABLE, treshold=0.9), "threshold"),
        (lambda: dedup(TABLE, threshold=0.9, keep="a"), "kept"),
        (lambda: graph.pairs(limt=3), "limit"),
        (lambda: graph.export("csr", "a", normalise=True), "normalize"),
        (lambda: build_index(TABLE, metrc="dot"), "metric"),
    ):
        with pytest.raises(InputError, match=f"has no setting .* Did you mean {meant}"):
            call()
