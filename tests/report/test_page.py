from html.parser import HTMLParser

import numpy as np
import pytest

from graphbuild import GraphBuilderConfig, build_graph_from_config
from graphbuild.report import charts
from graphbuild.report.facts import facts, recall_text
from graphbuild.report.measures import measure
from graphbuild.report.page import render, write_report
from graphbuild.sources.formats.example_writer import write_examples

ROWS = np.random.default_rng(0).standard_normal((400, 5)).astype(np.float32)
MARKUP = "</title></td><script>alert(1)</script><img src=x>&amp;\"'"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.text += text


def build(tmp_path, inputs, threshold, **settings):
    config = GraphBuilderConfig(similarity_threshold=threshold, **settings)
    return build_graph_from_config(inputs, tmp_path / "graph", config)


def page_of(tmp_path, graph):
    write_report(graph, tmp_path / "report.html")
    return Page((tmp_path / "report.html").read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("threshold", "settings"), [(0.9, {}), (-1, {}), (0.99, {"min_neighbors": 2})], ids=str
)
def test_the_measures_are_those_of_the_edges(tmp_path, threshold, settings):
    graph = build(tmp_path, ROWS, threshold, **settings)
    batches = [[column.to_numpy() for column in batch.columns] for batch in graph.edges()]
    src, dst, weight = map(np.concatenate, zip(*batches, strict=True))
    degrees = np.bincount(np.concatenate([src, dst]), minlength=len(ROWS))
    found = measure(graph)

    assert sum(found.weight_counts) == len(weight) and len(found.weight_counts) > 30
    above = np.cumsum(found.weight_counts[::-1])[::-1]
    for bound, count in zip(found.weight_bounds, above, strict=False):
        assert (weight >= bound + 1e-6).sum() <= count <= (weight >= bound - 1e-6).sum()
    assert found.degree_counts == np.bincount([int(d).bit_length() for d in degrees]).tolist()
    best = np.argsort(-degrees, kind="stable")[:10]
    assert found.hubs == [(node, str(node), degrees[node]) for node in best]


def test_the_page_has_every_section_and_fetches_nothing(tmp_path):
    page = page_of(tmp_path, build(tmp_path, ROWS, 0.9, lsh_splits=4, lsh_rounds=3))
    titles = (
        "Similarity,Edges against,Degree,Bucket sizes,95% interval,Diagnostics,per stage,per kernel"
    )
    assert [title for title in titles.split(",") if title not in page.text] == []
    assert page.tags.count("svg") == 4
    assert not {"src", "href"} & {name for name, _ in page.attributes}
    assert "url(" not in page.text and "@import" not in page.text


def test_ids_file_names_and_findings_stay_text(tmp_path):
    write_examples(tmp_path / "in.tfrecord", [MARKUP.encode(), b"caf\xe9"], np.ones((2, 3)))
    graph = build(tmp_path, tmp_path / "in.tfrecord", 0.5)
    manifest = graph.manifest | {
        "reason": MARKUP,
        "diagnostics": [{"kind": MARKUP, "finding": MARKUP, "remedy": MARKUP}],
        "stage_seconds": {MARKUP: 1.0},
    }
    page = Page(render(MARKUP, manifest, measure(graph)))
    assert not {"script", "img"} & set(page.tags)
    assert page.text.count(MARKUP) == 8
    assert "caf\\xe9" in page.text


@pytest.mark.parametrize(
    ("rows", "threshold", "edges"),
    [(ROWS[:0], 0.5, 0), (ROWS[:1], 0.5, 0), (np.eye(3), 0.5, 0), (np.ones((3, 2)), 1, 3)],
    ids=["no nodes", "one node", "no edges", "copies at 1"],
)
def test_a_tiny_graph_gets_a_sound_page(tmp_path, rows, threshold, edges):
    page = page_of(tmp_path, build(tmp_path, rows, threshold))
    assert ("The graph has no edges" in page.text) == (edges == 0)
    places = [float(v) for name, v in page.attributes if name in ("x", "y", "cx", "cy", "width")]
    assert all(0 <= place <= charts.WIDTH for place in places)


def test_a_recall_short_of_1_never_reads_as_1():
    measured = {"recall": 0.99999, "recall_low": 0.99, "recall_high": 1.0}
    assert recall_text(measured) == "0.9999 (95% interval 0.9900 to 1)"


def test_the_rule_names_every_option_that_shaped_the_graph(tmp_path):
    shaping = {"center": True, "max_neighbors": 3, "min_neighbors": 1, "against": ROWS[30:50]}
    found = dict(facts(build(tmp_path, ROWS[:30], 0.5, **shaping).manifest))
    assert found["Nodes"] == "50 (30 against 20), 5 dimensions"
    assert found["Rule"] == (
        "cosine >= 0.5, after subtracting the mean, between the two sets, "
        "among the 3 best of either end, plus each node's 1 best"
    )


@pytest.mark.parametrize("settings", [{}, {"metric": "euclidean"}], ids=str)
def test_example_pairs_are_true_edges_from_the_best_weight_to_the_weakest(tmp_path, settings):
    graph = build(tmp_path, ROWS, 0.7, **settings)
    edges, pairs = graph.to_arrow().to_pylist(), measure(graph).examples
    assert len(pairs) >= 8 and all(pair in edges for pair in pairs)
    weights, ordered = ([row["weight"] for row in rows] for rows in (pairs, edges))
    ordered.sort(reverse=not settings)
    assert weights == sorted(weights, reverse=not settings)
    assert [weights[0], weights[-1]] == pytest.approx([ordered[0], ordered[-1]], abs=1e-4)
    assert f"{weights[3]:#.5g}{pairs[3]['src']}{pairs[3]['dst']}" in page_of(tmp_path, graph).text


def test_findings_that_the_graph_settles_are_counted_and_not_estimated(tmp_path):
    graph = build(tmp_path, np.vstack([ROWS, np.tile(ROWS[0], (19, 1))]), 0.9999)
    assert {"copies", "isolated_nodes"} <= {note["kind"] for note in graph.manifest["diagnostics"]}
    text = page_of(tmp_path, graph).text
    assert "399 of the nodes (95.2%) have no" in text and "190 of the edges (100%) join" in text
    assert "About" not in text
