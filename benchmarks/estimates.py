"""What larger inputs would need, by the planner's cost model. Nothing is built.

    python -m benchmarks.estimates FOLDER

The model is fed the survey of `sparse` at 800,000 rows and recall 0.99. It assumes that the shares
of the pairs that the cell bound and the filter leave stay the same, though more cells leave fewer.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from benchmarks.datasets import DATASETS
from benchmarks.figures import table
from benchmarks.machine import machine
from benchmarks.peers import RECALL
from benchmarks.surveyed import surveyed
from graphbuild.blocking import costs
from graphbuild.blocking.centroids import cell_count
from graphbuild.budget import Budget
from graphbuild.planning import choice, tuning
from graphbuild.planning.goal import Goal
from graphbuild.planning.size import edge_bytes
from graphbuild.planning.speed import cycles_per_second
from graphbuild.planning.survey import Survey
from graphbuild.units import human_bytes, human_count, human_seconds

# Rows, and how the edges grow with them: `sparse` keeps its topics, so its own grow as the square.
SIZES = ((800_000, 2), (8_000_000, 2), (100_000_000, 1), (1_000_000_000, 1))
THREADS = 16


def grown(survey: Survey, rows: int, power: int) -> Survey:
    factor, sample = rows / survey.pairs.live, survey.sample
    edges = float(sample.counts.sum())
    return replace(
        survey,
        pairs=replace(survey.pairs, live=rows, total=rows * (rows - 1) / 2),
        candidates=edges * factor**power + max(0, survey.candidates - edges) * factor**2,
        sample=replace(sample, counts=sample.counts * factor**power),
    )


def cell_cycles(survey: Survey, share: float) -> float:
    rows, width, dim = survey.pairs.live, survey.projection.width, survey.vectors.dim
    placing = rows * cell_count(rows) * (costs.row_and_cell(width, share) + costs.pair(width))
    writing = float(survey.sample.counts.sum()) * costs.EDGE
    scoring = costs.scoring(survey.candidates, rows, dim)
    return survey.pairs.total * share * costs.pair(width) + placing + scoring + writing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    dataset, lines = DATASETS["sparse"], []
    with surveyed(dataset, parser.parse_args().folder, RECALL) as (survey, site):
        goal, dim = Goal(dataset.threshold, RECALL, "cells"), survey.vectors.dim
        plan, rate = choice.choose_plan(survey, goal, site), cycles_per_second(site.threads)
        planes = replace(goal, method="lsh").planes(dim)
        for rows, power in SIZES:
            large = grown(survey, rows, power)
            edges = float(large.sample.counts.sum())
            tuned = tuning.tune(large, plan.recall, 0, planes, sampled=True)
            assert tuned, "no hash reaches the recall"
            hash, hashing = tuned
            scratch = rows * (8 * dim + 2 * survey.projection.width)
            lines.append(
                (
                    *map(human_count, (rows, edges)),
                    human_seconds(cell_cycles(large, survey.share(plan.reaches[0])) / rate),
                    f"{human_seconds(hashing / rate)} ({hash.splits} x {hash.rounds})",
                    human_bytes(Budget.plan(2**60, THREADS, False, rows, dim, planes).fixed),
                    f"{human_bytes(scratch)}; {human_bytes(scratch / 2 + 16 * rows * hash.rounds)}",
                    human_bytes(edges * edge_bytes(survey, survey.edges.estimate) + 40 * rows),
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
