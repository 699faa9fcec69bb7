"""Faiss index files. Faiss loads an index whole, and gives its vectors back in batches."""

from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np

from graphbuild.errors import InputError, raise_if_exhausted
from graphbuild.sources.records.batch import Batch, Batches, Span, batch_rows
from graphbuild.sources.records.faults import damage
from graphbuild.sources.records.ids import Ids
from graphbuild.sources.records.libraries import library
from graphbuild.sources.records.options import ReadOptions

GROWTH = 2  # A loaded index, with its map from IDs to rows, takes this many times its file's size.


def spans(name: str, stream: BinaryIO, span_bytes: int, options: ReadOptions) -> list[Span]:
    size = stream.seek(0, 2)
    return [Span(size, memory=GROWTH * size)]


def read(name: str, stream: BinaryIO, span: Span, options: ReadOptions) -> Batches:
    faiss = library("faiss", name)
    stream.seek(0)
    binary = stream.read(2) == b"IB"
    stream.seek(0)
    load = faiss.read_index_binary if binary else faiss.read_index
    try:
        index = load(faiss.PyCallbackIOReader(stream.read))
        ids, take = _contents(name, faiss, index, binary)
        step = batch_rows(options.tuning, index.d)
        for start in range(0, index.ntotal, step):
            rows = take(start, min(step, index.ntotal - start))
            if binary and options.dtype != "bits":
                rows = np.unpackbits(rows, axis=1).astype(np.float32) * 2 - 1
            elif not binary and options.metric is None:
                _check_cosine(name, index.metric_type, rows, faiss)
            some = None if ids is None else Ids.of_integers(ids[start : start + step])
            batch = Batch.of_matrix(start, some, rows)
            batch.progress = (start + len(batch)) / index.ntotal
            yield batch
    except RuntimeError as error:
        raise_if_exhausted(error)
        reason = damage(RuntimeError(str(error).rpartition("Error: ")[2]))
        raise InputError(
            f"{name}: Faiss cannot read its vectors ({reason}). Copy it again, or give the "
            "vectors that the index was built from."
        ) from None


def _check_cosine(name: str, metric: int, rows: np.ndarray, faiss: Any) -> None:
    """Refuses an index that the default metric would rank differently. Unit rows rank alike."""
    own = {faiss.METRIC_L2: "euclidean", faiss.METRIC_INNER_PRODUCT: "dot"}.get(metric)
    if own is None or (abs(np.linalg.norm(rows, axis=1) - 1) > 1e-3).any():
        remedy = f"Give --metric {own} to search as it does, or" if own else "Give"
        raise InputError(
            f"{name}: the index has another metric than the default, the cosine. "
            f"{remedy} --metric cosine."
        )


def _contents(
    name: str, faiss: Any, index: Any, binary: bool
) -> tuple[np.ndarray | None, Callable[[int, int], np.ndarray]]:
    """The index's IDs, if it has any, and a function from (start, count) to those rows."""
    downcast, ids = faiss.downcast_IndexBinary if binary else faiss.downcast_index, None
    if hasattr(index, "id_map"):
        ids, index = faiss.vector_to_array(index.id_map), downcast(index.index)
    for part in ("refine_index", "storage"):  # Where a refined index and a graph keep vectors.
        index = downcast(getattr(index, part)) if hasattr(index, part) else index
    if not isinstance(index, faiss.IndexFlat | faiss.IndexIVFFlat | faiss.IndexBinaryFlat):
        raise InputError(
            f"{name}: an {type(index).__name__} does not keep its vectors as they were given. "
            "Give the vectors that it was built from, or save index.reconstruct_n() as .npy."
        )
    if not isinstance(index, faiss.IndexIVFFlat):
        return ids, index.reconstruct_n
    from faiss.contrib.inspect_tools import get_invlist

    keys = np.concatenate([get_invlist(index.invlists, at)[0] for at in range(index.nlist)])
    keys.sort()
    if (keys[1:] == keys[:-1]).any():
        raise InputError(f"{name}: two of its vectors have one ID. Give each its own.")
    index.set_direct_map_type(faiss.DirectMap.Hashtable)
    if ids is None and not np.array_equal(keys, np.arange(len(keys))):
        ids = keys
    return ids, lambda start, count: index.reconstruct_batch(keys[start : start + count])
