"""A forecast is near what the build then does, and names what is odd about the input."""

import json
import logging

import numpy as np
import pytest

from graphbuild import GraphBuilderConfig, GraphBuildError, plan
from graphbuild.storage.folder import LocalFolder
from graphbuild.tuning import Tuning
from tests import inputs, oracle


def forecast(rows, threshold, **settings):
    return plan(
        rows, GraphBuilderConfig(similarity_threshold=threshold, progress=False, **settings)
    )


@pytest.fixture(scope="module")
def rows():
    return inputs.clusters(np.random.default_rng(0), 20_000, 40).astype(np.float32)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"lsh_splits": 16, "lsh_rounds": 2},
        {"recall": 0.9, "method": "cells"},
        {"max_neighbors": 5},
        {"min_neighbors": 20},
    ],
    ids=str,
)
def test_edges_and_disk_are_as_forecast(build_rows, rows, settings):
    expected, graph = forecast(rows, 0.9, **settings), build_rows(rows, 0.9, **settings)
    assert (expected.nodes, expected.method) == (len(rows), graph.method)
    assert expected.edges_low <= expected.edges <= expected.edges_high
    assert expected.edges == pytest.approx(graph.num_edges, rel=0.15)
    size = sum(path.stat().st_size for path in graph.path.rglob("*") if path.is_file())
    assert expected.disk_bytes == pytest.approx(size, rel=0.3)


@pytest.mark.parametrize(
    ("settings", "tuning"),
    [
        ({}, Tuning(code_width=16, fine=False)),
        ({}, Tuning(code_width=16, fine=True)),
        ({"recall": 0.9, "method": "cells"}, Tuning(code_width=16, fine=False)),
        ({"recall": 0.9, "method": "lsh"}, Tuning(code_width=16, family="hyperplane")),
        ({"recall": 0.9, "method": "lsh"}, Tuning(code_width=16, family="cross-polytope")),
    ],
)
def test_the_candidates_scored_are_as_forecast(build_rows, rows, settings, tuning):
    manifest = build_rows(rows, 0.9, tuning=tuning, **settings).manifest
    assert manifest["candidates"] > manifest["edges"]
    assert manifest["forecast"]["candidates"] == pytest.approx(manifest["candidates"], rel=0.3)
    assert manifest["plan"]["family"] == tuning.family


def test_the_table_gives_the_graph_at_other_thresholds():
    rows = inputs.clusters(np.random.default_rng(1), 3000, 20)
    rows[:100] = 0
    scores, table = oracle.cosines(rows), forecast(rows, 0.91).thresholds
    assert [row["threshold"] for row in table][2:7] == [0.85, 0.9, 0.91, 0.93, 0.95]
    for row in table:
        degrees = oracle.reaching(scores, row["threshold"]).sum(axis=1)
        assert row["edges"] == pytest.approx(degrees.sum() / 2, rel=0.05)
        assert row["mean_degree"] == pytest.approx(degrees.mean(), rel=0.05)
        assert row["isolated_share"] == pytest.approx(np.mean(degrees == 0), abs=0.04)


def test_counts_pass_32_bits():
    count = 100_000
    expected = forecast(1 + np.random.default_rng(0).random((count, 2), np.float32), 0)
    assert expected.edges == pytest.approx(count * (count - 1) / 2, rel=0.02)


def test_a_forecast_shows_itself_as_text_html_and_json(rows):
    expected = forecast(rows[:2000], 0.9)
    assert str(expected).startswith("Forecast: ") and "Mean degree" in str(expected)
    assert expected._repr_html_().count("<tr>") == 1 + len(expected.thresholds)
    assert json.loads(json.dumps(expected.as_dict()))["edges"] == expected.edges


def test_a_build_starts_with_three_lines_of_forecast(build_rows, rows, caplog):
    with caplog.at_level(logging.INFO):
        build_rows(rows[:500], 0.9, progress=True)
    heads = [line.partition(":")[0] for line in caplog.messages]
    assert heads[heads.index("Forecast") :][:3] == ["Forecast", "Method", "Cost"]


def test_a_graph_that_will_not_fit_is_refused_unless_the_check_is_off(
    build_rows, rows, monkeypatch, tmp_path
):
    monkeypatch.setattr(LocalFolder, "free_bytes", lambda _: 100_000)
    with pytest.raises(GraphBuildError, match=r"will not fit.*100 kB is free.*--no-disk-check"):
        build_rows(rows[:3000], -1)
    assert not list(tmp_path.iterdir())
    assert build_rows(rows[:300], -1, check_disk=False).num_edges == 300 * 299 // 2


def findings(rows, threshold=0.9, **settings):
    notes = forecast(rows, threshold, **settings).diagnostics
    return {note["kind"]: f"{note['finding']} {note['remedy']}" for note in notes}


def test_each_fault_of_an_input_is_named_and_a_sound_input_has_none(rows):
    rows = rows[:4000].astype(np.float64)
    assert findings(rows, 0.3) == {}
    assert "--min-neighbors" in findings(rows, 0.9999)["isolated_nodes"]

    cone = rows + 3
    mean = oracle.cosines(cone[:500])[np.triu_indices(500, 1)].mean()
    assert f"cosine of {mean:.1f}"[:-1] in findings(cone)["narrow_cone"]
    assert "narrow_cone" not in findings(cone, center=True)
    assert "--lsh-splits" in findings(rows + 30, lsh_splits=4)["large_bucket"]

    swamped, zeros, copied = rows * np.r_[1, 1, 50, [1] * 37], rows.copy(), rows.copy()
    zeros[7:10], copied[:600] = 0, rows[0]
    assert findings(swamped)["dominant_dimension"].startswith("Dimension 2 ")
    assert "3 of the vectors are zero, the first being node 7" in findings(zeros)["zero_vectors"]
    assert "copies" in findings(copied)
