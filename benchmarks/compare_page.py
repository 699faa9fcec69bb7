"""The results of benchmarks.compare, as a Markdown page and a plot."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.figures import plotting, seconds_text, table
from benchmarks.peers import RECALL
from benchmarks.process import SHORT_SECONDS
from graphbuild.report.facts import recall_text, share_text
from graphbuild.units import human_bytes, human_count

NAMES = {
    "exact": "graphbuild, complete",
    "auto": "graphbuild, recall 0.99",
    "cells": "graphbuild, cells at 0.99",
    "lsh": "graphbuild, LSH at 0.99",
    "lsh-0.9": "graphbuild, LSH at 0.9",
    "by-hand": "graphbuild, LSH 32 x 20",
    "capped": "graphbuild, 10 neighbours",
    "numpy": "Blocked NumPy",
    "flat": "Faiss flat",
    "ivf": "Faiss IVF at 0.99",
    "hnsw": "Faiss HNSW at 0.99",
    "nsl": "NSL, LSH 32 x 20",
}
EXACT_PEERS = ("numpy", "flat")
PEERS = (*EXACT_PEERS, "ivf", "hnsw")
Run = dict[str, Any]


def markdown(results: dict[str, Any]) -> str:
    sets = results["sets"]
    blocks = [
        "# graphbuild beside its peers",
        f"Written by `python -m benchmarks.compare` on {results['machine']}.",
        "graphbuild's time is the whole process, from TFRecord shards in the page cache to a "
        f"finished graph, with `--memory {results['memory']}`. A build under "
        f"{SHORT_SECONDS} s is the median of three. A peer's time is its index and its search, "
        "without reading or writing. "
        "A time marked ~ was measured on a random part of the job and scaled.",
        "![Seconds for each data set and tool](compare.svg)",
        "## Speed",
        "The ratio is the time of the fastest peer that reaches the same recall, over ours. "
        "The last column is the time of `--recall 0.99` over that of the fastest forced method.",
        _speed(sets),
        *_release(sets),
        "## Peers",
        "A peer's recall is measured on sampled edges. The last column is the part of its time "
        "that went into the index.",
        _peers(sets),
        "## Our builds",
        "True recall is the edge count over the complete graph's. The last column holds every "
        "neighbour of 1,000 sampled nodes against float64. `by-hand` is `--lsh-splits 32 "
        "--lsh-rounds 20`, and `capped` is `--max-neighbors 10`.",
        _builds(sets),
        "## Forecast over outcome",
        "Each figure is what the build forecast, divided by what it then took.",
        _forecasts(sets),
    ]
    if any("plan" in entry["runs"] for entry in sets.values()):
        note = "`graphbuild plan` as a whole process, beside the complete build and its reading."
        blocks += ["## Planning alone", note, _plans(sets)]
    if "nsl" in results:
        blocks += _nsl(results["nsl"])
    return "\n\n".join(blocks) + "\n"


def _time(run: Run | None) -> str:
    return (
        "" if not run else ("~" if run.get("share", 1) < 1 else "") + seconds_text(run["seconds"])
    )


def _ratio(runs: dict[str, Run], column: str) -> str:
    peers = [runs[p] for p in (EXACT_PEERS if column == "exact" else PEERS) if p in runs]
    rivals = [peer["seconds"] for peer in peers if peer.get("recall", 1) >= RECALL]
    if column not in runs or not rivals:
        return _time(runs.get(column))
    return f"{_time(runs[column])} (**{min(rivals) / runs[column]['seconds']:.1f}x**)"


def _speed(sets: dict[str, Any]) -> str:
    ours = ("exact", "auto", "cells", "lsh")
    head = ["Data", "Complete", "Recall 0.99", "Forced cells", "Forced LSH"]
    rows = [
        [
            f"{name}: {entry['rows']:,} x {entry['dim']} at {entry['threshold']}",
            *(_ratio(entry["runs"], column) for column in ours),
            _regret(entry["runs"]),
        ]
        for name, entry in sets.items()
    ]
    return table([*head, "Auto over best"], rows)


def _release(sets: dict[str, Any]) -> list[str]:
    rows = [
        (name, NAMES[column], _time(old), _time(new), f"{old['seconds'] / new['seconds']:.2f}x")
        for name, entry in sets.items()
        for column in ("exact", "auto")
        if (old := entry["runs"].get(f"release-{column}")) and (new := entry["runs"].get(column))
    ]
    head = ("Data", "Build", "First release", "This version", "Ratio")
    return ["## Against the first release", table(head, rows)] if rows else []


def _regret(runs: dict[str, Run]) -> str:
    forced = [runs[column]["seconds"] for column in ("exact", "cells", "lsh") if column in runs]
    return f"{runs['auto']['seconds'] / min(forced):.2f}" if forced and "auto" in runs else ""


def _runs(sets: dict[str, Any], peers: bool) -> Iterator[tuple[str, str, Run]]:
    for name, entry in sets.items():
        for column in NAMES:
            if column in entry["runs"] and (column in PEERS) == peers:
                yield name, column, entry["runs"][column]


def _peers(sets: dict[str, Any]) -> str:
    rows = [
        (
            name,
            NAMES[column],
            _time(run),
            f"{run['share']:.2%}",
            run["setting"],
            f"{run.get('recall', 1):.4g}",
            seconds_text(run["index_seconds"]) if "index_seconds" in run else "",
        )
        for name, column, run in _runs(sets, peers=True)
    ]
    return table(("Data", "Peer", "Time", "Part run", "Best setting", "Recall", "Index"), rows)


def true_recall(column: str, runs: dict[str, Run]) -> float | None:
    if "exact" not in runs or column == "capped":
        return None
    return runs[column]["edges"] / runs["exact"]["edges"] if runs["exact"]["edges"] else 1


def _true_text(column: str, runs: dict[str, Run]) -> str:
    recall = true_recall(column, runs)
    return "" if recall is None else share_text(recall)


def _builds(sets: dict[str, Any]) -> str:
    rows = [
        (
            name,
            f"auto: {run['method']}" if column == "auto" else column,
            _time(run),
            human_bytes(run["peak_bytes"]),
            human_count(run["edges"]),
            f"{run['bytes'] / max(1, run['edges']):.1f}",
            recall_text(run).replace("95% interval ", ""),
            _true_text(column, sets[name]["runs"]),
            "{missing:,} of {true:,} missing, {false:,} false".format(**run["check"]),
        )
        for name, column, run in _runs(sets, peers=False)
    ]
    head = ("Data", "Method", "Time", "Peak memory", "Edges", "Bytes an edge")
    return table((*head, "Reported recall (95% interval)", "True recall", "Against float64"), rows)


def _forecasts(sets: dict[str, Any]) -> str:
    outcomes = {
        "edges": "edges",
        "disk_bytes": "disk_bytes",
        "seconds": "seconds",
        "candidates": "candidates",
        "memory_bytes": "peak_bytes",
    }
    rows = []
    for name, column, run in _runs(sets, peers=False):
        ratios = [run["forecast"][key] / max(run[real], 1e-9) for key, real in outcomes.items()]
        extra = sum(run["stage_seconds"].get(stage, 0) for stage in ("plan", "audit"))
        rows.append((name, column, *(f"{r:.2f}" for r in ratios), f"{extra / run['seconds']:.0%}"))
    head = ("Data", "Method", "Edges", "Disk", "Time", "Candidates", "Memory")
    return table((*head, "Time in planning and audit"), rows)


def _plans(sets: dict[str, Any]) -> str:
    rows = []
    for name, entry in sets.items():
        if (plan := entry["runs"].get("plan")) and (built := entry["runs"].get("exact")):
            low, high = (human_count(plan["forecast"][f"edges_{end}"]) for end in ("low", "high"))
            times = plan["seconds"], built["stage_seconds"]["read"], built["seconds"]
            edges = f"{low} to {high}", human_count(built["edges"])
            rows.append((name, *map(seconds_text, times), *edges))
    return table(("Data", "Plan", "Reading", "Build", "Edges forecast", "Edges built"), rows)


def _nsl(entry: dict[str, Any]) -> list[str]:
    rows = [
        (
            NAMES[column],
            _time(run),
            human_bytes(run["peak_bytes"]),
            f"{run['edges']:,}",
            _true_text(column, entry["runs"]),
        )
        for column, run in entry["runs"].items()
    ]
    return [
        "## NSL",
        f"The first {entry['rows']:,} rows of dense at {entry['threshold']}. NSL's time is its "
        "`build_graph` call, which reads the shards and writes TSV on one thread; "
        "importing TensorFlow is left out.",
        table(("Tool", "Time", "Peak memory", "Edges", "Recall"), rows),
    ]


def plot(results: dict[str, Any], path: Path) -> None:
    sets, columns = results["sets"], ("exact", "auto", "hnsw", "ivf", "numpy", "flat")
    if not sets:
        return
    with plotting(path, (8, 0.3 + 1.25 * len(sets)), nrows=len(sets)) as grid:
        for axes, (name, entry) in zip(grid[:, 0], sets.items(), strict=True):
            runs = {column: entry["runs"][column] for column in columns if column in entry["runs"]}
            bars = axes.barh(
                [NAMES[column] for column in runs],
                [run["seconds"] for run in runs.values()],
                color=["#9aa5b5" if column in PEERS else "#2f6fde" for column in runs],
            )
            axes.bar_label(bars, [_time(run) for run in runs.values()], padding=3)
            title = f"{name}: {entry['rows']:,} x {entry['dim']} at {entry['threshold']}"
            axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
            axes.invert_yaxis()
            axes.margins(x=0.12)
            axes.set_xticks([])
            axes.spines["bottom"].set_visible(False)
