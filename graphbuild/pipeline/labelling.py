"""Settles `within` and `across`, from what was given and what the indexes among the inputs have."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from graphbuild.config import RULES, Settings, label_columns
from graphbuild.errors import InputError
from graphbuild.segments.inputs import lone_store
from graphbuild.segments.stores import Store
from graphbuild.sources.memory.series import as_arrow, by_index, by_position, own_column
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.resolve import is_in_memory, resolve


def with_labels(inputs: Any, settings: Settings, stores: Sequence[Store]) -> Settings:
    """Each rule becomes None, names, Arrow's array of labels, or True if only indexes have any."""
    sets = [own for own in (inputs, settings.against) if own is not None and not lone_store(own)]
    for name in RULES:
        rule, aside = getattr(settings, name), settings.aside
        if not (rule is None or rule is True or _names_columns(rule, sets)):
            is_pair = (
                isinstance(rule, tuple) and len(rule) == len(sets) == 2 and _is_values(rule[0])
            )
            parts = list(zip(rule, sets, strict=True)) if is_pair else [(rule, (*sets, None)[0])]
            aside += tuple(own for part in parts for own in own_column(*part, name))
            rule = _joined([_aligned(*part, name) for part in parts], name)
        changed: dict[str, Any] = {name: _of_indexes(name, rule, stores), "aside": aside}
        settings = replace(settings, **changed)
    return settings


def _is_values(rule: Any) -> bool:
    return hasattr(rule, "__len__") and not isinstance(rule, str | bytes)


def _names_columns(rule: Any, sets: list[Any]) -> bool:
    """A few distinct strings are labels only if there is one for each row, and no such column."""
    if not (names := label_columns(rule)) or not sets or not all(map(is_in_memory, sets)):
        return bool(names)
    sources = [source for own in sets for source in resolve(own)]
    if sum(map(len, sources)) != len(names):
        return True
    tables = [source for source in sources if hasattr(source, "heading")]
    return bool(tables) and (
        len(names) == 1
        or any(tables[0].heading(ReadOptions()).find("", own) is not None for own in names)
    )


def _aligned(values: Any, rows: Any, name: str) -> Any:
    has_index = hasattr(rows[1] if isinstance(rows, tuple) and len(rows) == 2 else rows, "iloc")
    if hasattr(values, "iloc") and not has_index:
        index = values.index
        if index.dtype.kind in "iu" and not index.is_monotonic_increasing:
            raise InputError(f"The index of {name} is not in order. {by_position(name)}")
    return as_arrow(by_index(values, rows, name), name, "label")


def _joined(parts: list[Any], name: str) -> Any:
    import pyarrow as pa

    if len({part.type for part in parts}) > 1:
        try:
            parts = [part.cast(pa.large_string()) for part in parts]
        except pa.ArrowException:
            raise InputError(f"The two sets' labels for {name} have no type in common.") from None
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)


def _of_indexes(name: str, rule: Any, stores: Sequence[Store]) -> Any:
    """An index's rule applies to every search of it."""
    stored = [(own.name, cast(dict[str, Any], own.current(()).manifest)[name]) for own in stores]
    if rule is None:
        rule = next((own if own is True else tuple(own) for _, own in stored if own), None)
    asked = [column.lower() for column in label_columns(rule)]
    for index, own in stored:
        if own is None and rule is not None:
            raise InputError(
                f"{index} was made without {name} (--{name}), so it has no such labels. Make it "
                "again from its inputs, with that option."
            )
        if asked and own is not True and asked != [column.lower() for column in own]:
            raise InputError(
                f"{index} is searched {name} {' and '.join(own)}, and not "
                f"{' and '.join(rule)}. Leave out {name} (--{name})."
            )
    return rule
