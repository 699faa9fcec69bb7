"""The nodes of a graph that holds an index's rows, made without reading those rows."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from graphbuild.backends.resources import Resources
from graphbuild.graph.decoding import BATCH_NODES, read_batches
from graphbuild.graph.manifest import FINGERPRINTS, NODES
from graphbuild.metrics import metric_named
from graphbuild.native import _io
from graphbuild.segments.segment import Segment
from graphbuild.segments.snapshot import Snapshot
from graphbuild.sources.records.ids import Ids, Kind
from graphbuild.sources.records.rules import Rows
from graphbuild.staging.fingerprints import finished
from graphbuild.staging.id_pages import Entries, IdPages, IdPageWriter
from graphbuild.staging.nodes import MAX_DIGITS, Side, write_nodes
from graphbuild.storage.checksums import RESUME, StoredFile
from graphbuild.storage.folder import LocalFolder
from graphbuild.vectors.stack import Piece, Stack
from graphbuild.vectors.staged import Origin, Vectors
from graphbuild.vectors.table import Table

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True, eq=False, kw_only=True)
class IndexedVectors(Vectors):
    """An index's live rows, after those of a first set if there is one. Its `rows` are a stack."""

    snapshot: Snapshot
    queries: Vectors | None


class _Page(NamedTuple):
    segment: Segment
    start: int
    rows: int
    kind: Kind
    prints: Table
    node: int

    @property
    def id_bytes(self) -> int:
        if self.segment.kind == Kind.INTEGER != self.kind:
            return MAX_DIGITS * self.rows
        return self.segment.id_bytes(self.start, self.start + self.rows)

    def read(self) -> Entries:
        """It also copies the rows' fingerprints, which lie beside their hashes."""
        segment, span = self.segment, (self.start, self.start + self.rows)
        hashes = segment.files["codes"].table("hashes", picked=segment.live).read(*span)
        self.prints.write(self.node, hashes[:, 1:])
        ids = segment.ids_in(*span).as_kind(self.kind)
        return Entries(_io.hash_ids(ids.offsets, ids.data), hashes[:, 0].copy(), ids)


def staged_ids(vectors: Vectors) -> Iterator[Ids]:
    """At least one batch."""
    from graphbuild.sources.tables.columns import ids_of

    return (ids_of(batch["id"]) for batch in read_batches(vectors.nodes_file, BATCH_NODES, ["id"]))


def node_ids(first_set: Iterable[Ids], snapshot: Snapshot, nodes: np.ndarray) -> "pa.Array":
    """The IDs of some ascending nodes of the two sets, in the type that their graph has."""
    parts, start = list[Ids](), 0
    for ids in filter(len, first_set):
        keep = np.zeros(len(ids), bool)
        keep[nodes[slice(*nodes.searchsorted([start, start + len(ids)]))] - start] = True
        parts.append(ids.select(keep))
        start += len(ids)
    parts.append(snapshot.ids_at(nodes[nodes.searchsorted(start) :] - start))
    kind = max(ids.kind for ids in parts)
    return Ids.join([ids.as_kind(kind) for ids in parts]).to_arrow()


def with_index(queries: Vectors | None, snapshot: Snapshot, resources: Resources) -> IndexedVectors:
    """What staging both sets would give, but that the rows stay where they are."""
    first, dim = (queries.count, queries.dim) if queries else (0, 0)
    dim, folder = max(dim, snapshot.dim), LocalFolder(resources.scratch / "with-index")
    folder.make("")
    prints = Table.create(folder.path / FINGERPRINTS, "<u8", first + snapshot.count, 2)
    pages: list[Any] = [
        _Page(segment, start, stop - start, snapshot.kind, prints, first + before + start)
        for segment, before in zip(snapshot.segments, snapshot.starts, strict=False)
        for start, stop in segment.id_pages()
    ]
    sides = [Side(IdPages(pages, []), None)]
    pieces = [segment.piece() for segment in snapshot.segments]
    if queries:
        sides.insert(0, _side_of(queries, prints, resources))
        pieces.insert(0, Piece.of_table(queries.rows))
    zero, digest, sums = write_nodes(folder.path / NODES, sides, dim, resources.threads)
    labels = snapshot.labels(queries.labels if queries else None)
    name = snapshot.place and os.path.basename(snapshot.place)
    return IndexedVectors(
        Stack.of(pieces, dim),
        StoredFile(folder, NODES, *sums, RESUME),
        zero[:0] if metric_named(snapshot.manifest["metric"]).scores_zero else zero,
        first if queries else None,
        queries.dropped if queries else {"duplicate_ids": 0, "bad_records": 0},
        digest,
        queries.peak_bytes if queries else 0,
        (*(queries.origins if queries else ()), Origin(name, first, snapshot.count)),
        snapshot.manifest["numbered"] or bool(queries and queries.numbered),
        finished(prints, labels),
        labels,
        queries.records if queries else None,
        snapshot=snapshot,
        queries=queries,
    )


def _side_of(queries: Vectors, prints: Table, resources: Resources) -> Side:
    writer, node = IdPageWriter(prints.path.with_name("ids"), resources.tuning.page_bytes), 0
    for ids in filter(len, staged_ids(queries)):
        for start, stop in queries.rows.spans(start=node, stop=node + len(ids)):
            rows, some = queries.rows.read(start, stop), ids.between(start - node, stop - node)
            prints.write(start, _io.fingerprint_rows(rows))
            writer.add(Rows(np.arange(start, stop), some, _io.hash_rows(rows)), [0], [len(some)])
        node += len(ids)
    return Side(IdPages(writer.finish(), []), None)
