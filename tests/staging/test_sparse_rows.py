"""What is read as sparse rows, when they stay sparse, and what is refused."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

from graphbuild import InputError, build, build_index, cli, dedup, open_graph
from tests import inputs, oracle
from tests.contract.test_sparse import as_spark

ROWS = inputs.documents(np.random.default_rng(0), 120)
NARROW = sparse.csr_array(ROWS)
# The same rows, with their columns spread over all that are allowed.
WIDE = sparse.csr_array(
    (NARROW.data, 2**31 - 1 - NARROW.indices.astype(int) * 2_000_000, NARROW.indptr), (120, 2**31)
)


def check(graph, rows=ROWS, is_sparse=True, start=None):
    oracle.check(graph, scores := oracle.cosines(rows, start), scores >= 0.6)
    assert graph.num_edges and graph.manifest.get("sparse", False) == is_sparse


@pytest.mark.parametrize(
    "form", ["csr_matrix", "csc_array", "coo_array", "lil_matrix", "bsr_array"]
)
@pytest.mark.usefixtures("either_way")
def test_every_form_of_matrix_gives_one_digest(form):
    check(graph := build(getattr(sparse, form)(ROWS), threshold=0.6))
    assert graph.verify(NARROW.astype(np.float64))["recall"] == 1


@pytest.mark.usefixtures("either_way")
def test_two_billion_columns_stay_sparse_in_memory_and_in_a_file(tmp_path):
    check(build(WIDE, threshold=0.6))
    for number, rows in enumerate((WIDE[:50], WIDE[50:])):
        sparse.save_npz(tmp_path / f"{number}.npz", rows)
    check(graph := build(tmp_path, threshold=0.6))
    assert graph.manifest["dim"] == 2**31


@pytest.mark.usefixtures("either_way")
def test_unsorted_repeated_and_zero_entries_mean_what_they_do_in_scipy():
    rng = np.random.default_rng(0)
    columns, values = rng.integers(4, size=600) * 100, rng.integers(-2, 3, 600).astype(np.int8)
    matrix = sparse.csr_array((values, columns.copy(), np.arange(0, 601, 5)), (120, 400))
    matrix.data[:5], matrix.indices[:5] = [1, -1, 0, 2, -2], 7
    before = matrix.indices.copy()
    graph = build(matrix, threshold=0.6)
    oracle.check(graph, scores := oracle.cosines(matrix.toarray()), oracle.reaching(scores, 0.6))
    assert graph.manifest["zero_vectors"] >= 1 and np.array_equal(matrix.indices, before)


def test_spark_s_vectors_stay_sparse_beside_dense_and_bad_ones(tmp_path):
    vectors = as_spark(ROWS).to_pylist()
    vectors[40] = {"type": 1, "values": ROWS[40].tolist()}
    bad = [{"type": 0, "size": 10**6, "indices": [5], "values": [1.0]}, None]
    bad.append({"type": 0, "size": 900, "indices": [5], "values": [np.nan]})
    column = pa.array([*vectors[:60], *bad, *vectors[60:], vectors[9]], as_spark(ROWS).type)
    ids = [*range(123), 0]
    table = pa.table({"id": ids, "features": column, "text": list(map(str, ids))})
    pq.write_table(table, path := tmp_path / "a.parquet")
    with pytest.raises(InputError, match=r"a.parquet, record 60: .*1000000 values"):
        build(path, threshold=0.6)
    check(graph := build(path, threshold=0.6, on_bad_record="skip", on_duplicate_id="first"))
    assert graph.manifest["dropped"] == {"bad_records": 3, "duplicate_ids": 1}
    for pair in graph.pairs(show="text", inputs=path).to_pylist():
        assert pair["src_text"] == str(pair["src"])


def test_kept_rows_are_written_as_they_came(tmp_path):
    table = pa.table({"embedding": as_spark(ROWS), "rank": range(120)})
    found = dedup(table, threshold=0.6, prefer="rank", kept=tmp_path / "kept.parquet")
    assert pq.read_table(tmp_path / "kept.parquet") == table.filter(found["keep"])


def test_dense_rows_may_meet_sparse_ones():
    check(build(ROWS[:50], against=NARROW[50:], threshold=0.6), start=50)
    check(build([NARROW[:50], ROWS[50:]], threshold=0.6))
    check(build([ROWS[:50], NARROW[50:]], threshold=0.6), is_sparse=False)


@pytest.mark.usefixtures("either_way")
def test_short_or_full_rows_are_searched_as_dense_ones():
    for rows in (ROWS[:, :200], ROWS + 0.3):
        check(graph := build(sparse.csr_array(rows), threshold=0.6), rows, is_sparse=False)
        assert graph.verify(rows)["recall"] == 1


@pytest.mark.usefixtures("either_way")
def test_a_graph_of_the_same_rows_held_dense_is_verified_and_updated():
    old = build(ROWS, threshold=0.6)
    assert old.verify(NARROW)["recall"] == 1
    assert build(NARROW, threshold=0.6, previous=old).manifest["update"]["kept"] == 120


@pytest.mark.usefixtures("either_way")
def test_an_index_lsh_and_features_make_them_dense(tmp_path):
    index = build_index(NARROW[50:])
    check(build(NARROW[:50], against=index, threshold=0.6), is_sparse=False, start=50)
    graph, scores = build(NARROW, threshold=0.6, lsh_splits=3), oracle.cosines(ROWS)
    oracle.check(graph, scores, (scores >= 0.6) & oracle.collide(ROWS, 3, 1, 0))
    build(NARROW, threshold=0.6).export("csr", tmp_path / "csr", inputs=NARROW)
    assert np.array_equal(np.load(tmp_path / "csr" / "features.npy"), ROWS)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: build(NARROW, threshold=0.6, center=True), "sparse, and --center"),
        (lambda: build(NARROW[:, :9], threshold=0.6, center=True), "sparse, and --center"),
        (lambda: build(WIDE, threshold=0.6, lsh_splits=4), "dense for --lsh-splits.*65,536"),
        (lambda: build_index(WIDE), "dense for a kept index"),
        (lambda: build(WIDE, against=build_index(ROWS), k=1), "dense for a kept index"),
        (lambda: build(WIDE, against=NARROW, k=1), "one dimension"),
        (lambda: build(NARROW * np.inf, k=1), "record 0: .*finite|NaN"),
        (lambda: build(NARROW * 1j, k=1), "real numbers"),
        (lambda: build(sparse.csr_array((2, 2**31 + 1)), k=1), "limit is 2,147,483,648"),
        (lambda: build(sparse.csr_array(([1], [900], [0, 1]), (1, 900)), k=1), "is broken"),
    ],
)
def test_what_cannot_be_done_gets_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


@pytest.mark.parametrize("rows", [0, 1, 5])
@pytest.mark.parametrize("metric", ["cosine", "dot", "euclidean"])
@pytest.mark.usefixtures("either_way")
def test_a_matrix_with_no_entries_is_all_zero_rows(rows, metric):
    graph = build(sparse.csr_array((rows, 10**6)), k=2, metric=metric)
    assert (graph.num_nodes, graph.num_edges) == (rows, 10 * (rows == 5 and metric != "cosine"))


def test_the_commands_take_a_sparse_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sparse.save_npz("x.npz", WIDE)
    for line in (
        "plan x.npz",
        "build x.npz --threshold 0.6 -o graph",
        "build x.npz --threshold 0.6 -o graph.tsv",
        "verify graph --inputs x.npz",
        "report graph",
        "dedup graph --threshold 0.8 --inputs x.npz -o keep.parquet",
    ):
        assert cli.main(line.split()) == 0, line
    check(graph := open_graph("graph"))
    assert len(np.loadtxt("graph.tsv")) == 2 * graph.num_edges
    assert pq.read_table("keep.parquet")["keep"] == dedup(ROWS, threshold=0.8)["keep"]
