"""A table of jobs that each ran beside something else, on a machine that each result names."""

import textwrap
from collections.abc import Mapping
from typing import NamedTuple

from benchmarks.figures.units import NOT_RUN
from benchmarks.measure.job import Run
from benchmarks.measure.markdown import table


class Race(NamedTuple):
    job: str
    other: str
    target: float | None = None  # The least ratio of the times that we aim for.
    is_peer: bool = True  # Or else the other is graphbuild too.


def lost(jobs: Mapping[str, Race], runs: Mapping[str, Run]) -> list[Race]:
    ran = ((race, runs[name]) for name, race in jobs.items() if name in runs)
    return [race for race, run in ran if race.is_peer and run["other_seconds"] < run["seconds"]]


def figures(jobs: Mapping[str, Race], runs: Mapping[str, Run], notes: list[str]) -> str:
    rows, machines = [], set()
    for name, (job, other, target, _) in jobs.items():
        if run := runs.get(name):
            ours, theirs = run["seconds"], run["other_seconds"]
            aim = f" ({target:.2g})" if target else ""
            rows.append((job, f"{ours:.3g}", other, f"{theirs:.3g}", f"{theirs / ours:.3g}{aim}"))
            machines.add(run["machine"].partition(";")[0])
    if not rows:
        return f"{NOT_RUN}\n"
    text = " ".join([f"The machine is {' or '.join(sorted(machines))}.", *notes])
    head = ("Job", "Time", "Beside", "Its time", "Ratio (target)")
    return f"{table(head, rows)}\n\n{textwrap.fill(text, 100)}\n\n"
