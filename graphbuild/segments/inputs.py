"""Recognises the indexes among a command's inputs."""

import os
import re
from contextlib import suppress
from typing import Any

from graphbuild.errors import GraphBuildError
from graphbuild.segments.manifest import MANIFEST
from graphbuild.segments.stores import FolderStore, Store
from graphbuild.storage import is_url, open_folder
from graphbuild.urls import Url

# To spare a request for each shard, a URL that is a pattern or is named as data is not tried.
_NO_FOLDER = re.compile(
    r"[*?]|\.(arrow|csv|gz|h5|jsonl?|np[yz]|parquet|tfrecords?|tsv|txt|zst)$|\d-of-\d+$", re.I
)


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
    if item == "" or (is_url(item) and _NO_FOLDER.search(Url.split(str(item)).place)):
        return None
    with suppress(OSError, GraphBuildError):  # Reading it as an input will say what is wrong.
        if (folder := open_folder(item)).is_file(MANIFEST):
            return FolderStore(folder)
    return None
