"""Makes the forecast from a sample and the chosen plan."""

from dataclasses import replace
from typing import NamedTuple

from graphbuild.backends.resources import SORT_BYTES, Resources
from graphbuild.execute.limits import default_threads
from graphbuild.execute.threads import Threads
from graphbuild.graph.edges import node_dtype
from graphbuild.graph.size import graph_bytes
from graphbuild.planning.diagnostics import diagnose
from graphbuild.planning.forecast import Forecast
from graphbuild.planning.plan import Plan
from graphbuild.planning.sample import Sample
from graphbuild.planning.speed import cycles_per_second
from graphbuild.search.candidates import PAIR_BYTES
from graphbuild.search.collectors.updates import ListUpdate
from graphbuild.search.list_table import ENTRY_BYTES, NODE_BYTES
from graphbuild.search.tasks import task_cost
from graphbuild.search.tiles.swept_buckets import OWNING_ROUNDS

START_SECONDS = 0.3  # Starting Python, and publishing the graph.
COPY_CYCLES = 3.0  # For each byte of rows that do not fit in memory.
READ_CYCLES = 3000.0  # For each candidate whose rows are then read at random.
SWEPT_CYCLES = 30.0  # For each byte of codes and shortlists that do not fit in memory.


class Estimate(NamedTuple):
    forecast: Forecast
    scratch: int  # The bytes that are still to be written there.
    memory: int  # The budget under which the search stays within the forecast.


def estimate(plan: Plan, sample: Sample) -> Estimate:
    index, resources, costs = sample.index, sample.resources, sample.prices.costs
    vectors, budget, executor = index.vectors, resources.budget, resources.executor
    edges, low, high = plan.edges or [count * plan.recall for count in sample.total]
    edge_bytes = plan.entry_bytes if plan.ranks else sample.edge_bytes(edges)
    parts = int(plan.cycles / task_cost(plan.cycles, sample.goal.tuning))
    parts += plan.hash.rounds if plan.hash else 1
    files, tables = _scratch(plan, sample, edges)
    copied = vectors.rows.nbytes * (plan.reads_by_cell and index.copies_rows)
    sorting = (budget.threads - 1) * SORT_BYTES * vectors.count * bool(plan.hash)
    linking = 8 * index.shortlist * vectors.count * plan.has_shortlists  # Half of a join's links.
    block = (vectors.rows.nbytes - index.space.rows.mapped_bytes) * plan.is_swept
    wanted = index.mapped_bytes + max(block, tables + sorting + linking)
    memory = min(budget.memory, budget.used + wanted)

    reading = copied * COPY_CYCLES
    if not (index.space.rows.resident or plan.reads_by_cell or costs.holds_rows):
        reading = plan.candidates * READ_CYCLES
    if plan.has_shortlists or plan.is_swept:  # Its rows are read in sweeps.
        reading = vectors.rows.nbytes * COPY_CYCLES * (not index.space.rows.resident)
        if plan.has_shortlists and index.mapped_bytes + tables > budget.spare:
            reading += SWEPT_CYCLES * tables
    on_host = reading + edges * (costs.ENTRY if sample.goal.k else costs.EDGE)
    on_host += 0 if costs.holds_rows else plan.candidates * costs.candidate(vectors.dim)
    with resources.clock("plan"):
        cores = min(budget.threads, default_threads())
        slots = cores if isinstance(executor, Threads) else executor.slots
        rate = cycles_per_second(resources.backend.host, Threads(cores)) * min(slots, parts)
        diagnostics = diagnose(sample)
    workers = max(1, executor.slots // executor.threads)
    searching = costs.seconds(plan.cycles + reading, on_host, rate, workers)
    written = sum(path.stat().st_size for path in resources.scratch.iterdir() if path.is_file())
    scratch = round(files + tables + copied)
    forecast = Forecast(
        nodes=vectors.count,
        dim=vectors.rows.dim,
        edges=round(edges),
        edges_low=round(low),
        edges_high=round(high),
        method=plan.name,
        reason=plan.reason,
        recall=plan.recall,
        candidates=round(plan.candidates),
        disk_bytes=graph_bytes(edges, edge_bytes, vectors.nodes_file.bytes, parts),
        scratch_bytes=written + scratch,
        memory_bytes=max(memory, vectors.peak_bytes),
        seconds=START_SECONDS + resources.clock.total + float(searching),
        diagnostics=diagnostics,
    )
    return Estimate(forecast, scratch, memory)


def _scratch(plan: Plan, sample: Sample, edges: float) -> tuple[float, int]:
    """The bytes of files that a plan writes in passing, and of tables that it maps if they fit."""
    count, entries = sample.index.vectors.count, plan.length * len(sample.owners)
    node, files, tables = node_dtype(count).itemsize, 0.0, 0.0
    if (hash := plan.hash) and plan.is_swept:
        files += 4 * count * hash.rounds * hash.words + PAIR_BYTES * plan.candidates
        tables += 4 * count * OWNING_ROUNDS * hash.words
    elif hash:
        keys = 4 * count * hash.rounds * hash.words
        files += max(keys, count * hash.rounds * node * (3 if plan.ranks else 2))
        tables += keys + 4 * count * sample.goal.tuning.early_keys
    if plan.has_shortlists and (codes := sample.index.cells.groups.codes):
        lists = count * 8 * sample.index.shortlist
        is_saved = plan.cycles > sample.goal.tuning.unsaved_cycles
        files += lists * (2 + 2 * is_saved)  # With a join's tiles, and two copies for a resume.
        tables += lists + codes.nbytes - codes.mapped_bytes
    if plan.rule_cycles:  # Trimming also keeps the whole graph until it has written its own.
        trimmed = not plan.length and edges < sample.total.estimate
        files += entries * plan.entry_bytes + trimmed * edges * sample.edge_bytes(edges)
        tables += NODE_BYTES * count + ENTRY_BYTES * entries
    if isinstance(plan.update, ListUpdate):
        tables += plan.update.table.mapped_bytes
    return files, round(tables)


def from_stored_codes(
    forecast: Forecast, cycles: float, reason: str, spent: float, resources: Resources
) -> Forecast:
    """The forecast of a search that needs no new index. Reading for it took `spent` seconds."""
    cores, costs = min(resources.budget.threads, default_threads()), resources.backend.costs
    rate = cycles_per_second(resources.backend.host, Threads(cores)) * cores
    seconds = START_SECONDS + spent + costs.seconds(cycles, 0.0, rate, 1)
    return replace(forecast, reason=reason, seconds=seconds, scratch_bytes=0)
