"""A 128-bit fingerprint of each row, by which a later update knows the unchanged rows."""

from functools import partial

import numpy as np

from graphbuild.execute.cancel import heartbeat
from graphbuild.execute.protocol import Executor
from graphbuild.graph.manifest import FINGERPRINTS
from graphbuild.native import _io
from graphbuild.storage.checksums import RESUME, StoredFile
from graphbuild.storage.folder import LocalFolder, checksum
from graphbuild.vectors.labels import Labels
from graphbuild.vectors.table import Table

TASK_BYTES = 16 << 20
BLOCK_BYTES = 1 << 19  # A block this small is hashed while it is still in the CPU's cache.


def write_fingerprints(rows: Table, executor: Executor, labels: Labels | None = None) -> StoredFile:
    """Writes the fingerprints to a file beside the rows, as two little-endian uint64 each."""
    prints = Table.create(rows.path.with_name(FINGERPRINTS), "<u8", rows.count, 2)
    spans = list(rows.spans(min(TASK_BYTES, rows.row_bytes << 18)))
    executor.map(partial(_write, rows, prints), spans)
    return finished(prints, labels)


def finished(prints: Table, labels: Labels | None) -> StoredFile:
    if labels:
        labels.add_to(prints)
    with open(prints.path, "rb") as file:
        return StoredFile(LocalFolder(prints.path.parent), FINGERPRINTS, *checksum(file), RESUME)


def _write(rows: Table, prints: Table, span: tuple[int, int]) -> None:
    step = max(1, BLOCK_BYTES // rows.row_bytes)
    blocks = (rows.read(at, min(at + step, span[1])) for at in range(*span, step))
    found = blocks if rows.sparse else map(_io.fingerprint_rows, blocks)
    prints.write(span[0], np.concatenate(list(found)))
    heartbeat()
