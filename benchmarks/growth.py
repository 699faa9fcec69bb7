"""How a complete build's time and memory grow with rows, dimension and a falling threshold,
and what more threads give.

    python -m benchmarks.growth FOLDER

Each point is one whole process, from TFRecord shards to a finished graph. FOLDER holds the
temporary files, up to about 10 GB.
"""

import argparse
import json
import sys
import tempfile
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from graphbuild.budget import default_threads

from benchmarks import process, synthetic
from benchmarks.datasets import write_shards
from benchmarks.figures import plotting, seconds_text, table
from benchmarks.machine import machine
from graphbuild.units import human_bytes, human_count

SWEEPS = ("rows", "dim", "threshold", "threads")
ROWS_A_SHARD = 268  # As in the reference job.


class Point(NamedTuple):
    recipe: str
    rows: int
    dim: int
    threshold: float
    threads: int


def sweeps(threads: int, scale: float) -> dict[str, list[Point]]:
    """Each sweep varies the field that it is named for."""

    def point(recipe: str, rows: int, **changes: Any) -> Point:
        return Point(recipe, int(rows * scale), synthetic.DIM, 0.95, threads)._replace(**changes)

    recipes, counts = ("sparse", "dense"), sorted({1, min(2, threads), threads})
    return {
        "rows": [point(r, n) for r in recipes for n in (80_000, 200_000, 400_000, 800_000)],
        "dim": [point("sparse", 100_000, dim=dim) for dim in (64, 200, 384, 768, 1536)],
        "threshold": [point("sparse", 100_000, threshold=t) for t in (0.98, 0.95, 0.9, 0.85, 0.8)],
        "threads": [point(r, 400_000, threads=n) for r in recipes for n in counts],
    }


def measure(points: set[Point], folder: Path, memory: str) -> dict[Point, dict[str, Any]]:
    """Points that share their data share its shards."""
    measured = {}
    for (recipe, rows, dim), group in groupby(sorted(points), key=lambda point: point[:3]):
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            shards = Path(scratch, "shards")
            vectors = synthetic.embeddings(synthetic.RECIPES[recipe], rows, dim=dim)
            write_shards(vectors, shards, max(1, rows // ROWS_A_SHARD))
            del vectors
            for point in group:
                with tempfile.TemporaryDirectory(dir=scratch) as graph:
                    options = ("--threads", point.threads, "--memory", memory, "--device", "cpu")
                    built = process.build(shards, graph, point.threshold, *options)
                kept = ("edges", "seconds", "peak_bytes", "stage_seconds")
                measured[point] = point._asdict() | {key: built[key] for key in kept}
                print(f"{point}: {built['seconds']:.1f} s", file=sys.stderr)
    return measured


def markdown(results: dict[str, Any]) -> str:
    blocks = [
        "# How a build grows",
        f"Written by `python -m benchmarks.growth` on {results['machine']}.",
        "Each line is a complete build as a whole process, from TFRecord shards to a finished "
        f"graph, with `--memory {results['memory']}`.",
        "![Time and peak memory along each sweep](growth.svg)",
    ]
    head = ("Data", "Rows", "Dimension", "Threshold", "Threads", "Edges", "Time", "Peak memory")
    for sweep, runs in results["sweeps"].items():
        rows = []
        for run in runs:
            time = seconds_text(run["seconds"])
            if sweep == "threads" and run["threads"] > 1:
                one = next(r for r in runs if r["recipe"] == run["recipe"] and r["threads"] == 1)
                time += f" ({one['seconds'] / run['seconds']:.2f}x one thread's speed)"
            shape = (
                run["recipe"],
                f"{run['rows']:,}",
                run["dim"],
                run["threshold"],
                run["threads"],
            )
            rows.append((*shape, human_count(run["edges"]), time, human_bytes(run["peak_bytes"])))
        blocks += [f"## {_label(sweep).capitalize()}", table(head, rows)]
    return "\n\n".join(blocks) + "\n"


def _label(sweep: str) -> str:
    return {"dim": "dimension"}.get(sweep, sweep)


def plot(results: dict[str, Any], path: Path) -> None:
    from matplotlib.ticker import EngFormatter, MaxNLocator

    count = len(results["sweeps"])
    with plotting(path, (2.5 * count, 4.4), nrows=2, ncols=count, sharex="col") as grid:
        for (top, bottom), (sweep, runs) in zip(grid.T, results["sweeps"].items(), strict=True):
            for recipe, group in groupby(runs, key=lambda run: run["recipe"]):
                x, seconds, peak = zip(
                    *((run[sweep], run["seconds"], run["peak_bytes"] / 1e6) for run in group),
                    strict=True,
                )
                colour = "#2f6fde" if recipe == "sparse" else "#c96a0b"
                top.plot(x, seconds, "o-", color=colour, label=recipe)
                bottom.plot(x, peak, "o-", color=colour)
            bottom.set_xlabel(_label(sweep))
            if sweep == "threshold":
                bottom.invert_xaxis()
            else:
                bottom.xaxis.set_major_locator(MaxNLocator(4, integer=True))
                bottom.xaxis.set_major_formatter(EngFormatter(sep=""))
            for axes in (top, bottom):
                axes.set_ylim(0, axes.get_ylim()[1] * 1.08)
        grid[0, 0].set_ylabel("seconds")
        grid[1, 0].set_ylabel("peak memory, MB")
        grid[0, 0].legend(frameon=False)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sweeps", nargs="+", choices=SWEEPS, default=SWEEPS)
    parser.add_argument("--threads", type=int, default=default_threads())
    parser.add_argument("--memory", default="2GB")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every row count")
    parser.add_argument("--output", type=Path, default=Path("docs/benchmarks"))
    args = parser.parse_args()

    for folder in (args.folder, args.output):
        folder.mkdir(parents=True, exist_ok=True)
    chosen = {name: sweeps(args.threads, args.scale)[name] for name in args.sweeps}
    measured = measure({p for points in chosen.values() for p in points}, args.folder, args.memory)
    results = {
        "machine": machine(args.threads),
        "memory": args.memory,
        "sweeps": {name: [measured[point] for point in points] for name, points in chosen.items()},
    }
    (args.output / "growth.json").write_text(json.dumps(results, indent=1) + "\n")
    page = markdown(results)
    (args.output / "growth.md").write_text(page, encoding="utf-8")
    print(page)
    plot(results, args.output / "growth.svg")


if __name__ == "__main__":
    main()
