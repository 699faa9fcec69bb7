"""For each staged row: its ID, the hash of its values, and the record that it came from.

Each reading task writes one ledger, as an Arrow stream, and the later steps read them in order.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from graphbuild.sources.ids import BINARY, INTEGER, is_utf8, to_arrow, to_numpy
from graphbuild.sources.rules import Rows

PAGE_BYTES = 1 << 20
_NUMBERS = [("hash", pa.uint64()), ("source", pa.int32()), ("record", pa.int64())]


def open_without_truncating(path: Path) -> BinaryIO:
    """A task that runs twice writes the same bytes, and must never take them away in between."""
    return open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb")


class LedgerWriter:
    def __init__(self, file: BinaryIO, integer_ids: bool) -> None:
        self.binary = False  # Whether an ID was given as binary, or is not UTF-8.
        self._schema = pa.schema([("id", INTEGER if integer_ids else BINARY), *_NUMBERS])
        self._stream = pa.ipc.new_stream(file, self._schema)
        self._held: list[tuple[pa.Array, np.ndarray, int, np.ndarray]] = []
        self._held_bytes = 0

    def add(self, source: int, rows: Rows) -> None:
        self.binary |= rows.ids.type == BINARY
        self._held.append((rows.ids.view(self._schema[0].type), rows.hashes, source, rows.records))
        self._held_bytes += rows.ids.get_total_buffer_size() + 20 * len(rows.records) + 1024
        if self._held_bytes >= PAGE_BYTES:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._stream.close()

    def _flush(self) -> None:
        if not self._held:
            return
        id_arrays, hashes, sources, records = zip(*self._held, strict=True)
        self._held, self._held_bytes = [], 0
        ids = pa.concat_arrays(id_arrays)
        self.binary = self.binary or (ids.type == BINARY and not is_utf8(ids))
        owners = np.repeat(np.array(sources, np.int32), list(map(len, records)))
        numbers = map(to_arrow, (np.concatenate(hashes), owners, np.concatenate(records)))
        self._stream.write_batch(pa.RecordBatch.from_arrays([ids, *numbers], schema=self._schema))


class Page(NamedTuple):
    start: int  # Counts the rows of this side, duplicates included.
    ids: pa.Array
    hashes: np.ndarray
    sources: np.ndarray
    records: np.ndarray


@dataclass(frozen=True)
class Ledger:
    """The rows of one side."""

    paths: list[Path]
    count: int
    id_type: pa.DataType
    names: list[str]  # Of the sources.
    id_starts: np.ndarray  # For each source whose rows are numbered, its first ID; else 0.

    def pages(self) -> Iterator[Page]:
        start, shifted = 0, self.id_type == INTEGER and self.id_starts.any()
        for path in self.paths:
            with pa.OSFile(str(path)) as file:
                for page in pa.ipc.open_stream(file):
                    ids, *numbers = page.columns
                    hashes, sources, records = map(to_numpy, numbers)
                    if shifted:
                        ids = to_arrow(to_numpy(ids) + self.id_starts[sources])
                    yield Page(start, ids, hashes, sources, records)
                    start += len(ids)
