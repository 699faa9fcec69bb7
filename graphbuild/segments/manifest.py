"""The manifest that makes a folder an index (docs/format.md)."""

import re
from contextlib import suppress
from typing import Any, TypedDict, cast

from graphbuild.errors import GraphBuildError, InputError
from graphbuild.metrics import METRICS
from graphbuild.storage import Folder, Location, is_url, open_folder
from graphbuild.storage.index_names import INDEX_MANIFEST, SEGMENT_FILE
from graphbuild.storage.records import from_json, is_sealed, seal
from graphbuild.urls import Url
from graphbuild.version import __version__

FORMAT = "graphbuild-index"
FORMAT_VERSION = 1  # The newest that can be read.
CODES_VERSION = 1  # Codes of any other version are not read, and are made again by a merge.
MANIFEST = INDEX_MANIFEST
RESTORE = "Restore the index from a copy, or make it again from its inputs."
# To spare a request for each shard, a URL that is a pattern or is named as data is not tried.
_NO_FOLDER = re.compile(
    r"[*?]|\.(arrow|csv|gz|h5|jsonl?|np[yz]|parquet|tfrecords?|tsv|txt|zst)$|\d-of-\d+$", re.I
)


class FileEntry(TypedDict):
    name: str
    bytes: int  # Of its arrays. The checksums of their blocks follow them.
    crc32c: int  # Of those checksums.
    arrays: dict[str, list[Any]]  # Each one's offset, type and shape.


class SegmentEntry(TypedDict):
    rows: int  # With the removed ones.
    removed: int
    ids: str  # "integer", "text" or "binary"
    longest: float  # The length of its longest row; 0 under the cosine.
    codes_version: int
    files: dict[str, FileEntry]  # By suffix. It has no "removed" file if it has no such rows.


class IndexManifest(TypedDict):
    format: str
    format_version: int
    graphbuild_version: str
    metric: str
    within: list[str] | bool | None  # Its columns, or True if labels are given.
    across: list[str] | bool | None
    dim: int  # 0 until it has had a row.
    numbered: bool  # Whether its IDs are row numbers.
    id_feature_name: str | None
    embedding_feature_name: str | None
    input_digest: str | None  # Of the inputs that it was made from, until it is changed.
    segments: list[SegmentEntry]
    crc32c: int


def index_folder(path: Location) -> Folder | None:
    """The folder, if it holds an index."""
    if path == "" or (is_url(path) and _NO_FOLDER.search(Url.split(str(path)).place)):
        return None
    with suppress(OSError, GraphBuildError):  # Reading it as an input will say what is wrong.
        if (folder := open_folder(path)).is_file(MANIFEST):
            return folder
    return None


def sealed(entries: dict[str, Any]) -> IndexManifest:
    versions = {"format_version": FORMAT_VERSION, "graphbuild_version": __version__}
    return cast(IndexManifest, seal({"format": FORMAT, **entries, **versions}))


def parsed(data: bytes, place: str) -> IndexManifest:
    """Refuses a manifest that is damaged, or needs a later release."""
    manifest = from_json(data) or {}
    version = manifest.get("format_version")
    if not is_sealed(manifest):
        raise GraphBuildError(
            f"{place}/{MANIFEST} is damaged: it does not match its own checksum. {RESTORE}"
        )
    if version != FORMAT_VERSION or manifest["metric"] not in METRICS:
        raise InputError(
            f"{place}: this index has format version {version} and the metric "
            f"{manifest.get('metric')}, and needs a newer graphbuild: "
            "pip install --upgrade graphbuild"
        )
    for name in file_names(cast(IndexManifest, manifest)):
        if not SEGMENT_FILE.fullmatch(name):
            raise GraphBuildError(f"{place}/{MANIFEST} names a file that is no segment. {RESTORE}")
    return cast(IndexManifest, manifest)


def file_names(manifest: IndexManifest) -> list[str]:
    return [file["name"] for own in manifest["segments"] for file in own["files"].values()]
