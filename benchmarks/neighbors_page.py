"""The page and the plot of `benchmarks.neighbors`."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.figures import plotting, seconds_text, table

K = 15
RECALL = 0.95
PEERS = ("PyNNDescent", "HNSW")
Runs = dict[str, dict[str, Any]]


def seconds_at(runs: Runs, recall: float) -> float | None:
    """A peer's least time for this recall, with the benefit of any setting between two runs."""
    points = [(run["recall"], run["seconds"]) for run in runs.values()]
    above, below = [p for p in points if p[0] >= recall], [p for p in points if p[0] < recall]
    if not above:
        return None
    best = min(above, key=lambda point: point[1])
    if not below:
        return best[1]
    recalls, seconds = zip(max(below), best, strict=True)
    return min(best[1], float(np.interp(recall, recalls, seconds)))


def markdown(results: dict[str, Any]) -> str:
    summary, rows = [], []
    for name, entry in results.get("sets", {}).items():
        if own := entry["runs"].get("graphbuild", {}).get(f"recall={RECALL}"):
            theirs = (seconds_at(entry["runs"].get(peer, {}), RECALL) for peer in PEERS)
            cells = (
                f"{seconds_text(s)} (**{s / own['seconds']:.1f}x**)" if s else "" for s in theirs
            )
            data = "{}: {:,} x {}".format(name, *entry["shape"])
            summary.append((data, seconds_text(own["seconds"]), *cells))
        rows += [
            (
                *(name, tool, setting, seconds_text(run["seconds"]), f"{run['recall']:.4f}"),
                str(run["turns"]),
                f"{run['reported']:.4f}" if "reported" in run else "",
                seconds_text(run["forecast"]) if "forecast" in run else "",
            )
            for tool, runs in entry["runs"].items()
            for setting, run in runs.items()
        ]
    commands = [
        (
            *(run["name"], seconds_text(run["seconds"])),
            *(run["other"], seconds_text(run["other_seconds"])),
            f"{run['seconds'] / run['other_seconds']:.2f}",
        )
        for run in results.get("commands", ())
    ]
    blocks = [
        "# Nearest neighbours beside PyNNDescent and HNSW",
        f"Written by `python -m benchmarks.neighbors` on {results['machine']}.",
        f"Each tool finds every row's {K} nearest under the cosine, in process, from an array to "
        "arrays. PyNNDescent is compiled beforehand. Faiss's HNSW builds its whole index, and its "
        "search is scaled from a part of the rows. Tools that take several turns alternate, "
        "and each one's best counts. Recall is measured against float64 on 2,000 rows.",
        "![Recall against seconds for each tool](neighbors.svg)",
        f"## At a recall of {RECALL}",
        f"graphbuild's time is for `recall={RECALL}`, which it exceeds. A peer's is interpolated "
        "to exactly that recall, where it has a run on each side.",
        table(("Data", "graphbuild", *PEERS), summary),
        "## Whole commands",
        table(("Build", "Time", "Held against", "Its time", "Ratio"), commands),
        "## Every run",
        table(("Data", "Tool", "Setting", "Time", "Recall", "Turns", "Reported", "Forecast"), rows),
    ]
    return "\n\n".join(blocks) + "\n"


def plot(results: dict[str, Any], path: Path) -> None:
    sets = results.get("sets", {})
    with plotting(path, (9, 3), ncols=max(1, len(sets)), sharey=True) as (panels,):
        for axes, (name, entry) in zip(panels, sets.items(), strict=False):
            for color, tool in enumerate(("graphbuild", *PEERS)):
                runs = entry["runs"].get(tool, {}).values()
                points = np.array(sorted((r["recall"], r["seconds"]) for r in runs)).reshape(-1, 2)
                axes.plot(points[:, 1], points[:, 0], "o-", color=f"C{color}", label=tool, ms=4)
            axes.set(title=name, xlabel="seconds", xlim=(0, None), ylim=(0.85, 1.005))
        panels[0].set_ylabel(f"recall of the {K} nearest")
        panels[0].legend(frameon=False, loc="lower right")
