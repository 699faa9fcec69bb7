"""Hands IDs to the native code, as the bytes that a TSV or an Example would hold."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from graphbuild.graph.decoding import BATCH_NODES, read_batches
from graphbuild.native import _export
from graphbuild.storage.checksums import StoredFile


def names_bytes(nodes: StoredFile, count: int) -> int:
    """No less than `all_names` holds. An integer's digits outgrow its 8 stored bytes by 12."""
    return nodes.bytes + (12 + 8) * count


def all_names(nodes: StoredFile, count: int) -> _export.Names:
    names = _export.Names()
    names.reserve(count)
    return names_of(ids_in(nodes), names)


def ids_in(nodes: StoredFile) -> Iterator[pa.Array]:
    return (batch["id"] for batch in read_batches(nodes, BATCH_NODES, ["id"]))


def names_of(batches: Iterable[pa.Array], names: _export.Names | None = None) -> _export.Names:
    names = _export.Names() if names is None else names
    for ids in batches:
        if len(ids) == 0:
            continue
        buffers = ids.buffers()
        if pa.types.is_int64(ids.type):
            names.append_integers(np.frombuffer(buffers[1], np.int64, len(ids), 8 * ids.offset))
        else:
            large = pa.types.is_large_string(ids.type) or pa.types.is_large_binary(ids.type)
            width = np.int64 if large else np.int32
            offsets = np.frombuffer(buffers[1], width, ids.offset + len(ids) + 1)
            text = np.frombuffer(buffers[2] or b"", np.uint8)
            names.append_strings(text, offsets[ids.offset :].astype(np.int64))
    return names


def shown(name: bytes) -> str:
    """An ID for a message."""
    try:
        return repr(name.decode()[:80])
    except UnicodeDecodeError:
        return repr(name[:80])
