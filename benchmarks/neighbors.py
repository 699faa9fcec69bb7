"""Lists of 15 neighbours: recall against time, beside PyNNDescent and Faiss HNSW.

    python -m benchmarks.neighbors FOLDER
    python -m benchmarks.neighbors FOLDER --sets fashion --tools graphbuild PyNNDescent --turns 5
    python -m benchmarks.neighbors FOLDER --sets --release DIR --update    # the whole commands

Every tool is timed in this process, from an array to arrays of neighbours, under the cosine.
A peer's setting is widened until it reaches `--until`. Recall is measured against float64 on
sampled rows, and a neighbour that ties with the last true one counts as true.
"""

import argparse
import math
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

import graphbuild
from benchmarks import neighbors_page, process, record
from benchmarks.datasets import DATASETS
from benchmarks.neighbors_page import K
from benchmarks.peers import scaled, shuffled_batches

SETS = ("fashion", "wordnet", "tokens", "lines")
TARGETS = (0.9, 0.95, 0.99, 1.0)
DESCENT_SETTINGS = ("n_neighbors", "n_trees", "n_iters")
DESCENTS = ("16,4,2", "16,4,3", "16,4", "16", "18,4", "18", "20", "24", "30", "40", "50", "60")
SAMPLED = 2000
LARGE = 500_000  # Rows. Exact lists of more take too long.
Run = dict[str, Any]


class TrueLists:
    def __init__(self, rows: np.ndarray, count: int = SAMPLED) -> None:
        self._rows, self.nodes = rows, np.random.default_rng(0).permutation(len(rows))[:count]
        self._units, best = self._unit(self.nodes), np.full((len(self.nodes), K), -np.inf)
        for start in range(0, len(rows), 8192):
            others = np.arange(start, min(start + 8192, len(rows)))
            scores = self._units @ self._unit(others).T
            scores[self.nodes[:, None] == others] = -np.inf
            raised = np.flatnonzero(scores.max(axis=1) > best.min(axis=1))
            best[raised] = np.partition(np.hstack([best[raised], scores[raised]]), -K)[:, -K:]
        self._last = best.min(axis=1)

    def _unit(self, nodes: np.ndarray) -> np.ndarray:
        rows = self._rows[nodes].astype(np.float64)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-300)

    def recall(self, lists: np.ndarray) -> float:
        """Of the sampled nodes' lists, best first. A list's own node is skipped."""
        found = 0
        for node, unit, last, own in zip(self.nodes, self._units, self._last, lists, strict=True):
            others = np.unique(own[(own != node) & (own >= 0)][:K])
            found += int(np.count_nonzero(self._unit(others) @ unit >= last - 1e-12))
        return found / K / len(self.nodes)


def timed(search: Callable[[], np.ndarray], truth: TrueLists) -> Run:
    start = time.perf_counter()
    lists = search()
    return {"seconds": time.perf_counter() - start, "recall": truth.recall(lists[truth.nodes])}


def ours(rows: np.ndarray, truth: TrueLists, args: argparse.Namespace) -> Iterator[Run]:
    settings = {"threads": args.threads, "memory": args.memory, "device": "cpu", "progress": False}
    manifest: dict[str, Any] = {}

    def search(recall: float) -> np.ndarray:
        graph = graphbuild.build(rows, k=K, recall=recall, scratch=args.folder, **settings)
        manifest.update(graph.manifest)
        return graph.to_knn()[0]

    for target in (t for t in args.targets if t < 1 or len(rows) <= LARGE):
        run = timed(partial(search, target), truth) | {"setting": f"recall={target:g}"}
        yield run | {"reported": manifest["recall"], "forecast": manifest["forecast"]["seconds"]}


def nn_descent(rows: np.ndarray, truth: TrueLists, args: argparse.Namespace) -> Iterator[Run]:
    """Longer lists, of which the first K count, raise its recall; fewer trees save time."""
    from pynndescent import NNDescent

    def search(rows: np.ndarray, **chosen: int) -> np.ndarray:
        settings = {"n_jobs": args.threads, "random_state": 0, "low_memory": False}
        return NNDescent(rows, "cosine", **chosen, **settings).neighbor_graph[0]

    search(rows[:5000].copy(), n_neighbors=K + 1)  # Compiles it.
    for numbers in args.descents:
        chosen = dict(zip(DESCENT_SETTINGS, map(int, numbers.split(",")), strict=False))
        setting = ", ".join(f"{name}={value}" for name, value in chosen.items())
        yield timed(partial(search, rows, **chosen), truth) | {"setting": setting}


