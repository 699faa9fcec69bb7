"""The columns of a table, and the one rule that chooses its ID and its embedding among them."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from numbers import Integral, Number
from typing import Any, NamedTuple

from graphbuild.config import is_unset
from graphbuild.errors import InputError
from graphbuild.progress import log
from graphbuild.sources.faults import Fault, listed, missing, quote
from graphbuild.sources.options import ReadOptions
from graphbuild.sources.text import count_numbers

_PANDAS_INDEX = re.compile(r"(Unnamed: \d+(\.\d+)?|__index_level_\d+__)?")


class Holds(Enum):
    VECTORS = auto()
    FLOATS = auto()
    INTEGERS = auto()
    BOOLEANS = auto()
    BYTES = auto()
    OTHER = auto()


SCALARS = (Holds.FLOATS, Holds.INTEGERS, Holds.BOOLEANS)


@dataclass(frozen=True)
class Heading:
    names: list[str]
    holds: list[Holds]
    noun: str = "column"
    empty: bool = False  # Whether the table has no rows.
    ranges: dict[int, range] = field(default_factory=dict)  # The last columns, if not stored.
    notes: tuple[str, ...] = ()  # Warnings about how the table was understood.

    def find(self, source: str, name: str) -> int | None:
        """The position of the column with this name, or else with it in another letter case."""
        found = [at for at, other in enumerate(self.names) if other == name]
        found = found or [at for at, other in enumerate(self.names) if _key(other) == _key(name)]
        if len(found) > 1:
            both = " and ".join(dict.fromkeys(quote(self.names[at]) for at in found[:2]))
            raise InputError(f"{source}: two {self.noun}s are named {both}. Rename one.")
        return found[0] if found else None

    def require(self, source: str, name: str, remedy: str = "Name one of those") -> int:
        if (at := self.find(source, name)) is None:
            has = listed(self.names)
            raise InputError(f"{source}: no {self.noun} {quote(name)}; it has {has}. {remedy}.")
        return at

    def holding(self, *kinds: Holds) -> list[int]:
        """The positions of such columns. pandas' unnamed index is never one."""
        return [
            at
            for at, (name, holds) in enumerate(zip(self.names, self.holds, strict=True))
            if holds in kinds and not _PANDAS_INDEX.fullmatch(name)
        ]


class Columns(NamedTuple):
    """The positions of a table's ID and embedding."""

    source: str
    heading: Heading
    id: int | None
    embedding: tuple[int, ...]

    @property
    def is_wide(self) -> bool:
        """Whether each dimension has a column of its own."""
        return self.heading.holds[self.embedding[0]] in SCALARS

    @property
    def stored(self) -> list[int]:
        """The columns to read, the ID first."""
        has_id = self.id is not None and self.id not in self.heading.ranges
        return [at for at in (self.id if has_id else None, *self.embedding) if at is not None]

    def named(self, positions: Iterable[int]) -> list[str]:
        return [self.heading.names[at] for at in positions]


def holds_of(values: Iterable[Any]) -> Holds:
    """What most of a column's first values are, nulls aside."""
    votes = Counter(_holds(value) for value in values if value is not None)
    if votes[Holds.FLOATS]:
        votes[Holds.FLOATS] += votes.pop(Holds.INTEGERS, 0)
    return votes.most_common(1)[0][0] if votes else Holds.OTHER


def columns_in(source: str, heading: Heading, options: ReadOptions) -> Columns:
    """Where this table has the columns that were chosen for all shards."""
    first = options.columns or choose(source, heading, options)
    if heading.names == first.heading.names:
        return first._replace(source=source, heading=heading)
    remedy = f"Every shard needs the {heading.noun}s that were chosen in {first.source}"
    known, places = set(map(_key, first.heading.names)), {n: i for i, n in enumerate(heading.names)}
    dimensions = heading.holding(Holds.FLOATS) if first.is_wide else []
    for at in [heading.find(source, options.id_feature), *dimensions]:
        if at is not None and _key(name := heading.names[at]) not in known:
            raise InputError(
                f"{source}: it has the {heading.noun} {quote(name)}, and {first.source} has not. "
                f"Give every shard the same {heading.noun}s."
            )

    def place(at: int) -> int:
        name = first.heading.names[at]
        if name in places and len(places) == len(heading.names):
            return places[name]
        return heading.require(source, name, remedy)

    id = None if first.id is None else place(first.id)
    return Columns(source, heading, id, tuple(map(place, first.embedding)))


