"""Small graphs in NSL's in-memory form, `{source: {target: weight}}`."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from graphbuild.config import Settings
from graphbuild.errors import InputError

Adjacency = dict[Any, dict[Any, float]]
_UNWRITABLE = re.compile('[\0\t\n\r\ud800-\udfff]|^[\ufeff"]|^$')


def add_edge(graph: Adjacency, edge: Sequence[Any]) -> bool:
    """Adds `[source, target]` or `[source, target, weight]`, and says whether it is new.

    The weight is a number or a string, 1.0 by default. Of two weights, the larger stays.
    """
    source, target, *rest = edge
    return _link(graph, source, target, float(rest[0]) if rest else 1.0)


def _link(graph: Adjacency, source: Any, target: Any, weight: float) -> bool:
    targets = graph.get(source) or graph.setdefault(source, {})
    known = targets.get(target)
    if known is None or weight > known:
        targets[target] = weight
    return known is None


def add_undirected_edges(graph: Adjacency) -> None:
    """Gives every edge its reverse, in place. Both get the larger of their two weights."""
    for source in list(graph):
        for target, weight in list(graph[source].items()):
            _link(graph, target, source, float(weight))


def read_tsv_graph(filename: Any) -> Adjacency:
    from graphbuild.export.tsv_reader import read_chunks
    from graphbuild.native import _export

    graph: Adjacency = {}
    for edges in read_chunks(filename, _export.parse_edges):
        for source, target, weight in edges:
            _link(graph, source, target, weight)
    return graph


def write_tsv_graph(filename: Any, graph: Adjacency) -> None:
    from graphbuild.export.output import ExportOutput

    field = cache(_field)
    with ExportOutput(filename, Settings(overwrite=True)) as out:
        with out.create() as file:
            for source, targets in graph.items():
                head = field(str(source)) if targets else ""
                lines = [f"{head}\t{field(str(t))}\t{_weight(w)}\n" for t, w in targets.items()]
                file.write("".join(lines).encode())
        out.publish()


def _field(text: str) -> str:
    if found := _UNWRITABLE.search(text):
        cause = f"holds {found[0]!r}" if text else "is empty"
        cause = "starts with a quote" if found[0] == '"' else cause
        raise InputError(f"The ID {text!r} {cause}, so a TSV cannot hold it. Change the ID.")
    return text


def _weight(weight: Any) -> str:
    """NSL's six decimals, unless they leave fewer than six digits of it."""
    value = float(weight)
    return f"{value:f}" if abs(value) >= 0.1 or round(value, 6) == value else repr(value)
