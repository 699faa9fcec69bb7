"""A PyG GCN on Fashion-MNIST with 10 labels a class, beside the same model without the graph."""

import tempfile

import fashion
import numpy as np
import torch
from torch_geometric.nn import GCN
from torch_geometric.utils import k_hop_subgraph

from graphbuild import GraphBuilderConfig, build_graph_from_config

(train, train_labels), (test, test_labels) = fashion.load("train"), fashion.load("t10k")
x = np.concatenate(fashion.principal(train, test))
y = torch.from_numpy(np.concatenate([train_labels, test_labels]))

with tempfile.TemporaryDirectory() as folder:
    config = GraphBuilderConfig(similarity_threshold=0.5, max_neighbors=10)
    graph = build_graph_from_config(x, folder, config)
    data = graph.to_pyg(features=x, normalize=True)
print(f"{graph.num_nodes:,} nodes, {graph.num_edges:,} edges")


def accuracy(edges: torch.Tensor, weights: torch.Tensor, seed: int) -> float:
    torch.manual_seed(seed)
    known = torch.from_numpy(fashion.few(train_labels, 10, seed))
    # Two layers see two hops, and the weights are normalised already, so training needs no more.
    nodes, near, place, kept = k_hop_subgraph(known, 2, edges, relabel_nodes=True, directed=True)
    model = GCN(x.shape[1], 32, num_layers=2, out_channels=10, normalize=False)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02, weight_decay=5e-3)
    for _ in range(50):
        optimizer.zero_grad()
        logits = model(data.x[nodes], near, weights[kept])[place]
        torch.nn.functional.cross_entropy(logits, y[known]).backward()
        optimizer.step()
    with torch.no_grad():
        right = model(data.x, edges, weights).argmax(1) == y
    return right[len(train) :].float().mean().item()


for name, edges, weights in (
    ("without the graph", torch.arange(len(x)).repeat(2, 1), torch.ones(len(x))),
    ("with the graph", data.edge_index, data.edge_weight),
):
    scores = [accuracy(edges, weights, seed) for seed in range(5)]
    print(f"{name}: {np.mean(scores):.1%} ({', '.join(f'{score:.1%}' for score in scores)})")
