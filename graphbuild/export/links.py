"""A graph as links from each labelled Example (a seed) to others, to be read many times."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphbuild.errors import InputError
from graphbuild.export.ids import names_of, shown
from graphbuild.export.scan import check_edge_count, stored_edges
from graphbuild.export.tsv_reader import read_chunks
from graphbuild.graph.reader import StoredGraph, node_batches, part_names
from graphbuild.native import _export
from graphbuild.progress import Progress, log
from graphbuild.storage import redact

_RECORD = np.dtype([("seed", np.int32), ("neighbor", np.int32), ("weight", np.float64)])
_READ_RECORDS = 1 << 18


class Links(NamedTuple):
    """Seeds and neighbours by their numbers among the Examples."""

    seed: np.ndarray
    neighbor: np.ndarray
    weight: np.ndarray  # float64


class _Counts:
    def __init__(self, examples: _export.Examples) -> None:
        self._examples = examples
        self.degrees = np.zeros(examples.seeds, np.int64)  # With repeats, so an upper bound.
        self.missing = 0

    def usable(self, src: np.ndarray, dst: np.ndarray, weight: np.ndarray, count: bool) -> Links:
        from_seed = (src >= 0) & (src < self._examples.seeds)
        kept = np.flatnonzero(from_seed & (dst >= 0))
        links = Links(src[kept], dst[kept], weight[kept].astype(np.float64))
        if count:
            _export.count_nodes(self.degrees, links.seed)
            self.missing += int(np.count_nonzero(from_seed)) - len(kept)
        return links

    def report(self) -> None:
        if self.missing:
            log.warning(
                f"{self.missing:,} edges lead to an ID that has no Example, and are left out."
            )


class StoredLinks:
    """The links of a graph's folder, where an undirected edge goes both ways."""

    def __init__(self, graph: StoredGraph, examples: _export.Examples, both_ways: bool) -> None:
        self._graph, self._counts = graph, _Counts(examples)
        self._both_ways = both_ways or not graph.directed
        self._example_of = np.empty(graph.num_nodes, np.int32)
        start, sample = 0, b""
        for nodes in node_batches(graph):
            names = names_of([nodes["id"]])
            sample = names[0] if len(names) and not start else sample
            examples.names.find_all(names, self._example_of[start : start + len(names)])
            start += len(names)
        if graph.num_nodes and self._example_of.max() < 0:
            raise _no_match(str(graph.path), sample, examples)
        for _ in self._read("Counting", count=True):
            pass
        self._counts.report()
        self.degrees = self._counts.degrees

    def __iter__(self) -> Iterator[Links]:
        return self._read("Ranking", count=False)

    def _read(self, label: str, count: bool) -> Iterator[Links]:
        graph = self._graph
        with Progress(label, graph.num_edges, "edges") as progress:
            for edges in stored_edges(graph, part_names(graph)):
                src, dst = self._example_of[edges.src], self._example_of[edges.dst]
                yield self._counts.usable(src, dst, edges.weight, count)
                if self._both_ways:
                    yield self._counts.usable(dst, src, edges.weight, count)
                progress.advance(len(src))
        check_edge_count(graph, int(progress.done))


class TsvLinks:
    """The links of a TSV, which is parsed once into the scratch file `spill`."""

    def __init__(self, path: Any, examples: _export.Examples, both_ways: bool, spill: Path) -> None:
        self._spill, counts = spill, _Counts(examples)
        matched, sample = False, None

        def parse(lines: bytes) -> tuple[int, bytes]:
            nonlocal sample
            if sample is None and lines.strip():
                sample = lines.lstrip(b"\n").partition(b"\t")[0]
            return _export.parse_links(examples.names, lines)

        with open(spill, "wb") as file:
            for parsed in read_chunks(path, parse):
                src, dst, weight = (np.frombuffer(parsed, _RECORD)[name] for name in Links._fields)
                matched = matched or bool((np.maximum(src, dst) >= 0).any())
                for ends in ((src, dst), (dst, src))[: 1 + both_ways]:
                    links = counts.usable(*ends, weight, count=True)
                    file.write(np.rec.fromarrays(links, _RECORD).tobytes())
        if sample is not None and not matched:
            raise _no_match(redact(path), sample, examples)
        counts.report()
        self.degrees = counts.degrees

    def __iter__(self) -> Iterator[Links]:
        total = int(self.degrees.sum())
        with open(self._spill, "rb") as file, Progress("Ranking", total, "edges") as progress:
            while block := file.read(_READ_RECORDS * _RECORD.itemsize):
                records = np.frombuffer(block, _RECORD)
                yield Links(*(np.ascontiguousarray(records[name]) for name in Links._fields))
                progress.advance(len(records))
        if progress.done != total:
            raise OSError(f"{self._spill} was cut short. Run the same command again.")


def _no_match(graph: str, sample: bytes, examples: _export.Examples) -> InputError:
    return InputError(
        f"{graph}: no ID in the graph is that of an Example. The graph has IDs such as "
        f"{shown(sample)}, and the Examples such as {shown(examples.names[0])}. "
        "Check that they belong together, and which feature holds the ID."
    )
