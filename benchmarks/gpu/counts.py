"""Counts the work of a GPU build without a GPU. These are counts, not speeds.

    python -m benchmarks.gpu.counts [--json] [filter hard reference host lists near]

It needs g++, `pip install nvidia-cuda-nvrtc-cu12 nvidia-cuda-nvdisasm pytest`, 6 GB of memory
and 4 GB of temporary space. A count that misses its target is shown, and does not fail.
"""

import argparse
import ctypes
import json
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import graphbuild
from benchmarks.datasets import REFERENCE_ROWS
from benchmarks.datasets.synthetic import RECIPES, embeddings
from benchmarks.gpu import sass
from benchmarks.gpu.idle import Answered, IdleBackend, Rates
from graphbuild.backends.card import Card
from graphbuild.backends.costs import Costs
from graphbuild.backends.cpu import CpuBackend
from graphbuild.backends.cuda.backend import CudaBackend
from graphbuild.backends.cuda.filtering import GROUP_ROWS
from graphbuild.backends.cuda.meetings import count_meetings
from graphbuild.backends.cuda.nvrtc import wheel_nvrtc
from graphbuild.backends.cuda.tile import TILE
from graphbuild.backends.gpu_costs import GpuCosts
from graphbuild.backends.protocol import SCORED, Backend, Groups, Space, Tiles
from graphbuild.backends.resources import Resources
from graphbuild.config import Settings
from graphbuild.graph.edges import Edges
from graphbuild.index.cells import cell_count, sort_into_cells
from graphbuild.index.centroids import ROWS_PER_CELL, Centroids
from graphbuild.index.groups import split_runs
from graphbuild.index.pairs import PairSample
from graphbuild.index.projection import encode, fit_projection, principal_axes
from graphbuild.pipeline import build as pipeline
from graphbuild.pipeline.inputs import read_sets
from graphbuild.pipeline.resources import open_resources, read_inputs
from graphbuild.planning.design import ROWS_PER_DIMENSION, design_index
from graphbuild.planning.draws import crowding, draw
from graphbuild.planning.sample import FIRST_SAMPLE, Sample
from graphbuild.planning.sweeps import sweep
from graphbuild.search.collectors.samples import sample_edges
from graphbuild.search.collectors.stored import EdgeCollector
from graphbuild.search.engine import Queries
from graphbuild.search.runner import Runner
from graphbuild.tuning import Tuning
from graphbuild.vectors.table import Table
from tests.backends.cuda.emulator import CARDS, EmulatedCuda, emulated_backend, emulated_gpu

# The hard job is the complete graph of 10 million x 768 rows at 0.8, with the planner's codes. It
# runs at full size over a device that does nothing but report hits at the rate of an emulated join.
TARGETS = {
    "filter_32": 110,  # A warp's instructions for 2,048 pairs with no hit. 16 are tensor-core ones,
    "filter_128": 160,  # and here 64 are.
    "launches": 40_000,  # Of kernels, in the hard job.
    "syncs": 10_000,  # Times that its host waits for the device.
    "python_seconds": 2,  # CPU time of the Python that drives its join.
    "pairs_left": 0.3,  # The share of the reference job's pairs that the cell bound leaves.
    "candidate_bytes": 200,  # Of rows, that it loads for each candidate.
    "edge_bytes": 6,  # That it downloads for each edge.
    "host_seconds": 3,  # CPU time for a million rows of `steady` at recall 0.99, without reading.
    "list_entries": 1.2,  # Downloaded for each entry of the lists, with `--k 15`.
    # The same two for those lists at recall 0.95, from a sweep and from leaves, its choice.
    **{"sweep_seconds": 3, "sweep_entries": 1.2, "leaves_seconds": 3, "leaves_entries": 1.2},
}
WIDTHS = (128, 256, 512)
LEAST = {f"tensor_{width}": 0.35 for width in WIDTHS}  # The share of the filter's instructions.
Counts = dict[str, float]


class Planning(CpuBackend):
    """Makes the GPU's index and plan, at the CPU's speed."""

    costs: Costs = GpuCosts(Card.of(CARDS[90]))
    refines = CudaBackend.refines


