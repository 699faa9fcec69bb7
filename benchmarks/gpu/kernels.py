"""Times each kernel with CUDA's events, against the card's peak. benchmarks/gpu/steps.py runs it.

The filter is timed alone, on random codes of which no two are near. The other kernels are timed
inside a few builds on one thread, at the sizes that those give them.
"""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import graphbuild
from benchmarks.datasets.synthetic import RECIPES, embeddings
from graphbuild.backends.cuda.backend import CudaBackend
from graphbuild.backends.cuda.device import Gpu, Handle
from graphbuild.backends.cuda.filtering import GROUP_ROWS, filter_kernel
from graphbuild.backends.cuda.hashing import DIRECTIONS
from graphbuild.backends.cuda.stream import SPAN, WARP
from graphbuild.backends.protocol import Groups, Space, Tiles
from graphbuild.config import Settings
from graphbuild.metrics.cosine import COSINE
from graphbuild.tuning import Tuning
from graphbuild.vectors.table import Table

WIDTHS = (32, 64, 128, 256, 512, 1024)
ROWS, REPEATS = 1 << 18, 5
BUILDS: list[dict[str, Any]] = [
    {"similarity_threshold": 0.95},
    {"similarity_threshold": 0.95, "tuning": Tuning(cells=64)},  # The planner may choose one cell.
    {"similarity_threshold": 0.95, "lsh_splits": 32, "lsh_rounds": 4},
    {
        "similarity_threshold": 0.95,
        "method": "lsh",
        "recall": 0.9,
        "tuning": Tuning(family="cross-polytope"),
    },
    {"k": 15},
    {"k": 15, "recall": 0.95, "tuning": Tuning(leaves=True)},
]

# The peak that bounds a kernel, and a launch's operations or least bytes, from its threads and
# arguments. A kernel whose work depends on the data has no entry.
Work = tuple[str, Callable[[int, Sequence[Any]], float]]
THREAD_BYTES = {
    **{"count_kept": 4, "gather_kept": 24, "count_runs": 8, "pack_runs": 17, "enter": 36},
    **{"drop_loops": 12, "drop_beaten": 12, "count_by_word": 24, "count_by_row": 16},
    **{"gather_codes": 16, "mark_runs": 12, "list_runs": 4, "raise_bars": 20, "cut_lists": 20},
    **{"sum_spans": 4 * SPAN // WARP, "scan_spans": 8 * SPAN // WARP, "meet": 32},
    **{"reverse_links": 8, "pick_words": 8, "pair_heads": 20, "best_heads": 12},
    **{"count_digits": 8 * SPAN // WARP, "place_digits": 12 * SPAN // WARP},
}
WORK: dict[str, Work] = {
    "nearest_centroids": ("int8", lambda _, a: 2 * a[1] * a[2] * a[5]),
    "hash_codes": ("int8", lambda _, a: 2 * a[1] * a[2] * a[5] * a[6] * DIRECTIONS),
    "hash_float32": ("float32", lambda _, a: 8 * a[0].quads * a[1] * a[2].words * WARP),
    "project": ("float64", lambda _, a: 8 * a[0].quads * a[1] * a[3]),
    "scale_float32": ("memory", lambda _, a: 32 * a[0].quads * a[1]),
    "centre_float32": ("memory", lambda _, a: 48 * a[0].quads * a[1]),
    "quantise": ("memory", lambda _, a: 9 * a[1] * a[2]),
    "square_codes": ("memory", lambda _, a: 8 * a[1] * a[2]),
    "expand": ("memory", lambda _, a: 12 * a[6].size),
}


class Clock:
    """Times every launch on a GPU, which one thread at a time may use."""

    def __init__(self, gpu: Gpu) -> None:
        self.reset()
        self._runtime, self._driver, self._launch = gpu._runtime, gpu._driver, gpu.launch
        self._events, self._name = [self._runtime.eventCreate() for _ in range(2)], ""
        vars(gpu).update(_driver=self, launch=self.launch)

    def reset(self) -> None:
        self.seconds: dict[str, float] = {}
        self.work: dict[str, float] = {}
        self.launches: Counter[str] = Counter()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._driver, name)

    def launch(
        self, stream: Handle, name: str, threads: int, args: Sequence[Any], shared: int = 0
    ) -> None:
        self._name = name
        self._launch(stream, name, threads, args, shared)
        work = WORK[name][1](threads, args) if name in WORK else THREAD_BYTES.get(name, 0) * threads
        self.work[name] = self.work.get(name, 0) + work
        self.launches[name] += 1

    def launchKernel(self, *args: int) -> None:
        """The events lie close around the driver's call, so they leave out our own Python."""
        (start, end), stream = self._events, args[8]
        self._runtime.eventRecord(start, stream)
        self._driver.launchKernel(*args)
        self._runtime.eventRecord(end, stream)
        self._runtime.eventSynchronize(end)
        elapsed = self._runtime.eventElapsedTime(start, end) / 1e3
        self.seconds[self._name] = self.seconds.get(self._name, 0) + elapsed


def peaks(gpu: Gpu) -> dict[str, float]:
    card = gpu.card
    rates = card.int8_rate, card.float32_rate, card.float64_rate, card.bandwidth
    return dict(zip(("int8", "float32", "float64", "memory"), rates, strict=True))


def timings(gpu: Gpu, folder: Path, rows: int = ROWS) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each kernel's `seconds` and `launches`; and its `rate`, `peak` and `share`, if it has one."""

    def timing(seconds: float, launches: int, peak: str, work: float) -> dict[str, Any]:
        share = {"peak": peak, "rate": work / seconds, "share": work / seconds / peaks(gpu)[peak]}
        return {"seconds": seconds, "launches": launches} | (share if work else {})

    clock = Clock(gpu)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        for width in WIDTHS:
            seconds, launches = _time_filter(gpu, clock, Path(name), rows, width)
            work = rows * (rows - 1) * width
            yield f"filter, {width} bytes", timing(seconds, launches, "int8", work)

        clock.reset()
        vectors = embeddings(RECIPES["dense"], rows)
        for number, settings in enumerate(BUILDS):
            config = Settings(backend=CudaBackend(gpu), threads=1, progress=False, **settings)
            graphbuild.build_graph_from_config(vectors, Path(name, str(number)), config)
    for kernel, seconds in sorted(clock.seconds.items(), key=lambda item: -item[1]):
        peak = WORK[kernel][0] if kernel in WORK else "memory"
        yield kernel, timing(seconds, clock.launches[kernel], peak, clock.work[kernel])


def _time_filter(gpu: Gpu, clock: Clock, folder: Path, rows: int, width: int) -> tuple[float, int]:
    """The median seconds of a join of all pairs, and its launches."""
    rng, backend, kernel = np.random.default_rng(0), CudaBackend(gpu), filter_kernel(width)
    codes = Table.create(folder / "codes", np.int8, rows, width)
    codes.write(0, rng.integers(-9, 10, (rows, width), np.int8))
    space = Space(Table.create(folder / "rows", np.float32, rows, 4), codes, 1.0, 0.5, COSINE)
    groups = Groups(np.arange(rows), np.append(np.arange(0, rows, GROUP_ROWS), rows), codes=codes)
    each, times = np.arange(len(groups)), []
    for _ in range(REPEATS):
        clock.reset()
        list(backend.join(space, Tiles(groups, groups, each, each * 0 + len(each), 0.99), {}))
        times.append(clock.seconds[kernel])
    return float(np.median(times)), clock.launches[kernel]
