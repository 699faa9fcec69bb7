"""The one rule that chooses a table's ID and embedding (docs/inputs.md). It never guesses."""

import re
import shlex
from fnmatch import fnmatchcase
from itertools import groupby

from graphbuild.config import DEFAULT_EMBEDDING
from graphbuild.errors import InputError
from graphbuild.sources.records.faults import Fault, missing
from graphbuild.sources.records.heading import SCALARS, UNNAMED_INDEX, Columns, Heading, Holds, key
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.quotes import listed, quote

LEAST_FAMILY = 8  # So many numbered columns are an embedding, whatever stands beside them.
_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})([^0-9]*)", re.DOTALL)
_PARTITION = re.compile(r"(?:^|/)([^/=]+)=([^/]*)(?=/)")


def choose(source: str, heading: Heading, options: ReadOptions) -> Columns:
    id = id_of(source, heading, options)
    aside = {*options.aside, *heading.partitions, *partitions_of(source)}
    roles = {id, *heading.labels, *(heading.find(source, name) for name in aside)}
    pool = [at for at, holds in enumerate(heading.holds) if holds != Holds.FIELDS]
    table = _EmbeddingFinder(source, heading, options, [at for at in pool if at not in roles])
    return Columns(source, heading, id, tuple(table.embedding()))


def partitions_of(path: str) -> dict[str, str]:
    """Hive's columns and their values, as in year=2024/part-0.parquet."""
    return dict(_PARTITION.findall(path))


def id_of(source: str, heading: Heading, options: ReadOptions) -> int | None:
    """The position of the ID, or None for the row number."""
    at = heading.find(source, options.features[0].removeprefix(heading.prefix))
    inner = [own for own, (stored, _) in heading.nested.items() if stored == at]
    if len(inner) == 1:  # As MongoDB writes it: {"$oid": ...}.
        return inner[0]
    if at is not None or options.ids is not None:
        return at
    if options.id_feature is not None:
        fit = [at for at, holds in enumerate(heading.holds) if holds != Holds.VECTORS]
        raise _missing(source, heading, Fault.NO_ID, fit, options)
    found = [
        at
        for at in heading.labels
        if heading.holds[at] == Holds.TEXT or not UNNAMED_INDEX.fullmatch(heading.names[at])
    ]
    if len(found) > 1:
        names = [heading.names[at] for at in found]
        raise InputError(
            f"{source}: its index has the levels {listed(names)}. Name the one with the IDs, as "
            f"in --id-feature {_typed(names[-1])}, or call reset_index() for row numbers."
        )
    return found[0] if found else None


def families(heading: Heading, pool: list[int]) -> dict[tuple[str, str], dict[int, int]]:
    """Groups the columns whose names differ only in a number, as in d0, d1, d2.

    Returns {(prefix, suffix): {a column's position: its number}}.
    """
    found: dict[tuple[str, str], dict[int, int]] = {}
    for at in pool if heading.has_header else ():
        if match := _NUMBERED.fullmatch(key(heading.names[at])):
            found.setdefault((match[1], match[3]), {})[at] = int(match[2])
    return found