def hnsw(rows: np.ndarray, truth: TrueLists, args: argparse.Namespace) -> Iterator[Run]:
    """The whole index is built. The search is scaled from a random part of the rows."""
    import faiss

    faiss.omp_set_num_threads(args.threads)
    start, units = time.perf_counter(), rows.copy()
    faiss.normalize_L2(units)
    index = faiss.IndexHNSWFlat(rows.shape[1], args.links, faiss.METRIC_INNER_PRODUCT)
    index.add(units)
    built, queries = time.perf_counter() - start, shuffled_batches(len(rows), 1000)
    for step in range(14):
        index.hnsw.efSearch = width = math.ceil(8 * 1.5**step)
        seconds = scaled(lambda some: index.search(units[some], K + 1), queries, 1.5)["seconds"]
        recall = truth.recall(index.search(units[truth.nodes], K + 1)[1])
        setting = f"M={args.links}, efSearch={width}"
        yield {"seconds": built + seconds, "recall": recall, "setting": setting}


TOOLS = {"graphbuild": ours, "PyNNDescent": nn_descent, "HNSW": hnsw}


def commands(args: argparse.Namespace) -> Iterator[Run]:
    """Pairs of whole commands: one with lists, and one that it is held against."""

    def seconds(path: Path, options: str, release: Path | None = None) -> float:
        limits = ("--threads", args.threads, "--memory", args.memory)
        with process.built(path, *options.split(), *limits, release=release) as (built, _):
            return built["seconds"]

    def pair(name: str, own: float, other: str, theirs: float) -> Run:
        return {"name": name, "seconds": own, "other": other, "other_seconds": theirs}

    capped, lists = f"--threshold -1 --max-neighbors {K}", f"--k {K}"
    for name in SETS[:2]:
        path = DATASETS[name].shards(args.folder)
        released = seconds(path, capped, args.release)
        yield pair(f"{name}, `{lists}`", seconds(path, lists), f"0.1.0, `{capped}`", released)
    sparse = DATASETS["sparse"]
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        rows, paths = sparse.vectors(args.folder)[:200_000], [Path(folder, n) for n in "ab"]
        for path, values in zip(paths, (np.broadcast_to(rows[0], rows.shape), rows), strict=True):
            with open(path, "wb") as file:
                np.save(file, values)
        own, theirs = (seconds(path, lists) for path in paths)
        yield pair(f"200,000 copies, `{lists}`", own, "200,000 rows of sparse", theirs)
    path, uncapped = sparse.shards(args.folder), f"--threshold {sparse.threshold}"
    own = seconds(path, f"{uncapped} --max-neighbors 5000")
    yield pair("sparse, `--max-neighbors 5000`", own, "no cap", seconds(path, uncapped))


def main() -> None:
    parser = record.parser(__doc__)
    parser.set_defaults(memory="12GB")
    parser.add_argument("--sets", nargs="*", choices=DATASETS, default=SETS)
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    parser.add_argument("--targets", nargs="+", type=float, default=TARGETS, help="our recalls")
    parser.add_argument(
        "--turns", type=int, default=1, help="that each tool takes; its best counts"
    )
    parser.add_argument("--until", type=float, default=0.99)
    parser.add_argument("--descents", nargs="+", default=DESCENTS, help=",".join(DESCENT_SETTINGS))
    parser.add_argument("--links", type=int, default=16, help="HNSW's M")
    parser.add_argument("--release", type=Path, help="a folder with version 0.1.0 in it")
    args = parser.parse_args()

    results = record.start("neighbors", args)
    for name in args.sets:
        rows = np.array(DATASETS[name].vectors(args.folder))
        truth = TrueLists(rows)
        entry = results.setdefault("sets", {}).setdefault(name, {"shape": rows.shape, "runs": {}})
        best: dict[tuple[str, str], Run] = {}
        for tool in args.tools * args.turns:
            runs = entry["runs"].setdefault(tool, {})
            for run in TOOLS[tool](rows, truth, args):
                print(name, tool, run, file=sys.stderr)
                key, run["turns"] = (tool, run.pop("setting")), args.turns
                runs[key[1]] = best[key] = min(best.get(key, run), run, key=itemgetter("seconds"))
                record.save("neighbors", args, results, neighbors_page.markdown)
                if tool != "graphbuild" and run["recall"] >= args.until:
                    break
    if args.release:
        results["commands"] = list(commands(args))
    record.save("neighbors", args, results, neighbors_page.markdown)
    neighbors_page.plot(results, args.output / "neighbors.svg")
    print(neighbors_page.markdown(results))


if __name__ == "__main__":
    main()
