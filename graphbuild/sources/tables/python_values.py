"""Columns of Python values, as JSON and pandas have: what they hold, and their nested fields."""

from collections import Counter
from collections.abc import Iterable, Iterator
from numbers import Integral, Number
from typing import Any

from graphbuild.sources.records.heading import MAX_DEPTH, SPARK_FIELDS, Holds, Keys
from graphbuild.sources.records.text import count_numbers


def holds_of(values: Iterable[Any]) -> Holds:
    """What a column holds, judged by the majority of these values that are not null."""
    votes = Counter(_holds(value) for value in values if value is not None)
    if votes[Holds.FLOATS]:
        votes[Holds.FLOATS] += votes.pop(Holds.INTEGERS, 0)
    return votes.most_common(1)[0][0] if votes else Holds.NOTHING


def fields_of(values: list[Any], keys: Keys = ()) -> Iterator[tuple[Keys, Holds]]:
    """Yields the keys and contents of each field nested in these dicts, or lists of dicts."""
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
