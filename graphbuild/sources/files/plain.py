"""Local files that native code stages alone: uncompressed TFRecords, and float32 .npy files.

A shard takes less time to decode than Python takes to open it and judge its batch, and Python runs
on one thread at a time. So each call here covers many files.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from graphbuild.native import _io
from graphbuild.sources.files.file import File
from graphbuild.sources.records.batch import Plain, Span
from graphbuild.sources.records.ids import Ids, Kind
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.rules import Rows, Schema

RECORD_COPIES = 3  # While a buffer grows to hold a record.

Stretch = tuple[str, int, int, int]  # A path, a start, a stop and the file's size.
Counted = tuple[int, int, int]  # The start, stop and number of the records that begin in a stretch.


class Target(NamedTuple):
    """Where `copy` writes: at most `room` rows of a float32 matrix, from row `first`."""

    file: _io.SharedFile
    first: int
    room: int


def stretches(file: File, step: int) -> list[Stretch]:
    """Pieces of the file that `count` can take in any order."""
    if file.remote:
        return []
    path, size = file.path, file.size
    if size <= step:
        return [(path, 0, size, size)]
    return [(path, at, min(at + step, size), size) for at in range(0, size, step)]


def count(some: list[Stretch]) -> list[Counted]:
    """Counts the records of each stretch. It wraps native code, which Dask could not pickle."""
    return _io.count_records(some)


def spans(file: File, counted: Iterable[Counted], step: int) -> list[Span]:
    """A span for each counted stretch; none if the file is not an uncompressed TFRecord."""
    found: list[Span] = []
    reached = first = 0
    for start, stop, records in counted:
        # Bytes inside a record may pass for a header. Only a walk from the file's start is sure.
        if records and start == reached:
            span = Span(stop - start, records, start, stop, first, Plain.EXAMPLES, start)
            if span.size > 2 * step:  # Its last record is very large, and is held whole.
                span = span._replace(memory=RECORD_COPIES * span.size)
            found.append(span)
            reached, first = stop, first + records
    if 0 < reached < file.size:
        found.append(Span(file.size - reached, None, reached, file.size, first))
    return found


def copy(
    files: Sequence[File], spans: Sequence[Span], schema: Schema, options: ReadOptions, to: Target
) -> tuple[Rows, list[int]]:
    """Stages the leading spans, up to one that may hold a bad record. Returns rows and counts.

    The spans all hold Examples, or all hold rows of one file.
    """
    ranges = [(f.path, span.at, span.at + span.size) for f, span in zip(files, spans, strict=True)]
    examples = None
    if spans[0].plain == Plain.EXAMPLES:
        examples = *options.features, bool(schema.integer_ids)
    elif not schema.integer_ids or spans[0].size != 4 * schema.dim * (spans[0].records or 0):
        ranges = []
    counts, hashes, offsets, data = _io.copy(ranges, examples, to.file, schema.dim, *to[1:])
    lengths = np.array(counts, np.int64)
    shifts = np.array([span.first for span in spans[: len(counts)]], np.int64)
    records = np.arange(len(hashes)) + (shifts - lengths.cumsum() + lengths).repeat(lengths)
    kind = Kind.INTEGER if schema.integer_ids else Kind.TEXT
    ids = Ids(kind, offsets, data) if examples else Ids.of_integers(records)
    return Rows(records, ids, hashes), counts
