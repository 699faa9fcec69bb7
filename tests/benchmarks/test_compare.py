"""The benchmarks' own instruments: a figure is only as good as they are."""

import json
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks import compare, datasets, growth, peers, process, scaling, synthetic
from benchmarks.truth import Truth

ROWS = np.random.default_rng(0).standard_normal((1500, 8)).astype(np.float32)


@pytest.fixture(autouse=True)
def one_run_of_each(monkeypatch):
    monkeypatch.setattr(process, "SHORT_SECONDS", 0)


def test_a_childs_peak_memory_is_its_own():
    ballast = np.ones(200_000_000, np.uint8)
    small = process.measured([sys.executable, "-c", "print('hi')"])
    large = process.measured([sys.executable, "-c", "b'x' * 100_000_000"])
    assert small.stdout == "hi\n"
    assert small.peak_bytes < 100e6 < large.peak_bytes < ballast.nbytes


def checker(folder, truth, cap=None):
    (folder / "edges").mkdir()

    def check(*edges):
        columns = map(pa.array, zip(*edges, strict=True))
        table = pa.table(list(columns), names=["src", "dst", "weight"])
        pq.write_table(table, folder / "edges/part.parquet")
        found = truth.check(folder, 1, cap)
        return found["missing"], found["false"], found["weight_error"]

    return check


def test_the_check_of_a_cap_wants_the_best_of_either_end_and_no_more(tmp_path):
    angles = np.array([0, 0.1, 0.3])
    check = checker(tmp_path, Truth(np.stack([np.cos(angles), np.sin(angles)], 1), 0.9), cap=1)
    assert check((0, 1, 1.0), (1, 2, 1.0))[:2] == (0, 0)
    assert check((0, 1, 1.0))[:2] == (1, 0)
    assert check((0, 1, 1.0), (1, 2, 1.0), (0, 2, 1.0))[:2] == (0, 2)


def test_the_check_sees_a_missing_a_false_and_a_repeated_edge_and_a_wrong_weight(tmp_path):
    check = checker(tmp_path, Truth(np.array([[1, 0], [2, 0], [3, 0], [0, 1], [0, 0]]), 0.9))
    whole = (0, 1, 1.0), (0, 2, 1.0), (1, 2, 1.0)
    assert check(*whole) == (0, 0, 0)
    assert check(*whole[1:]) == (2, 0, 0)
    assert check(*whole, (3, 4, 1.0)) == (0, 2, 0)
    assert check(*whole, whole[0]) == (0, 2, 0)
    assert check(*whole[1:], (0, 1, 0.5)) == (0, 0, 0.5)


def test_ivf_is_tuned_to_the_fewest_probes_that_reach_the_recall(monkeypatch):
    faiss = pytest.importorskip("faiss")
    unit = ROWS / np.linalg.norm(ROWS, axis=1, keepdims=True)
    true = np.count_nonzero(unit @ unit.T >= 0.85) - len(unit)
    indexes, make = [], faiss.IndexIVFFlat
    monkeypatch.setattr(faiss, "IndexIVFFlat", lambda *a: indexes.append(make(*a)) or indexes[-1])
    peers.faiss_ivf(unit, 0.85, 1, 0.01)

    def recall(index):
        return (len(index.range_search(unit, 0.85)[1]) - len(unit)) / true

    assert len(indexes) == 2
    for index in indexes:
        assert recall(index) >= 0.99
        index.nprobe -= 1
        assert recall(index) < 0.99


def test_hnsw_is_widened_until_it_finds_the_edges(monkeypatch):
    faiss = pytest.importorskip("faiss")
    unit = ROWS / np.linalg.norm(ROWS, axis=1, keepdims=True)
    indexes, make = [], faiss.IndexHNSWFlat
    monkeypatch.setattr(faiss, "IndexHNSWFlat", lambda *a: indexes.append(make(*a)) or indexes[-1])
    monkeypatch.setattr(peers, "HNSW_LINKS", 4)
    result, (index,) = peers.faiss_hnsw(unit, 0.7, 1, 0.01), indexes

    def recall():
        starts, _, others = index.range_search(unit, 0.7)
        found = np.zeros((len(unit),) * 2, bool)
        found[np.repeat(np.arange(len(unit)), np.diff(starts).astype(int)), others] = True
        return (found | found.T)[np.triu(unit @ unit.T >= 0.7, 1)].mean()

    assert result["recall"] >= 0.99 and recall() == pytest.approx(result["recall"], abs=0.006)
    index.hnsw.efSearch //= 2
    assert recall() < 0.99


def test_scaling_writes_its_results_page_and_plot(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    words = f"{tmp_path} --output {tmp_path} --rows 500 2000 --small 1GB --memory 2GB"
    monkeypatch.setattr(sys, "argv", ["scaling", *words.split()])
    scaling.main()
    assert "From 500 to 2,000 rows" in (tmp_path / "scaling.md").read_text()
    assert "graphbuild" in (tmp_path / "scaling.svg").read_text()


def test_compare_writes_its_results_page_and_plot(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.setitem(datasets.DATASETS, "tiny", datasets.Dataset("tiny", lambda: ROWS, 0.85, 3))
    for columns in ("exact numpy", "plan lsh"):
        words = f"{tmp_path} --output {tmp_path} --sets tiny --update --peer-seconds 0.01"
        monkeypatch.setattr(sys, "argv", ["compare", *words.split(), "--columns", *columns.split()])
        with pytest.raises(SystemExit, match=r"^0$"):
            compare.main()
    results = json.loads((tmp_path / "compare.json").read_text())
    exact, lsh = map(results["sets"]["tiny"]["runs"].get, ("exact", "lsh"))
    assert exact["check"]["true"] > 0
    assert "| tiny: 1,500 x 8" in (tmp_path / "compare.md").read_text()
    assert "Blocked NumPy" in (tmp_path / "compare.svg").read_text()
    exact["check"]["missing"], exact["peak_bytes"], lsh["edges"] = 1, 3e9, exact["edges"] * 0.98
    assert len(list(compare.faults(results))) == 3


def test_growth_writes_its_results_page_and_plot(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    words = f"{tmp_path} --output {tmp_path} --sweeps threads --threads 2 --scale 0.001"
    monkeypatch.setattr(sys, "argv", ["growth", *words.split()])
    growth.main()
    runs = json.loads((tmp_path / "growth.json").read_text())["sweeps"]["threads"]
    assert [run["recipe"] for run in runs] == ["sparse", "sparse", "dense", "dense"]
    assert f"| dense | 400 | {synthetic.DIM} |" in (tmp_path / "growth.md").read_text()
    assert "peak memory" in (tmp_path / "growth.svg").read_text()
