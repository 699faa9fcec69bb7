"""Recognises the indexes among a command's inputs."""

import os
from typing import Any

from graphbuild.segments.manifest import index_folder
from graphbuild.segments.stores import FolderStore, Store


def with_stores(inputs: Any) -> Any:
    """The same inputs, with a `Store` for each that is an index or its folder."""
    if type(inputs) not in (list, tuple):
        return _store_of(inputs) or inputs
    if len(inputs) > 2 and not any(_may_be_index(inputs[at]) for at in (0, 1, -1)):
        return inputs  # Such as a long list of vectors.
    stores = [_store_of(item) for item in inputs]
    return (
        [own or item for own, item in zip(stores, inputs, strict=True)] if any(stores) else inputs
    )


def lone_store(inputs: Any) -> Store | None:
    """The index that `with_stores` found, if there is no other input."""
    alone = inputs[0] if isinstance(inputs, list) and len(inputs) == 1 else inputs
    return alone if isinstance(alone, Store) else None


def stores_in(*sets: Any) -> list[Store]:
    """The indexes that `with_stores` found."""
    items = (item for own in sets for item in (own if isinstance(own, list) else [own]))
    return [item for item in items if isinstance(item, Store)]


def _may_be_index(item: Any) -> bool:
    return isinstance(item, str | os.PathLike | Store) or isinstance(
        getattr(item, "_store", None), Store
    )


def _store_of(item: Any) -> Store | None:
    if not isinstance(item, str | os.PathLike):
        return getattr(item, "_store", item) if _may_be_index(item) else None
    return FolderStore(folder) if (folder := index_folder(item)) else None
