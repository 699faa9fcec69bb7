"""A graph's IDs: those of some nodes, or all as the bytes that a TSV or an Example would hold."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from graphbuild.export.node_table import column, numbered
from graphbuild.graph.decoding import BATCH_NODES, joined, read_batches
from graphbuild.native import _export
from graphbuild.sources.records.ids import Kind
from graphbuild.sources.tables.columns import ids_of
from graphbuild.storage.checksums import StoredFile


def names_bytes(nodes: StoredFile, count: int) -> int:
    """The most memory that `all_names` takes. An integer's digits take 12 bytes more than it."""
    return nodes.bytes + (12 + 8) * count


def all_names(nodes: StoredFile, count: int) -> _export.Names:
    names = _export.Names()
    names.reserve(count)
    return names_of(ids_in(nodes), names)


def ids_in(nodes: StoredFile) -> Iterator[pa.Array]:
    return (batch["id"] for batch in read_batches(nodes, BATCH_NODES, ["id"]))


def ids_at(file: StoredFile, nodes: np.ndarray) -> pa.Array:
    """The IDs of these ascending nodes. No other ID is held for long."""
    found = []
    for start, ids in numbered(ids_in(file)):
        first, last = nodes.searchsorted(np.array([start, start + len(ids)], nodes.dtype))
        found.append(ids.take(column(nodes[first:last] - start)))
    return joined(pa.chunked_array(found))


def names_of(batches: Iterable[pa.Array], names: _export.Names | None = None) -> _export.Names:
    names = _export.Names() if names is None else names
    for ids in map(ids_of, filter(len, batches)):
        if ids.kind == Kind.INTEGER:
            names.append_integers(ids.integers)
        else:
            names.append_strings(ids.data, ids.offsets)
    return names


def shown(name: bytes) -> str:
    """An ID for a message."""
    try:
        return repr(name.decode()[:80])
    except UnicodeDecodeError:
        return repr(name[:80])
