"""A whole graph in memory, for Arrow, pandas, SciPy and PyTorch Geometric."""

import importlib
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from graphbuild.config import Settings
from graphbuild.errors import GraphBuildError, InputError
from graphbuild.execute import limits
from graphbuild.execute.budget import PROCESS_BYTES, Budget
from graphbuild.export.adjacency import Adjacency, Band, check_normalizable, count_entries
from graphbuild.export.features import Features
from graphbuild.export.scan import SCAN_BYTES, opened
from graphbuild.graph.decoding import BATCH_EDGES, read_batches
from graphbuild.graph.reader import StoredGraph, nodes_file, part_file, part_names, with_ids
from graphbuild.metrics import metric_of
from graphbuild.segments.inputs import with_stores
from graphbuild.segments.stores import Store
from graphbuild.staging.own_files import OwnFiles
from graphbuild.storage.scratch import scratch_folder
from graphbuild.tuning import Tuning
from graphbuild.units import human_bytes


def to_arrow(graph: StoredGraph, ids: bool) -> pa.Table:
    id_bytes = nodes_file(graph).bytes // max(1, graph.num_nodes) if ids else 4
    budget_beside(graph.num_edges * (2 * id_bytes + 4), "csr")
    # A graph with no edges has one empty part, whose one batch gives the table its columns.
    files = (part_file(graph, name) for name in part_names(graph))
    batches = (batch for file in files for batch in read_batches(file, BATCH_EDGES))
    return pa.Table.from_batches(with_ids(batches, graph) if ids else batches)


def to_pandas(arrow: Callable[[], pa.Table]) -> Any:
    library("pandas", "pandas")
    budget_beside((table := arrow()).nbytes, "csr")
    return table.to_pandas()


def check_mode(mode: str, metric: str) -> None:
    if mode not in ("weight", "distance"):
        raise InputError(f"mode is {mode!r}, but it must be weight or distance.")
    if mode == "distance" and metric == "dot":
        raise InputError(
            "An inner product has no distance. Leave out mode='distance', or build with the "
            "metric cosine or euclidean."
        )


def to_scipy(graph: Any, *, normalize: bool = False, mode: str = "weight") -> Any:
    """The `csr_array` of weights or distances, or with `normalize` D^-1/2 (A + I) D^-1/2."""
    sparse = library("scipy.sparse", "scipy")
    graph = opened(graph)
    metric = metric_of(graph.manifest)
    check_mode(mode, metric.name)
    if mode == "distance" and normalize:
        raise InputError("GCN normalisation applies to weights. Leave out it or mode='distance'.")
    if normalize:
        check_normalizable(graph)
    entries, nodes = count_entries(graph, normalize), graph.num_nodes
    # SciPy copies indices whose type is not that of `indptr`.
    index = np.dtype(np.int32 if entries < 2**31 else np.int64)
    budget = budget_beside(entries * (index.itemsize + 4), "csr")
    indices, weights = np.empty(entries, index), np.empty(entries, np.float32)

    def place(band: Band) -> None:
        span = slice(band.start, band.start + len(band.columns))
        indices[span], weights[span] = band.columns, band.weights

    matrix = Adjacency(graph, budget, normalize, Tuning())
    with scratch_folder() as scratch:
        matrix.sort(scratch, place)
    if mode == "distance" and not metric.is_distance:
        np.subtract(1, weights, out=weights)
    return sparse.csr_array((weights, indices, matrix.indptr.astype(index)), shape=(nodes, nodes))


def to_pyg(
    graph: Any, *, features: Any = None, normalize: bool = False, device: Any = "cpu"
) -> Any:
    """A `Data` with `edge_index`, `edge_weight` and, given `features`, `x`; all on `device`.

    `features` is an array or tensor with a row per node, or the paths of the build's inputs.
    """
    torch = library("torch", "torch torch_geometric")
    geometric = library("torch_geometric.data", "torch torch_geometric")
    graph, device = opened(graph), _device(torch, device)
    if normalize:
        check_normalizable(graph)
    entries = count_entries(graph, normalize)
    x = None if features is None else _features(torch, graph, features)
    size = 20 * entries + (0 if x is None else 4 * x.numel())
    if device.type == "cuda" and size > (free := _free_on_gpu(torch, device)):
        raise _too_large(size, free, f"on {device}", "graphbolt")
    budget = budget_beside(20 * entries, "pyg")
    index, weights = np.empty((2, entries), np.int64), np.empty(entries, np.float32)

    def place(band: Band) -> None:
        span = slice(band.start, band.start + len(band.columns))
        index[0, span], index[1, span], weights[span] = band.rows(), band.columns, band.weights

    with scratch_folder() as scratch:
        Adjacency(graph, budget, normalize, Tuning()).sort(scratch, place)
    return geometric.Data(
        x=None if x is None else x.to(device, torch.float32),
        edge_index=torch.from_numpy(index).to(device),
        edge_weight=torch.from_numpy(weights).to(device),
        num_nodes=graph.num_nodes,
    )


def _features(torch: Any, graph: StoredGraph, features: Any) -> Any:
    paths = features if isinstance(features, list | tuple) else [features]
    if all(isinstance(path, str | os.PathLike | Store) for path in with_stores(list(paths))):
        with scratch_folder() as scratch:
            rows = Features(graph, features, Settings(), OwnFiles()).read(
                scratch, budget_beside(0, "pyg")
            )
            budget_beside(rows.count * rows.row_bytes, "pyg")
            features = rows.read(0, rows.count)
    if not torch.is_tensor(features):
        features = np.asarray(features)
        if features.dtype != np.float32 or not features.flags.writeable:
            budget_beside(4 * features.size, "pyg")
        features = torch.from_numpy(np.require(features, np.float32, ["C", "W"]))
    if features.ndim != 2 or len(features) != graph.num_nodes:
        raise InputError(
            f"features has the shape {tuple(features.shape)}, but it must have a row for each of "
            f"the {graph.num_nodes:,} nodes, in the order of graph.nodes()."
        )
    return features


def _device(torch: Any, name: Any) -> Any:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, TypeError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(f"PyTorch cannot use the device {name!r}: {cause}.") from error


def _free_on_gpu(torch: Any, device: Any) -> int:
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return int(torch.cuda.mem_get_info(device)[0] + cached)


def budget_beside(size: int, format: str) -> Budget:
    """What is left for sorting beside a result of `size` bytes."""
    free = limits.available_memory()
    if size + PROCESS_BYTES + SCAN_BYTES > free:
        raise _too_large(size + PROCESS_BYTES + SCAN_BYTES, free, "in memory", format)
    return Budget(free - size, limits.default_threads())


def _too_large(size: int, free: int, where: str, format: str) -> GraphBuildError:
    return GraphBuildError(
        f"This graph needs {human_bytes(size)} {where}, and {human_bytes(free)} is free. "
        f"Write it to disk with `graphbuild export --format {format}` and map it from there, "
        "or build a smaller graph with max_neighbors."
    )


def library(module: str, packages: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise GraphBuildError(f"This needs {module}: pip install {packages}") from error
