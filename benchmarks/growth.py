"""How a complete build's time and memory grow with rows, dimension and a falling threshold,
and what more threads give.

    python -m benchmarks.growth FOLDER
    python -m benchmarks.growth FOLDER --sweeps threads --update

Each point is one whole process, from TFRecord shards to a finished graph. FOLDER holds the
temporary files, up to about 10 GB.
"""

import sys
import tempfile
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import process, record, synthetic
from benchmarks.datasets import write_shards
from benchmarks.figures import plotting, seconds_text, table
from graphbuild.units import human_bytes, human_count

SWEEPS = ("rows", "dim", "threshold", "threads")
KEPT = ("edges", "seconds", "cpu_seconds", "peak_bytes", "stage_seconds")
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
                options = ("--threshold", point.threshold, "--threads", point.threads)
                with process.built(shards, *options, "--memory", memory) as (built, _):
                    measured[point] = point._asdict() | {key: built[key] for key in KEPT}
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
        rows = [
            (
                *(run["recipe"], f"{run['rows']:,}", run["dim"], run["threshold"], run["threads"]),
                human_count(run["edges"]),
                seconds_text(run["seconds"]),
                human_bytes(run["peak_bytes"]),
            )
            for run in runs
        ]
        blocks += [f"## {_label(sweep).capitalize()}", table(head, rows)]
        if sweep == "threads":
            blocks += _speedups(runs)
    return "\n\n".join(blocks) + "\n"


def _speedups(runs: list[dict[str, Any]]) -> list[str]:
    alone = {run["recipe"]: run for run in runs if run["threads"] == 1}
    rows = []
    for run in (run for run in runs if run["threads"] > 1):
        one, threads = alone[run["recipe"]], run["threads"]
        stages = (
            f"{stage} {one['stage_seconds'][stage] / seconds:.2f}x"
            for stage, seconds in run["stage_seconds"].items()
            if seconds >= 0.2 and stage in one["stage_seconds"]
        )
        serial = max(0, threads * run["seconds"] - run["cpu_seconds"]) / (threads - 1)
        at_16 = serial + max(0, one["seconds"] - serial) / 16
        whole, estimate = (f"{one['seconds'] / time:.2f}x" for time in (run["seconds"], at_16))
        rows.append(
            (run["recipe"], threads, whole, ", ".join(stages), seconds_text(serial), estimate)
        )
    note = (
        "Speed over one thread's. Serial time is the time for which cores stood idle, start-up and "
        "waits for the disk included. The last column is Amdahl's estimate from it, not measured."
    )
    head = ("Data", "Threads", "Whole process", "By stage", "Serial time", "Estimate at 16 threads")
    return [note, table(head, rows)] if rows else []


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
    parser = record.parser(__doc__)
    parser.add_argument("--sweeps", nargs="+", choices=SWEEPS, default=SWEEPS)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every row count")
    args = parser.parse_args()

    results = record.start("growth", args)
    chosen = {name: sweeps(args.threads, args.scale)[name] for name in args.sweeps}
    measured = measure({p for points in chosen.values() for p in points}, args.folder, args.memory)
    for name, points in chosen.items():
        results.setdefault("sweeps", {})[name] = [measured[point] for point in points]
    record.save("growth", args, results, markdown)
    plot(results, args.output / "growth.svg")
    print(markdown(results))


if __name__ == "__main__":
    main()
