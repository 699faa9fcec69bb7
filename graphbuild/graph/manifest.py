"""The names in a graph's folder, and the manifest that makes it a graph (docs/format.md)."""

from typing import Any, NamedTuple

from graphbuild.errors import GraphBuildError, InputError
from graphbuild.storage import Folder
from graphbuild.storage.records import from_json, is_sealed

FORMAT = "graphbuild"
FORMAT_VERSION = 2  # The newest that can be read.
MANIFEST = "manifest.json"
NODES = "nodes.parquet"
EDGES = "edges"
FINGERPRINTS = "fingerprints.bin"


class Part(NamedTuple):
    name: str
    edges: int
    bytes: int
    crc32c: int


def format_version(settings: dict[str, Any]) -> int:
    """The oldest version whose readers take a graph with these settings for what it is."""
    return 2 if settings.get("k") or settings.get("metric", "cosine") != "cosine" else 1


def is_directed(manifest: dict[str, Any]) -> bool:
    settings = manifest.get("settings", {})
    return bool(settings.get("k") and not settings.get("mutual"))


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
