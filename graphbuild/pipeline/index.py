"""The public `KeptIndex`, with `build_index` and `open_index`."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from graphbuild.backends.resources import Resources
from graphbuild.checks import checked
from graphbuild.config import RULES, Settings, stored_rule
from graphbuild.errors import InputError
from graphbuild.execute.limits import default_threads
from graphbuild.execute.threads import Threads
from graphbuild.pipeline.inputs import with_indexes
from graphbuild.pipeline.keywords import (
    AddKeywords,
    OutputKeywords,
    ResourceKeywords,
    named_in_full,
)
from graphbuild.pipeline.labelling import with_labels
from graphbuild.pipeline.resources import open_resources, read_inputs
from graphbuild.pipeline.revision import Batch, Change, Revision
from graphbuild.progress import showing
from graphbuild.segments.inputs import stores_in, with_stores
from graphbuild.segments.manifest import sealed
from graphbuild.segments.snapshot import Snapshot
from graphbuild.segments.stores import LASTING, FolderStore, MemoryStore, Store, Writing
from graphbuild.segments.verify import verify_index
from graphbuild.segments.writer import IndexWriter
from graphbuild.sources.files.changes import unchanged
from graphbuild.sources.memory.slices import library_of, sliced
from graphbuild.sources.records.ids import Ids, from_python
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.resolve import resolve_files
from graphbuild.storage import Location, open_folder
from graphbuild.storage.folder import LocalFolder

if TYPE_CHECKING:
    from typing_extensions import Unpack

_COLUMNS = ("id_feature_name", "embedding_feature_name")
_ID_ROWS = 1 << 16


class KeptIndex:
    """Rows that are kept ready for searches. It is an input wherever one is taken.

    Each use sees the index as it is then, also if another process has changed it.
    """

    def __init__(self, store: Store) -> None:
        self._store = store

    @property
    def path(self) -> os.PathLike[str] | str | None:
        """Its folder or URL, or None if it is in memory."""
        folder = getattr(self._store, "folder", None)
        return folder.path if isinstance(folder, LocalFolder) else self._store.place

    @property
    def metric(self) -> str:
        return self._store.current(()).manifest["metric"]

    @property
    def dim(self) -> int:
        """0 until it has had a row."""
        return self._store.current(()).dim

    def __len__(self) -> int:
        return self._store.current(()).count

    def add(
        self,
        data: Any,
        *,
        id: str | None = None,
        embedding: str | None = None,
        **settings: "Unpack[AddKeywords]",
    ) -> Change:
        """Appends rows, which need IDs. A row with a stored ID replaces that one."""
        given = named_in_full(self.add, AddKeywords, settings, id=id, embedding=embedding)
        return add_rows(self._store, data, Settings(**given))

    def remove(self, ids: Any, **settings: "Unpack[ResourceKeywords]") -> Change:
        """Removes the rows with these IDs, or with this one. Unknown IDs are only counted."""
        given = named_in_full(self.remove, ResourceKeywords, settings)
        return remove_rows(self._store, _batches(ids), Settings(**given))

    def merge(self, **settings: "Unpack[ResourceKeywords]") -> Change:
        """Writes all rows again as one segment, after which no byte of a removed row is left."""
        given = named_in_full(self.merge, ResourceKeywords, settings)
        return merge_rows(self._store, Settings(**given))

    def verify(self, **settings: "Unpack[ResourceKeywords]") -> dict[str, Any]:
        """Reads every block, and raises GraphBuildError if one is damaged."""
        config = checked(Settings(**named_in_full(self.verify, ResourceKeywords, settings)))
        self._store.scratch = config.scratch
        with showing(config.progress):
            rows = verify_index(self._store, Threads(config.threads or default_threads()))
        return {"ok": True, "rows": rows}

    def __repr__(self) -> str:
        now = self._store.current(())
        place = "in memory" if self.path is None else repr(str(self.path))
        return f"<KeptIndex {place}: {now.count:,} rows of dimension {now.dim:,}, {self.metric}>"


def build_index(
    data: Any = None,
    *,
    output: Location | None = None,
    metric: str | None = None,
    id: str | None = None,
    embedding: str | None = None,
    **settings: "Unpack[OutputKeywords]",
) -> KeptIndex:
    """An index of whatever `build` takes, or an empty one. With no `output` it is in memory.

    `settings` are `overwrite`, and the fields of `GraphBuilderConfig` for reading and resources.
    """
    short = {"metric": metric, "id": id, "embedding": embedding}
    given = named_in_full(build_index, OutputKeywords, settings, **short)
    return make_index(data, output, Settings(**given))


def open_index(path: Location) -> KeptIndex:
    """Opens the index in a folder or at a URL. Reads only its manifest."""
    (store := FolderStore(open_folder(path))).current(())
    return KeptIndex(store)


def make_index(data: Any, output: Location | None, config: Settings) -> KeptIndex:
    data = with_stores(data)  # The metric of an index among them is only the default.
    others = [] if config.metric else [store.metric for store in stores_in(data)]
    settings = with_labels(data, checked(_for_any_metric(config), others), stores_in(data))
    store = MemoryStore() if output is None else FolderStore(open_folder(_named(output)))
    with showing(settings.progress), ExitStack() as stack:
        writer = None
        if isinstance(store, FolderStore):
            writer = stack.enter_context(IndexWriter(store.folder, settings))
            writing = Writing(writer.scratch, writer.commit)
        else:
            writing = stack.enter_context(store.writing(settings))
        resources = stack.enter_context(open_resources(settings, writing.scratch))
        facts = {name: getattr(settings, name) for name in _COLUMNS}
        facts |= {name: stored_rule(getattr(settings, name)) for name in RULES}
        facts |= {"metric": settings.metric_name, "dim": 0, "numbered": False, "segments": []}
        batch, digest = None, ""
        if data is not None:
            vectors, resources = read_inputs(data, settings, resources, for_index=True)
            batch, digest = Batch(vectors), vectors.identity
            facts["numbered"] = bool(vectors.count) and vectors.numbered
        if not (writer and writer.is_made_from(digest)):
            empty = Snapshot(store.name, store.place, sealed(facts), [])
            Revision(empty, writing, resources).commit(batch, input_digest=digest)
    return KeptIndex(store)


def add_rows(store: Store, data: Any, config: Settings) -> Change:
    with _changing(store, config) as (snapshot, writing, settings, resources):
        settings = with_labels(data, as_indexed(settings, snapshot), [store])
        data, settings = with_indexes(data, settings)
        vectors, resources = read_inputs(data, settings, resources, for_index=True)
        (revision := Revision(snapshot, writing, resources)).make_way(vectors)
        return revision.commit(Batch(vectors))


def remove_rows(store: Store, ids: Iterable[Ids], config: Settings) -> Change:
    with _changing(store, config) as (snapshot, writing, _, resources):
        unknown = (revision := Revision(snapshot, writing, resources)).remove(ids)
        return revision.commit()._replace(unknown=unknown)


def merge_rows(store: Store, config: Settings) -> Change:
    with _changing(store, config, LASTING) as (snapshot, writing, _, resources):
        return Revision(snapshot, writing, resources).commit(whole=True)


def ids_in_files(settings: Settings, snapshot: Snapshot) -> Iterator[Ids]:
    """Those of `--ids`. In a table that has the index's own column of IDs, that one is read."""
    from graphbuild.sources.id_lists import has_column, read_ids

    given, named = map(ReadOptions.of, (settings, as_indexed(settings, snapshot)))
    with unchanged(files := resolve_files(settings.ids)):
        for file in files:
            yield from read_ids(file, named if has_column(file, named) else given)


