"""Opens a build's device and workers, and shares its memory budget out as the inputs get known."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Any

from graphbuild.backends import GPU_HOST_BYTES, open_backend
from graphbuild.backends.cpu import CpuBackend
from graphbuild.backends.resources import SORT_BYTES, Resources
from graphbuild.config import Settings
from graphbuild.errors import InputError
from graphbuild.execute import local_workers, open_executor
from graphbuild.execute.blas import single_threaded_blas
from graphbuild.execute.budget import THREAD_BYTES, Budget
from graphbuild.progress import log
from graphbuild.search.goal import Goal
from graphbuild.segments.inputs import with_stores
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.resolve import id_lists_of, paths_of, resolve
from graphbuild.staging.labels import Rules
from graphbuild.staging.own_files import OwnFiles, is_edge_list
from graphbuild.staging.schedule import TASK_MEMORY
from graphbuild.staging.stage import stage
from graphbuild.storage.output import Output
from graphbuild.units import human_bytes
from graphbuild.vectors.sparse import SparseTable
from graphbuild.vectors.staged import Vectors

SAMPLE_BYTES = 30_000_000  # The planner's samples.
NODE_BYTES = 24  # The order of the nodes, its inverse, their cells and their crowding.
LABEL_BYTES = 32  # For each node and rule: its key, that key's number, and its block.
BUCKET_BYTES = 8  # For each node: under LSH a thread may hold a bucket with every node in it.
ENTRY_BYTES = 120  # While a list is ranked, for each entry beyond those that a thread has room for.
POSTING_BYTES = 100  # For each entry of a group of sparse rows, if no two share a column,
FREE_POSTINGS = 400_000  # beyond those that a thread has room for.
FILE_BYTES = 1200  # Held for each input file while the inputs are read,
FREE_FILES = 20_000  # beyond this many, which any budget has room for.
WIDEST_USUAL = 2048  # Advice that comes before the dimension is known allows for this one.


@contextmanager
def open_resources(
    settings: Settings, scratch: Path, check: Callable[[], None] | None = None
) -> Iterator[Resources]:
    """Refuses a missing GPU, a tiny budget or an unfit cluster before any input is read."""
    scheduler, workers, device = settings.scheduler, settings.workers, settings.device
    budget = Budget.of(settings, local_workers(workers, device) if scheduler == "local" else 1)
    # A budget that cannot hold a GPU's host side as well means the CPU, unless a GPU is asked for.
    device = "cpu" if device == "auto" and budget.memory < 1.5 * GPU_HOST_BYTES else device
    local = scheduler is None
    backend = settings.backend or (open_backend(device) if local else CpuBackend(device=device))
    budget = _fitted(budget, SAMPLE_BYTES + backend.host_bytes, THREAD_BYTES, "a build needs")
    cluster = open_executor(scheduler, workers, budget.threads, device, scratch, check)
    with single_threaded_blas(), cluster as executor:
        if executor.memory and executor.memory < budget.memory:  # Dask would pause a worker.
            if settings.memory:
                lowered = human_bytes(executor.memory)
                log.warning("The workers' own limit lowers the budget to %s.", lowered)
            budget = _fitted(
                replace(budget, memory=executor.memory), 0, THREAD_BYTES, "a build needs"
            )
        if not local:  # The plan is made here, for the workers' kind of device.
            traits = attrgetter("costs", "refines")
            backend.costs, backend.refines = executor.map(traits, [backend])[0]
        yield Resources(scratch, budget, executor, backend, tuning=settings.tuning)


def read_inputs(
    inputs: Any,
    settings: Settings,
    resources: Resources,
    output: Output | None = None,
    beside: int = 0,
    for_index: bool = False,
) -> tuple[Vectors, Resources]:
    """Stages the inputs. The resources come back with what these vectors leave of the budget.

    `beside` counts the rows of an index that is searched with them, and `for_index` says that they
    will meet a kept index's codes.
    """
    goal, budget, executor = Goal.of(settings), resources.budget, resources.executor
    is_ours, metric = OwnFiles(output.name if output else None, is_edge_list), goal.metric
    with resources.clock("read"):
        sources = resolve(with_stores(inputs), is_ours)
        second = with_stores(settings.against)
        against = None if second is None else resolve(second, is_ours)
        files, options = len(sources) + len(against or ()), ReadOptions.of(settings)
        if output:
            output.check_sources(paths_of(sources, against, id_lists_of(options)))

        def later(rows: int) -> int:
            return sum(search_bytes(goal, rows + beside, WIDEST_USUAL))

        listed = FILE_BYTES * max(0, files - FREE_FILES)
        budget.expecting(max(listed + THREAD_BYTES, later(files))).take(
            listed, TASK_MEMORY, f"{files:,} files need"
        )
        where = (options, resources.scratch, executor, budget.take(listed))
        # Moving every row changes no distance, and would only round it.
        center, scores_zero = settings.center and not metric.is_distance, metric.scores_zero
        how: dict[str, Any] = {"center": center, "scores_zero": scores_zero, "later": later}
        rules = Rules(settings.within, settings.across)
        how["dense_for"] = "a kept index" if for_index else _needing_dense_rows(goal)
        vectors = stage(sources, against, *where, **how, rules=rules)
    return vectors, for_rows(resources, settings, vectors, beside)


def _needing_dense_rows(goal: Goal) -> str:
    return "--lsh-splits" if goal.hash else "" if goal.metric.has_kernel else "this metric"


def for_rows(
    resources: Resources, settings: Settings, vectors: Vectors, beside: int = 0
) -> Resources:
    """`for_search` among these vectors and `beside` more."""
    entries = vectors.rows.group_entries if isinstance(vectors.rows, SparseTable) else 0
    return for_search(resources, settings, vectors.count + beside, vectors.dim, entries)


def for_search(
    resources: Resources, settings: Settings, nodes: int, dim: int, entries: int = 0
) -> Resources:
    """With the budget that is left beside a search of so many nodes, and the threads that fit.

    `entries` is the most that a group of sparse rows has.
    """
    goal, budget, executor = Goal.of(settings), resources.budget, resources.executor
    held, each = search_bytes(goal, nodes, dim)
    if settings.scheduler is not None:  # Only a worker knows whether it drives a GPU.
        held += executor.map(attrgetter("host_bytes"), [resources.backend])[0]
    each += POSTING_BYTES * max(0, entries - FREE_POSTINGS)
    needs = f"{nodes:,} {'sparse rows' if entries else f'nodes of dimension {dim:,}'} need"
    if _long_list(goal, nodes):
        needs = f"lists of {min(goal.longest_list, nodes - 1):,} neighbours among {needs}"
    budget = _fitted(replace(budget, threads=executor.threads), held, each, needs)
    if settings.scheduler is not None and budget.threads < executor.threads:
        raise InputError(
            f"A memory budget of {human_bytes(budget.memory)} holds {budget.threads} of a worker's "
            f"{executor.threads} threads. Raise --memory, or start the workers with fewer threads."
        )
    budget = budget.take(budget.threads * each)
    return replace(resources, budget=budget, executor=executor.limited(budget.threads))


def search_bytes(goal: Goal, nodes: int, dim: int) -> tuple[int, int]:
    """The memory that a search takes in the process, and in each of its threads."""
    planes, axes = goal.planes(dim), min(dim, 2048 if dim <= 2048 else 640)
    held = nodes * (NODE_BYTES + SORT_BYTES + LABEL_BYTES * goal.rules)
    held += 32 * dim * axes + 12 * dim * planes
    buckets = BUCKET_BYTES * bool(planes) * (3 if goal.max_neighbors else 1)  # Lists gather them.
    return held, THREAD_BYTES + nodes * buckets + _long_list(goal, nodes)


def _long_list(goal: Goal, nodes: int) -> int:
    return ENTRY_BYTES * max(0, min(goal.longest_list, nodes) - goal.tuning.list_entries // 2)


def _fitted(budget: Budget, held: int, each: int, needs: str) -> Budget:
    """The budget less `held` bytes, with only as many threads of `each` bytes as fit in it."""
    budget = budget.take(held, each, needs)
    return replace(budget, threads=budget.threads_for(each))
