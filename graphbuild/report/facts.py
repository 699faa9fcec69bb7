"""The main facts of a manifest, in words. The CLI and the HTML page both show them."""

import math
from collections.abc import Mapping
from typing import Any

from graphbuild.graph.manifest import Manifest, is_directed, list_length, sides_in
from graphbuild.metrics import metric_of
from graphbuild.units import counted, human_bytes

_NAMES = {"euclidean": "Euclidean distance", "dot": "inner product"}


def stored_bytes(manifest: Manifest) -> int:
    """The size of the edges on disk."""
    return sum(part["bytes"] for part in manifest["parts"])


def share_text(share: float) -> str:
    """Four decimals, rounded down, so that only a whole share reads as 1."""
    return "1" if share >= 1 else f"{math.floor(share * 10_000 + 1e-6) / 10_000:.4f}"


def recall_text(measured: Mapping[str, Any]) -> str:
    recall, low, high = (measured[key] for key in ("recall", "recall_low", "recall_high"))
    if low >= 1:
        return "1 (complete)"
    return f"{share_text(recall)} (95% interval {share_text(low)} to {share_text(high)})"


def facts(manifest: Manifest) -> list[tuple[str, str]]:
    """Labels and values; a fact that does not apply is left out."""
    reason = manifest.get("reason")
    rows = [
        ("Nodes", _nodes(manifest)),
        ("Edges", _edges(manifest)),
        ("Rule", rule_text(manifest)),
        ("Method", manifest["method"] + (f": {reason}" if reason else "")),
        ("Recall", recall_text(manifest)),
        ("Size", _size(manifest)),
        ("Dropped", _dropped(manifest)),
        ("Update", _update(manifest)),
        ("Resumed", _resumed(manifest)),
    ]
    return [(label, value) for label, value in rows if value]


def rule_text(manifest: Manifest) -> str:
    """Which pairs are edges."""
    settings = manifest["settings"]
    metric, threshold = metric_of(manifest), settings["similarity_threshold"]
    name, parts = _NAMES.get(metric.name, metric.name), []
    if k := list_length(manifest):
        own, mutual = f"each row's {k:,} best", f"among the {k:,} best of both ends"
        parts.append(f"{own if is_directed(manifest) else mutual} by {name}")
    if threshold is not None:
        sign = "<=" if metric.is_distance else ">="
        parts.append(f"{name} {sign} {threshold:.12g}")
    if settings.get("center"):
        parts.append("after subtracting the mean")
    if sides_in(manifest).are_two:
        parts.append("between the two sets")
    parts += label_rules(settings)
    if settings.get("max_neighbors"):
        parts.append(f"among the {settings['max_neighbors']:,} best of either end")
    if settings.get("min_neighbors"):
        parts.append(f"plus each node's {settings['min_neighbors']:,} best")
    return ", ".join(parts)


def label_rules(stored: Mapping[str, Any]) -> list[str]:
    """From a graph's settings or an index's manifest."""
    return [
        f"{name} {'labels' if rule is True else ' and '.join(rule)}"
        for name in ("within", "across")
        if (rule := stored.get(name))
    ]


def _nodes(manifest: Manifest) -> str:
    sides = sides_in(manifest)
    sizes = " against ".join(f"{len(side):,}" for side in sides.sets)
    parts = [f"{sides.count:,} ({sizes})" if sides.are_two else sizes]
    if manifest.get("dim"):
        parts.append(counted(manifest["dim"], "dimension"))
    if manifest.get("zero_vectors"):
        parts.append(counted(manifest["zero_vectors"], "zero vector"))
    return ", ".join(parts)


def _edges(manifest: Manifest) -> str:
    edges = manifest["edges"]
    if not edges:
        return "0"
    if is_directed(manifest):
        lists = len(sides_in(manifest).left)
        return f"{edges:,}, directed, {edges / lists:.4g} a list"
    degree = 2 * edges / manifest["nodes"]
    return f"{edges:,}, mean degree " + (f"{degree:.3g}" if degree < 100 else f"{degree:,.0f}")


def _size(manifest: Manifest) -> str:
    size, edges = stored_bytes(manifest), manifest["edges"]
    # In a tiny graph the files' footers swamp the edges.
    each = f", {size / edges:.1f} bytes an edge" if edges >= 10_000 else ""
    return human_bytes(size) + each if size else ""


def _dropped(manifest: Manifest) -> str:
    dropped = manifest.get("dropped", {})
    things = {"duplicate_ids": "duplicate ID", "bad_records": "bad record"}
    parts = [counted(dropped[key], things[key]) for key in things if dropped.get(key)]
    if files := dropped.get("damaged_files"):
        parts.append(f"whatever could not be read in {counted(files, 'damaged file')}")
    return ", ".join(parts)


def _update(manifest: Manifest) -> str:
    """An update's own counts are in its `reason`."""
    reason = manifest.get("update", {}).get("full_build")
    return f"a full build: {reason}" if reason else ""


def _resumed(manifest: Manifest) -> str:
    resumed = manifest.get("tasks_resumed")
    return f"{resumed:,} of {manifest['tasks']:,} tasks were done already" if resumed else ""
