import numpy as np
import pytest

from graphbuild import GraphBuildError, InputError
from tests.export.graphs import assert_same_matrix, normalized, random_edges, stored, symmetric

NODES = 80
EDGES = random_edges(3, NODES - 5, 400)  # The last nodes are isolated.
X = np.random.default_rng(0).standard_normal((NODES, 6))


@pytest.fixture
def graph(tmp_path):
    return stored(tmp_path / "graph", EDGES, NODES)


@pytest.fixture
def torch():
    pytest.importorskip("torch_geometric")
    return pytest.importorskip("torch")


def test_to_scipy_gives_the_symmetric_matrix(graph):
    assert_same_matrix(graph.to_scipy(), symmetric(EDGES, NODES))
    assert_same_matrix(graph.to_scipy(normalize=True), normalized(symmetric(EDGES, NODES)), 1e-7)


def test_a_graph_with_no_edges_gives_an_empty_matrix(tmp_path):
    matrix = stored(tmp_path / "graph", random_edges(0, 4, 0), 4).to_scipy()
    assert (matrix.shape, matrix.nnz) == ((4, 4), 0)


def test_a_matrix_that_would_not_fit_says_so_first(graph, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1")  # A job of 1 MiB.
    with pytest.raises(GraphBuildError, match=r"needs .* in memory.*export --format csr"):
        graph.to_scipy()


def test_pyg_finds_the_data_valid_undirected_and_coalesced(graph, torch):
    data = graph.to_pyg(features=X)
    assert data.validate() and data.is_undirected() and data.is_coalesced()
    assert (data.edge_index.dtype, data.x.dtype) == (torch.int64, torch.float32)
    assert (data.num_nodes, data.edge_weight.shape) == (NODES, (2 * graph.num_edges,))
    wanted = symmetric(EDGES, NODES).toarray()[tuple(data.edge_index.numpy())]
    np.testing.assert_array_equal(data.edge_weight, wanted)


def test_precomputed_normalisation_gives_gcnconvs_own_result(graph, torch):
    from torch_geometric.nn import GCNConv

    torch.manual_seed(0)
    own, precomputed = GCNConv(6, 4), GCNConv(6, 4, normalize=False)
    precomputed.load_state_dict(own.state_dict())
    plain, ready = graph.to_pyg(features=X), graph.to_pyg(features=X, normalize=True)
    torch.testing.assert_close(
        precomputed(ready.x, ready.edge_index, ready.edge_weight),
        own(plain.x, plain.edge_index, plain.edge_weight),
    )


def test_features_may_be_an_array_a_tensor_or_the_inputs(tmp_path, graph, torch):
    np.save(tmp_path / "x.npy", X)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    for features in (mapped, torch.tensor(X), tmp_path / "x.npy", [str(tmp_path / "*.npy")]):
        np.testing.assert_array_equal(graph.to_pyg(features=features).x, X.astype(np.float32))
    with pytest.raises(InputError, match="a row for each of the 80 nodes"):
        graph.to_pyg(features=X[1:])


def test_every_tensor_is_on_the_device_asked_for(graph, torch):
    data = graph.to_pyg(features=X, device="meta")
    assert {t.device.type for t in (data.x, data.edge_index, data.edge_weight)} == {"meta"}
    with pytest.raises(InputError, match="cannot use the device 'cuda:99'"):
        graph.to_pyg(device="cuda:99")
