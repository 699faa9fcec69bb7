"""Hands IDs to the native code, as the bytes that a TSV or an Example would hold."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from graphbuild import _export
from graphbuild.export.allowance import Allowance
from graphbuild.graph.decoding import read_batches
from graphbuild.storage.folder import LocalFolder
from graphbuild.vectors.staged import Vectors

GROWTH = 2  # A native table is copied when it grows.


def names_of(batches: Iterable[pa.Array], allowance: Allowance | None = None) -> _export.Names:
    names = _export.Names()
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
        if allowance:
            allowance.less(GROWTH * names.nbytes)
    return names


def staged_ids(vectors: Vectors) -> Iterator[pa.Array]:
    path = vectors.nodes_path
    batches = read_batches(
        LocalFolder(path.parent), path.name, path.stat().st_size, 1 << 16, ["id"]
    )
    return (batch["id"] for batch in batches)


def shown(name: bytes) -> str:
    """An ID for a message."""
    try:
        return repr(name.decode()[:80])
    except UnicodeDecodeError:
        return repr(name[:80])
