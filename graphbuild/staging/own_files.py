"""Tells graphbuild's own outputs from the inputs that share a folder with them."""

import os
import re
from collections.abc import Callable
from contextlib import suppress

from graphbuild.errors import GraphBuildError, InputError
from graphbuild.graph.manifest import EDGES, FINGERPRINTS, FORMAT, MANIFEST, NODES
from graphbuild.sources.file import File
from graphbuild.sources.text import is_text
from graphbuild.storage import Location, is_url, local_path, open_folder, redact
from graphbuild.storage.records import from_json
from graphbuild.storage.scratch import NAME
from graphbuild.storage.urls import Url

_OF_GRAPH = re.compile(
    rf"(.*)/(?:{MANIFEST}|{NODES}|{FINGERPRINTS}|{EDGES}/part-\d+\.parquet)", re.DOTALL
)
_EDGE = re.compile(rb"[^\t]*(\t[^\t]*(\t-?\d+\.\d{1,6})?)?")


class OwnFiles:
    """Knows the files of any graph or scratch folder, and those of the command's own `output`.

    A file at or below `output` is left out only if `is_output` agrees, so that an input that is
    named as the output by mistake is never dropped in silence.
    """

    def __init__(
        self, output: Location | None = None, is_output: Callable[[File], bool] | None = None
    ) -> None:
        self._output, self._is_output = output and _place(output), is_output
        self._graphs: dict[str, bool] = {}
        self._folders: dict[str, str] = {}

    def __call__(self, file: File) -> bool:
        url = Url.split(file.path) if file.remote else Url("", "", file.path, "")
        if NAME.search(url.place):
            return True
        if match := _OF_GRAPH.fullmatch(url.place):
            folder = "".join(url._replace(place=match[1]))
            if folder not in self._graphs:
                self._graphs[folder] = _is_graph(folder)
            if self._graphs[folder]:
                return True
        if not (self._output and self._is_output):
            return False
        folder, _, name = file.name.rpartition("/") if file.remote else file.path.rpartition("/")
        if folder not in self._folders:
            self._folders[folder] = _place(folder or "/")
        place = f"{self._folders[folder]}/{name}/"
        return place.startswith(f"{self._output}/") and self._is_output(file)


def is_text_file(file: File) -> bool:
    """Whether a file at the output's place is text. A TSV that is no list of edges is refused."""
    with file.open() as stream:
        head = stream.read(4096)
    lines = head.split(b"\n")[:-1] or head.splitlines()
    if (
        file.name.lower().endswith(".tsv")
        and is_text(head)
        and not all(map(_EDGE.fullmatch, lines))
    ):
        raise InputError(f"{file.name}: it is both an input and the output. Choose another output.")
    return is_text(head)


def _place(path: Location) -> str:
    return redact(path).rstrip("/") if is_url(path) else os.path.realpath(local_path(path))


def _is_graph(folder: str) -> bool:
    with suppress(OSError, GraphBuildError):
        return (from_json(open_folder(folder).read(MANIFEST)) or {}).get("format") == FORMAT
    return False
