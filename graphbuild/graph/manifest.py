"""The names in a graph's folder, and the manifest that makes it a graph (docs/format.md)."""

import json
import math
from typing import Any, NamedTuple

from graphbuild.errors import GraphBuildError, InputError
from graphbuild.storage import Folder

FORMAT = "graphbuild"
FORMAT_VERSION = 1
MANIFEST = "manifest.json"
NODES = "nodes.parquet"
EDGES = "edges"
WORK = "_work"


class Part(NamedTuple):
    name: str
    edges: int
    bytes: int
    crc32c: int


def seal(manifest: dict[str, Any]) -> dict[str, Any]:
    """A manifest or a record as JSON gives it back, with the checksum of all its other entries."""
    from graphbuild._io import crc32c

    rest = {key: value for key, value in _plain(manifest).items() if key != "crc32c"}
    text = json.dumps(rest, sort_keys=True, separators=(",", ":"))
    return {**rest, "crc32c": crc32c(text.encode())}


def is_sealed(manifest: dict[str, Any]) -> bool:
    return manifest == seal(manifest)


def to_json(value: Any) -> bytes:
    return json.dumps(_plain(value), indent=1, allow_nan=False).encode() + b"\n"


def from_json(data: bytes | None) -> dict[str, Any] | None:
    """The object, or None for a file that is absent, cut short or something else."""
    try:
        value = json.loads(data or b"")
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def read_manifest(folder: Folder) -> dict[str, Any] | None:
    """The manifest, or None if the folder has none of ours."""
    manifest = from_json(folder.read(MANIFEST))
    if manifest is None or manifest.get("format") != FORMAT:
        return None
    version = manifest.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{folder}: this graph has format version {version}, and this graphbuild reads up to "
            f"version {FORMAT_VERSION}. Upgrade it: pip install --upgrade graphbuild"
        )
    return manifest


def check_manifest(folder: Folder, manifest: dict[str, Any]) -> None:
    """Refuses a manifest that lacks what a reader relies on, or has changed since its build."""

    def counts(entry: Any, *keys: str) -> bool:
        return isinstance(entry, dict) and all(
            type(entry.get(key)) is int and entry[key] >= 0 for key in keys
        )

    def is_part(entry: Any) -> bool:
        return (
            counts(entry, "edges", "bytes", "crc32c")
            and isinstance(entry.get("name"), str)
            and "/" not in entry["name"]
        )

    parts = manifest.get("parts")
    sound = {
        **{key: counts(manifest, key) for key in ("format_version", "nodes", "edges")},
        "nodes_file": counts(manifest.get("nodes_file"), "bytes", "crc32c"),
        "parts": isinstance(parts, list) and bool(parts) and all(map(is_part, parts)),
    }
    faults = [f'"{key}" is missing or wrong' for key, ok in sound.items() if not ok]
    if faults or not is_sealed(manifest):
        fault = faults[0] if faults else "it does not match its own checksum"
        raise GraphBuildError(
            f"{folder}/{MANIFEST} is damaged: {fault}. "
            "Restore it, or build the graph again with --overwrite."
        )


def _plain(value: Any) -> Any:
    """Strict JSON has no NumPy values, NaN or infinity."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
