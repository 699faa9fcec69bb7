"""How the time to a recall of 0.99 grows with the rows, beside the peers, and in little memory.

    python -m benchmarks.scaling FOLDER
    python -m benchmarks.scaling FOLDER --columns hnsw --rows 200000 --update

The data is `steady` at 0.95, whose degree stays the same as it grows, as one `.npy` file in FOLDER.
With 12.8 million rows that needs about 45 GB of disk. `small` is our build with `--small` as its
budget, and fails if its edges differ from those with `--memory`.
"""

import argparse
import math
import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import process, record
from benchmarks.compare import run_peer
from benchmarks.compare_page import NAMES
from benchmarks.datasets import steady
from benchmarks.figures import plotting, seconds_text, table
from benchmarks.fingerprint import fingerprint
from benchmarks.peers import RECALL
from benchmarks.truth import Truth
from graphbuild.units import human_bytes, human_count

ROWS = (200_000, 800_000, 3_200_000, 12_800_000)
PEERS = ("hnsw", "ivf", "numpy")
LABELS = {"auto": "graphbuild", "small": "graphbuild, small budget", "release": "First release"}
LABELS |= {peer: NAMES[peer] for peer in PEERS}
CHECKED = 3_200_000_000  # The most pairs that are scored in float64.
KEPT = "seconds peak_bytes edges bytes method reason recall stage_seconds"
Run = dict[str, Any]


def run(column: str, rows: int, args: argparse.Namespace) -> Run:
    data = steady(rows)
    vectors, path = data.vectors(args.folder), data.npy(args.folder)
    if column in PEERS:
        return run_peer(column, path, data.threshold, args)
    memory = args.small if column == "small" else args.memory
    options = ("--threshold", data.threshold, "--recall", RECALL, "--threads", args.threads)
    release = args.release if column == "release" else None
    with process.built(path, *options, "--memory", memory, release=release) as (built, graph):
        found = {key: built[key] for key in KEPT.split()} | {"memory": memory}
        found |= {"forecast": built["forecast"]["seconds"], "edge_set": str(fingerprint(graph))}
        if column == "auto":
            nodes = np.random.default_rng(0).permutation(rows)[: min(1000, CHECKED // rows)]
            found["check"] = Truth(vectors, data.threshold, nodes).check(graph, args.threads)
            found["scratch_bytes"] = built["forecast"]["scratch_bytes"]
    return found


def series(results: dict[str, Any]) -> dict[str, dict[int, Run]]:
    """Each column's runs, by ascending rows."""
    return {
        column: dict(sorted((int(rows), run) for rows, run in results["runs"][column].items()))
        for column in LABELS
        if column in results["runs"]
    }


def markdown(results: dict[str, Any]) -> str:
    columns = series(results)
    counts = sorted({rows for runs in columns.values() for rows in runs})
    times = [
        (LABELS[column], *(seconds_text(runs[n]["seconds"]) if n in runs else "" for n in counts))
        for column, runs in columns.items()
    ]
    builds = [
        (
            *(f"{rows:,}", run["memory"], seconds_text(run["seconds"])),
            *(seconds_text(run["forecast"]), human_bytes(run["peak_bytes"])),
            human_bytes(run["scratch_bytes"]) if "scratch_bytes" in run else "",
            *(human_count(run["edges"]), f"{run['recall']:.4f}"),
            "{missing:,} of {true:,}".format(**run["check"]) if "check" in run else "",
            f"{run['method']}: {run['reason'].partition(', the cheapest')[0]}",
        )
        for column in ("auto", "small")
        for rows, run in columns.get(column, {}).items()
    ]
    head = ("Rows", "Budget", "Time", "Forecast", "Peak memory", "Scratch", "Edges", "Recall")
    blocks = [
        "# Time against rows",
        f"Written by `python -m benchmarks.scaling` on {results['machine']}.",
        f"The data is `steady`, 200 dimensions at threshold 0.95, and the recall is {RECALL}. "
        "graphbuild's time is the whole process, from one `.npy` file to a finished graph. A "
        "peer's is its index, and its search scaled from a part of the job.",
        table(("Tool", *(f"{n:,}" for n in counts)), times),
        *_exponent(columns.get("auto", {})),
        "Scratch is the build's own forecast. *Missing* counts the float64 neighbours of some "
        "random nodes that the graph lacks.",
        table((*head, "Missing", "Method"), builds),
    ]
    return "\n\n".join(blocks) + "\n"


def _exponent(runs: dict[int, Run]) -> list[str]:
    counts = list(runs)[-3:]
    if len(counts) < 2:
        return []
    few, many = counts[0], counts[-1]
    power = math.log(runs[many]["seconds"] / runs[few]["seconds"], many / few)
    return [f"From {few:,} to {many:,} rows, graphbuild's time grows as N^{power:.2f}."]


def plot(results: dict[str, Any], path: Path) -> None:
    from matplotlib.ticker import EngFormatter, NullFormatter

    columns = {column: runs for column, runs in series(results).items() if column != "small"}
    with plotting(path, (6.4, 3.8)) as ((axes,),):
        for column, runs in columns.items():
            seconds, style = [run["seconds"] for run in runs.values()], "o--"
            axes.loglog(
                list(runs), seconds, style if column in PEERS else "o-", label=LABELS[column]
            )
        axes.set_xticks(sorted({rows for runs in columns.values() for rows in runs}))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.set(xlabel="rows", ylabel=f"seconds to a recall of {RECALL}")
        axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def main() -> None:
    parser = record.parser(__doc__)
    parser.set_defaults(memory="16GB")
    parser.add_argument("--rows", nargs="+", type=int, default=ROWS)
    parser.add_argument("--columns", nargs="+", choices=LABELS, default=["auto", "small"])
    parser.add_argument("--small", default="4GB")
    parser.add_argument("--release", type=Path, help="a folder with an earlier version in it")
    parser.add_argument("--peer-seconds", type=float, default=3, help="of timed work for each")
    args = parser.parse_args()
    if "release" in args.columns and not args.release:
        parser.error("the column `release` needs --release")

    results = record.start("scaling", args)
    runs = results.setdefault("runs", {})
    for rows in args.rows:
        for column in args.columns:
            runs.setdefault(column, {})[str(rows)] = found = run(column, rows, args)
            print(f"{rows:,} {column}: {found['seconds']:.1f} s", file=sys.stderr)
            record.save("scaling", args, results, markdown)
    plot(results, args.output / "scaling.svg")
    print(markdown(results))
    for rows, small in runs.get("small", {}).items():
        if small["edge_set"] != runs.get("auto", {}).get(rows, small)["edge_set"]:
            sys.exit(f"With {rows} rows, the edges depend on the budget.")


if __name__ == "__main__":
    main()
