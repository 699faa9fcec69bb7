"""The ways to search: `cells` (which is also `exact`), `lsh`, and `knn` for lists of neighbours.

Each is a module that defines `METHOD`, a subclass of `base.Method`.
"""

from importlib import import_module
from typing import Any

from graphbuild.methods.base import Method


def method_named(name: str) -> type[Method]:
    return import_module(f"{__name__}.{name}").METHOD


def restored(record: dict[str, Any]) -> Method:
    """The method whose `record()` this is."""
    fields = dict(record)
    return method_named(fields.pop("kind")).restored(fields)
