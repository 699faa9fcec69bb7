"""Runs the examples of CONTRIBUTING.md in a copy of the package."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.orc
import pytest

import graphbuild
from graphbuild import open_graph

PAGE = (Path(__file__).parents[1] / "CONTRIBUTING.md").read_text()
SCRIPT = """
import sys, graphbuild
from graphbuild.config import Settings
assert graphbuild.__file__.startswith(sys.argv[1])
graphbuild.build_graph_from_config(sys.argv[2], sys.argv[3], Settings(**eval(sys.argv[4])))
"""


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    root = tmp_path_factory.mktemp("extended")
    for folder in reversed(graphbuild.__path__):  # The checkout, over the installed package.
        shutil.copytree(folder, root / "graphbuild", dirs_exist_ok=True)
    files = re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE, re.DOTALL)
    lines = re.findall(r"```diff\n--- (\S+)\n (.*\n)\+(.*\n)```", PAGE)
    assert len(files) == len(lines) == 2
    for name, code in files:
        (root / name).write_text(code)
    for name, before, added in lines:
        text = (root / name).read_text()
        assert text.count(before) == 1
        (root / name).write_text(text.replace(before, before + added))
    return root


@pytest.fixture
def build(extended, tmp_path):
    def build(path, threshold, **settings):
        settings |= {"similarity_threshold": threshold, "threads": 2, "device": "cpu"}
        words = [extended, path, tmp_path / "graph", repr(settings)]
        subprocess.run([sys.executable, "-c", SCRIPT, *words], cwd=extended, check=True)
        graph = open_graph(tmp_path / "graph")
        edges = [edge for batch in graph.edges() for edge in batch.to_pylist()]
        found = {(edge["src"], edge["dst"]): edge["weight"] for edge in edges}
        assert len(found) == len(edges)
        return graph, found

    return build


def clustered(tmp_path, noise):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(60, 24))[rng.integers(60, size=3000)] + rng.normal(0, noise, (3000, 24))
    np.save(tmp_path / "rows.npy", rows := rows.astype(np.float32))
    return rows


def cosines(rows):
    units = rows / np.linalg.norm(rows.astype(np.float64), axis=1, keepdims=True)
    return units @ units.T


def pairs(mask):
    return set(map(tuple, np.argwhere(np.triu(mask, 1)).tolist()))


def test_an_input_format_is_one_file_and_one_line(build, tmp_path):
    rows, ids = clustered(tmp_path, 0.35), [f"row-{n}" for n in range(3000)]
    pa.orc.write_table(pa.table({"id": ids, "embedding": list(rows)}), tmp_path / "rows.orc")
    graph, found = build(tmp_path / "rows.orc", 0.9)
    assert graph.nodes()["id"].to_pylist() == ids
    assert found.keys() == pairs(cosines(rows) >= 0.9) != set()


@pytest.mark.parametrize("settings", [{}, {"recall": 0.9, "method": "cells"}, {"max_neighbors": 3}])
def test_a_metric_is_one_file_and_one_line(build, tmp_path, settings):
    offsets = np.random.default_rng(1).normal(0, 3, (3000, 1))  # They change every cosine.
    np.save(tmp_path / "rows.npy", rows := (clustered(tmp_path, 0.35) + offsets).astype("f4"))
    graph, found = build(tmp_path / "rows.npy", 0.9, metric="pearson", **settings)
    scores = np.corrcoef(rows.astype(np.float64)) - 2 * np.eye(len(rows))
    kept = scores >= 0.9
    if "max_neighbors" in settings:
        best = scores >= np.sort(scores, axis=1)[:, [-3]]
        kept &= best | best.T
    assert found.keys() <= pairs(kept)
    assert len(found) >= settings.get("recall", 1) * len(pairs(kept)) > 1000
    assert max(abs(weight - scores[pair]) for pair, weight in found.items()) < 1e-6
    assert graph.manifest["settings"]["metric"] == "pearson"
