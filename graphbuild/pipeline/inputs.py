"""The inputs of a search where one is a kept index, whose rows are then not read again."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from graphbuild.backends.resources import Resources
from graphbuild.checks import checked
from graphbuild.config import Settings
from graphbuild.errors import InputError
from graphbuild.execute.threads import Threads
from graphbuild.pipeline.labelling import with_labels
from graphbuild.pipeline.question import FEW_QUERIES, Question, suits_index
from graphbuild.pipeline.resources import for_search, open_resources, read_inputs
from graphbuild.search.goal import Goal
from graphbuild.segments.inputs import lone_store, stores_in, with_stores
from graphbuild.segments.nodes import with_index
from graphbuild.segments.snapshot import Snapshot
from graphbuild.segments.stores import Store
from graphbuild.sources.memory.arrays import Array
from graphbuild.sources.memory.frames import Frame
from graphbuild.sources.resolve import is_in_memory, resolve
from graphbuild.storage.output import Output
from graphbuild.vectors.staged import Vectors

CPU_PAIRS = 2e10  # A CPU has searched so many by the time that a GPU has started.


def with_indexes(inputs: Any, config: Any) -> tuple[Any, Settings]:
    """The inputs and the checked settings, with each index opened and its rules in force."""
    inputs, against = with_stores(inputs), with_stores(getattr(config, "against", None))
    settings = checked(config, [store.metric for store in stores_in(inputs, against)])
    for store in stores_in(inputs, against):
        store.scratch = settings.scratch
    return inputs, with_labels(
        inputs, replace(settings, against=against), stores_in(inputs, against)
    )


def searched_store(inputs: Any, settings: Settings) -> Store | None:
    """The index whose stored codes may answer: the second set, or the one set of an update."""
    store = lone_store(inputs if settings.against is None else settings.against)
    return store if store and suits_index(settings) and store.current(()).has_codes else None


def read_sets(
    inputs: Any, settings: Settings, resources: Resources, output: Output | None = None
) -> tuple[Vectors, Resources]:
    """As `read_inputs`, but the rows of a `searched_store` stay where they are."""
    if not (store := searched_store(inputs, settings)):
        return read_inputs(inputs, settings, resources, output)
    snapshot, queries = shared(store.current(), resources), None
    if settings.against is None:
        resources = for_search(resources, settings, snapshot.count, snapshot.dim)
    else:
        queries, resources = read_queries(inputs, snapshot, settings, resources, output)
    if output:
        output.check_sources(snapshot.paths)
    with resources.clock("read"):
        return with_index(queries, snapshot, resources), resources


def read_queries(
    inputs: Any,
    snapshot: Snapshot,
    settings: Settings,
    resources: Resources,
    output: Output | None = None,
) -> tuple[Vectors, Resources]:
    alone = replace(settings, against=None)
    queries, resources = read_inputs(inputs, alone, resources, output, snapshot.count, True)
    check_dimension(queries, snapshot)
    return queries, resources


@contextmanager
def held_question(queries: Vectors, snapshot: Snapshot, settings: Settings) -> Iterator[Question]:
    """Of checked rows in memory. It needs no scratch folder."""
    check_dimension(queries, snapshot)
    with open_resources(on_cpu_if_short(settings, queries.count, snapshot), Path()) as resources:
        resources = for_search(resources, settings, queries.count + snapshot.count, queries.dim)
        yield Question.against(snapshot, queries, Goal.of(settings), resources)


def check_dimension(batch: Vectors, snapshot: Snapshot) -> None:
    if batch.count and snapshot.dim not in (0, batch.dim):
        raise InputError(
            f"{batch.name}: its embeddings have {batch.dim:,} values, but the dimension of "
            f"{snapshot.name} is {snapshot.dim:,}. Give embeddings of the same model."
        )


def shared(snapshot: Snapshot, resources: Resources) -> Snapshot:
    """Where Dask's workers search, they need its files in the scratch folder."""
    is_local = isinstance(resources.executor, Threads)
    return snapshot if is_local else snapshot.shared_in(resources.scratch / "index")


def as_sources(inputs: Any) -> Any:
    """The same inputs, but a table or array in memory is resolved, which may convert it."""
    return resolve(inputs) if is_in_memory(inputs) else inputs


def lone_table(inputs: Any) -> Array | Frame | None:
    """The source, if the inputs are one table or array in memory."""
    (source,) = resolve(inputs) if is_in_memory(inputs) else (None,)
    return source if isinstance(source, Array | Frame) else None


def few_rows(inputs: Any) -> int | None:
    """Their number, if the inputs are a `lone_table` of at most FEW_QUERIES rows."""
    source = lone_table(inputs)
    return len(source) if source is not None and len(source) <= FEW_QUERIES else None


def on_cpu_if_short(settings: Settings, queries: int | None, snapshot: Snapshot) -> Settings:
    is_short = queries is not None and queries * snapshot.count < CPU_PAIRS
    return replace(settings, device="cpu") if is_short and settings.device == "auto" else settings
