"""`max_neighbors`, `min_neighbors` and `mutual`, which turn lists into undirected edges.

With every list in a table, each task decides alone, and nothing has to be sorted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from threading import Lock
from typing import NamedTuple

import numpy as np

from graphbuild.backends.protocol import Space
from graphbuild.graph.edges import Edges
from graphbuild.graph.parts import Done
from graphbuild.index.index import Index
from graphbuild.search.collectors.stored import EdgeCollector, ListCollector
from graphbuild.search.engine import Queries, Rest, search
from graphbuild.search.goal import Goal
from graphbuild.search.list_table import ListTable
from graphbuild.search.ranker import Ranker
from graphbuild.search.runner import EdgeFiles
from graphbuild.search.tasks import Tally, Task
from graphbuild.search.tiles.sweep import Sweep


class _Kept(NamedTuple):
    """What one collector holds: each node's list, or with no table all pairs at a threshold."""

    space: Space
    table: ListTable | None
    threshold: float
    rest: Rest | None  # The pairs that hand-set LSH has not looked at.

    def holds(self, pairs: Edges) -> np.ndarray:
        """Whether it has each pair, as one of its `src`."""
        space, table = self.space, self.table
        held = table.reaches(space, pairs) if table else space.reach(pairs, self.threshold)
        return held & ~self.rest.holds(pairs.src, pairs.dst) if self.rest else held


def with_degree_rules(
    index: Index, collector: EdgeCollector, goal: Goal, ranker: Ranker, exact: Sweep
) -> dict[str, Done]:
    """The finished graph's tasks. The `ranker` and the sweep find any lists that are still due."""
    runner, nodes, layers = collector.runner, index.cells.groups.nodes, [collector]
    if goal.max_neighbors and not collector.ranker:
        return _trimmed(index, collector, ranker, exact)
    if goal.min_neighbors and (goal.hash or not collector.ranker):
        least, lowest = min(goal.min_neighbors, ranker.most), goal.metric.lowest
        floor = replace(ranker, threshold=lowest, most=least, least=0)
        # A node's best are among its edges if it has enough, unless a hash has chosen those.
        short = nodes if goal.hash else nodes[_degrees(index, collector)[nodes] < least]
        if len(short):
            layers.append(ListCollector(floor, index.mapped_bytes, runner))
            search(index, Queries(short), exact, layers[-1])

    done: dict[str, Done] = {}
    kept, mapped = list[_Kept](), 0
    for layer in layers:
        table = layer.table(mapped) if isinstance(layer, ListCollector) else None
        kept.append(_Kept(index.space, table, layer.threshold, layer.rest))
        mapped += layer.rest.mapped_bytes if layer.rest else 0
        if not table:
            done |= layer.done
            continue
        files, mapped = layer.files(), mapped + table.mapped_bytes
        merge = partial(_merged, files, kept[-1], kept[:-1], goal.mutual)
        done |= runner.run("Merging", merge, files.tasks(), files.key)
    return done


def _merged(
    files: EdgeFiles, own: _Kept, earlier: Sequence[_Kept], mutual: bool, task: Task, tally: Tally
) -> Iterator[Edges]:
    """The edges that one set of lists adds to those before it, each once."""
    for entries in files.read(task):
        src, dst, scores = entries
        back = Edges(dst, src, scores)
        in_both = src > dst  # Such a pair is looked up by its higher end alone.
        in_both[in_both] = own.holds(back.only(in_both))
        new = in_both if mutual else ~in_both
        for kept in earlier:
            for pairs in (entries, back) if kept.table else (entries,):
                new &= ~kept.holds(pairs)
        edges = Edges(np.minimum(src, dst), np.maximum(src, dst), scores).only(new)
        yield edges.only(np.argsort(edges.src, kind="stable"))


def _trimmed(index: Index, edges: EdgeCollector, ranker: Ranker, exact: Sweep) -> dict[str, Done]:
    """For a cap that few nodes exceed: drops the edges that neither end keeps."""
    runner, files, nodes = edges.runner, edges.files(), index.cells.groups.nodes
    if not len(crowded := nodes[_degrees(index, edges)[nodes] > ranker.most]):
        return edges.done
    lists = ListCollector(ranker, index.mapped_bytes, runner)
    cycles = exact.cycles * len(crowded) / len(nodes)
    search(index, Queries(crowded), replace(exact, cycles=cycles), lists)
    trim = partial(_on_a_list, files, lists.table(), index.space)
    return runner.run("Trimming", trim, files.tasks(), files.key)


def _degrees(index: Index, edges: EdgeCollector) -> np.ndarray:
    files, degrees, lock = edges.files(), np.zeros(index.vectors.count, np.int64), Lock()

    def count(task: Task) -> None:
        for src, dst, _ in files.read(task, weights=False):
            with lock:
                np.add.at(degrees, np.append(src, dst), 1)

    with edges.resources.clock("neighbors"):
        files.map("Counting", count, edges.resources.threads)
    return degrees


def _on_a_list(
    files: EdgeFiles, table: ListTable, space: Space, task: Task, tally: Tally
) -> Iterator[Edges]:
    for edges in files.read(task):
        # A node with no list is within the cap, and keeps all its edges.
        kept = ~table.has_list(edges.src) | ~table.has_list(edges.dst)
        src, dst, scores = crowded = edges.only(~kept)
        kept[~kept] = table.reaches(space, crowded) | table.reaches(space, Edges(dst, src, scores))
        yield edges.only(kept)
