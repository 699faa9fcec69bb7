"""The place that a command writes to: opening it, and seeing that it has room."""

import os
import shutil
from typing import TYPE_CHECKING, TypeAlias

from graphbuild.config import Settings
from graphbuild.errors import GraphBuildError, InputError
from graphbuild.graph.manifest import Manifest
from graphbuild.graph.parts import Parts
from graphbuild.graph.writer import GraphWriter
from graphbuild.metrics import metric_named
from graphbuild.pipeline.graph import Graph
from graphbuild.storage import Location, is_url
from graphbuild.storage.output import Output
from graphbuild.units import human_bytes
from graphbuild.urls import Url

if TYPE_CHECKING:
    from graphbuild.pipeline.tsv_writer import TsvWriter

Writer: TypeAlias = "GraphWriter | TsvWriter"


def open_writer(output: Location, settings: Settings) -> Writer:
    """Checks the output and locks it, before any long work."""
    if not isinstance(output, str | os.PathLike):
        raise InputError(f"The output is of type {type(output).__name__}. Give a path or a URL.")
    name = Url.split(str(output)).place if is_url(output) else os.fspath(output)
    if not name.lower().endswith(".tsv"):
        return GraphWriter(output, settings)
    from graphbuild.pipeline.tsv_writer import TsvWriter

    return TsvWriter(output, settings)


def graph_of(writer: Writer, manifest: Manifest) -> Graph:
    return (
        Graph(writer.root, manifest) if isinstance(writer, GraphWriter) else writer.graph(manifest)
    )


def check_disk(edges: int, size: int, scratch: int, writer: Output, written: Parts) -> None:
    """Refuses a build that will not fit. `scratch` is the bytes still to be written there."""
    graph = size - sum(done.bytes for done in written.finished().values())
    if hasattr(writer, "text_bytes"):
        graph += writer.text_bytes(edges)
    free, folder = writer.home.free_bytes(), writer.scratch
    room = shutil.disk_usage(folder).free
    shared = free is not None and abs(free - room) <= room / 1000  # Then it is one disk.
    if free is not None and graph + shared * scratch > free:
        stricter = "Lower" if metric_named(writer.settings.metric_name).is_distance else "Raise"
        cap = ", set --max-neighbors" * hasattr(writer, "commit")  # `dedup` takes no cap.
        fewer = "Lower --k" if writer.settings.k else f"{stricter} --threshold{cap}"
        raise GraphBuildError(
            f"The graph will not fit: it needs about {human_bytes(graph + shared * scratch)} of "
            f"disk, and {human_bytes(free)} is free. {fewer} or choose a larger disk; "
            "--no-disk-check (check_disk=False) starts all the same."
        )
    if scratch > room:
        raise GraphBuildError(
            f"{folder}: the build needs about {human_bytes(scratch)} more of scratch disk, and "
            f"{human_bytes(room)} is free. Choose a larger disk with --scratch; --no-disk-check "
            "(check_disk=False) starts all the same."
        )
