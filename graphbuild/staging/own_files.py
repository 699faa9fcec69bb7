"""Tells graphbuild's own outputs from the inputs that share a folder with them."""

import re
from collections.abc import Callable
from contextlib import suppress

from graphbuild.errors import GraphBuildError
from graphbuild.graph.manifest import EDGES, FINGERPRINTS, FORMAT, MANIFEST, NODES
from graphbuild.sources.files.file import File
from graphbuild.sources.records.text import is_text
from graphbuild.storage import Location, open_folder
from graphbuild.storage.index_names import is_index_file
from graphbuild.storage.records import from_json
from graphbuild.storage.scratch import NAME
from graphbuild.urls import Url, real_place

_OF_GRAPH = re.compile(
    rf"(.*)/(?:{MANIFEST}|{NODES}|{FINGERPRINTS}|{EDGES}/part-\d+\.parquet)", re.DOTALL
)
_EDGE = re.compile(rb"[^\t]*\t(?!-?\d*\.\d+\t)[^\t]*\t-?\d+(\.\d+)?(e[-+]\d+)?\r?")


class OwnFiles:
    """Tells whether a file belongs to a graph, an index, a scratch folder or the `output`.

    A file at or below `output` is left out only if `is_output` agrees, so that an input that is
    named as the output by mistake is never dropped in silence.
    """

    def __init__(
        self, output: Location | None = None, is_output: Callable[[File], bool] | None = None
    ) -> None:
        self._output, self._is_output = output and real_place(output), is_output
        self._graphs: dict[str, bool] = {}
        self._folders: dict[str, str] = {}

    def __call__(self, file: File) -> bool:
        url = Url.split(file.path) if file.remote else Url("", "", file.path, "")
        if NAME.search(url.place) or is_index_file(url.place.rpartition("/")[2]):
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
            self._folders[folder] = real_place(folder or "/")
        place = f"{self._folders[folder]}/{name}/"
        return place.startswith(f"{self._output}/") and self._is_output(file)


def is_edge_list(file: File) -> bool:
    """Whether a file is NSL's TSV. One with a decimal in its second column is a table."""
    with file.open() as stream:
        head = stream.read(1 << 18)
    lines = head.split(b"\n")[:-1][:64] or head.splitlines()
    return is_text(head) and all(map(_EDGE.fullmatch, lines))


def _is_graph(folder: str) -> bool:
    with suppress(OSError, GraphBuildError):
        return (from_json(open_folder(folder).read(MANIFEST)) or {}).get("format") == FORMAT
    return False
