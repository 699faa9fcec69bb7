"""Loads a GraphBolt export with the real DGL, samples it, and checks each weight against its edge.

    graphbuild export GRAPH --format graphbolt --inputs VECTORS.npy -o DATASET
    micromamba create -p ./dgl -c conda-forge python=3.10 dgl=2.2.1 'pytorch=2.3.1=cpu*' \\
        'torchdata<0.10' pandas pyarrow pydantic pyyaml
    ./dgl/bin/python benchmarks/checks/graphbolt.py GRAPH DATASET VECTORS.npy

The truth is the graph's own Parquet. Nothing of graphbuild is imported.
"""

import argparse
from pathlib import Path

import dgl
import dgl.graphbolt as gb
import numpy as np
import pyarrow.parquet as pq
import torch


class Truth:
    def __init__(self, graph: Path, nodes: int) -> None:
        edges = pq.read_table(graph / "edges")
        src, dst, weight = (edges[name].to_numpy() for name in ("src", "dst", "weight"))
        keys = src.astype(np.int64) * nodes + dst
        order = np.argsort(keys)
        self.nodes, self.keys, self.weights = nodes, keys[order], weight[order]

    def check(self, what: str, ends: torch.Tensor, weights: torch.Tensor) -> None:
        low, high = np.sort(ends.numpy().astype(np.int64), axis=0)
        keys = low * self.nodes + high
        at = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        np.testing.assert_array_equal(self.keys[at], keys, f"{what}: no such edge")
        np.testing.assert_array_equal(
            weights, self.weights[at], f"{what}: wrong weight", strict=True
        )


def ends_of(indptr: torch.Tensor, sources: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return torch.stack([sources.long(), targets.long().repeat_interleave(indptr.diff().long())])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("graph", "dataset", "vectors"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    dataset = gb.OnDiskDataset(str(args.dataset), include_original_edge_id=True).load()
    graph, vectors = dataset.graph, np.load(args.vectors, mmap_mode="r")
    truth, nodes = Truth(args.graph, len(vectors)), torch.arange(len(vectors))

    counts = (graph.total_num_nodes, graph.total_num_edges)
    np.testing.assert_equal(counts, (len(vectors), 2 * len(truth.keys)))
    stored = ends_of(graph.csc_indptr, graph.indices, nodes)
    np.testing.assert_equal(len((stored[0] * len(nodes) + stored[1]).unique()), counts[1])
    truth.check("the weights that sampling uses", stored, graph.edge_attributes["weight"])

    seeds = gb.ItemSet(nodes.to(graph.indices.dtype), names="seeds")
    batches = (
        gb.ItemSampler(seeds, batch_size=1024, shuffle=True)
        .sample_neighbor(graph, [5, 5], prob_name="weight")
        .fetch_feature(dataset.feature, node_feature_keys=["feat"], edge_feature_keys=["weight"])
    )
    edges = rows = 0
    for batch in gb.DataLoader(batches):
        wanted = vectors[batch.input_nodes.numpy()].astype(np.float32)
        np.testing.assert_array_equal(batch.node_features["feat"], wanted, "wrong features")
        rows += len(wanted)
        for layer, features in zip(batch.sampled_subgraphs, batch.edge_features, strict=True):
            sources = layer.original_row_node_ids[layer.sampled_csc.indices.long()]
            ends = ends_of(layer.sampled_csc.indptr, sources, layer.original_column_node_ids)
            truth.check("sampled weights", ends, features["weight"].reshape(-1))
            edges += ends.shape[1]
    if not edges:
        raise SystemExit("No edge was sampled. Give a graph that has some.")
    print(
        f"DGL {dgl.__version__} loaded {counts[0]:,} nodes and {counts[1]:,} directed edges, and "
        f"sampled {edges:,} edges and {rows:,} feature rows. All equal the graph's."
    )


if __name__ == "__main__":
    main()
