"""Stages a few rows with no file, under the same rules as `stage`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from graphbuild.metrics.base import Metric
from graphbuild.native import _io
from graphbuild.sources.records.batch import Source
from graphbuild.sources.records.ids import Ids, Kind
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.rules import Skipped, find_schema, screen
from graphbuild.sources.records.sparse import ENTRY, SparseRows
from graphbuild.sources.tables.choice import with_columns
from graphbuild.sources.tables.totals import is_label
from graphbuild.staging import sparse_rows
from graphbuild.vectors.stack import Stack
from graphbuild.vectors.staged import Vectors


class HeldRows(NamedTuple):
    """A copy of one set or two, the second after the first."""

    rows: np.ndarray | SparseRows
    dim: int
    ids: list[Ids]  # Of each set.
    zero: np.ndarray  # A mask.

    @property
    def nbytes(self) -> int:
        return (self.rows if isinstance(self.rows, np.ndarray) else self.rows.entries).nbytes

    def vectors(self, metric: Metric) -> Vectors:
        zero = np.flatnonzero(self.zero & (not metric.scores_zero))
        return vectors_of(
            self.rows, self.dim, zero, len(self.ids[0]) if len(self.ids) > 1 else None
        )

    def inputs(self) -> list[tuple[Any, Any]]:
        """Each set as a pair (ids, vectors), from which `stage` would make the same nodes."""
        rows, middle = self.rows, len(self.ids[0])
        matrix = rows if isinstance(rows, np.ndarray) else _to_scipy(rows, self.dim)
        sets = matrix[:middle], matrix[middle:]
        return [(ids.to_arrow(), own) for ids, own in zip(self.ids, sets, strict=False)]


def stage_in_memory(
    sets: Sequence[Source], options: ReadOptions, most_bytes: float
) -> HeldRows | None:
    """None if the rows would take more than `most_bytes`, or need more than a check of each record.

    A repeated ID needs more, as do sets of two dimensions and sparse rows that are not SciPy's.
    """
    if options.ids is not None or options.on_bad_record != "error":
        return None
    sources = [source for (source,) in with_columns([[own] for own in sets], options)]
    spans = [source.spans(options) for source in sources]
    if not all(spans) or sum(span.size for own in spans for span in own) > most_bytes:
        return None
    schemas = [find_schema([source], options) for source in sources]
    dim, is_sparse = schemas[0].dim, schemas[0].sparse
    if any((schema.dim, schema.sparse) != (dim, is_sparse) for schema in schemas):
        return None
    if is_sparse and not all(hasattr(getattr(own, "rows", None), "nnz") for own in sources):
        return None
    count = sum(span.records or 0 for own in spans for span in own)
    if not is_sparse and 4 * dim * count > most_bytes:  # They may be widened, or filled in.
        return None
    options, every, named = replace(options, sparse=is_sparse), [], []
    for given, source, schema, own in zip(sets, sources, schemas, spans, strict=True):
        batches = (batch for span in own for batch in source.read(span, options))
        found = [screen(source.name, batch, schema, options, Skipped()) for batch in batches]
        if not (ids := _plain_ids(given, [rows.ids for rows, _ in found])):
            return None
        every += found
        named.append(ids)
    zero = np.concatenate([rows.hashes for rows, _ in every]) == _io.ZERO_ROW
    return HeldRows(joined_rows([values for _, values in every]), dim, named, zero)


def vectors_of(
    rows: np.ndarray | SparseRows, dim: int, zero: np.ndarray, side_start: int | None
) -> Vectors:
    """Of checked rows, which are not copied."""
    table = (
        Stack.of_array(rows) if isinstance(rows, np.ndarray) else sparse_rows.in_memory(rows, dim)
    )
    return replace(Vectors.unnamed(table, zero), side_start=side_start)


def joined_rows(parts: Sequence[Any]) -> np.ndarray | SparseRows:
    """A copy of some matrices, or of some `SparseRows`, one after another."""
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    counts = np.concatenate([[0], *(np.diff(part.starts) for part in parts)])
    entries = np.concatenate([part.entries.view(np.uint8) for part in parts])  # Faster as bytes.
    return SparseRows(counts.cumsum(), entries.view(ENTRY))


def _plain_ids(source: Source, parts: list[Ids]) -> Ids | None:
    """A copy of one set's IDs, if they are distinct and of one kind, and name no row of totals."""
    if len({ids.kind for ids in parts}) != 1:
        return None
    ids = Ids.join(parts)
    texts = source.last_texts(ReadOptions()) if hasattr(source, "last_texts") else ()
    if any(map(is_label, [ids[len(ids) - 1], *texts])):
        return None
    if ids.kind == Kind.TEXT and not ids.is_utf8():
        return None
    if len(ids) > 1 and not np.diff(np.sort(_io.hash_ids(ids.offsets, ids.data))).all():
        return None
    return Ids(ids.kind, ids.offsets.copy(), ids.data.copy())


def _to_scipy(rows: SparseRows, columns: int) -> Any:
    from scipy.sparse import csr_array

    values, places = rows.entries["value"].copy(), rows.entries["column"].astype(np.int64)
    return csr_array((values, places, rows.starts), shape=(len(rows), columns))
