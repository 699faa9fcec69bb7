"""The benchmarks' own instruments: a figure is only as good as they are."""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.measure import process
from benchmarks.measure.job import Bench, Build, Dedup, Export, Lists, Update
from benchmarks.measure.truth import K, TrueLists, TruePairs, Truth
from tests import oracle
from tests.benchmarks.toy import SETS

DATA = SETS["dense"]


def test_a_childs_peak_memory_is_its_own():
    ballast = np.ones(200_000_000, np.uint8)
    small = process.measured([sys.executable, "-c", "print('hi')"])
    large = process.measured([sys.executable, "-c", "b'x' * 100_000_000"])
    assert small.stdout == "hi\n"
    assert small.peak_bytes < 100e6 < large.peak_bytes < ballast.nbytes


def test_the_check_sees_a_missing_a_false_and_a_repeated_edge_and_a_wrong_weight(tmp_path):
    truth = Truth(np.array([[1, 0], [2, 0], [3, 0], [0, 1], [0, 0]]), 0.9)
    (tmp_path / "edges").mkdir()

    def check(*edges):
        columns = map(pa.array, zip(*edges, strict=True))
        table = pa.table(list(columns), names=["src", "dst", "weight"])
        pq.write_table(table, tmp_path / "edges/part.parquet")
        found = truth.check(tmp_path, 1)
        return found["missing"], found["false"], found["weight_error"]

    whole = (0, 1, 1.0), (0, 2, 1.0), (1, 2, 1.0)
    assert check(*whole) == (0, 0, 0)
    assert check(*whole[1:]) == (2, 0, 0)
    assert check(*whole, (3, 4, 1.0)) == (0, 2, 0)
    assert check(*whole, whole[0]) == (0, 2, 0)
    assert check(*whole[1:], (0, 1, 0.5)) == (0, 0, 0.5)


def test_recall_counts_each_true_neighbour_once_and_skips_the_row_itself():
    rows = np.random.default_rng(0).standard_normal((500, 8))
    truth = TrueLists(rows, 50)
    ranked = oracle.lists(oracle.cosines(rows), K + 3)[truth.nodes]
    assert truth.recall(np.column_stack([truth.nodes, ranked])) == 1
    assert truth.recall(ranked[:, 3:]) == (K - 3) / K
    assert truth.recall(ranked[:, [0] * K]) == 1 / K


def test_the_true_pairs_are_those_of_float64_with_their_ties():
    rows = np.random.default_rng(0).integers(1, 4, (200, 4)).astype(np.float32)
    due = np.argwhere(np.triu(oracle.reaching(oracle.cosines(rows), 0.9)))
    assert sorted(TruePairs(rows, 0.9, block=64).pairs.T.tolist()) == due.tolist()


def test_pairs_that_are_left_and_rows_that_are_lost_are_counted():
    angles = np.arange(5) * 0.4  # Each row is a duplicate of the next, and of no later one.
    chain = TruePairs(np.stack([np.cos(angles), np.sin(angles)], 1), 0.9)
    assert chain.check(np.array([1, 1, 0, 0, 0], bool)) == {"pairs_left": 1, "lost": 2}


@pytest.mark.parametrize(
    "job",
    [Update(DATA, lists=True), Export(DATA), Lists(DATA), Dedup(DATA)],
    ids=lambda job: type(job).__name__,
)
def test_a_job_passes_its_check_and_leaves_no_output(tmp_path, job):
    assert job.measure(Bench(tmp_path, 1, runs=1))["seconds"] > 0
    assert [path.name for path in tmp_path.iterdir()] == ["dense.npy"]


def test_a_graph_that_lacks_edges_gives_no_figure(tmp_path):
    with pytest.raises(AssertionError, match="the recall against float64"):
        Build(DATA, options="--threshold 0.9").measure(Bench(tmp_path, 1, runs=1))


def test_only_a_short_job_is_repeated_unless_a_number_of_runs_is_given(tmp_path):
    short, long = {"seconds": 1}, {"seconds": 9}
    more = Bench(tmp_path, 1).needs_another_run
    assert more([]) and more([short] * 2) and not more([short] * 3) and not more([long])
    assert Bench(tmp_path, 1, runs=5).needs_another_run([long] * 4)
