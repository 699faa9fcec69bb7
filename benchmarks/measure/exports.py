"""The commands that read a stored graph, each with a check of its output against that graph."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq

from graphbuild import Graph


def _edges(graph: Graph) -> Iterator[list[np.ndarray]]:
    for batch in graph.edges():
        yield [batch[name].to_numpy() for name in ("src", "dst", "weight")]


def check_dedup(graph: Graph, output: Path) -> None:
    """A row is dropped exactly if an earlier kept row is linked to it."""
    kept = pq.read_table(output, columns=["keep"])["keep"].to_numpy()
    dropped = np.zeros(graph.num_nodes, bool)
    for src, dst, _ in _edges(graph):
        dropped[dst[kept[src]]] = True
    np.testing.assert_array_equal(dropped, ~kept)


def check_groups(graph: Graph, output: Path) -> None:
    group = pq.read_table(output, columns=["group"])["group"].to_numpy()
    np.testing.assert_equal(len(group), graph.num_nodes)
    for src, dst, _ in _edges(graph):
        np.testing.assert_array_equal(group[src], group[dst])


def check_csr(graph: Graph, output: Path) -> None:
    """The size is right, and a few edges of each batch are there in both directions."""
    indptr, indices, weights = (
        np.load(output / f"{name}.npy", mmap_mode="r") for name in ("indptr", "indices", "weights")
    )
    np.testing.assert_equal([indptr[-1], len(indices)], [2 * graph.num_edges] * 2)
    for batch in _edges(graph):
        for src, dst, weight in zip(*(column[::20_000] for column in batch), strict=True):
            for row, column in ((src, dst), (dst, src)):
                at = indptr[row] + np.searchsorted(indices[indptr[row] : indptr[row + 1]], column)
                np.testing.assert_equal((indices[at], weights[at]), (column, weight))


def check_tsv(graph: Graph, output: Path) -> None:
    with open(output, "rb") as file:
        lines = sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 22), b""))
    np.testing.assert_equal(lines, 2 * graph.num_edges)


class Exporter(NamedTuple):
    command: str
    check: Callable[[Graph, Path], None]


EXPORTS = {
    "dedup": Exporter("dedup", check_dedup),
    "groups": Exporter("groups", check_groups),
    "csr": Exporter("export --format csr", check_csr),
    "tsv": Exporter("export --format tsv", check_tsv),
}
