"""Turns batches of edges into the bytes of one Parquet file.

The encoder is our own (csrc/graph), because Arrow's would take most of a dense build's time.
"""

import numpy as np

from graphbuild.graph.edges import Edges
from graphbuild.storage.folder import Write
from graphbuild.version import __version__


class Encoder:
    def __init__(self, write: Write, dtype: np.dtype, row_group_edges: int) -> None:
        from graphbuild.native import _graph

        self._write, self._row_group_edges = write, row_group_edges
        self._native = _graph.Encoder32() if dtype == np.int32 else _graph.Encoder64()
        self._buffer = np.empty(0, np.uint8)

    def add(self, edges: Edges) -> None:
        """Contiguous columns of the file's types, which become row groups of equal size."""
        count = len(edges.src)
        step = -(-count // -(-count // self._row_group_edges))
        if len(self._buffer) < self._native.bound(step):
            self._buffer = np.empty(self._native.bound(step), np.uint8)
        for start in range(0, count, step):
            src, dst, weight = (column[start : start + step] for column in edges)
            size = self._native.row_group(src, dst, weight, self._buffer)
            self._write(self._buffer[:size].data)

    def finish(self) -> None:
        self._write(self._native.footer(f"graphbuild version {__version__}"))
