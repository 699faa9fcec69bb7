"""The settings as keywords of Python's functions: their types, and the check for a misspelt one."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from graphbuild.checks import suggestion
from graphbuild.errors import InputError

Path = str | os.PathLike[str]
_SHORT = {
    "threshold": "similarity_threshold",
    "id": "id_feature_name",
    "embedding": "embedding_feature_name",
}


class ResourceKeywords(TypedDict, total=False):
    device: Any
    threads: int | None
    memory: int | str | None
    scratch: Path | None
    progress: bool


class ReadingKeywords(ResourceKeywords, total=False):
    id_feature_name: str | None
    embedding_feature_name: str | None
    ids: Path | Sequence[Path] | None
    order: Literal["text", "natural"] | None
    delimiter: str | None
    decimal: Literal[".", ","] | None
    header: bool | None
    dtype: Any
    dim: int | None
    on_duplicate_id: Literal["error", "first", "last"]
    on_bad_record: Literal["error", "skip"]
    within: Any
    across: Any


class AddKeywords(ReadingKeywords, total=False):
    metric: str | None


class OutputKeywords(ReadingKeywords, total=False):
    overwrite: bool


class DedupKeywords(OutputKeywords, total=False):
    similarity_threshold: float | None
    metric: str | None
    center: bool
    recall: float
    method: Literal["auto", "exact", "lsh", "cells"]
    lsh_splits: int
    lsh_rounds: int
    random_seed: int | None
    check_disk: bool
    scheduler: Any
    workers: int | None


class BuildKeywords(DedupKeywords, total=False):
    against: Any
    mutual: bool
    max_neighbors: int | None
    min_neighbors: int | None
    previous: Any


def named_in_full(
    function: Callable[..., Any], known: Any, settings: Mapping[str, Any], **short: Any
) -> dict[str, Any]:
    """The keywords of a function as those of `Settings`. `known` is the type of its `settings`."""
    given = {_SHORT.get(name, name): value for name, value in short.items() if value is not None}
    for name in settings:
        if name not in known.__annotations__:
            own = [*inspect.signature(function).parameters][:-1]
            hint = suggestion(name, [*known.__annotations__, *own])
            title = function.__qualname__
            title = title if "." in title else f"graphbuild.{title}"
            raise InputError(f"{title} has no setting {name}.{hint}")
        if name in given:
            raise InputError(f"{name} is given twice, also under its short name. Give one.")
    return {**settings, **given}
