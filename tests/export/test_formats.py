import numpy as np
import pytest
import scipy.sparse

from graphbuild import GraphBuilderConfig, GraphBuildError, InputError, build_graph_from_config
from graphbuild.config import Settings
from graphbuild.export.formats import export_graph
from graphbuild.sources.formats.example_writer import write_examples
from graphbuild.tuning import Tuning
from tests.export.graphs import assert_same_matrix, normalized, random_edges, stored, symmetric
from tests.graph.stored import edges_of, listing

# Rows short and long enough for each of the three sorts, and more rows than one band may hold.
SHAPES = [(1, 0, 0), (40, 0, 0), (40, 25, 0), (300, 20_000, 0), (5000, 9000, 3), (140_000, 500, 0)]


def load_csr(folder):
    weights, indices, indptr = (
        np.load(folder / f"{name}.npy", mmap_mode="r") for name in ("weights", "indices", "indptr")
    )
    assert (weights.dtype, indices.dtype, indptr.dtype) == (np.float32, np.int32, np.int64)
    return scipy.sparse.csr_array((weights, indices, indptr), (len(indptr) - 1,) * 2)


@pytest.fixture
def edges():
    return random_edges(1, 60, 300)


@pytest.fixture
def graph(tmp_path, edges):
    return stored(tmp_path / "graph", edges, 60)


@pytest.mark.parametrize(("nodes", "count", "hubs"), SHAPES)
@pytest.mark.parametrize("normalize", [False, True])
def test_csr_is_scipys_sorted_symmetric_matrix(tmp_path, nodes, count, hubs, normalize):
    edges = random_edges(nodes, nodes, count, hubs)
    graph = stored(tmp_path / "graph", edges, nodes)
    done = export_graph(graph.path, tmp_path / "csr", "csr", Settings(), normalize=normalize)
    found, wanted = load_csr(tmp_path / "csr"), symmetric(edges, nodes)
    assert_same_matrix(found, normalized(wanted) if normalize else wanted, 1e-7 * normalize)
    assert (found != found.T).nnz == 0
    assert done["entries"] == found.nnz


@pytest.mark.parametrize("seed", range(4))
def test_the_bytes_do_not_depend_on_threads_or_bands(tmp_path, seed):
    graph = stored(tmp_path / "graph", random_edges(seed, 400, 6000, hubs=seed), 400, parts=7)
    export_graph(graph, tmp_path / "one", "csr", Settings(threads=1), normalize=True)
    export_graph(
        graph,
        tmp_path / "many",
        "csr",
        Settings(threads=4, tuning=Tuning(band_entries=100 * seed**2)),
        normalize=True,
    )
    assert listing(tmp_path / "many") == listing(tmp_path / "one")


def test_normalising_a_negative_degree_is_refused(tmp_path):
    graph = stored(tmp_path / "graph", edges_of((0, 1, -0.9), (1, 2, -0.8)), 3)
    with pytest.raises(InputError, match=r"positive degrees.*node 1"):
        export_graph(graph, tmp_path / "csr", "csr", Settings(), normalize=True)
    assert not (tmp_path / "csr").exists()


def test_graphbolt_edges_are_sorted_by_target_and_keep_their_weights(tmp_path, graph, edges):
    export_graph(graph, tmp_path / "out", "graphbolt", Settings())
    (src, dst), weight = np.load(tmp_path / "out/edges.npy"), np.load(tmp_path / "out/weight.npy")
    assert len(src) == 2 * graph.num_edges
    assert (np.diff(dst * 60 + src) > 0).all()
    np.testing.assert_array_equal(weight, symmetric(edges, 60).toarray()[src, dst])
    assert "feat.npy" not in (tmp_path / "out/metadata.yaml").read_text()


def test_a_pyg_folder_holds_both_directions_in_order(tmp_path, graph, edges):
    export_graph(graph, tmp_path / "out", "pyg", Settings())
    wanted = symmetric(edges, 60).tocoo()
    index = np.load(tmp_path / "out/edge_index.npy")
    assert index.dtype == np.int64
    np.testing.assert_array_equal(index, [wanted.row, wanted.col])
    np.testing.assert_array_equal(np.load(tmp_path / "out/edge_weight.npy"), wanted.data)


@pytest.mark.parametrize("count", [0, 300])
@pytest.mark.parametrize("mmap", [False, True])
def test_torch_loads_a_pt_file_safely(tmp_path, count, mmap):
    torch = pytest.importorskip("torch")
    edges, x = random_edges(2, 60, count), np.random.default_rng(0).random((60, 7), np.float32)
    graph = stored(tmp_path / "graph", edges, 60)
    export_graph(graph, tmp_path / "graph.pt", "pyg", Settings(), inputs=x)
    loaded = torch.load(tmp_path / "graph.pt", weights_only=True, mmap=mmap)
    wanted = symmetric(edges, 60).tocoo()
    assert loaded["num_nodes"] == 60
    np.testing.assert_array_equal(loaded["edge_index"], [wanted.row, wanted.col])
    np.testing.assert_array_equal(loaded["edge_weight"], wanted.data)
    np.testing.assert_array_equal(loaded["x"], x)


