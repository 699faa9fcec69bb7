"""Chooses, for each segment of a kept index, the codes with which one search is cheapest."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from graphbuild.backends.protocol import Fine, Groups, KeptSegment, Space
from graphbuild.backends.resources import Resources
from graphbuild.index.groups import dense_group_rows, group_rows
from graphbuild.planning.estimate import READ_CYCLES
from graphbuild.planning.prices import Prices
from graphbuild.planning.segment_design import USUAL_K
from graphbuild.search.goal import Goal
from graphbuild.search.tiles.segments import Target
from graphbuild.segments.segment import Segment
from graphbuild.segments.snapshot import Snapshot
from graphbuild.vectors.stack import NARROW_TYPES, Stack, pieces_of
from graphbuild.vectors.table import Table

BLOCK_QUERIES = 16_384  # Encoded and searched at once.
LOAD_CYCLES = 0.35  # For each byte of codes that comes from memory, and is checked or packed.


class _Choice(NamedTuple):
    cycles: float
    number: int  # Of the coding.
    fine: bool
    prunes: bool


def choose_targets(
    snapshot: Snapshot, first_set: Table | None, queries: int, goal: Goal, resources: Resources
) -> tuple[Stack, list[Target]]:
    """The rows of all nodes, and the segments that have any to find. Codes are mapped first."""
    room = resources.budget.spare if resources.tuning.map_tables else 0
    sizes = [own.entry["rows"] * NARROW_TYPES.get(own.dtype, 8) for own in snapshot.segments]
    fits = snapshot.dim * sum(sizes) < room

    def maps(size: int) -> bool:
        nonlocal room
        room -= size * (mapped := size <= room)
        return mapped

    first = first_set.count if first_set else 0
    searched = [
        (own, first + start, _choice(own, queries, goal, fits, resources))
        for own, start in zip(snapshot.segments, snapshot.starts, strict=False)
        if len(own.groups.rows)
    ]
    codes = [_table(own, f"{choice.number}.codes", goal, maps) for own, _, choice in searched]
    fine = [_table(own, "fine", goal, maps) if choice.fine else None for own, _, choice in searched]
    pieces = list(pieces_of(first_set.held(maps(first_set.nbytes)))) if first_set else []
    for segment, size in zip(snapshot.segments, sizes, strict=True):
        pieces.append(segment.piece(maps(snapshot.dim * size)))
    rows = Stack.of(pieces, snapshot.dim or (first_set.width if first_set else 0))
    shortness = _shortness(snapshot, first)
    return rows, [
        _target(*own, rows, tables, shortness, queries, goal, resources)
        for own, *tables in zip(searched, codes, fine, strict=True)
    ]


def _radius(segment: Segment, goal: Goal) -> float:
    """Of the threshold, or of a usual list if that is less."""
    book = segment.codebook
    radius = float(book.metric.radius(goal.threshold))
    return min(radius, book.list_radius * (goal.k / USUAL_K) ** 0.03) if goal.k else radius


def _choice(
    segment: Segment, queries: int, goal: Goal, rows_fit: bool, resources: Resources
) -> _Choice:
    book, costs, groups = segment.codebook, resources.backend.costs, segment.groups_for(goal.k)
    count = len(groups.rows)
    dim, pairs = book.codings[0].projection.shape[0], queries * count
    if not len(book.codings[0].distances):
        width = book.codings[0].projection.width
        return _Choice(pairs * costs.pair(width) + count * width * LOAD_CYCLES, 0, False, False)
    radius, rounds = _radius(segment, goal), -(-queries // dense_group_rows(dim, resources.tuning))
    together = min(queries, BLOCK_QUERIES // 8 if goal.k else BLOCK_QUERIES)
    placings = count * min(together, len(book.codings[0].centroids)) * queries / together
    can_refine = resources.backend.refines and segment.files["codes"].has("fine")
    # Fine codes are read where they lie only if they are mapped, and no row among them is removed.
    copying = rounds * count * dim * LOAD_CYCLES * (not rows_fit or groups.picked is not None)
    options = []
    for number, coding in enumerate(book.codings):
        prices = Prices(costs, count, dim, coding.projection.width)
        plain = prices(pairs=pairs)
        pruned = prices(pairs=pairs, share=coding.unpruned(radius), placings=placings)
        cycles = min(plain, pruned) + rounds * count * prices.width * LOAD_CYCLES
        passed = pairs * coding.passing(radius)
        for fine in (False, True)[: 1 + can_refine]:
            scored = min(passed, pairs * book.refined(radius)) if fine else passed
            more = prices(refined=passed * fine, scored=scored, rounds=rounds)
            more += fine * copying + (not rows_fit) * scored * READ_CYCLES
            options.append(_Choice(cycles + more, number, fine, pruned < plain))
    return min(options)


def _table(segment: Segment, name: str, goal: Goal, maps: Callable[[int], bool]) -> Stack:
    file = segment.files["codes"]
    count, width = file.entry["arrays"][name][2]
    return file.table(name, maps(count * width), segment.groups_for(goal.k).picked)


def _shortness(snapshot: Snapshot, first: int) -> np.ndarray | None:
    """That of all the nodes, each row's being measured against its own segment's longest."""
    known = [own.codebook.metric.shortness for own in snapshot.segments]
    if all(steps is None for steps in known):
        return None
    every = np.zeros(first + snapshot.count, np.uint8)
    for own, start, steps in zip(snapshot.segments, snapshot.starts, known, strict=False):
        if steps is not None:
            every[first + start :][: own.count] = steps if own.live is None else steps[own.live]
    return every


def _target(
    segment: Segment,
    first: int,
    choice: _Choice,
    rows: Stack,
    tables: list[Any],
    shortness: np.ndarray | None,
    queries: int,
    goal: Goal,
    resources: Resources,
) -> Target:
    book, live, (codes, finer) = segment.codebook, segment.groups_for(goal.k), tables
    coding, metric = book.codings[choice.number], copy(book.metric)
    metric.shortness, projection = shortness, coding.projection
    projection = projection if finer else replace(projection, fine_scale=0.0)
    fine = finer and Fine(finer, projection.fine_scale, book.fine_error)
    is_loose = float(metric.radius(goal.threshold)) > book.list_radius
    kept = KeptSegment(segment, live, choice.number, first, segment.count)
    return Target(
        key=repr((segment.entry["files"]["codes"]["name"], choice[1:])),
        space=Space(rows, codes, projection.scale, coding.error, metric, fine),
        groups=Groups(live.nodes_from(first), live.starts, live.cells, codes, None, finer, kept),
        projection=projection,
        centroids=coding.centroids,
        nearest=not choice.number,
        prunes=choice.prunes,
        seeks_home=bool(goal.k) and is_loose and len(coding.centroids) > 1,
        longest=segment.entry["longest"],
        group_rows=group_rows(rows, resources.tuning),
        cycles=choice.cycles / queries,
    )
