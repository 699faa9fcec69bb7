"""Stages a few rows with no file, under the same rules as `stage`."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from graphbuild.native import _io
from graphbuild.sources.records.batch import Source
from graphbuild.sources.records.ids import Ids, Kind
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.rules import Skipped, find_schema, screen
from graphbuild.sources.tables.choice import with_columns
from graphbuild.sources.tables.totals import is_label


class HeldRows(NamedTuple):
    rows: np.ndarray  # A copy.
    ids: Ids
    zero: np.ndarray  # A mask.


def stage_in_memory(given: Source, options: ReadOptions) -> HeldRows | None:
    """None if there is more to do than to check each record, as with a repeated ID."""
    if options.ids is not None or options.on_bad_record != "error":
        return None
    ((source,),) = with_columns([[given]], options := replace(options, sparse=False))
    schema, spans = find_schema([source], options), source.spans(options)
    if schema.sparse:
        return None
    batches = (batch for span in spans for batch in source.read(span, options))
    found = [screen(source.name, batch, schema, options, Skipped()) for batch in batches]
    if not found or len({rows.ids.kind for rows, _ in found}) > 1:
        return None
    ids = Ids.join([rows.ids for rows, _ in found])
    texts = given.last_texts(ReadOptions()) if hasattr(given, "last_texts") else ()
    if any(map(is_label, [ids[len(ids) - 1], *texts])):
        return None
    if ids.kind == Kind.TEXT and not ids.is_utf8():
        return None
    if len(ids) > 1 and not np.diff(np.sort(_io.hash_ids(ids.offsets, ids.data))).all():
        return None
    hashes = np.concatenate([rows.hashes for rows, _ in found])
    own = Ids(ids.kind, ids.offsets.copy(), ids.data.copy())
    return HeldRows(np.concatenate([values for _, values in found]), own, hashes == _io.ZERO_ROW)
