"""Everything that the page shows: our jobs, each followed by the peers that do the same work."""

import json
import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.datasets import Dataset
from benchmarks.measure.index import index_jobs
from benchmarks.measure.job import Bench, Job, Lists, Run, true_lists, true_pairs
from benchmarks.measure.jobs import published_jobs
from benchmarks.measure.machine import machine
from benchmarks.measure.matching import matching_jobs
from benchmarks.measure.process import measured
from benchmarks.measure.truth import TrueLists
from benchmarks.peers import dedup, lists, queries, thresholds, unit_rows

SECTIONS = (
    "reference",
    "nsl",
    "graphs",
    "lists",
    "curves",
    "dedup",
    "growth",
    "updates",
    "index",
    "matching",
    "exports",
)
APART = {"index", "matching"}  # Compared with no other section; their results name their machine.
Peer = Callable[[np.ndarray], Run]  # It takes the job's rows, scaled to unit length.


def section_of(name: str) -> str:
    return name.partition("/")[0]


def measurements(
    sets: Mapping[str, Dataset],
    bench: Bench,
    peer_seconds: float,
    nsl_python: str | None,
    runs: Mapping[str, Run],
) -> dict[str, Callable[[], Run]]:
    """Each measurement by name, in the order to run them. `runs` holds the results so far."""
    found: dict[str, Callable[[], Run]] = {}
    for name, job in published_jobs(sets).items():
        found[name] = partial(job.measure, bench)
        for peer_name, peer in peers_of(name, job, bench, peer_seconds, runs):
            found[f"{name}/{peer_name}"] = partial(run_peer, peer, job.data, bench)
        if section_of(name) == "nsl" and nsl_python:
            found[f"{name}/nsl"] = partial(run_nsl, nsl_python, job.data, bench)
    apart = index_jobs(sets) | matching_jobs(sets)
    return found | {name: partial(_placed, job, bench) for name, job in apart.items()}


def _placed(job: Callable[[Bench], Run], bench: Bench) -> Run:
    return job(bench) | {"machine": machine(bench.threads)}


def peers_of(
    name: str, job: Job, bench: Bench, seconds: float, runs: Mapping[str, Run]
) -> Iterator[tuple[str, Peer]]:
    threshold, recall, threads = job.data.threshold, job.recall, bench.threads
    kind = (job.k, job.two_sets) if isinstance(job, Lists) else ()
    lists_truth = partial(true_lists, job.data, bench.folder, *kind)
    pairs_truth = partial(true_pairs, job.data, bench.folder)
    match name.split("/"):
        case ["reference" | "graphs", _, "complete"]:
            yield "peer", lambda rows: thresholds.blocked_numpy(rows, threshold, threads, seconds)
        case ["graphs", data, "recall"]:
            exact = f"graphs/{data}/complete/peer"
            search = thresholds.fastest_at_recall
            yield "peer", lambda rows: search(rows, threshold, recall, runs[exact], seconds)
        case ["lists", _, "exact"]:
            yield "peer", lambda rows: lists.exact_lists(rows, threads, seconds)
        case ["curves", _, "against"]:
            for label, peer in (("faiss", queries.faiss), ("pynndescent", queries.pynndescent)):
                yield label, partial(_two_sets, peer, lists_truth, recall, threads)
        case ["lists", _, "recall"] | ["curves", *_]:
            yield "faiss", lambda rows: lists.faiss_nn_descent(rows, lists_truth(), recall)
            yield (
                "pynndescent",
                lambda rows: lists.pynndescent(rows, lists_truth(), recall, threads),
            )
        case ["dedup", *_]:
            semhash = partial(dedup.best_semhash, threshold=threshold)
            yield "default", lambda rows: semhash(rows, truth=pairs_truth(), indexes=[{}])
            yield "fastest", lambda rows: semhash(rows, truth=pairs_truth(), indexes=dedup.FASTER)


def _two_sets(
    peer: Callable[..., Run],
    truth: Callable[[], TrueLists],
    recall: float,
    threads: int,
    rows: np.ndarray,
) -> Run:
    return peer(rows[::2].copy(), rows[1::2].copy(), truth(), recall, threads)


def run_peer(peer: Peer, data: Dataset, bench: Bench) -> Run:
    import faiss

    faiss.omp_set_num_threads(bench.threads)
    with threadpool_limits(bench.threads):
        return peer(unit_rows(data.npy(bench.folder)))


def run_nsl(python: str, data: Dataset, bench: Bench) -> Run:
    script = Path(thresholds.__file__).with_name("nsl.py")
    shards = data.shards(bench.folder)
    with tempfile.TemporaryDirectory(prefix="output-", dir=bench.folder) as work:
        run = measured([python, "-I", script, shards, Path(work, "graph.tsv"), data.threshold])
    return json.loads(run.stdout.splitlines()[-1]) | {"peer": "NSL", "peak_bytes": run.peak_bytes}
