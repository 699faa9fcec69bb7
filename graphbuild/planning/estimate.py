"""Makes the forecast from a sample and the chosen method."""

from typing import NamedTuple

from graphbuild.backends.resources import SORT_BYTES, Resources
from graphbuild.execute.limits import default_threads
from graphbuild.execute.threads import Threads
from graphbuild.graph.size import graph_bytes
from graphbuild.index.sample import Sample
from graphbuild.methods.base import Method
from graphbuild.methods.tasks import task_cost
from graphbuild.planning.diagnostics import diagnose
from graphbuild.planning.forecast import Forecast
from graphbuild.planning.speed import cycles_per_second

START_SECONDS = 0.3  # Starting Python, and publishing the graph.
COPY_CYCLES = 3.0  # For each byte of rows that do not fit in memory.
READ_CYCLES = 3000.0  # For each candidate whose rows are then read at random.
LOOKUP_CYCLES = 1500.0


class Estimate(NamedTuple):
    forecast: Forecast
    scratch: int  # The bytes that are still to be written there.
    memory: int  # The budget under which the search stays within the forecast.


def estimate(method: Method, sample: Sample, resources: Resources) -> Estimate:
    vectors, budget, needs = sample.index.vectors, resources.budget, method.footprint(sample)
    parts = int(method.cycles / task_cost(method.cycles, sample.goal.tuning)) + needs.rounds
    copied = vectors.rows.nbytes * (needs.copies_rows and not sample.index.space.rows.resident)
    scratch = round(needs.scratch + needs.tables + copied)
    sorting = (budget.threads - 1) * SORT_BYTES * vectors.count * needs.sorts
    memory = min(budget.memory, budget.used + sample.index.mapped_bytes + needs.tables + sorting)

    costs, reading = sample.costs, copied * COPY_CYCLES
    if not (sample.index.space.rows.resident or needs.copies_rows or costs.holds_rows):
        reading = method.candidates * READ_CYCLES
    if sample.index.mapped_bytes + needs.tables > budget.spare:
        reading += needs.lookups * LOOKUP_CYCLES

    with resources.clock("plan"):
        cores = min(budget.threads, default_threads())
        slots = cores if isinstance(resources.executor, Threads) else resources.executor.slots
        rate = cycles_per_second(resources.backend.host, Threads(cores)) * min(slots, parts)
        diagnostics = diagnose(sample, resources.backend.host)
    spent = START_SECONDS + sum(resources.clock.seconds.values())
    written = sum(path.stat().st_size for path in resources.scratch.iterdir() if path.is_file())
    edges, low, high = needs.edges
    on_host = reading + edges * (costs.ENTRY if sample.goal.k else costs.EDGE)
    on_host += 0 if costs.holds_rows else method.candidates * costs.candidate(vectors.dim)
    workers = max(1, resources.executor.slots // resources.executor.threads)
    forecast = Forecast(
        nodes=vectors.count,
        dim=vectors.dim,
        edges=round(edges),
        edges_low=round(low),
        edges_high=round(high),
        method=method.name,
        reason=method.reason,
        recall=method.recall,
        candidates=round(method.candidates),
        disk_bytes=graph_bytes(edges, needs.edge_bytes, vectors.nodes_file.bytes, parts),
        scratch_bytes=written + scratch,
        memory_bytes=max(memory, vectors.peak_bytes),
        seconds=spent + float(costs.seconds(method.cycles + reading, on_host, rate, workers)),
        diagnostics=diagnostics,
    )
    return Estimate(forecast, scratch, memory)
