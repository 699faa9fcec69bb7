"""The rules that every record must meet, whatever its format."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from graphbuild.errors import InputError
from graphbuild.native import _io
from graphbuild.sources.records.batch import Batch, Source, narrowed
from graphbuild.sources.records.dtypes import decoded, narrow_type
from graphbuild.sources.records.faults import LOSSES, Fault, describe, tolerated
from graphbuild.sources.records.ids import Ids, Kind
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.sparse import SparseRows, suits_sparse

VOTERS = 100  # Under `skip`, so many records decide the schema.
_KINDS = {True: "an integer", False: "a string"}


@dataclass(frozen=True)
class Schema:
    """The dimension and ID type of one set. Each `origin` names the record that set the value."""

    dim: int = 0
    dim_origin: str = ""
    integer_ids: bool | None = False  # None if the first IDs may mix with either kind.
    id_origin: str = ""
    wide: bool = False  # Whether the first values are float64.
    came_sparse: bool = False  # Whether the first vectors were given as sparse ones,
    sparse: bool = False  # and whether all are to be held so.
    narrow: str | None = None  # The first values' type, if it is narrower than float32.


class Rows(NamedTuple):
    """The sound records of a batch."""

    records: np.ndarray
    ids: Ids
    hashes: np.ndarray


@dataclass
class Skipped:
    """The records that were dropped."""

    counts: Counter[Fault] = field(default_factory=Counter)
    examples: dict[Fault, str] = field(default_factory=dict)  # The first record with each fault.
    losses: dict[str, str] = field(default_factory=dict)  # Each damaged file's first damage.

    def add(self, other: "Skipped") -> None:
        self.counts += other.counts
        for fault, example in other.examples.items():
            self.examples.setdefault(fault, example)
        for name, loss in other.losses.items():
            self.losses.setdefault(name, loss)


def find_schema(sources: Sequence[Source], options: ReadOptions) -> Schema:
    """Returns the dimension and ID type, as the first record has them.

    Under `skip` they are the commonest among the first few, or one odd record at the start would
    have all the others dropped.
    """
    wanted = VOTERS if options.on_bad_record == "skip" else 1
    votes: list[tuple[int, bool | None]] = []
    schemas: dict[tuple[int, bool | None], Schema] = {}
    for source in sources:
        with closing(source.peek(options)) as batches:
            for batch in (decoded(raw, options) for raw in batches):
                _mark_unusable(batch)
                voters = np.flatnonzero(batch.faults == 0)[: wanted - len(votes)].tolist()
                _raise_first(source.name, batch, options, voters[0] if voters else None)
                for index in voters:
                    vote = dim, integer_ids = int(batch.lengths[index]), _has_integers(batch)
                    origin, wide = _place(source.name, batch, index), batch.values.itemsize == 8
                    sparse = bool(batch.sparse), _stays_sparse(batch, dim, options)
                    form = wide, *sparse, narrow_type(batch, options)
                    schemas.setdefault(vote, Schema(dim, origin, integer_ids, origin, *form))
                    votes.append(vote)
                if len(votes) == wanted:
                    break
        if len(votes) == wanted:
            break
    return schemas[Counter(votes).most_common(1)[0][0]] if votes else Schema()


def _stays_sparse(batch: Batch, dim: int, options: ReadOptions) -> bool:
    if not batch.sparse:
        return False
    return bool(options.sparse) or suits_sparse(dim, len(batch), len(batch.sparse.entries))


def screen(
    name: str, batch: Batch, schema: Schema, options: ReadOptions, skipped: Skipped
) -> tuple[Rows, Any]:
    """Returns the sound records, and their vectors as a matrix or as `SparseRows`.

    A bad record is dropped, or raises. The batch must have been read with the schema's `sparse`.
    """
    batch = decoded(batch, options)
    records = np.arange(batch.first, batch.first + len(batch), dtype=np.int64)
    ids = Ids.of_integers(records) if batch.ids is None else batch.ids
    _mark_unusable(batch)
    if {_has_integers(batch), schema.integer_ids} == {True, False}:
        this, that = _KINDS[not schema.integer_ids], _KINDS[bool(schema.integer_ids)]
        detail = f"{this}, but that of {schema.id_origin} is {that}"
        batch.mark(batch.faults == 0, Fault.OTHER_ID_KIND, detail)

    sized = batch.lengths == schema.dim
    if len(odd := batch.lengths[~sized & (batch.faults == 0)]):
        detail = f"{odd[0]} values, but that of {schema.dim_origin} has {schema.dim}"
        batch.mark(~sized, Fault.OTHER_DIMENSION, detail)
    values, hashes = _vectors(batch, sized, schema)
    if np.count_nonzero(not_finite := hashes == _io.NOT_FINITE_ROW):
        where = sized.copy()
        where[sized] = not_finite
        batch.mark(where, Fault.NOT_FINITE)

    if not np.count_nonzero(batch.faults):
        return Rows(records, ids, hashes), values
    _raise_first(name, batch, options)
    skipped.add(_tally(name, batch, options))
    sound = batch.faults == 0
    values = values.only(sound[sized]) if schema.sparse else values[sound[sized]]
    return Rows(records[sound], ids.select(sound), hashes[sound[sized]]), values


def _vectors(batch: Batch, sized: np.ndarray, schema: Schema) -> tuple[Any, np.ndarray]:
    """Those in the mask `sized`, which have the schema's dimension, and their hashes."""
    count, values = np.count_nonzero(sized), batch.values
    if schema.sparse:
        rows = batch.sparse or SparseRows.of_dense(values, batch.lengths)
        rows = rows if count == len(batch) else rows.only(sized)
        return rows, rows.hashes()
    if batch.sparse:  # It has a vector that is too long to be dense, and so is a bad record.
        rows, values = batch.sparse.only(sized), np.zeros((count, schema.dim))
        owners = np.arange(count).repeat(np.diff(rows.starts))
        values[owners, rows.entries["column"]] = rows.entries["value"]
        values = narrowed(values)
    elif count < len(batch):
        values = values[np.repeat(sized, batch.lengths)]
    values = values.reshape(count, schema.dim)
    return values, _io.hash_rows(values)


