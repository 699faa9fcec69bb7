"""Reads every block of an index."""

from graphbuild.errors import GraphBuildError
from graphbuild.execute.threads import Threads
from graphbuild.progress import Progress
from graphbuild.segments.files import SegmentFile
from graphbuild.segments.stores import Store


def verify_index(store: Store, threads: Threads) -> int:
    """Returns its live rows, or raises with a line for each damaged file."""
    while True:
        snapshot = store.current(())
        files = [file for segment in snapshot.segments for file in segment.files.values()]
        sizes = [file.entry["bytes"] for file in files]
        with Progress("Verifying", sum(sizes), "bytes") as progress:
            faults = list(filter(None, threads.map(_fault, files, progress, sizes)))
        if not faults:
            return snapshot.count
        if store.current(()) is snapshot:  # Else a writer may have merged those files away.
            raise GraphBuildError("\n  ".join([f"{store.name} is damaged:", *faults]))


def _fault(file: SegmentFile) -> str | None:
    try:
        file.ready()
        file.check()
    except GraphBuildError as error:
        return str(error)
    return None
