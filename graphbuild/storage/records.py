"""The small JSON files that describe stored data, each with a checksum of its own."""

import json
import math
from collections.abc import Mapping
from typing import Any


def seal(record: Mapping[str, Any]) -> dict[str, Any]:
    """The record with a `crc32c` of all its other entries, in the types that JSON gives back."""
    from graphbuild.native._io import crc32c

    rest = {key: value for key, value in _plain(record).items() if key != "crc32c"}
    text = json.dumps(rest, sort_keys=True, separators=(",", ":"))
    return {**rest, "crc32c": crc32c(text.encode())}


def is_sealed(record: Mapping[str, Any]) -> bool:
    return record == seal(record)


def to_json(value: Any) -> bytes:
    return json.dumps(_plain(value), indent=1, allow_nan=False).encode() + b"\n"


def from_json(data: bytes | None) -> dict[str, Any] | None:
    """The object, or None for a file that is absent, cut short or something else."""
    try:
        value = json.loads(data or b"")
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _plain(value: Any) -> Any:
    """Converts NumPy values to Python's, and NaN and infinity to None, as strict JSON needs."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
