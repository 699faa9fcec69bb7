"""The staged rows' final IDs: their own, row numbers or those of `--ids`, in one type per set."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from graphbuild.errors import InputError
from graphbuild.execute.protocol import Executor
from graphbuild.native._io import MAX_ID_BYTES
from graphbuild.sources.files.changes import unchanged
from graphbuild.sources.files.file import File
from graphbuild.sources.records.batch import Source
from graphbuild.sources.records.ids import Ids, Kind
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.rules import Rows
from graphbuild.sources.resolve import id_lists_of
from graphbuild.staging.id_pages import IdPageWriter, Page, with_ids
from graphbuild.staging.pieces import Piece, record_counts


def id_files(
    sides: Sequence[Sequence[Source]], options: ReadOptions
) -> tuple[list[Sequence[Source]], list[File]]:
    """Returns the sets without the files of `--ids`, which may share their folder, and those."""
    if options.ids is None:
        return list(sides), []
    files = id_lists_of(options)
    places = {_place(file) for file in files}
    return [[s for s in side if _place(s) not in places] or side for side in sides], files


def final_pages(
    sides: Sequence[Sequence[Source]],
    pieces: list[list[Piece]],
    given: list[File],
    options: ReadOptions,
    folder: Path,
    executor: Executor,
) -> list[list[Page]]:
    """Each side's pages of IDs. Rows without IDs are numbered on from one source to the next."""
    counts = [_unnamed_records(len(side), own) for side, own in zip(sides, pieces, strict=True)]
    pages = [[page for piece in own for page in piece.pages] for own in pieces]
    firsts = [np.where(own > 0, np.cumsum(own) - own, 0) for own in counts]
    listed = _listed_pages(given, options, folder / "given.ids")
    takers = _sides_taking_ids(sides, pieces, counts, listed, given[0].name) if given else []
    start = 0
    for side, own in enumerate(pages):
        if side in takers:
            own = executor.map(partial(_with_listed_ids, listed, start + firsts[side]), own)
            start += int(counts[side].sum())
        elif firsts[side].any():
            own = executor.map(partial(_renumbered, firsts[side]), own)
        if len({page.kind == Kind.INTEGER for page in own}) > 1:
            own = executor.map(_as_text, own)
        pages[side] = own
    return pages


def _place(source: Source) -> str | None:
    if not isinstance(source, File):
        return None
    return source.path if source.remote else os.path.realpath(source.path)


def _unnamed_records(sources: int, pieces: list[Piece]) -> np.ndarray:
    counts = record_counts(sources, pieces)
    counts[[source for piece in pieces for source in piece.named]] = 0
    return counts


def _listed_pages(files: list[File], options: ReadOptions, path: Path) -> list[Page]:
    """Copies the IDs of `--ids` to pages, so that any task can look them up."""
    if not files:
        return []
    from graphbuild.sources.id_lists import read_ids

    writer = IdPageWriter(path, options.tuning.page_bytes)
    with unchanged(files):
        for file in files:
            for ids in filter(len, read_ids(file, options)):
                if ids.lengths.max() > MAX_ID_BYTES:
                    raise InputError(
                        f"{file.name}: an ID is longer than the limit of {MAX_ID_BYTES:,} bytes. "
                        "Put each on a line of its own."
                    )
                blank = np.zeros(len(ids), np.int64)
                writer.add(Rows(blank, ids, blank), [0], [len(ids)])
    return writer.finish()


def _sides_taking_ids(
    sides: Sequence[Sequence[Source]],
    pieces: list[list[Piece]],
    counts: list[np.ndarray],
    listed: list[Page],
    name: str,
) -> list[int]:
    """The sets that take the IDs of `--ids`: the first without IDs, or both if there are enough."""
    named = [min((s for piece in own for s in piece.named), default=None) for own in pieces]
    takers = [side for side, source in enumerate(named) if source is None]
    if not takers:
        raise InputError(
            f"{sides[0][named[0] or 0].name} has IDs of its own, and --ids is for inputs that "
            "have none. Leave --ids out."
        )
    have, rows = sum(page.rows for page in listed), np.cumsum([counts[s].sum() for s in takers])
    if have not in rows:
        hint = " If its first line is a header, name the column with --id-feature."
        raise InputError(
            f"{name}: --ids has {have:,} IDs for {rows[0]:,} rows. Give one ID for each row."
            + hint * (have > int(rows[0]))
        )
    return takers[: rows.tolist().index(have) + 1]


def _with_listed_ids(listed: list[Page], first_rows: np.ndarray, page: Page) -> Page:
    wanted = page.records() + np.repeat(first_rows[page.sources], page.runs)
    parts = list(_picked(listed, wanted))
    if any(part.kind != Kind.INTEGER for part in parts):
        parts = [Ids.of_digits(p.integers) if p.kind == Kind.INTEGER else p for p in parts]
    return with_ids(page, Ids.join(parts), "given")


def _picked(listed: list[Page], wanted: np.ndarray) -> Iterator[Ids]:
    start = 0
    for page in listed:
        if start <= wanted[-1] and wanted[0] < start + page.rows:
            yield page.read().ids.select(np.isin(np.arange(start, start + page.rows), wanted))
        start += page.rows


def _renumbered(first_ids: np.ndarray, page: Page) -> Page:
    if not (shifts := np.repeat(first_ids[page.sources], page.runs)).any():
        return page
    return with_ids(page, Ids.of_integers(page.read().ids.integers + shifts), "renumbered")


def _as_text(page: Page) -> Page:
    if page.kind != Kind.INTEGER:
        return page
    return with_ids(page, Ids.of_digits(page.read().ids.integers), "text")
