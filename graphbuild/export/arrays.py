"""The array layouts of a sorted adjacency matrix: CSR, PyTorch Geometric's and GraphBolt's.

Each writer returns the sizes of its files.
"""

from pathlib import Path

import numpy as np

from graphbuild.export.adjacency import Adjacency, Band
from graphbuild.export.npy_file import NpyFile, sizes_of

GRAPHBOLT_METADATA = """\
dataset_name: graphbuild
graph:
  nodes:
  - num: {nodes}
  edges:
  - format: numpy
    path: edges.npy
  feature_data:
  - domain: edge
    name: weight
    format: numpy
    path: weight.npy
feature_data:
- domain: edge
  name: weight
  format: numpy
  in_memory: false
  path: weight.npy
"""
GRAPHBOLT_FEATURES = """\
- domain: node
  name: feat
  format: numpy
  in_memory: false
  path: feat.npy
"""


def write_csr(matrix: Adjacency, folder: Path, scratch: Path) -> dict[Path, int]:
    entries = int(matrix.indptr[-1])
    indptr = NpyFile(folder / "indptr.npy", np.int64, matrix.indptr.shape)
    indptr.write(0, matrix.indptr)
    indices = NpyFile(folder / "indices.npy", np.int32, (entries,))
    weights = NpyFile(folder / "weights.npy", np.float32, (entries,))

    def write(band: Band) -> None:
        indices.write(band.start, band.columns)
        weights.write(band.start, band.weights)

    matrix.sort(scratch, write)
    return sizes_of(indptr, indices, weights)


def write_pyg(matrix: Adjacency, folder: Path, scratch: Path) -> dict[Path, int]:
    """Sorted by (source, target), which is what PyG calls coalesced."""
    entries = int(matrix.indptr[-1])
    index = NpyFile(folder / "edge_index.npy", np.int64, (2, entries))
    weights = NpyFile(folder / "edge_weight.npy", np.float32, (entries,))

    def write(band: Band) -> None:
        index.write(band.start, band.rows())
        index.write(entries + band.start, band.columns)
        weights.write(band.start, band.weights)

    matrix.sort(scratch, write)
    return sizes_of(index, weights)


def write_graphbolt(matrix: Adjacency, folder: Path, scratch: Path) -> dict[Path, int]:
    """Sorted by (target, source): GraphBolt puts the edges in that order but not their weights."""
    entries = int(matrix.indptr[-1])
    edges = NpyFile(folder / "edges.npy", np.int32 if entries < 2**31 else np.int64, (2, entries))
    weights = NpyFile(folder / "weight.npy", np.float32, (entries,))

    def write(band: Band) -> None:
        edges.write(band.start, band.columns)
        edges.write(entries + band.start, band.rows())
        weights.write(band.start, band.weights)

    matrix.sort(scratch, write)
    metadata = GRAPHBOLT_METADATA.format(nodes=len(matrix.indptr) - 1)
    if (folder / "feat.npy").exists():
        metadata += GRAPHBOLT_FEATURES
    path = folder / "metadata.yaml"
    return sizes_of(edges, weights) | {path: path.write_bytes(metadata.encode())}
