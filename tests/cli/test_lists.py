"""Every command on directed graphs and other metrics."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from graphbuild import open_graph
from graphbuild.sources.formats.example_writer import write_examples
from tests import oracle

ROWS = (np.random.default_rng(0).standard_normal((300, 5)) * 40).astype(np.float32)
RULES = [
    "--k 3",
    "--k 2 --mutual",
    "--k 3 --threshold 30 --metric euclidean",
    "--k 3 --metric dot --against rows.npy",
    "--threshold 40 --metric euclidean",
    "--threshold -1e4 --metric dot --max-neighbors 2",
]


@pytest.fixture(autouse=True)
def rows(tmp_path):
    np.save(tmp_path / "rows.npy", ROWS)


@pytest.mark.parametrize("rule", RULES)
def test_every_command_takes_the_graph(cli, rule):
    built = cli(f"build rows.npy -o g {rule} --json").json
    forecast = cli(f"plan rows.npy {rule} --json").json
    assert 0.7 < forecast["edges"] / built["edges"] < 1.3 and built["format_version"] == 2
    assert bool(forecast["thresholds"]) == ("--threshold" in rule)
    against = "--against rows.npy" * ("against" in rule)
    assert cli(f"verify g --inputs rows.npy {against} --json").json["recall"] == 1
    assert cli("info g").status == cli("report g").status == 0

    graph = open_graph("g")
    src, dst, weight = oracle.stored(graph)
    if not graph.directed:
        src, dst, weight = np.append(src, dst), np.append(dst, src), np.tile(weight, 2)
    matrix = csr_array((weight, (src, dst)), shape=(graph.num_nodes,) * 2)
    groups = cli("groups g -o groups.parquet --json").json
    assert groups["groups"] == connected_components(matrix, directed=False)[0]
    assert pq.read_table("groups.parquet").num_rows == graph.num_nodes

    for format in ("csr", "pyg", "graphbolt"):
        assert cli(f"export g --format {format} -o {format} --json").json["entries"] == len(src)
    assert np.array_equal(np.load("csr/indptr.npy"), matrix.indptr)
    assert np.array_equal(np.load("csr/indices.npy"), matrix.indices)
    for ends, weights, order in [
        ("pyg/edge_index.npy", "pyg/edge_weight.npy", np.lexsort((dst, src))),
        ("graphbolt/edges.npy", "graphbolt/weight.npy", np.lexsort((src, dst))),
    ]:
        assert np.array_equal(np.load(ends), [src[order], dst[order]])
        assert np.array_equal(np.load(weights), weight[order])
    ran = cli("export g --format tsv -o tsv")
    if against:
        assert ran.status == 2 and "on both sides" in ran.err
    else:
        lines, order = np.loadtxt("tsv"), np.lexsort((dst, src))
        wanted = np.stack([src, dst, weight], axis=1)[order]
        atol = 5.1e-7 * ("--metric" not in rule)
        np.testing.assert_allclose(lines[np.lexsort(lines.T[1::-1])], wanted, 5.1e-7, atol)


def test_a_tsv_of_lists_holds_each_entry_once_with_its_float64_distance(cli):
    assert cli("build rows.npy -o g.tsv --k 2 --metric euclidean").status == 0
    scores = oracle.scores_of("euclidean", ROWS)
    true = [
        f"{a}\t{b}\t{-scores[a, b]:f}\n"
        for a, own in enumerate(oracle.lists(scores, 2))
        for b in own
    ]
    with open("g.tsv") as file:
        assert sorted(file) == sorted(true)


def test_packing_follows_the_lists_and_refuses_distances(cli):
    write_examples("rows.tfrecord", [f"r{n}" for n in range(len(ROWS))], ROWS)
    assert cli("build rows.tfrecord -o g --k 3").status == 0
    pack = "pack-nbrs rows.tfrecord --graph g -o packed --overwrite --json"
    assert cli(pack).json["neighbors"] == 3 * len(ROWS)
    union = oracle.best(oracle.cosines(ROWS), 3).sum()
    assert cli(f"{pack} --add-undirected-edges").json["neighbors"] == union
    assert cli("build rows.tfrecord -o g --k 3 --metric euclidean --overwrite").status == 0
    assert "are distances" in cli(pack).err


def test_verify_measures_the_recall_of_approximate_lists(cli):
    built = cli("build rows.npy -o g --k 5 --lsh-splits 4 --json").json
    measured = cli("verify g --inputs rows.npy --json").json
    assert measured["recall"] == pytest.approx(built["recall"]) and built["recall"] < 0.9


def test_a_build_needs_a_threshold_or_k(cli):
    ran = cli("build rows.npy -o g --metric dot")
    assert ran.status == 2 and "--threshold" in ran.err and "--k" in ran.err
