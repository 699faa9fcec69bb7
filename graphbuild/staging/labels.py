"""Stages the keys of `within` and `across`: first for each record, and then for each node."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphbuild.config import RULES, label_columns
from graphbuild.errors import InputError
from graphbuild.execute.cancel import heartbeat
from graphbuild.execute.threads import Threads
from graphbuild.progress import Progress, log
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.quotes import quote
from graphbuild.staging.nodes import Side
from graphbuild.staging.pieces import Piece, record_counts
from graphbuild.units import counted
from graphbuild.vectors.labels import KEY_WORDS, Labels
from graphbuild.vectors.table import Table


class Rules(NamedTuple):
    """Each is None, the names of columns, Arrow's array of labels, or True if an index has them."""

    within: Any = None
    across: Any = None

    @property
    def given(self) -> list[tuple[str, Any]]:
        return [(name, rule) for name, rule in zip(RULES, self, strict=True) if rule is not None]

    def check(self, sides: Sequence[Sequence[Any]], options: ReadOptions) -> None:
        """Refuses a set that lacks a column, before all of it is read."""
        for name, rule in self.given:
            for source in (own for side in sides for own in side[:1] if not _has_keys(own)):
                if rule is True:
                    raise InputError(
                        f"{source.name} has no labels for {name}, which the index or the graph was "
                        f"given. Give {name}= a label for each row, or the name of a column."
                    )
                if columns := label_columns(rule):
                    next(_column_keys(source, columns, options), None)


@dataclass(frozen=True)
class RecordKeys:
    rules: Rules
    keys: Table  # Of all records, source after source.
    starts: list[np.ndarray]  # For each set, each source's first row there.

    @classmethod
    def read(
        cls,
        rules: Rules,
        sides: Sequence[Sequence[Any]],
        pieces: list[list[Piece]],
        options: ReadOptions,
        path: Path,
        threads: Threads,
    ) -> "RecordKeys":
        sources = [source for side in sides for source in side]
        counts = np.concatenate(list(map(record_counts, map(len, sides), pieces)))
        starts, asked = np.cumsum(counts) - counts, counts * [not _has_keys(s) for s in sources]
        keys = Table.create(path, np.uint64, int(counts.sum()), KEY_WORDS * len(rules.given))
        given = {name: _given(name, rule, int(asked.sum())) for name, rule in rules.given}
        firsts = np.cumsum(asked) - asked

        def of_rule(number: int, name: str, rule: Any) -> Iterator[np.ndarray]:
            if (own := given[name]) is not None:
                yield own[firsts[number] :][: counts[number]]
            else:
                yield from _column_keys(sources[number], label_columns(rule), options)

        def write(number: int) -> None:
            source, start, count = sources[number], int(starts[number]), int(counts[number])
            if _has_keys(source):
                keys.write(start, source.snapshot.labels().keys.read(0, count))
            elif count:
                parts = [np.concatenate([*of_rule(number, *own)]) for own in rules.given]
                if min(map(len, parts)) < count:
                    raise InputError(f"{source.name} has fewer labels than rows. Write it again.")
                keys.write(start, np.hstack([own[:count] for own in parts]))
            heartbeat()

        with Progress("Reading labels", len(sources)) as progress:
            threads.map(write, range(len(sources)), progress)
        return cls(rules, keys, np.split(starts, np.cumsum([len(side) for side in sides])[:-1]))

    def of_nodes(self, sides: list[Side], skips: bool, path: Path) -> tuple[Labels, list[Side]]:
        """With `skips`, the sides come back without the rows that have a null. Else it refuses."""
        table = Table.create(path, np.uint64, sum(side.count for side in sides), self.keys.width)
        left, count, example = [], 0, ""
        for side, starts in zip(sides, self.starts, strict=True):
            dropped = np.zeros(side.id_pages.count, bool) if side.dropped is None else side.dropped
            for rows, sources, records in side.id_pages.records():
                keys = self.keys.take(starts[sources] + records)
                nulls = (keys[:, ::KEY_WORDS] == 0) & ~dropped[rows, None]
                for row, rule in np.argwhere(nulls)[: not example]:
                    place = f"{side.id_pages.names[sources[row]]}, record {records[row]}"
                    example = f"{place}: {self._null(int(rule))}."
                if example and not skips:
                    raise InputError(
                        f"{example} Fill it in, or drop bad records with --on-bad-record skip."
                    )
                dropped[rows] |= nulls.any(axis=1)
                table.write(count, kept := keys[~dropped[rows]])
                count += len(kept)
            left.append(Side(side.id_pages, dropped if dropped.any() else None))
        if example:
            skipped = counted(table.count - count, "record")
            log.warning("Skipped %s like this one: %s", skipped, example)
        within, across = (rule is not None for rule in self.rules)
        return Labels(replace(table, count=count).held(), within, across), left

    def _null(self, number: int) -> str:
        name, rule = self.rules.given[number]
        columns = " or ".join(map(quote, label_columns(rule)))
        return f"its label for {name}{f', in {columns},' * bool(columns)} is null"


def _has_keys(source: Any) -> bool:
    """Whether it is a kept index."""
    return hasattr(source, "snapshot")


def _column_keys(source: Any, columns: Sequence[str], options: ReadOptions) -> Iterator[np.ndarray]:
    from graphbuild.sources.label_keys import column_keys  # It loads Arrow.

    return column_keys(source, columns, options)


def _given(name: str, rule: Any, records: int) -> np.ndarray | None:
    if rule is True or label_columns(rule):
        return None
    from graphbuild.sources.label_keys import keys_of

    if len(rule) != records:
        raise InputError(
            f"{name} has {len(rule):,} labels, and there are {records:,} rows. Give one for each "
            "row, those of a second set last; or give the name of a column."
        )
    none = np.empty((0, KEY_WORDS), np.uint64)
    return np.concatenate([none, *(keys_of(chunk, name) for chunk in rule.chunks if len(chunk))])