@contextmanager
def sampled(
    rows: np.ndarray, threshold: float, **tuning: Any
) -> Iterator[tuple[Sample, Resources]]:
    settings = Settings(similarity_threshold=threshold, backend=Planning(), tuning=Tuning(**tuning))
    with tempfile.TemporaryDirectory() as name, open_resources(settings, Path(name)) as resources:
        vectors, resources = read_inputs(rows, settings, resources)
        goal = pipeline.goal_for(settings, vectors, resources)
        yield pipeline.index_and_sample(vectors, goal, resources), resources


class Listing(Planning):
    """Notes the tiles that it is asked to join, and finds nothing in them."""

    tiles: list[Tiles]

    def join(self, space: Space, tiles: Tiles, tally: Counts) -> Iterator[Edges]:
        self.tiles.append(tiles)
        return iter(())


def exact_tiles(sample: Sample) -> Iterator[Tiles]:
    """Those of a complete build, task by task."""
    resources = replace(sample.resources, backend=(backend := Listing()))
    collector = EdgeCollector(
        sample.threshold, Runner(mock.MagicMock(), sample.goal.metric, resources)
    )
    layout = sweep(sample, sample.limit).laid_out(sample.index, Queries(), collector)
    for task in layout.tasks:
        backend.tiles = []
        list(layout.pairs(task, None, {}))
        yield from backend.tiles


def edges_of(backend: Backend, space: Space, tiles: Tiles, tally: Counts) -> int:
    return sum(len(batch.src) for batch in backend.join(space, tiles, tally))


def filter_counts() -> Counts:
    """From the SASS for sm_90. The `wgmma` form that an H100 runs has no targets of its own."""
    if not (nvdisasm := sass.find_nvdisasm()):
        sys.exit("nvdisasm is not installed. Run `pip install nvidia-cuda-nvdisasm`.")
    nvrtc, counts = wheel_nvrtc(13) or import_module("cupy.cuda").nvrtc, Counts()
    for target, form in (("sm_90", ""), ("sm_90a", "wgmma_")):
        kernels = sass.disassembled(nvrtc, nvdisasm, target)
        for width in (32, 128):
            counts[f"{form}filter_{width}"] = len(sass.tile(kernels, width)) * 2048 / (32 * TILE)
        for width in WIDTHS:
            counts[f"{form}tensor_{width}"] = sass.tensor_share(sass.tile(kernels, width))
    return counts


@dataclass(frozen=True, eq=False)
class Repeated(Table):
    """Rows that are on no disk: every read gives the first ones of `block`."""

    block: Any = None

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.block[: stop - start]


