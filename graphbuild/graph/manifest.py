"""The names in a graph's folder, and the manifest that makes it a graph (docs/format.md)."""

from typing import Any, NamedTuple, TypedDict, cast

from graphbuild.errors import GraphBuildError, InputError
from graphbuild.sides import Sides
from graphbuild.storage import Folder
from graphbuild.storage.records import from_json, is_sealed

FORMAT = "graphbuild"
FORMAT_VERSION = 3  # The newest that can be read.
MANIFEST = "manifest.json"
NODES = "nodes.parquet"
EDGES = "edges"
FINGERPRINTS = "fingerprints.bin"


class Part(NamedTuple):
    name: str
    edges: int
    bytes: int
    crc32c: int


class FileEntry(TypedDict):
    bytes: int
    crc32c: int


class PartEntry(FileEntry):
    name: str
    edges: int


class SourceEntry(TypedDict):
    name: str | None
    first_node: int
    nodes: int


class Diagnostic(TypedDict):
    kind: str
    finding: str
    remedy: str


class _OptionalSettings(TypedDict, total=False):
    metric: str  # Absent for the cosine.
    k: int  # This and `mutual` are absent without lists.
    mutual: bool
    within: list[str] | bool  # Its columns, or True if labels were given. Absent without it.
    across: list[str] | bool
    # These say how to read the inputs, and are absent unless they were given.
    dtype: str
    dim: int
    order: str
    delimiter: str
    decimal: str
    header: bool


class StoredSettings(_OptionalSettings):
    """Every setting that affects the edges, under the field names of `GraphBuilderConfig`."""

    similarity_threshold: float | None  # A weight. `reader.threshold_of` gives it as a score.
    recall: float
    method: str
    lsh_splits: int
    lsh_rounds: int
    random_seed: int
    center: bool
    max_neighbors: int | None
    min_neighbors: int | None
    against: bool
    id_feature_name: str
    embedding_feature_name: str
    on_duplicate_id: str
    on_bad_record: str


class _OptionalKeys(TypedDict, total=False):
    sources: list[SourceEntry]  # Older graphs lack this key and the next two.
    candidates: int
    fingerprints_file: FileEntry  # Absent with `center` too.
    sparse: bool  # Only if the rows were held as sparse ones.
    label_digest: str  # Only with `within` or `across`.
    longest_row: float  # Only under the inner product.
    update: dict[str, Any]  # Only if the build started from an earlier graph.


class Manifest(_OptionalKeys):
    """The contents of manifest.json. At run time it is a plain dict."""

    format: str
    format_version: int
    graphbuild_version: str
    created: str
    device: str
    nodes: int
    edges: int
    dim: int
    zero_vectors: int
    dropped: dict[str, int]
    side_start: int | None
    settings: StoredSettings
    input_digest: str
    build_key: str
    method: str
    reason: str
    recall: float
    recall_low: float
    recall_high: float
    diagnostics: list[Diagnostic]
    tasks: int
    tasks_resumed: int
    parts: list[PartEntry]
    nodes_file: FileEntry
    crc32c: int
    # What these five hold may change between releases.
    plan: dict[str, Any]
    forecast: dict[str, Any]
    buckets: dict[str, Any]
    stage_seconds: dict[str, float]
    kernel_seconds: dict[str, float]


def list_length(manifest: Manifest) -> int:
    """The K of a graph that was built with `k`, and 0 for any other."""
    return manifest["settings"].get("k") or 0


def is_directed(manifest: Manifest) -> bool:
    """Whether each edge says that `dst` is on the list of `src`."""
    return bool(list_length(manifest)) and not manifest["settings"].get("mutual")


def sides_in(manifest: Manifest) -> Sides:
    return Sides(manifest["nodes"], manifest.get("side_start"))


def format_version(settings: StoredSettings) -> int:
    """The oldest version whose readers take a graph with these settings for what it is."""
    if settings.get("within") or settings.get("across"):
        return 3
    return 2 if settings.get("k") or settings.get("metric", "cosine") != "cosine" else 1


def read_manifest(folder: Folder) -> Manifest | None:
    """The manifest, or None if the folder has none of ours. It is not yet checked for damage."""
    manifest = from_json(folder.read(MANIFEST))
    if manifest is None or manifest.get("format") != FORMAT:
        return None
    version = manifest.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{folder}: this graph has format version {version}, and this graphbuild reads up to "
            f"version {FORMAT_VERSION}. Upgrade it: pip install --upgrade graphbuild"
        )
    return cast(Manifest, manifest)


def check_manifest(folder: Folder, manifest: Manifest) -> None:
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
        "settings": isinstance(manifest.get("settings"), dict),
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
