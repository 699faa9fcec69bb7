"""What larger inputs would need, by the planner's cost model. Nothing is built.

    python -m benchmarks.estimates FOLDER

The model is fed the sample of `sparse` at 800,000 rows and recall 0.99. It assumes that the shares
of the pairs that the cell bound and the filter leave stay the same, though more cells leave fewer.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from benchmarks.datasets import DATASETS
from benchmarks.figures import table
from benchmarks.machine import machine
from benchmarks.peers import RECALL
from benchmarks.sampled import sampled
from graphbuild.execute.budget import PROCESS_BYTES
from graphbuild.index.cell_count import cell_count
from graphbuild.index.sample import Sample
from graphbuild.methods.cells import CellSearch
from graphbuild.methods.lsh import fitting
from graphbuild.pipeline.resources import SAMPLE_BYTES, search_bytes
from graphbuild.planning.speed import cycles_per_second
from graphbuild.units import human_bytes, human_count, human_seconds

# Rows, and how the edges grow with them: `sparse` keeps its topics, so its own grow as the square.
SIZES = ((800_000, 2), (8_000_000, 2), (100_000_000, 1), (1_000_000_000, 1))
THREADS = 16


def grown(sample: Sample, rows: int, power: int) -> Sample:
    factor, edges = rows / sample.pairs.live, float(sample.edges.counts.sum())
    candidates = edges * factor**power + max(0, sample.index.candidates - edges) * factor**2
    return replace(
        sample,
        index=replace(sample.index, candidates=candidates),
        pairs=replace(sample.pairs, live=rows, total=rows * (rows - 1) / 2),
        edges=replace(sample.edges, counts=sample.edges.counts * factor**power),
    )


def cell_cycles(sample: Sample, share: float) -> float:
    rows, width, dim = sample.pairs.live, sample.index.projection.width, sample.index.vectors.dim
    costs = sample.costs
    placing = rows * cell_count(rows) * (costs.row_and_cell(width, share) + costs.pair(width))
    writing = float(sample.edges.counts.sum()) * costs.EDGE
    scoring = costs.scoring(sample.index.candidates, rows, dim)
    return sample.pairs.total * share * costs.pair(width) + placing + scoring + writing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    dataset, lines = DATASETS["sparse"], []
    with sampled(dataset, parser.parse_args().folder, RECALL) as (sample, resources):
        plan, dim = CellSearch.propose(sample, (1 + RECALL) / 2), sample.index.vectors.dim
        assert isinstance(plan, CellSearch)
        rate = cycles_per_second(resources.backend, resources.threads)
        for rows, power in SIZES:
            large = grown(sample, rows, power)
            edges, tuned = float(large.edges.counts.sum()), fitting.tune(large, plan.recall)
            held, each = search_bytes(sample.goal, rows, dim)
            assert tuned, "no hash reaches the recall"
            hash, hashing = tuned
            scratch = rows * (8 * dim + 2 * sample.index.projection.width)
            lines.append(
                (
                    *map(human_count, (rows, edges)),
                    human_seconds(cell_cycles(large, sample.share(plan.reaches[0])) / rate),
                    f"{human_seconds(hashing / rate)} ({hash.splits} x {hash.rounds})",
                    human_bytes(PROCESS_BYTES + SAMPLE_BYTES + held + THREADS * each),
                    f"{human_bytes(scratch)}; {human_bytes(scratch / 2 + 16 * rows * hash.rounds)}",
                    human_bytes(edges * sample.edge_bytes(sample.total.estimate) + 40 * rows),
                )
            )
    times = ("Core time, cells", "Core time, LSH", f"Least memory, {THREADS} threads")
    print(
        machine(1),
        table(("Rows", "Edges", *times, "Scratch: cells; LSH", "Graph"), lines),
        sep="\n\n",
    )


if __name__ == "__main__":
    main()
