"""Writes nodes.parquet from the ledgers, and on the same pass digests the input."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from graphbuild import _io
from graphbuild.edges import node_dtype
from graphbuild.progress import Progress
from graphbuild.sources.ids import BINARY, INTEGER, TEXT, as_strings, select, to_arrow
from graphbuild.vectors.ledger import Ledger

ROW_GROUP_BYTES = 8 << 20


class Side(NamedTuple):
    ledger: Ledger
    dropped: np.ndarray | None  # A mask of the duplicates.

    @property
    def count(self) -> int:
        return self.ledger.count - (0 if self.dropped is None else int(self.dropped.sum()))


def write_nodes(path: Path, sides: Sequence[Side], dim: int) -> tuple[np.ndarray, str]:
    """Returns the all-zero rows and the digest."""
    counts = [side.count for side in sides]
    numbers, id_type = node_dtype(sum(counts)), _id_type(sides)
    fields = [("node", pa.from_numpy_dtype(numbers)), ("id", id_type), ("side", pa.int8())]
    schema = pa.schema(fields[: 1 + len(sides)])
    digest = hashlib.blake2b(repr((counts, dim, id_type == INTEGER)).encode(), digest_size=16)
    zero, start = [np.empty(0, np.int64)], 0
    group: list[pa.RecordBatch] = []
    with (
        Progress("Writing nodes", sum(counts), "rows") as progress,
        # Without Arrow's own schema in the file, large_string reads back as string.
        pq.ParquetWriter(
            path,
            schema,
            store_schema=False,
            use_dictionary=["side"],
            column_encoding={"node": "DELTA_BINARY_PACKED"},
            write_statistics=["node", "side"],
        ) as writer,
    ):
        for side, ids, hashes in _kept(sides):
            digest.update(np.stack([_io.hash_ids(*as_strings(ids)), hashes], axis=1).data)
            zero.append(start + np.flatnonzero(hashes == _io.ZERO_ROW))
            columns = [
                to_arrow(np.arange(start, start + len(ids), dtype=numbers)),
                _converted(ids, id_type),
                to_arrow(np.full(len(ids), side, np.int8)),
            ]
            group.append(pa.RecordBatch.from_arrays(columns[: len(schema)], schema=schema))
            if sum(batch.nbytes for batch in group) >= ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group = []
            start += len(ids)
            progress.advance(len(ids))
        if group:
            writer.write_table(pa.Table.from_batches(group))
    return np.concatenate(zero), digest.hexdigest()


def _id_type(sides: Sequence[Side]) -> pa.DataType:
    """The narrowest that holds the IDs of both sides."""
    given = [side.ledger.id_type for side in sides if side.ledger.count]
    return next((kind for kind in (BINARY, TEXT, INTEGER) if kind in given), TEXT)


def _converted(ids: pa.Array, id_type: pa.DataType) -> pa.Array:
    return (ids.cast(TEXT) if ids.type == INTEGER != id_type else ids).view(id_type)


def _kept(sides: Sequence[Side]) -> Iterator[tuple[int, pa.Array, np.ndarray]]:
    for side, (ledger, dropped) in enumerate(sides):
        for page in ledger.pages():
            if dropped is None:
                yield side, page.ids, page.hashes
            elif (keep := ~dropped[page.start : page.start + len(page.ids)]).any():
                yield side, select(page.ids, keep), page.hashes[keep]
