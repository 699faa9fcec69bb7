"""The main facts of a manifest, in words. The CLI and the HTML page both show them."""

import math
from typing import Any

from graphbuild.units import counted, human_bytes

Manifest = dict[str, Any]
_NAMES = {"euclidean": "Euclidean distance", "dot": "inner product"}


def stored_bytes(manifest: Manifest) -> int:
    """The size of the edges on disk."""
    return sum(part["bytes"] for part in manifest.get("parts", []))


def share_text(share: float) -> str:
    """Four decimals, rounded down, so that only a whole share reads as 1."""
    return "1" if share >= 1 else f"{math.floor(share * 10_000 + 1e-6) / 10_000:.4f}"


def recall_text(measured: Manifest) -> str:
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
    metric, threshold = settings.get("metric", "cosine"), settings["similarity_threshold"]
    parts = []
    if k := settings.get("k"):
        whose = "among the {:,} best of both ends" if settings["mutual"] else "each row's {:,} best"
        parts.append(f"{whose.format(k)} by {_NAMES.get(metric, metric)}")
    if threshold is not None:
        sign = "<=" if metric == "euclidean" else ">="
        parts.append(f"{_NAMES.get(metric, metric)} {sign} {threshold:.12g}")
    if settings.get("center"):
        parts.append("after subtracting the mean")
    if manifest.get("side_start") is not None:
        parts.append("between the two sets")
    if settings.get("max_neighbors"):
        parts.append(f"among the {settings['max_neighbors']:,} best of either end")
    if settings.get("min_neighbors"):
        parts.append(f"plus each node's {settings['min_neighbors']:,} best")
    return ", ".join(parts)


def _nodes(manifest: Manifest) -> str:
    nodes, first = manifest["nodes"], manifest.get("side_start")
    parts = [f"{nodes:,}" + ("" if first is None else f" ({first:,} against {nodes - first:,})")]
    if manifest.get("dim"):
        parts.append(counted(manifest["dim"], "dimension"))
    if manifest.get("zero_vectors"):
        parts.append(counted(manifest["zero_vectors"], "zero vector"))
    return ", ".join(parts)


def _edges(manifest: Manifest) -> str:
    edges = manifest["edges"]
    if not edges:
        return "0"
    settings = manifest["settings"]
    if settings.get("k") and not settings["mutual"]:
        lists = manifest["side_start"] or manifest["nodes"]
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
