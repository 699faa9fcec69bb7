"""A JSON document, which is read whole, as the one table that it holds at any depth."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

from graphbuild.config import DEFAULT_EMBEDDING
from graphbuild.errors import InputError
from graphbuild.sources.formats.compression import as_utf8
from graphbuild.sources.memory.frames import Lists
from graphbuild.sources.records.batch import Batches, Span
from graphbuild.sources.records.faults import damage
from graphbuild.sources.records.heading import MAX_DEPTH, SCALARS, Heading, Holds
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.quotes import listed, quote
from graphbuild.sources.tables.by_column import by_column
from graphbuild.sources.tables.choice import columns_in
from graphbuild.sources.tables.python_values import fields_of, holds_of
from graphbuild.sources.tables.rule import LEAST_FAMILY

# The memory that Python takes for each byte of the text, each value, and each object or list.
_TEXT_BYTES, _VALUE_BYTES, _CONTAINER_BYTES = 6, 48, 256
_SPACE = re.compile(r"[\s\ufeff]*")
_KEY = "__index_level_0__"  # The column of an object's keys, which label its rows.


class _Table(NamedTuple):
    path: str
    columns: dict[str, list[Any]]
    by_column: bool = False  # Whether the document stores it by column, which rules out metadata.

    def holds(self, *kinds: Holds) -> bool:
        return any(_holds(own[:16], *kinds) for own in self.columns.values())


def opening_bytes(stream: BinaryIO) -> int:
    need, contents = 0, as_utf8(stream)
    with suppress(UnicodeError):
        while text := contents.read(1 << 20):
            need += _TEXT_BYTES * len(text) + _VALUE_BYTES * text.count(b",")
            need += _CONTAINER_BYTES * (text.count(b"{") + text.count(b"["))
    return need if need > 8 << 20 else 0  # Any task has room for that much.


def heading(name: str, stream: BinaryIO, options: ReadOptions) -> Heading:
    return _frame(name, stream, options).heading(options)


def spans(name: str, stream: BinaryIO, span_bytes: int, options: ReadOptions) -> list[Span]:
    return [Span(stream.seek(0, 2), memory=opening_bytes(stream))]


def read(name: str, stream: BinaryIO, span: Span, options: ReadOptions) -> Batches:
    frame = _frame(name, stream, options)
    if not (found := frame.heading(options)).empty:
        yield from frame.with_columns(columns_in(name, found, options), options).read(span, options)


def column(name: str, stream: BinaryIO, at: int, options: ReadOptions) -> Iterator[Any]:
    return _frame(name, stream, options).column(at, options)


def tables(name: str, stream: BinaryIO, options: ReadOptions) -> Iterator[Any]:
    return by_column(_frame(name, stream, options), options)


def _frame(name: str, stream: BinaryIO, options: ReadOptions) -> Lists:
    try:
        return _only_table(name, _load(name, stream), options)
    except RecursionError:
        raise InputError(f"{name}: it is nested too deeply. Write a list of records.") from None


def _only_table(name: str, document: Any, options: ReadOptions) -> Lists:
    every = list(_tables(document, "", options, keyed=True))
    found = [table for table in every if table.by_column or table.holds(Holds.VECTORS)]
    has_vector = not found and isinstance(document, dict) and _holds([document], Holds.VECTORS)
    if has_vector or _is_record(document, options):
        found = [_Table("", _by_column([document]))]
    found = found or [table for table in every if table.holds(*SCALARS)] or every
    if not found and not _has_no_rows(document):
        found = [_Table("", _by_column([document]))]
    if len(found) > 1:
        wanted = f"{options.embedding_feature}."
        named = [table for table in found if wanted.startswith(table.path)]
        if len(named) != 1:
            paths = [table.path[:-1] for table in found]
            raise InputError(
                f"{name}: it holds several tables: {listed(paths)}. Choose one, as in "
                f"--embedding-feature {quote(paths[0])}."
            )
        found = named
    path, columns, _ = found[0] if found else _Table("", {})
    # Chroma calls them "ids".
    index = tuple(at for at, own in enumerate(columns) if own == "ids" and _KEY not in columns)
    return Lists(name, columns, Heading([], [], "field", not found, index, prefix=path))


def _load(name: str, stream: BinaryIO) -> Any:
    """Several values, one after the other as jq prints them, count as a list."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise InputError(f"{name}: an object has the key {quote(repeated)} twice. Remove one.")
        return found

    def skip(at: int) -> int:
        return _SPACE.match(text, at).end()  # type: ignore[union-attr]

    values, decode = [], json.JSONDecoder(object_pairs_hook=unique).raw_decode
    try:
        text = as_utf8(stream).read().decode()
        at = skip(0)
        while at < len(text):
            value, end = decode(text, at)
            values.append(value)
            at = skip(end)
    except InputError:
        raise
    except (ValueError, OSError) as error:
        raise InputError(
            f"{name}: it is not valid JSON in UTF-8 ({damage(error)}). Copy or write it again."
        ) from None
    if len(values) > 1 and all(isinstance(value, list) for value in values):
        return [item for value in values for item in value]
    return values[0] if len(values) == 1 else values