def choose(source: str, heading: Heading, options: ReadOptions) -> Columns:
    """Applies the rule of docs/inputs.md."""
    id = heading.find(source, options.id_feature)
    embedding = heading.find(source, options.embedding_feature)
    vectors = heading.holding(Holds.VECTORS, *[Holds.BYTES] * bool(options.dtype))
    if embedding is None and not is_unset(options.embedding_feature):
        raise _missing(source, heading, Fault.NO_EMBEDDING, vectors, options)
    if id is None and not is_unset(options.id_feature) and options.ids is None:
        others = [at for at in range(len(heading.names)) if at not in vectors]
        raise _missing(source, heading, Fault.NO_ID, others, options)
    if embedding is not None:
        return Columns(source, heading, id, (embedding,))

    vectors = [at for at in vectors if at != id]
    if len(vectors) > 1:
        names = [heading.names[at] for at in vectors]
        example = shlex.quote(next(filter(str.isprintable, names), "NAME"))
        raise InputError(
            f"{source}: several {heading.noun}s hold vectors: {listed(names)}. "
            f"Choose one, as in --embedding-feature {example}."
        )
    numbers = [at for at in heading.holding(Holds.FLOATS, Holds.INTEGERS) if at != id]
    if chosen := vectors or numbers or heading.holding(Holds.BOOLEANS):
        return Columns(source, heading, id, tuple(chosen))
    remedy = "If it is no input, leave it out with a narrower glob"
    if raw := [heading.names[at] for at in heading.holding(Holds.BYTES) if at != id]:
        remedy = f"If the bytes in {quote(raw[0])} are vectors, give their type with --dtype"
    raise InputError(
        f"{source}: no {heading.noun} holds vectors or numbers; it has {listed(heading.names)}. "
        f"{remedy}."
    )


def announce(columns: Columns) -> None:
    """Logs the choice, and warns of what makes it doubtful."""
    source, heading, id, embedding = columns
    names, noun = columns.named(embedding), heading.noun
    what = f"the {noun} {quote(names[0])}"
    if len(names) > 1:
        what = f"the {len(names):,} {noun}s from {quote(names[0])} to {quote(names[-1])}"
    ids = "the row number" if id is None else f"the {noun} {quote(heading.names[id])}"
    log.info("In %s, the ID is %s and the embedding is %s.", source, ids, what)
    for note in heading.notes:
        log.warning("%s: %s", source, note)
    whole = [at for at in embedding if heading.holds[at] == Holds.INTEGERS]
    if columns.is_wide and (len(embedding) == 1 or 0 < len(whole) <= max(1, len(embedding) // 4)):
        log.warning(
            "%s: the embedding includes %s, which may be an ID or a label. If so, name it with "
            "--id-feature, or remove it.",
            *(source, listed(columns.named(whole or embedding))),
        )


def _key(name: str) -> str:
    return name.strip().lower()


def _holds(value: Any) -> Holds:
    if isinstance(value, str):
        return Holds.VECTORS if count_numbers(value) > 1 else Holds.OTHER
    if isinstance(value, bytes):
        return Holds.BYTES
    if isinstance(value, Number):
        if isinstance(value, bool):
            return Holds.BOOLEANS
        return Holds.INTEGERS if isinstance(value, Integral) else Holds.FLOATS
    items = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(items, list | tuple) or not items:
        return Holds.OTHER
    items = items[0] if len(items) == 1 and isinstance(items[0], list) else items
    return Holds.VECTORS if any(isinstance(item, Number) for item in items[:8]) else Holds.OTHER


def _missing(
    source: str, heading: Heading, fault: Fault, fit: Sequence[int], options: ReadOptions
) -> InputError:
    fits = {heading.names[at] for at in fit}.__contains__
    cause, remedy = missing(fault, heading.noun, heading.names, options, fits)
    return InputError(f"{source}: {cause}. {remedy}.")
