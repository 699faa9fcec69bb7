"""Imports the optional library that a format needs."""

from importlib import import_module
from typing import Any

from graphbuild.errors import InputError

_PACKAGES = {"faiss": "faiss-cpu", "scipy.sparse": "scipy"}


def library(module: str, source: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{source}: reading it needs {module} ({error}). "
            f"Install it: pip install {_PACKAGES.get(module, module)}"
        ) from None
