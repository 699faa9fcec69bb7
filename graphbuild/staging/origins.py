"""The range of nodes that each input gave, and a check that no input ends in a row of totals."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from graphbuild.errors import InputError
from graphbuild.sources.files.file import File
from graphbuild.sources.memory.frames import Frame
from graphbuild.sources.records.batch import Source
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.tables.totals import ends_in_total, is_label
from graphbuild.staging.nodes import Side
from graphbuild.staging.pieces import Piece
from graphbuild.vectors.staged import Origin
from graphbuild.vectors.table import Table


def origins(inputs: Sequence[Sequence[Source]], sides: Sequence[Side]) -> tuple[Origin, ...]:
    found, first = [], 0
    for sources, side in zip(inputs, sides, strict=True):
        counts = np.zeros(len(sources), np.int64)
        for page in side.id_pages.pages:
            np.add.at(counts, page.sources, page.runs)
        if side.dropped is not None:
            owners = np.searchsorted(np.cumsum(counts), np.flatnonzero(side.dropped), "right")
            counts -= np.bincount(owners, minlength=len(counts))
        for source, count in zip(sources, counts.tolist(), strict=True):
            name = os.path.basename(source.name) if isinstance(source, File) else None
            found.append(Origin(name, first, count))
            first += count
    return tuple(found)


def write_records(side: Side, path: Path) -> Table:
    """The source and the record of each node of one set."""
    table, count = Table.create(path, np.int64, side.count, 2), 0
    for rows, sources, records in side.id_pages.records():
        both = np.column_stack([sources, records])
        table.write(count, kept := both if side.dropped is None else both[~side.dropped[rows]])
        count += len(kept)
    return table


def check_totals(
    inputs: Sequence[Sequence[Source]],
    pieces: list[list[Piece]],
    found: Sequence[Origin],
    rows: Table,
) -> None:
    """Refuses an input whose last row is named as a total, and is one. Text files drop theirs."""
    each = iter(found)
    for sources, own in zip(inputs, pieces, strict=True):
        named = {index: flag for piece in own for index, flag in piece.totals.items()}
        for index, (source, (_, first, count)) in enumerate(zip(sources, each, strict=False)):
            blocks = (rows.read(*span) for span in rows.spans(start=first, stop=first + count))
            texts = source.last_texts(ReadOptions()) if isinstance(source, Frame) else ()
            if (named.get(index) or any(map(is_label, texts))) and ends_in_total(blocks):
                raise InputError(
                    f"{source.name}: its last row is a Total or a mean of the others. Remove it."
                )
