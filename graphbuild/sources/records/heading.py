"""Describes a table's columns (`Heading`), and those chosen as ID and embedding (`Columns`)."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from graphbuild.errors import InputError
from graphbuild.sources.records.quotes import listed, quote

MAX_DEPTH = 32  # How deep nested fields are followed.
SPARK_FIELDS = ["type", "size", "indices", "values"]
UNNAMED_INDEX = re.compile(r"(Unnamed: 0(\.\d+)?|__index_level_\d+__)?")  # As pandas saves it.

Keys = tuple[str, ...]  # The names that lead from a column down to a field nested in it.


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
    ranges: dict[int, range] = field(default_factory=dict)  # Index columns kept only as a range.
    nested: dict[int, tuple[int, Keys]] = field(default_factory=dict)  # See `place`.
    partitions: tuple[str, ...] = ()  # The names of Hive's partition columns.
    has_header: bool = True  # Without one, the names are only the columns' positions.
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
        """The stored column that holds column `at`, and the keys of the field within it."""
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
        """The columns of pandas' index, including one that was saved and read back as a column."""
        saved = (at for at, name in enumerate(self.names) if UNNAMED_INDEX.fullmatch(name))
        return sorted({*self.index, *saved})


class Columns(NamedTuple):
    """The positions of a table's ID and embedding."""

    source: str
    heading: Heading
    id: int | None
    embedding: tuple[int, ...]
    others: tuple[int, ...] = ()  # Any that are read besides.

    @property
    def is_wide(self) -> bool:
        """Whether each dimension has a column of its own."""
        return len(self.embedding) > 1 or self.heading.holds[self.embedding[0]] in SCALARS

    @property
    def stored(self) -> list[int]:
        """The columns to read, the ID first."""
        has_id = self.id is not None and self.id not in self.heading.ranges
        every = (self.id if has_id else None, *self.embedding, *self.others)
        return [at for at in every if at is not None]

    def named(self, positions: Iterable[int]) -> list[str]:
        return [self.heading.names[at] for at in positions]


def key(name: str) -> str:
    """A column's name in the form for comparing: lower case, with no space around it."""
    return name.strip().lower()
