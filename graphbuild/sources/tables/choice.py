"""Makes all the tables of a build agree on their columns: across shards, formats and two sets."""

from collections.abc import Sequence
from typing import Any

from graphbuild.errors import InputError
from graphbuild.progress import log
from graphbuild.sources.records.batch import Source
from graphbuild.sources.records.heading import SCALARS, Columns, Heading, key
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.quotes import quote
from graphbuild.sources.tables.rule import choose, families, id_of


def with_columns(sides: Sequence[Sequence[Any]], options: ReadOptions) -> list[list[Source]]:
    """Each set's sources with their columns chosen. A source with a `format` may be a table.

    The rule is applied to each set's first table of each format. The others follow it by name.
    """
    ready: list[list[Source]] = []
    firsts: dict[object, Columns] = {}  # The first table with each family of named dimensions.
    for sources in sides:
        chosen: dict[str, Columns | None] = {}  # None for a format that has no columns.
        for source in sources:
            if not (format := getattr(source, "format", "")) or format in chosen:
                continue
            if (heading := source.heading(options)) is None:
                chosen[format] = None
            elif not heading.empty:
                columns = choose(source.name, heading, options)
                if len(columns.embedding) > 1 and heading.has_header:
                    columns = _matched(columns, firsts.setdefault(_series(columns), columns))
                chosen[format] = columns
                _announce(columns)
        ready.append(
            [
                source.with_columns(chosen.get(source.format), options)
                if getattr(source, "format", "")
                else source
                for source in sources
            ]
        )
    return ready


def columns_in(source: str, heading: Heading, options: ReadOptions) -> Columns:
    """The positions in this table of the columns that were chosen for all shards."""
    first = options.columns or choose(source, heading, options)
    if (heading.names, heading.index) == (first.heading.names, first.heading.index):
        return first._replace(source=source, heading=heading)
    remedy = f"Every shard needs the {heading.noun}s that were chosen in {first.source}"
    places = {key(name): at for at, name in enumerate(heading.names)}

    def place(name: str) -> int:
        if key(name) in places and len(places) == len(heading.names):
            return places[key(name)]
        return heading.require(source, name, remedy)

    id = None if first.id is None else place(first.heading.names[first.id])
    columns = Columns(source, heading, id, tuple(map(place, first.named(first.embedding))))
    if id is None and (id := id_of(source, heading, options)) is not None:
        raise _lacking(columns, heading.names[id], first)
    known = set(map(key, first.heading.names))
    new = [at for name, at in places.items() if name not in known and heading.holds[at] in SCALARS]
    if first.is_wide and new:
        _matched(choose(source, heading, options), first)
    return columns


def _series(columns: Columns) -> object:
    """The prefix and suffix of the dimensions' names if they are one numbered family, else None."""
    found = families(columns.heading, list(columns.embedding))
    return next((stem for stem, own in found.items() if len(own) == len(columns.embedding)), None)


def _matched(columns: Columns, first: Columns) -> Columns:
    """`columns` with its dimensions in the order of `first`. Refuses if their names differ."""
    ours, theirs = ([key(n) for n in own.named(own.embedding)] for own in (columns, first))
    for one, other, names in ((columns, first, set(theirs)), (first, columns, set(ours))):
        for name in one.named(one.embedding):
            if key(name) not in names:
                raise _lacking(one, name, other)
    if ours == theirs:
        return columns
    places = (columns.heading.require(columns.source, n) for n in first.named(first.embedding))
    return columns._replace(embedding=tuple(places))


def _lacking(one: Columns, name: str, other: Columns) -> InputError:
    noun = one.heading.noun
    return InputError(
        f"{one.source}: it has the {noun} {quote(name)}, and {other.source} has not. "
        f"Give all the tables the same {noun}s."
    )


def _announce(columns: Columns) -> None:
    source, heading, id, embedding = columns[:4]
    names, noun = columns.named(embedding), heading.noun
    what = f"the {noun} {quote(names[0])}"
    if len(names) > 1:
        what = f"the {len(names):,} {noun}s from {quote(names[0])} to {quote(names[-1])}"
    ids = "the row number" if id is None else f"the {noun} {quote(heading.names[id])}"
    log.info("In %s, the ID is %s and the embedding is %s.", source, ids, what)
