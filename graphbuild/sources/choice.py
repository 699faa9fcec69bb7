"""Chooses the ID and embedding columns once for all the tables of one format."""

from collections.abc import Sequence
from typing import Any

from graphbuild.sources.batch import Source
from graphbuild.sources.frames import Frame
from graphbuild.sources.heading import Columns, announce, choose
from graphbuild.sources.options import ReadOptions


def with_columns(sources: Sequence[Any], options: ReadOptions) -> list[Source]:
    """The sources, ready to be read. A table among them has a `format` and a `heading`."""
    if not options.frames_are_tables:
        matrices = [s.as_matrix(options) if isinstance(s, Frame) else None for s in sources]
        sources = [s if m is None else m for s, m in zip(sources, matrices, strict=True)]
    chosen: dict[str, Columns | None] = {}  # None for a format that has no columns.
    for source in sources:
        if (format := getattr(source, "format", "")) and format not in chosen:
            heading = source.heading(options)
            if heading is None:
                chosen[format] = None
            elif not heading.empty:
                chosen[format] = columns = choose(source.name, heading, options)
                announce(columns)
    return [
        source.with_columns(chosen.get(source.format), options)
        if getattr(source, "format", "")
        else source
        for source in sources
    ]