def _tables(node: Any, path: str, options: ReadOptions, keyed: bool) -> Iterator[_Table]:
    """Yields the tables in `node`: lists of records or vectors, and if `keyed` objects by ID."""
    if path.count(".") > MAX_DEPTH or not isinstance(node, dict | list) or not node:
        return
    id, first = options.features[0], _firsts(node)[0]
    if isinstance(node, list):
        # A list of one stands for its item, unless that is a record with its ID.
        if len(node) == 1 and not (isinstance(first, dict) and id in first):
            if inner := list(_tables(first, path, options, keyed)):
                yield from inner
            elif not path:
                yield _Table(path, _by_column(node) or {DEFAULT_EMBEDDING: node})
        elif isinstance(first, dict):
            yield _Table(path, _by_column(node))
        elif _has_vectors_as_rows(node):
            yield _Table(path, {DEFAULT_EMBEDDING: node})
    elif all(isinstance(node.get(key), list) for key in ("columns", "data")):  # pandas' "split".
        names = list(map(str, node["columns"]))
        rows = [
            dict(zip(names, r, strict=False)) if isinstance(r, list) else r for r in node["data"]
        ]
        yield _Table(path, _keyed(node.get("index"), _by_column(rows)), by_column=True)
    elif columns := _columns(node, id):
        yield _Table(path, columns, by_column=True)
    else:
        # The objects within a record are its fields, as in {"id": 1, "vectors": {"title": ...}}.
        keyed = keyed and not isinstance(node.get(id), str | int | float)
        is_keyed = keyed and len(node) > 1
        if is_keyed and _has_vectors_as_rows(node):
            yield _Table(path, _keyed(list(node), {DEFAULT_EMBEDDING: list(node.values())}))
            return
        inner = [t for k, own in node.items() for t in _tables(own, f"{path}{k}.", options, keyed)]
        if is_keyed and not any(t.holds(Holds.VECTORS) for t in inner) and _has_records(node, id):
            inner = [_Table(path, _keyed(list(node), _by_column(list(node.values()))))]
        yield from inner


def _is_record(node: Any, options: ReadOptions) -> bool:
    """Whether an object has an embedding of its own, whatever lists lie beside it."""
    if not isinstance(node, dict):
        return False
    own = node.get(options.features[1])
    if isinstance(own, list) and not isinstance(_firsts(own)[0], list | dict):
        # Where every value is a vector, "embedding" may be just a word of a vocabulary.
        return bool(options.embedding_feature) or not _has_vectors_as_rows(node)
    return sum(isinstance(value, float) for value in node.values()) >= LEAST_FAMILY


def _columns(node: dict[str, Any], id: str) -> dict[str, list[Any]]:
    """The columns of an object that has a list for each, or an object for each as from pandas."""
    ids = node.get(id, node.get("ids"))
    if isinstance(ids, list) and len(ids) == 1 and isinstance(ids[0], list):  # Chroma's query.
        return _columns({k: own[0] for k, own in node.items() if isinstance(own, list) and own}, id)
    matrices = (own for own in node.values() if _has_vectors_as_rows(own) and len(own) > 1)
    has_ids = holds_of(_firsts(ids)) in (Holds.TEXT, Holds.INTEGERS)
    first = next(matrices, ids if has_ids else None)
    if isinstance(first, list):
        lists = {key: own for key, own in node.items() if isinstance(own, list)}
        found = {key: own for key, own in lists.items() if len(own) == len(first) or own is ids}
        return found if first is not ids or len(found) > 1 else {}
    if first is None:
        return {}
    alike = {
        k: own for k, own in node.items() if isinstance(own, dict) and own.keys() == first.keys()
    }
    if all(map(_has_vectors_as_rows, alike.values())):
        return {}
    return _keyed(list(first), {k: [own[key] for key in first] for k, own in alike.items()})


def _firsts(node: Any) -> list[Any]:
    """The first values of a list or an object that are not null."""
    values = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return list(islice((value for value in values if value is not None), 16)) or [None]


def _holds(values: list[Any], *kinds: Holds) -> bool:
    """Whether a column with these values holds one of the kinds, at any depth."""
    return bool({holds_of(values), *(own for _, own in fields_of(values))}.intersection(kinds))


def _has_vectors_as_rows(node: Any) -> bool:
    rows = _firsts(node)
    are_lists = all(
        isinstance(row, list) and not (len(row) > 1 and isinstance(row[0], list)) for row in rows
    )
    return are_lists and holds_of(rows) == Holds.VECTORS


def _has_records(node: dict[str, Any], id: str) -> bool:
    """Whether the values are records. Objects of numbers alone are not: they may be columns."""
    return all(
        isinstance(row, dict) and (id in row or _holds([row], Holds.VECTORS))
        for row in _firsts(node)
    )


def _has_no_rows(node: Any) -> bool:
    """Whether the document has an empty list where the records would be."""
    return node == [] or (isinstance(node, dict) and any(map(_has_no_rows, node.values())))


def _by_column(records: list[Any]) -> dict[str, list[Any]]:
    rows = [row if isinstance(row, dict) else {} for row in records]
    return {
        key: [row.get(key) for row in rows]
        for key in dict.fromkeys(k for row in rows[:64] for k in row)
    }


def _keyed(keys: Any, columns: dict[str, list[Any]]) -> dict[str, list[Any]]:
    return columns if keys is None else {**columns, _KEY: keys}
