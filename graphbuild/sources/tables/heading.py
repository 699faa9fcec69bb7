"""The columns of a table: their names, what they hold, and the fields that are nested in them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from numbers import Integral, Number
from typing import Any, NamedTuple

from graphbuild.errors import InputError
from graphbuild.sources.records.faults import listed, quote
from graphbuild.sources.records.text import count_numbers

MAX_DEPTH = 32  # Of nested fields.
SPARK_FIELDS = ["type", "size", "indices", "values"]
UNNAMED_INDEX = re.compile(r"(Unnamed: 0(\.\d+)?|__index_level_\d+__)?")  # As pandas saves it.

Keys = tuple[str, ...]  # The way from a column down to a field that is nested in it.


class Holds(Enum):
    VECTORS = auto()
    FLOATS = auto()
    INTEGERS = auto()
    BOOLEANS = auto()
    TEXT = auto()
    BYTES = auto()
    FIELDS = auto()  # Objects, each of whose fields is a column too.
    NOTHING = auto()  # Only nulls, in the rows that were looked at.
    OTHER = auto()


SCALARS = (Holds.FLOATS, Holds.INTEGERS, Holds.BOOLEANS)


@dataclass(frozen=True)
class Heading:
    names: list[str]
    holds: list[Holds]
    noun: str = "column"
    empty: bool = False  # Whether the table has no rows.
    index: tuple[int, ...] = ()  # The columns that label the rows, as pandas' index does.
    ranges: dict[int, range] = field(default_factory=dict)  # Those of them that are not stored.
    nested: dict[int, tuple[int, Keys]] = field(default_factory=dict)  # Each field's column.
    partitions: tuple[str, ...] = ()  # The names of Hive's partition columns.
    has_header: bool = True  # Else the names are only positions.
    prefix: str = ""  # The table's own path within a JSON document.

    def with_fields(self, fields: Callable[[int], Iterable[tuple[Keys, Holds]]]) -> "Heading":
        """Appends a column, named by its dotted path, for each field that is nested in another."""
        names, holds, nested = list(self.names), list(self.holds), {}
        for column in (at for at, own in enumerate(self.holds) if own == Holds.FIELDS):
            for keys, own in fields(column):
                nested[len(names)] = column, keys
                names.append(".".join((names[column], *keys)))
                holds.append(own)
        return replace(self, names=names, holds=holds, nested=nested)

    def place(self, at: int) -> tuple[int, Keys]:
        """The stored column in which a column lies, and the way down to it."""
        return self.nested.get(at, (at, ()))

    def find(self, source: str, name: str) -> int | None:
        """The position of the column with this name, or else with it in another letter case."""
        found = [at for at, other in enumerate(self.names) if other == name]
        found = found or [at for at, other in enumerate(self.names) if key(other) == key(name)]
        if len(found) > 1:
            both = " and ".join(dict.fromkeys(quote(self.names[at]) for at in found[:2]))
            raise InputError(f"{source}: two {self.noun}s are named {both}. Rename one.")
        return found[0] if found else None

    def require(self, source: str, name: str, remedy: str = "Name one of those") -> int:
        if (at := self.find(source, name)) is None:
            has = listed(self.names)
            raise InputError(f"{source}: no {self.noun} {quote(name)}; it has {has}. {remedy}.")
        return at

    @property
    def labels(self) -> list[int]:
        """The index, also one that pandas saved and then read back as a column."""
        saved = (at for at, name in enumerate(self.names) if UNNAMED_INDEX.fullmatch(name))
        return sorted({*self.index, *saved})


class Columns(NamedTuple):
    """The positions of a table's ID and embedding."""

    source: str
    heading: Heading
    id: int | None
    embedding: tuple[int, ...]

    @property
    def is_wide(self) -> bool:
        """Whether each dimension has a column of its own."""
        return len(self.embedding) > 1 or self.heading.holds[self.embedding[0]] in SCALARS

    @property
    def stored(self) -> list[int]:
        """The columns to read, the ID first."""
        has_id = self.id is not None and self.id not in self.heading.ranges
        return [at for at in (self.id if has_id else None, *self.embedding) if at is not None]

    def named(self, positions: Iterable[int]) -> list[str]:
        return [self.heading.names[at] for at in positions]


def key(name: str) -> str:
    """What two names share if they differ only in letter case and padding."""
    return name.strip().lower()


def holds_of(values: Iterable[Any]) -> Holds:
    """What most of a column's first values are, nulls aside."""
    votes = Counter(_holds(value) for value in values if value is not None)
    if votes[Holds.FLOATS]:
        votes[Holds.FLOATS] += votes.pop(Holds.INTEGERS, 0)
    return votes.most_common(1)[0][0] if votes else Holds.NOTHING


def fields_of(values: list[Any], keys: Keys = ()) -> Iterator[tuple[Keys, Holds]]:
    """The fields at any depth of a column's first values, which are objects or lists of them."""
    found: dict[str, list[Any]] = {}
    for value in values:
        for item in value[:8] if _is_list(value) else [value]:
            for name, own in item.items() if isinstance(item, dict) else ():
                found.setdefault(str(name), []).append(own)
    for name, own in found.items():
        yield (*keys, name), (holds := holds_of(own))
        if holds == Holds.FIELDS and len(keys) < MAX_DEPTH:
            yield from fields_of(own, (*keys, name))


def field_of(value: Any, keys: Keys) -> Any:
    """A nested field's value, or None. A list that holds one item stands for that item."""
    for depth, name in enumerate(keys):
        if _is_list(value):
            found = [field_of(item, keys[depth:]) for item in value]
            return found[0] if len(found) == 1 else found or None
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or len(getattr(value, "shape", ())) > 0


def _holds(value: Any) -> Holds:
    if isinstance(value, str):
        return Holds.VECTORS if count_numbers(value) > 1 else Holds.TEXT
    if isinstance(value, bytes):
        return Holds.BYTES
    if isinstance(value, Number):
        if isinstance(value, bool):
            return Holds.BOOLEANS
        return Holds.INTEGERS if isinstance(value, Integral) else Holds.FLOATS
    if isinstance(value, dict):
        return Holds.VECTORS if list(value) == SPARK_FIELDS else Holds.FIELDS
    items = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(items, list | tuple) or not len(items):
        return Holds.OTHER
    if isinstance(items[0], dict):  # BigQuery wraps each number in an object.
        return Holds.VECTORS if list(items[0]) == ["element"] else Holds.FIELDS
    items = items[0] if _is_list(items[0]) else items
    if len(some := items[:8]) < 2:  # A list of one number stands for that number.
        return Holds.OTHER
    spelt = len(some) == 8 and all(isinstance(x, str) and count_numbers(x) == 1 for x in some)
    is_vector = "." in "".join(some) if spelt else any(isinstance(x, Number) for x in some)
    return Holds.VECTORS if is_vector else Holds.OTHER
