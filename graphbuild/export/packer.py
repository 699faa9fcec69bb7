"""Packs each labelled Example with its best neighbours, as NSL's training expects."""

import numbers
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from graphbuild.config import DEFAULT_ID, Settings
from graphbuild.errors import InputError
from graphbuild.execute.budget import Budget
from graphbuild.export.examples import held_bytes, index_examples
from graphbuild.export.ids import shown
from graphbuild.export.links import StoredLinks, TsvLinks
from graphbuild.export.output import ExportOutput
from graphbuild.export.scan import SCAN_BYTES, opened
from graphbuild.export.target import FolderContents
from graphbuild.graph.decoding import reading_bytes
from graphbuild.graph.reader import StoredGraph, nodes_file
from graphbuild.metrics import metric_of
from graphbuild.native import _export
from graphbuild.progress import Progress, log
from graphbuild.sources.files.changes import unchanged
from graphbuild.sources.files.file import File
from graphbuild.sources.resolve import resolve_files
from graphbuild.staging.own_files import OwnFiles
from graphbuild.storage import open_folder, redact
from graphbuild.units import human_bytes

MAX_SHARDS = 99_999
_SHARDS = FolderContents(r"part-\d{5}-of-\d{5}\.tfrecord")
_SEED_BYTES = 40  # A shortlist's header, and its size.
_BLOCK_BYTES = 2 << 20
_WORKING_BYTES = 8 * _BLOCK_BYTES
_RECORD_COPIES = 8  # A record is assembled, framed and handed over in buffers that double.
_LARGEST_RECORD = 2**31 - 1  # Protobuf's limit.


def pack_neighbors(
    labeled: Any,
    unlabeled: Any,
    graph: Any,
    output: Any,
    settings: Settings,
    *,
    add_undirected_edges: bool = False,
    max_neighbors: int | None = None,
    shards: int = 1,
) -> dict[str, Any]:
    """`graph` is a TSV or a stored graph. With several `shards`, `output` is their folder."""
    if max_neighbors is not None and not _is_whole(max_neighbors, 0):
        raise InputError(f"max_nbrs is {max_neighbors!r}. Give a count, or leave it out for all.")
    if not _is_whole(shards, 1) or shards > MAX_SHARDS:
        raise InputError(f"shards is {shards!r}. Give a count from 1 to {MAX_SHARDS:,}.")
    graph = _stored_or_tsv(graph)
    stored = isinstance(graph, StoredGraph)
    is_ours = OwnFiles(output, _is_packed)
    seed_files = resolve_files(labeled, is_ours)
    other_files = resolve_files(unlabeled, is_ours) if unlabeled else []
    budget = Budget.of(settings)
    fixed = SCAN_BYTES + (4 * graph.num_nodes + reading_bytes(nodes_file(graph)) if stored else 0)
    sources = [graph.path if stored else graph, *(f.name for f in (*seed_files, *other_files))]
    contents = _SHARDS if shards > 1 else None
    with (
        ExportOutput(output, settings, contents, sources) as out,
        open(out.scratch / "examples", "w+b") as copy,
    ):
        with unchanged([*seed_files, *other_files]):
            files = seed_files, other_files, settings.id_feature_name or DEFAULT_ID
            last = settings.on_duplicate_id == "last"
            examples = index_examples(*files, copy, budget, fixed + _WORKING_BYTES, last)
        if not examples.seeds:
            raise InputError(f"{seed_files[0].name}: there is no labelled Example to pack.")
        budget = budget.take(fixed + held_bytes(examples), _WORKING_BYTES)
        links: StoredLinks | TsvLinks
        if stored:
            links = StoredLinks(graph, examples, add_undirected_edges)
        else:
            links = TsvLinks(graph, examples, add_undirected_edges, out.scratch / "links")
        names = [f"part-{shard:05}-of-{shards:05}.tfrecord" for shard in range(shards)]
        paths = [out.draft / name for name in names] if contents else [out.draft]
        counts = _Packer(examples, links, max_neighbors, budget).write(out, paths)
        if examples.own_weights:
            raise InputError(
                f'{examples.own_weights:,} neighbours have a feature called "weight", which would '
                "take the place of the edge's weight, NL_nbr_<i>_weight. Rename the feature."
            )
        out.publish()
    if max_neighbors != 0 and not counts.any():
        log.warning("No labelled Example has a neighbour. Try a graph with a lower threshold.")
    return {
        "paths": [f"{out.name.rstrip('/')}/{name}" for name in names] if contents else [out.name],
        "examples": examples.seeds,
        "neighbors": int(counts.sum()),
        "without_neighbors": int(np.count_nonzero(counts == 0)),
    }