def _has_integers(batch: Batch) -> bool | None:
    ids = batch.ids
    return True if ids is None else None if ids.untyped else ids.kind == Kind.INTEGER or ids.digits


def _mark_unusable(batch: Batch) -> None:
    """Marks the records that are bad in themselves, whatever the schema is."""
    if np.count_nonzero(batch.lengths) < len(batch):
        batch.mark(batch.lengths == 0, Fault.EMPTY)
    if len(batch.values) > _io.MAX_DIMENSION and batch.lengths.max() > _io.MAX_DIMENSION:
        long = batch.lengths > _io.MAX_DIMENSION
        batch.mark(long, Fault.TOO_MANY_VALUES, str(batch.lengths[long][0]))
    ids = batch.ids
    if ids is not None and ids.nulls is not None:
        batch.mark(ids.nulls, Fault.NULL_ID)
    if ids is not None and len(ids.data) > _io.MAX_ID_BYTES:
        batch.mark(ids.lengths > _io.MAX_ID_BYTES, Fault.LONG_ID)


def _place(name: str, batch: Batch, index: int) -> str:
    return f"{name}, record {batch.first + index}"


def _raise_first(name: str, batch: Batch, options: ReadOptions, stop: int | None = None) -> None:
    stops = np.ones(256, bool)
    stops[[0, *tolerated(options)]] = False
    refused = np.flatnonzero(stops[batch.faults[:stop]])
    if len(refused):
        fault = Fault(batch.faults[refused[0]])
        cause, remedy = describe(fault, batch.details[fault], options)
        if options.on_bad_record == "error":
            remedy += ", or drop bad records with --on-bad-record skip"
        raise InputError(f"{_place(name, batch, int(refused[0]))}: {cause}. {remedy}.")


def _tally(name: str, batch: Batch, options: ReadOptions) -> Skipped:
    skipped = Skipped()
    codes, firsts, counts = np.unique(batch.faults, return_index=True, return_counts=True)
    for index, code, count in sorted(zip(firsts, codes, counts, strict=True)):
        if code:
            fault = Fault(code)
            cause, _ = describe(fault, batch.details[fault], options)
            skipped.counts[fault] = int(count)
            skipped.examples[fault] = example = f"{_place(name, batch, int(index))}: {cause}."
            if fault in LOSSES:
                skipped.losses.setdefault(name, f"{example} {LOSSES[fault]}")
    return skipped
