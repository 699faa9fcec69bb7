"""Writes the file of a segment that can be made again from its rows: codes, cells and hashes."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graphbuild.backends.codes import Projection, quantise
from graphbuild.backends.protocol import Space
from graphbuild.backends.resources import Resources
from graphbuild.index.cells import Cells, reordered
from graphbuild.index.centroids import ROWS_PER_CELL, Centroids
from graphbuild.index.copies import WORTHWHILE, copies_in
from graphbuild.index.index import Design, build_index
from graphbuild.index.pairs import PairSample, random_nodes
from graphbuild.index.projection import encode
from graphbuild.metrics.base import Metric
from graphbuild.native import _cpu, _io
from graphbuild.segments.codebook import SHARES, Codebook, Coding
from graphbuild.segments.files import FileDraft
from graphbuild.segments.manifest import FileEntry
from graphbuild.vectors.labels import Labels
from graphbuild.vectors.staged import Vectors
from graphbuild.vectors.table import Table

GAP_PAIRS = 4000


class SegmentDesign(NamedTuple):
    projections: list[Projection]  # The narrowest first.
    cells: int = 1
    list_radius: float = 0.0
    pairs: PairSample | None = None  # From which costs are measured, if there is a choice to make.


class Hashed(NamedTuple):
    hashes: Table  # Of each row: its term of a graph's digest, and the halves of its fingerprint.
    zero: np.ndarray  # As in `Vectors`.
    longest: float


def hashed(rows: Table, metric: Metric, resources: Resources) -> Hashed:
    hashes = Table.create(resources.scratch / "hashes", np.uint64, rows.count, 3)

    def of_span(span: tuple[int, int]) -> tuple[np.ndarray, float]:
        own = _io.hash_rows(block := rows.read(*span))
        hashes.write(span[0], np.column_stack([own, _io.fingerprint_rows(block).reshape(-1, 2)]))
        return span[0] + np.flatnonzero(own == _io.ZERO_ROW), metric.longest(block)

    zero, lengths = zip(*resources.threads.map(of_span, list(rows.spans(1 << 20))), strict=True)
    return Hashed(hashes, zero[0][:0] if metric.scores_zero else np.concatenate(zero), max(lengths))


def write_codes(
    vectors: Vectors, hashes: Table, design: SegmentDesign, folder: Path, resources: Resources
) -> FileEntry:
    """A segment's cells take no account of labels."""
    labels, vectors = vectors.labels, replace(vectors, labels=None)
    with FileDraft(folder, "codes") as file:
        _add(file, "hashes", hashes, hashes.count)
        cells, coding, fine = _add_narrowest(file, vectors, labels, design, resources)
        codings = [coding]
        for number, projection in enumerate(design.projections[1:], 1):
            coarse = replace(projection, fine_scale=0.0)
            space = encode(vectors.rows.held(False), coarse, resources)
            space = replace(space, codes=resources.mapped(space.codes, 0))
            by_cell = reordered(space.codes, None, cells.positions, resources)
            _add(file, f"{number}.codes", by_cell, len(cells.groups.nodes))
            own = replace(cells, levels=Centroids.flat(_means(space, cells, vectors)))
            codings.append(_coding(projection, space, own, design.pairs))
            del space
        assert cells.groups.cells is not None
        Codebook(codings, cells.groups.starts, cells.groups.cells, design.list_radius, *fine).write(
            file
        )
    return file.entry


def _add_narrowest(
    file: FileDraft,
    vectors: Vectors,
    labels: Labels | None,
    design: SegmentDesign,
    resources: Resources,
) -> tuple[Cells, Coding, tuple[float, np.ndarray]]:
    """With the cells and any fine codes. The cells come back with no table mapped."""
    projection, rng = design.projections[0], np.random.default_rng(0)
    index = build_index(vectors, Design(projection, design.cells), resources, rng)
    groups, space, fine = index.cells.groups, index.space, (0.0, np.empty(0))
    assert groups.codes
    file.add("order", groups.nodes.astype(np.int32))
    if (copies := copies_in(index.cells, vectors.rows, labels, WORTHWHILE, resources)).size:
        file.add("copies", copies.astype(np.int32))
    _add(file, "0.codes", groups.codes, len(groups.nodes))
    if space.fine and groups.fine:
        _add(file, "fine", groups.fine, len(groups.nodes))
        fine = space.fine.error, _distances(space.fine.codes, design.pairs)
    cells = replace(index.cells, groups=replace(groups, codes=None, fine=None))
    return cells, _coding(projection, space, cells, design.pairs), fine


def _add(file: FileDraft, name: str, table: Table, count: int) -> None:
    blocks = (table.read(*span) for span in table.spans(1 << 20, stop=count))
    file.add_rows(name, blocks, table.dtype.name, (count, table.width))
    table.path.unlink()


def _means(space: Space, cells: Cells, vectors: Vectors) -> np.ndarray:
    """Centroids for the same cells among other codes. The cell bound holds for any."""
    count = len(cells.centroids)
    nodes = np.sort(random_nodes(vectors, 4 * ROWS_PER_CELL * count, np.random.default_rng(0)))
    sums, own = np.zeros((count, space.codes.width), np.int32), cells.of_node[nodes]
    _cpu.add_codes(space.codes.take(nodes), own, sums)
    return quantise(sums / np.maximum(1, np.bincount(own, minlength=count))[:, None]).codes


def _coding(projection: Projection, space: Space, cells: Cells, pairs: PairSample | None) -> Coding:
    gaps = np.empty(0)
    if pairs:
        left, right = pairs.some_pairs(GAP_PAIRS, np.random.default_rng(0))
        gaps = _quantiles(cells.gaps(space, pairs.nodes[left], pairs.nodes[right]))
    return Coding(projection, space.error, cells.centroids, _distances(space.codes, pairs), gaps)


def _distances(codes: Table, pairs: PairSample | None) -> np.ndarray:
    if not pairs:
        return np.empty(0)
    points = codes.take(pairs.nodes).astype(np.float32)
    squares = np.split(np.einsum("ij,ij->i", points, points), [pairs.split])
    return _quantiles(np.add.outer(*squares) - 2 * pairs.products(points))


def _quantiles(values: np.ndarray) -> np.ndarray:
    return np.sort(values, axis=None)[((values.size - 1) * SHARES).astype(int)].astype(float)