class _Packer:
    """Packs the labelled Examples (seeds) in lots that fit the budget, a pass over links each."""

    def __init__(
        self,
        examples: _export.Examples,
        links: StoredLinks | TsvLinks,
        limit: int | None,
        budget: Budget,
    ) -> None:
        self._examples, self._links = examples, links
        self._limit = len(examples.names) if limit is None else min(limit, len(examples.names))
        self._room = np.minimum(links.degrees, 2 * self._limit + 8)
        widest = int(self._room.max()) * _export.LINK_BYTES + _SEED_BYTES
        # One half is for shortlists, the other for records.
        self._half = budget.take(0, 2 * widest).spare // 2
        self._by_rank = np.empty(len(examples.names), np.int32)
        examples.names.order(self._by_rank)
        self._ranks = np.empty_like(self._by_rank)
        self._ranks[self._by_rank] = np.arange(len(self._ranks), dtype=np.int32)
        self._counts = np.zeros(examples.seeds, np.int64)

    def write(self, out: ExportOutput, paths: list[Path]) -> np.ndarray:
        """Spreads the seeds evenly, in order, over the files. Returns their neighbour counts."""
        seeds = self._examples.seeds
        lots, seed, lot_stop = self._lots(), 0, 0
        lists = _export.Shortlists(0, self._room[:0], 0)
        with Progress("Packing", seeds, "Examples") as progress:
            for number, path in enumerate(paths, 1):
                with out.create(path) as file:
                    while seed < (file_stop := seeds * number // len(paths)):
                        if seed == lot_stop:
                            del lists  # Two lots do not fit.
                            lot_stop = next(lots)
                            lists = self._shortlists(seed, lot_stop)
                        following, records = self._pack(lists, seed, min(lot_stop, file_stop))
                        file.write(records)
                        progress.advance(following - seed)
                        seed = following
        return self._counts

    def _lots(self) -> Iterator[int]:
        """The seed at which each lot stops."""
        ends, stop = np.cumsum(self._room * _export.LINK_BYTES + _SEED_BYTES), 0
        while stop < len(ends):
            stop = int(np.searchsorted(ends, (ends[stop - 1] if stop else 0) + self._half, "right"))
            yield stop

    def _shortlists(self, start: int, stop: int) -> _export.Shortlists:
        lists = _export.Shortlists(start, self._room[start:stop], self._limit)
        for links in self._links:
            lists.offer(*links, self._ranks)
        return lists

    def _pack(self, lists: _export.Shortlists, seed: int, stop: int) -> tuple[int, bytes]:
        most = min(self._half // _RECORD_COPIES, _LARGEST_RECORD)
        following, records = self._examples.pack(
            lists, seed, stop, self._by_rank, self._counts, _BLOCK_BYTES, most
        )
        if following == seed:
            raise InputError(
                f"The Example {shown(self._examples.names[seed])} with its {self._counts[seed]:,} "
                f"neighbours is larger than {human_bytes(most)}. Cap them with --max-nbrs"
                + (", or raise --memory." if most < _LARGEST_RECORD else ".")
            )
        return following, records


def _is_packed(file: File) -> bool:
    """Whether a file is one that packing wrote, by its first record. A shard may have none."""
    with file.open() as stream:
        length = int.from_bytes(stream.read(8), "little")
        return not file.size or b"NL_num_nbrs" in stream.read(min(length + 4, _WORKING_BYTES))


def _is_whole(value: Any, least: int) -> bool:
    return isinstance(value, numbers.Integral) and int(value) >= least


def _stored_or_tsv(graph: Any) -> Any:
    if isinstance(graph, StoredGraph):
        if metric_of(graph.manifest).is_distance:
            raise InputError(
                f"The weights of {graph.path} are distances, and NSL takes a higher weight for a "
                "nearer neighbour. Build the graph with the metric cosine or dot."
            )
        return graph.path if graph.manifest["format"] == "tsv" else opened(graph)
    place = open_folder(graph)
    if place.is_file():
        return graph
    if not place.names():
        raise InputError(f"{redact(graph)}: there is no TSV file or graph here.")
    return _stored_or_tsv(opened(graph))
