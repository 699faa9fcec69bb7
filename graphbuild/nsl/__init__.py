"""A drop-in for `neural_structured_learning.tools`. docs/nsl.md lists every difference."""

from graphbuild.config import GraphBuilderConfig
from graphbuild.export.tf_data import read_packed
from graphbuild.nsl.dicts import add_edge, add_undirected_edges, read_tsv_graph, write_tsv_graph
from graphbuild.nsl.tools import build_graph, build_graph_from_config, pack_nbrs

__all__ = [
    "GraphBuilderConfig",
    "add_edge",
    "add_undirected_edges",
    "build_graph",
    "build_graph_from_config",
    "pack_nbrs",
    "read_packed",
    "read_tsv_graph",
    "write_tsv_graph",
]
