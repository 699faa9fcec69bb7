"""Writes a sorted adjacency matrix as arrays: CSR, PyTorch Geometric's or GraphBolt's.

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
    paths = folder / "edge_index.npy", folder / "edge_weight.npy"
    return _write_pairs(matrix, *paths, np.int64, 0, scratch)


def write_graphbolt(matrix: Adjacency, folder: Path, scratch: Path) -> dict[Path, int]:
    """Sorted by (target, source): GraphBolt puts the edges in that order but not their weights."""
    dtype = np.int32 if matrix.indptr[-1] < 2**31 else np.int64
    sizes = _write_pairs(matrix, folder / "edges.npy", folder / "weight.npy", dtype, 1, scratch)
    metadata = GRAPHBOLT_METADATA.format(nodes=len(matrix.indptr) - 1)
    if (folder / "feat.npy").exists():
        metadata += GRAPHBOLT_FEATURES
    path = folder / "metadata.yaml"
    return sizes | {path: path.write_bytes(metadata.encode())}


def _write_pairs(
    matrix: Adjacency, ends: Path, weight: Path, dtype: type, major: int, scratch: Path
) -> dict[Path, int]:
    """Writes `ends` as a (2, entries) array that is sorted by its row number `major`."""
    entries = int(matrix.indptr[-1])
    index, weights = NpyFile(ends, dtype, (2, entries)), NpyFile(weight, np.float32, (entries,))

    def write(band: Band) -> None:
        index.write(major * entries + band.start, band.rows())
        index.write((1 - major) * entries + band.start, band.columns)
        weights.write(band.start, band.weights)

    matrix.sort(scratch, write)
    return sizes_of(index, weights)