def as_indexed(settings: Settings, snapshot: Snapshot) -> Settings:
    """A batch's ID is in the column that was named for the index, unless another is named now."""
    stored = snapshot.manifest
    return replace(
        settings,
        id_feature_name=settings.id_feature_name or stored["id_feature_name"],
        embedding_feature_name=settings.embedding_feature_name or stored["embedding_feature_name"],
    )


@contextmanager
def _changing(
    store: Store, config: Settings, files: Sequence[str] | None = None
) -> Iterator[tuple[Snapshot, Writing, Settings, Resources]]:
    """A local index's files are all looked at. Those at a URL are fetched only if they are read."""
    settings = checked(_for_any_metric(config), [store.metric])
    # Opening a GPU takes longer than most changes.
    here = replace(settings, device="cpu" if settings.device == "auto" else settings.device)
    with (
        showing(settings.progress),
        store.writing(settings) as writing,
        open_resources(here, writing.scratch) as resources,
    ):
        store.scratch = settings.scratch
        yield store.current(store.at_hand if files is None else files), writing, settings, resources


def _for_any_metric(config: Settings) -> Settings:
    """An index has no threshold, and `checked` wants one. Every metric takes this."""
    return replace(config, similarity_threshold=1.0)


def _named(output: Location) -> Location:
    if not isinstance(output, str | os.PathLike) or not str(output):
        raise InputError(f"The output is {output!r}. Name a folder or a URL for the index.")
    return output


def _batches(ids: Any) -> Iterator[Ids]:
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        ids = [ids]
    if hasattr(ids, "columns"):
        raise InputError("remove takes IDs, and this is a table. Give its column of IDs.")
    if not (hasattr(ids, "shape") or library_of(ids) == "pyarrow"):
        ids = list(ids)
    for start in range(0, len(ids), _ID_ROWS):
        some = sliced(ids, slice(start, start + _ID_ROWS))
        try:
            if library_of(some) == "pyarrow":
                from graphbuild.sources.tables.columns import ids_of

                found = ids_of(some)
            else:
                found = from_python(some)
            if found.nulls is not None and found.nulls.any():
                raise ValueError(f"the ID at position {start + found.nulls.argmax()} is null")
        except ValueError as error:
            raise InputError(f"remove: {error}. Give strings, bytes or integers.") from None
        yield found