@pytest.mark.parametrize(
    ("format", "name"), [("csr", "features"), ("pyg", "x"), ("graphbolt", "feat")]
)
def test_features_are_the_inputs_in_node_order(tmp_path, edges, format, name):
    ids, x = [f"n{i}" for i in range(60)], np.random.default_rng(0).random((60, 5), np.float32)
    write_examples(tmp_path / "a.tfrecord", ids[:25], x[:25])
    write_examples(tmp_path / "b.tfrecord", ids[25:], x[25:])
    graph = stored(tmp_path / "graph", edges, ids)
    export_graph(graph, tmp_path / "out", format, Settings(), inputs=[tmp_path / "*.tfrecord"])
    np.testing.assert_array_equal(np.load(tmp_path / f"out/{name}.npy"), x)

    swapped = [tmp_path / "b.tfrecord", tmp_path / "a.tfrecord"]
    with pytest.raises(InputError, match="Node 0 has the ID 'n0' in the graph, but 'n25'"):
        export_graph(graph, tmp_path / "other", format, Settings(), inputs=swapped)
    with pytest.raises(InputError, match="35 rows, and the graph has 60 nodes"):
        export_graph(graph, tmp_path / "other", format, Settings(), inputs=swapped[:1])
    assert not list(tmp_path.glob("other*"))


def test_features_are_read_as_the_build_read_them(tmp_path):
    x = np.random.default_rng(0).random((5, 3), np.float32)
    first, second = tmp_path / "first", tmp_path / "second"
    write_examples(first, list("aba"), x[:3], "key", "vector")
    write_examples(second, list("ac"), x[3:], "key", "vector")
    config = GraphBuilderConfig("key", "vector", on_duplicate_id="first", against=second)
    graph = build_graph_from_config(first, tmp_path / "graph", config)
    with pytest.raises(InputError, match="built from two sets"):
        export_graph(graph, tmp_path / "out", "csr", Settings(), inputs=first)
    export_graph(graph, tmp_path / "out", "csr", Settings(against=second), inputs=first)
    np.testing.assert_array_equal(np.load(tmp_path / "out/features.npy"), x[[0, 1, 3, 4]])

    write_examples(second, list("ac"), x[:2], "key", "vector")
    export_graph(graph, tmp_path / "other", "csr", Settings(against=second), inputs=first)
    np.testing.assert_array_equal(np.load(tmp_path / "other/features.npy"), x[[0, 1, 0, 1]])


def test_features_with_no_ids_must_be_the_graphs_own_rows(tmp_path):
    x = np.random.default_rng(0).random((9, 3), np.float32)
    graph = build_graph_from_config(x, tmp_path / "graph")
    with pytest.raises(InputError, match="in another order"):
        export_graph(graph, tmp_path / "out", "csr", Settings(), inputs=x[::-1])
    export_graph(graph, tmp_path / "out", "csr", Settings(), inputs=(range(9), 2 * x))
    np.testing.assert_array_equal(np.load(tmp_path / "out/features.npy"), 2 * x)


@pytest.mark.parametrize(
    ("format", "options", "message"),
    [
        ("coo", {}, "no format 'coo'"),
        ("tsv", {"normalize": True}, "applies to csr and pyg"),
        ("tsv", {"inputs": "x.npy"}, "holds no node features"),
        ("csr", {"against": "x.npy"}, "Give --inputs too"),
        ("csr", {"inputs": "x.npy", "against": "y.npy"}, "built from one set"),
        ("csr", {"memory": 10**6}, "Try --memory"),
    ],
)
def test_options_that_cannot_work_are_refused(tmp_path, graph, format, options, message):
    options = dict(options)
    with pytest.raises(InputError, match=message):
        export_graph(
            graph,
            tmp_path / "out",
            format,
            Settings(against=options.pop("against", None), memory=options.pop("memory", None)),
            **options,
        )
    assert not list(tmp_path.glob("out*"))


@pytest.mark.parametrize("format", ["tsv", "csr"])
@pytest.mark.parametrize("edge", [(1, 7, 0.9), (2, 1, 0.9), (0, 1, np.nan)])
def test_an_impossible_edge_is_damage_and_not_a_crash(tmp_path, format, edge):
    graph = stored(tmp_path / "graph", edges_of(edge), 3, parts=1)
    with pytest.raises(GraphBuildError, match=r"is damaged: .* impossible"):
        export_graph(graph, tmp_path / "out", format, Settings())
    assert not list(tmp_path.glob("out*"))