class _EmbeddingFinder:
    """Finds the embedding among the columns of `pool`, which have no other role."""

    def __init__(self, source: str, heading: Heading, options: ReadOptions, pool: list[int]):
        self._source, self._heading, self._options, self._pool = source, heading, options, pool
        self._names, self._noun = heading.names, heading.noun

    def embedding(self) -> list[int]:
        given, name = self._options.embedding_feature, self._options.features[1]
        if given and f"{given}." == self._heading.prefix:  # It names the table.
            given, name = None, DEFAULT_EMBEDDING
        name = name.removeprefix(self._heading.prefix)
        at = self._heading.find(self._source, name)
        if at is not None and self._heading.holds[at] != Holds.FIELDS:
            return [at]
        # A field of that name at any depth, or the fields of an object of that name.
        path = f".{key(name)}."
        within = [at for at in self._pool if path in f".{key(self._names[at])}."]
        if within and (at is not None or self._vectors(within)):
            return self._only_vectors(within) or self._dimensions(within)
        if given:
            return self._matching(name)
        return self._only_vectors(self._pool) or self._dimensions(self._pool)

    def _holding(self, pool: list[int], *kinds: Holds) -> list[int]:
        return [at for at in pool if self._heading.holds[at] in kinds]

    def _vectors(self, pool: list[int]) -> list[int]:
        return self._holding(pool, Holds.VECTORS, *[Holds.BYTES] * bool(self._options.dtype))

    def _numeric(self, pool: list[int]) -> list[int]:
        numbers = self._holding(pool, Holds.FLOATS, Holds.INTEGERS)
        return numbers or self._holding(pool, Holds.BOOLEANS)

    def _only_vectors(self, pool: list[int]) -> list[int]:
        if len(found := self._vectors(pool)) > 1:
            names = [self._names[at] for at in found]
            raise InputError(
                f"{self._source}: several {self._noun}s hold vectors: {listed(names)}. "
                f"Choose one, as in --embedding-feature {_typed(names[0])}."
            )
        return found

    def _matching(self, pattern: str) -> list[int]:
        """The columns that a pattern names: a glob `emb_*`, a range `x..z`, or a list `x,z`."""
        found, spelt = set[int](), set[int]()
        for piece in pattern.split(","):
            if any(mark in piece for mark in "*?"):
                own = key(piece).replace("[", "[[]")
                found.update(at for at in self._pool if fnmatchcase(key(self._names[at]), own))
                continue
            ends = [self._heading.find(self._source, end) for end in piece.split("..", 1)]
            if ends[0] is None or ends[-1] is None:
                found, spelt = set(), set()
                break
            spelt.update(range(ends[0], ends[-1] + 1))
        pool = [at for at in self._pool if at in found or at in spelt]
        groups = self._families(pool)
        spelt.update(self._numeric(pool), *groups)
        chosen, vectors = [at for at in pool if at in spelt], self._vectors(pool)
        if chosen and vectors:
            cause = f"{quote(pattern)} also matches the vectors in {self._shown(vectors)}"
            raise self._unclear(cause, chosen)
        if len(groups) == 1 and len(set(groups[0].values())) == len(chosen):
            return sorted(chosen, key=groups[0].__getitem__)
        if chosen := chosen or self._only_vectors(pool):
            return chosen
        vectors = self._vectors(self._pool)
        raise _missing(self._source, self._heading, Fault.NO_EMBEDDING, vectors, self._options)

    def _families(self, pool: list[int]) -> list[dict[int, int]]:
        """The numeric families. A member that starts with nulls stays, and gives bad records."""
        found = families(self._heading, self._holding(pool, *SCALARS, Holds.NOTHING))
        return [own for own in found.values() if self._numeric(list(own))]

    def _dimensions(self, pool: list[int]) -> list[int]:
        """The columns that are one dimension each: a numbered family, or else all of `pool`."""
        if not (numeric := self._numeric(pool)):
            raise self._no_numbers(pool)
        groups = self._families(pool)
        large = [own for own in groups if len(own) >= LEAST_FAMILY]
        if len(large) != 1 or 2 * len(large[0]) <= len(numeric):
            odd = sorted(set(pool) - set(numeric))
            if len(groups) > 1:
                raise self._unclear("they are numbered in several series", numeric)
            if odd and not (groups and len(groups[0]) == len(numeric) > 1):
                raise self._unclear(f"they stand beside {self._shown(odd)}", numeric, odd)
            if 0 < len(whole := self._holding(numeric, Holds.INTEGERS)) < len(numeric):
                cause = f"the whole numbers in {self._shown(whole)} may be IDs or labels"
                raise self._unclear(cause, numeric, whole)
            if groups and len(groups[0]) < len(numeric):
                raise self._unclear("only some of them are numbered", numeric)
            if not groups:
                return numeric
        family = (large or groups)[0]
        named = next(
            own for own in families(self._heading, pool).values() if family.keys() <= own.keys()
        )
        if odd := sorted(named.keys() - family.keys()):
            raise self._unclear(
                f"{self._shown(odd)} of their series holds no numbers", numeric, odd
            )
        chosen = sorted(family, key=family.__getitem__)
        for step, at in enumerate(chosen):
            if family[at] != family[chosen[0]] + step:
                cause = (
                    f"the numbering has a gap or a repeat after {self._shown([chosen[step - 1]])}"
                )
                raise self._unclear(cause, numeric)
        return chosen

    def _unclear(self, cause: str, numeric: list[int], odd: list[int] | None = None) -> InputError:
        """The error for an ambiguous table. It suggests the longest run of similar columns."""
        first, advice = self._pool[0], ""
        if odd == [first] and self._heading.holds[first] in (Holds.TEXT, Holds.INTEGERS):
            advice = f"If the first has the IDs, give --id-feature {_typed(self._names[first])}. "
        run = max(self._runs(numeric), key=len)
        named = "..".join(self._names[at] for at in dict.fromkeys((run[0], run[-1])))
        some = f"name them, as in --embedding-feature {_typed(named)}, or " * (run != numeric)
        return InputError(
            f"{self._source}: which {self._noun}s are the embedding? The numeric ones are "
            f"{self._shown(numeric)}, but {cause}. {advice}If they hold one, {some}take them all "
            "with --embedding-feature '*'."
        )

    def _no_numbers(self, pool: list[int]) -> InputError:
        remedy = "Store numbers as numbers, not as text; or leave it out with a narrower glob"
        if raw := self._holding(pool, Holds.BYTES):
            remedy = f"If the bytes in {self._shown(raw)} are vectors, give their type with --dtype"
        return InputError(
            f"{self._source}: no {self._noun} holds vectors or numbers; it has "
            f"{listed(self._names)}. {remedy}."
        )

    def _runs(self, columns: list[int]) -> list[list[int]]:
        """Splits the columns into runs of neighbours that share a family, or else a type."""
        large = [own for own in self._families(columns) if len(own) > 1]
        family = {at: number for number, own in enumerate(large) for at in own}

        keys = [(at - n, family.get(at, self._heading.holds[at])) for n, at in enumerate(columns)]
        runs = groupby(zip(keys, columns, strict=True), lambda pair: pair[0])
        return [[at for _, at in run] for _, run in runs]

    def _shown(self, columns: list[int]) -> str:
        names: list[str] = []
        for run in self._runs(columns):
            own = [quote(self._names[at]) for at in run]
            names += [f"{own[0]} to {own[-1]}"] if len(run) >= LEAST_FAMILY else own
        return ", ".join(names[:30]) + ", ..." * (len(names) > 30)


def _typed(name: str) -> str:
    return shlex.quote(name) if name.isprintable() else "NAME"


def _missing(
    source: str, heading: Heading, fault: Fault, fit: list[int], options: ReadOptions
) -> InputError:
    fits = {heading.names[at] for at in fit}.__contains__
    cause, remedy = missing(fault, heading.noun, heading.names, options, fits)
    return InputError(f"{source}: {cause}. {remedy}.")
