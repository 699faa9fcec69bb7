"""`demo`: made-up TFRecord shards to a graph, checked against NumPy."""

import argparse
import re
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING

from graphbuild.cli import options
from graphbuild.cli.command import Command, Outcome, aligned
from graphbuild.cli.info import describe
from graphbuild.config import Settings
from graphbuild.errors import GraphBuildError, InputError
from graphbuild.progress import log
from graphbuild.units import human_seconds

if TYPE_CHECKING:
    import numpy as np

    from graphbuild.pipeline.graph import Graph

ROWS, DIM, TOPICS, SHARDS = 50_000, 128, 1_000, 10
THRESHOLD = 0.9
CHECKED_NODES = 200


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_output(parser, "DIR", "keep the shards and the graph here", required=False)
    options.add_resources(parser, "device", "threads", "memory")


def _demo(args: argparse.Namespace) -> Outcome:
    config = options.config_from(args, similarity_threshold=THRESHOLD)
    if args.output:
        folder = Path(args.output)
        if "://" in args.output or folder.is_file():
            raise InputError("The demo's output must be a local folder, such as demo/.")
        if not args.overwrite and any((folder / name).exists() for name in ("shards", "graph")):
            raise InputError(f"{folder} already holds shards/ or graph/. Add --overwrite.")
        _check_own(folder / "shards")
        outcome = _run(folder, config)
        hint = f"Next: graphbuild report {folder / 'graph'} -o {folder / 'report.html'}"
    else:
        with tempfile.TemporaryDirectory(prefix="graphbuild-demo-") as temporary:
            outcome = _run(Path(temporary), config)
        outcome.data["path"] = None
        hint = "Nothing was kept; `graphbuild demo -o demo/` keeps the shards and the graph."
    own = f"Your own data: graphbuild build shards/ -o graph/ --threshold {THRESHOLD}"
    return outcome._replace(text=f"{outcome.text}\n{hint}\n{own}")


def _check_own(shards: Path) -> None:
    """Not even --overwrite replaces shards that an earlier demo did not write."""
    for path in shards.glob("part-*.tfrecord"):
        with open(path, "rb") as file:
            if path.stat().st_size and not re.search(rb"topic\d{3}-item\d{5}", file.read(1 << 16)):
                raise InputError(
                    f"{path} is not the demo's, so it is left alone. Choose another -o."
                )


def _run(folder: Path, config: Settings) -> Outcome:
    from graphbuild.pipeline.build import build_graph_from_config

    log.info("Writing %s made-up embeddings as %s TFRecord shards.", f"{ROWS:,}", SHARDS)
    vectors, shards = _write_shards(folder / "shards")
    started = time.monotonic()
    graph = build_graph_from_config(shards, folder / "graph", config)
    title = f"Built the graph in {human_seconds(time.monotonic() - started)}"
    outcome = describe(graph, str(folder / "graph"), title)
    _check(graph, vectors)
    first = next(iter(graph.edges(ids=True))).to_pydict()
    rows = [(f"{a}  {b}", f"{w:.4f}") for a, b, w in zip(*first.values(), strict=True)]
    text = (
        f"{outcome.text}\nSome of its edges:\n{aligned(rows[:: -(-len(rows) // 3)])}\n"
        f"The neighbours of the first {CHECKED_NODES} nodes are those that float64 NumPy finds."
    )
    return outcome._replace(text=text)


def _write_shards(folder: Path) -> "tuple[np.ndarray, list[Path]]":
    """Rows scattered around topics of unequal size, as a trained model's embeddings are."""
    import numpy as np

    from graphbuild.sources.formats.example_writer import write_examples

    rng = np.random.default_rng(0)
    share = np.arange(1, TOPICS + 1) ** -0.7
    topic = rng.choice(TOPICS, ROWS, p=share / share.sum())
    noise = rng.standard_normal((ROWS, DIM)) * rng.uniform(0.1, 0.6, (ROWS, 1))
    spectrum = np.arange(4, DIM + 4) ** -0.5
    vectors = ((rng.standard_normal((TOPICS, DIM))[topic] + noise) * spectrum).astype(np.float32)

    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"part-{shard:05d}.tfrecord" for shard in range(SHARDS)]
    for path, rows in zip(paths, np.array_split(np.arange(ROWS), SHARDS), strict=True):
        write_examples(path, [f"topic{topic[r]:03d}-item{r:05d}" for r in rows], vectors[rows])
    return vectors, paths


def _check(graph: "Graph", vectors: "np.ndarray") -> None:
    import numpy as np

    unit = vectors.astype(np.float64)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    expected = np.triu(unit[:CHECKED_NODES] @ unit.T >= THRESHOLD, 1)
    found = np.zeros_like(expected)
    for batch in graph.edges():
        src, dst = batch["src"].to_numpy(), batch["dst"].to_numpy()
        found[src[src < CHECKED_NODES], dst[src < CHECKED_NODES]] = True
    if wrong := np.count_nonzero(found != expected):
        raise GraphBuildError(
            f"{wrong:,} edges of the demo differ from NumPy's. This is a bug: "
            "please report it, with the output of `graphbuild doctor`."
        )


DEMO = Command(
    "demo",
    "build a graph from made-up shards, in seconds and with no download",
    "[-o DIR] [OPTIONS]",
    "  graphbuild demo\n  graphbuild demo -o demo/ && graphbuild report demo/graph",
    _add_arguments,
    _demo,
)