class Scattering(IdleBackend):
    """Puts codes in random cells, and really sorts them, so that the groups have real sizes."""

    def assign_cells(self, codes: np.ndarray, centroids: np.ndarray) -> np.ndarray:
        super().assign_cells(codes, centroids)
        return np.random.default_rng(0).integers(len(centroids), size=len(codes), dtype=np.int32)

    def bucket(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        super().bucket(keys)
        return self.host.bucket(keys)


def planned_width(sample: Sample, count: int) -> int:
    """The width of the codes for `count` rows like the sample's."""
    pairs = replace(sample.pairs, live=count, block=count, total=count * (count - 1) / 2)
    goal = replace(sample.goal, tuning=Tuning())
    with mock.patch.object(PairSample, "draw", return_value=pairs):
        return design_index(sample.index.vectors, goal, sample.resources)[0].projection.width


def hard_counts(count: int = 10_000_000, some: int = 16_384) -> Counts:
    """Launches and syncs of every stage after reading, and the CPU time of the join's driver.

    Hits come at the rate of an emulated join of `some` rows, drawn from all the job's topics.
    """
    recipe, rng, tally = RECIPES["hard"], np.random.default_rng(0), Counts()
    fitting = np.arange(some, some + min(count - some, ROWS_PER_DIMENSION * recipe.dim))
    rows = embeddings(replace(recipe, topics=count // 20), some + len(fitting))
    with sampled(rows, 0.8, code_width=128, cells=1) as (small, resources):
        metric, centre, table = small.goal.metric, small.pairs.centre, small.index.space.rows
        axes = principal_axes(table, fitting, metric, centre, rng, resources.threads)
        width = planned_width(small, count)
        projection = fit_projection(metric, small.pairs.rows, centre, axes, width, False, rng)
        (folder := resources.scratch / "whole").mkdir()
        resources = replace(resources, scratch=folder).within(6 * 10**9)
        space = encode(replace(table, count=some, resident=False), projection, resources)
        groups = Groups(np.arange(some), split_runs(np.array([0, some]), GROUP_ROWS)[0])
        each = np.arange(len(groups))
        tiles = Tiles(groups, groups, each, np.full_like(each, len(each)), 0.8)
        edges = edges_of(emulated_backend(), space, tiles, tally)
        hits, share = tally[SCORED] / (some * (some - 1) / 2), edges / tally[SCORED]

        backend = Scattering()
        resources = replace(resources, backend=backend)
        table = Repeated(folder, rows.dtype, count, rows.shape[1], block=rows)
        vectors = replace(small.index.vectors, rows=table)
        space = replace(encode(table, projection, resources), error=space.error)
        codes = space.codes.read(0, ROWS_PER_CELL * cell_count(count))
        levels = Centroids.fit(codes, cell_count(count), 1, backend, resources.threads)
        cells = sort_into_cells(vectors, space, levels, 0, resources)
        index = replace(small.index, vectors=vectors, space=space, cells=cells)
        crowd = crowding(index, 0.8, resources).clip(min=0)
        for _ in ("edges", "near misses"):
            sample_edges(index, draw(cells, crowd, FIRST_SAMPLE, rng), 0.8, rng, resources)

        pairs = replace(small.pairs, live=count, total=count * (count - 1) / 2)
        start = time.process_time()
        for tiles in exact_tiles(replace(small, index=index, pairs=pairs)):
            candidates = hits * float(count_meetings(tiles) @ cells.sizes) * cells.sizes.mean()
            backend.gpu.rates = Rates.of(tiles, candidates, share * candidates)
            edges_of(backend, space, tiles, {})
        seconds, cuda = time.process_time() - start, backend.gpu.cuda
    print(f"The hard job has about {hits * pairs.total:.2g} candidates.", file=sys.stderr)
    return {
        "hard_width": width,
        "launches": cuda.launches,
        "syncs": cuda.syncs,
        "python_seconds": seconds,
    }


class Watched:
    """An emulated GPU that adds up its meetings' pairs and the bytes that it sends to the host."""

    def __init__(self, nbytes: int) -> None:
        self.cuda, self.sums = EmulatedCuda(free_bytes=nbytes), Counter[str]()
        self.gpu = gpu = emulated_gpu(self.cuda)
        self._launch, self._copy = gpu.launch, gpu.copy
        gpu.launch, gpu.copy = self.launch, self.copy

    def launch(
        self, stream: Any, name: str, threads: int, args: Sequence[Any], shared: int
    ) -> None:
        self._launch(stream, name, threads, args, shared)
        if name in ("meet", "trim"):
            self.cuda.enqueue(stream.value, lambda: self._add(*args[:4]))

    def _add(self, left: Any, right: Any, schedule: Any, meetings: Any) -> None:
        def numbers(buffer: Any, width: int = 1) -> np.ndarray:
            return buffer.on_host().view(np.int32).reshape(-1, width).T.astype(np.int64)

        a, b = numbers(schedule[0], 2)
        self.sums["pairs"] += (
            np.diff(numbers(left.starts))[0, a] @ np.diff(numbers(right.starts))[0, b]
        )
        _, rows, _, columns, _ = numbers(meetings.each, 5)
        self.sums["left"] += (rows + -rows % TILE) @ (columns + -columns % TILE)

    def copy(self, stream: Any, to: Any, source: Any) -> None:
        self._copy(stream, to, source)
        self.sums["downloaded"] += to.nbytes * self.cuda.is_pinned(to)


def reference_counts(count: int = REFERENCE_ROWS, one_in: int = 61) -> Counts:
    """From an emulated join of one in so many of the reference job's pairs of groups.

    The pairs that the cell bound leaves are counted in whole tiles.
    """
    rows, rng, tally = embeddings(RECIPES["dense"], count), np.random.default_rng(0), Counts()
    watched, edges = Watched(4 * rows.nbytes + (1 << 30)), 0
    backend, library = CudaBackend(watched.gpu, threads=4), watched.cuda.library
    counting = ctypes.c_bool.in_dll(library, "counting")
    loaded = ctypes.c_int64.in_dll(library, "loaded_bytes")
    with sampled(rows, 0.95) as (sample, _):
        counting.value, loaded.value = True, 0
        for tiles in exact_tiles(sample):
            first = tiles.first + tiles.step * rng.integers(one_in, size=len(tiles.first))
            tiles = replace(tiles, first=first, step=tiles.step * one_in)
            edges += edges_of(backend, sample.index.space, tiles, tally)
        counting.value = False
    print(f"The reference job has about {edges * one_in:.3g} edges.", file=sys.stderr)
    return {
        "pairs_left": float(watched.sums["left"] / watched.sums["pairs"]),
        "candidate_bytes": loaded.value / tally[SCORED],
        "edge_bytes": watched.sums["downloaded"] / edges,
    }


def on_host(rows: np.ndarray, **options: Any) -> tuple[float, Counter[str]]:
    """A build's CPU time after reading, for a million rows, and what it downloads.

    The CPU's kernels answer in the GPU's place, and their time is left out. Writing is included.
    """
    backend, starts = Answered(), []
    settings = Settings(backend=backend, threads=1, progress=False, **options)

    def reading(*args: Any) -> Any:
        read = read_sets(*args)
        starts.append(time.process_time())
        return read

    with tempfile.TemporaryDirectory() as name, mock.patch.object(pipeline, "read_sets", reading):
        graph = graphbuild.build_graph_from_config(rows, Path(name, "graph"), settings)
        seconds = time.process_time() - starts[0] - backend.answering_seconds
        steps = dict.fromkeys(step["tiles"] for step in graph.manifest["plan"]["steps"])
        print(
            f"The plan has {', '.join(steps)}; its recall is {graph.recall:.3f}.", file=sys.stderr
        )
    return seconds * 1e6 / len(rows), backend.downloaded


def host_counts(count: int = 1_000_000) -> Counts:
    rows = embeddings(RECIPES["steady"], count)
    return {"host_seconds": on_host(rows, similarity_threshold=0.95, recall=0.99)[0]}


def near_counts(count: int = 1_000_000, k: int = 15) -> Counts:
    """For the approximate lists of `steady`. Beside entries, leaves download a few 4-byte ranks."""
    rows, counts = embeddings(RECIPES["steady"], count), Counts()
    for way in ("sweep", "leaves"):
        seconds, found = on_host(rows, k=k, recall=0.95, tuning=Tuning(leaves=way == "leaves"))
        counts |= {f"{way}_seconds": seconds, f"{way}_entries": found["entries"] / count / k}
    return counts | {"leaves_ranks": found["ranks"] / count}


def list_counts(count: int = 16_384, k: int = 15) -> Counts:
    """The entries that an emulated build of exact lists downloads, its samples' too, over N K."""
    backend, entries = emulated_backend(threads=2, free_bytes=2 << 30), []
    join = backend.join

    def counted(space: Space, tiles: Tiles, tally: Counts) -> Iterator[Edges]:
        for batch in join(space, tiles, tally):
            entries.append(len(batch.src))
            yield batch

    backend.join = counted
    settings = Settings(k=k, backend=backend, threads=2, progress=False)
    with tempfile.TemporaryDirectory() as name:
        rows = embeddings(RECIPES["steady"], count)
        graphbuild.build_graph_from_config(rows, Path(name, "graph"), settings)
    return {"list_entries": sum(entries) / count / k}


STEPS: dict[str, Callable[[], Counts]] = {
    "filter": filter_counts,
    "hard": hard_counts,
    "reference": reference_counts,
    "host": host_counts,
    "lists": list_counts,
    "near": near_counts,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("steps", nargs="*", metavar="STEP", help=" ".join(STEPS))
    parser.add_argument("--json", action="store_true", help="print one object, with the counts")
    args = parser.parse_args()
    if unknown := set(args.steps) - set(STEPS):
        parser.error(f"no step {min(unknown)}")
    counts: Counts = {}
    for step in args.steps or STEPS:
        for key, value in STEPS[step]().items():
            counts[key] = round(value, 3)
            line, target = f"{key:18} {counts[key]:>8,g}", (TARGETS | LEAST).get(key)
            if target:
                missed = value < target if key in LEAST else value > target
                line += f"   target {target:,g}" + "   MISSED" * missed
            print(line, file=sys.stderr if args.json else sys.stdout, flush=True)
    if args.json:
        print(json.dumps(counts))


if __name__ == "__main__":
    main()
