"""The stages of a build, in order."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from graphbuild.backends.resources import Resources
from graphbuild.config import Settings, checked, is_unset
from graphbuild.graph.parts import Done, Parts
from graphbuild.index.build import build_index
from graphbuild.index.goal import Goal
from graphbuild.index.sample import Sample, take_sample
from graphbuild.methods.knn.thresholds import with_kth_scores
from graphbuild.pipeline import summary
from graphbuild.pipeline.checkpoint import Checkpoint
from graphbuild.pipeline.graph import Graph
from graphbuild.pipeline.outputs import Writer, check_disk, graph_of, open_writer, scratch_folder
from graphbuild.pipeline.resources import open_resources, read_inputs
from graphbuild.pipeline.search import search
from graphbuild.planning.choice import choose_method
from graphbuild.planning.estimate import estimate
from graphbuild.planning.forecast import Forecast
from graphbuild.planning.thresholds import telling_thresholds, threshold_table
from graphbuild.progress import log, showing
from graphbuild.storage import Location
from graphbuild.storage.output import Output
from graphbuild.vectors.staged import Vectors


def build(inputs: Any, writer: Writer, settings: Settings) -> Graph:
    with open_resources(settings, writer.scratch, writer.access_check()) as resources:
        vectors, resources = read_inputs(inputs, settings, resources, writer)
        checkpoint = Checkpoint(writer, vectors, summary.settings(settings))
        if manifest := writer.begin(vectors, checkpoint.key):
            return graph_of(writer, manifest)
        found = find_edges(vectors, checkpoint, writer, resources)
    return graph_of(writer, writer.commit(vectors, *found))


def find_edges(
    vectors: Vectors, checkpoint: Checkpoint, output: Output, resources: Resources
) -> tuple[Parts, dict[str, Done], dict[str, Any]]:
    """Returns the folder of parts, each task's record, and the facts for a manifest.

    The index goes with the call. Its tables are unmapped, which leaves the caller the whole budget.
    """
    checkpoint.begin()
    settings = output.settings
    goal = _goal(settings, vectors, resources)
    index = build_index(vectors, goal, resources, checkpoint.fitted_index())
    checkpoint.keep_index(index, goal)
    sample = take_sample(index, goal, resources)
    method = checkpoint.method() or checkpoint.keep(choose_method(sample, resources))

    forecast, scratch, memory = estimate(method, sample, resources)
    summary.announce(forecast, goal, resources.backend)
    if settings.check_disk:
        check_disk(forecast, scratch, output, checkpoint.parts(method.task_folder))

    parts, done, facts = search(method, sample, resources.within(memory), checkpoint)
    return parts, done, facts | summary.summarise(index, forecast, settings, resources)


def build_graph_from_config(
    embedding_files: Any, output_graph_path: Location, graph_builder_config: Any = None
) -> Graph:
    """Writes the graph that the config asks for, or carries on with a build that was stopped.

    The input is a path, folder, glob or URL, a table, an array, a pair (ids, array), a
    `tf.data.Dataset`, or a list of these. A frame of numbers alone is read as a plain matrix.
    The output is a folder, or NSL's TSV if its name ends in `.tsv`.
    """
    settings = _checked(graph_builder_config)
    with showing(settings.progress), open_writer(output_graph_path, settings) as writer:
        return build(embedding_files, writer, settings)


def plan(embedding_files: Any, graph_builder_config: Any = None) -> Forecast:
    """What that build would find and cost. Reads all of the input, and writes no graph."""
    settings = _checked(graph_builder_config)
    with _staged(embedding_files, settings) as (vectors, resources):
        sample = index_and_sample(vectors, settings, resources)
        forecast = estimate(choose_method(sample, resources), sample, resources).forecast
        summary.warn_of_losses(forecast, sample.goal)
        return replace(forecast, thresholds=threshold_table(sample, resources.threads))


def survey(inputs: Any, settings: Settings) -> dict[str, Any]:
    """The table of `plan` alone, at thresholds that the rows suggest in place of the settings'."""
    settings = replace(settings, max_neighbors=None, min_neighbors=None)
    with _staged(inputs, settings) as (vectors, resources):
        goal, table = _goal(settings, vectors, resources), []
        if scores := telling_thresholds(vectors, goal, resources.threads):
            middle = goal.metric.flipped(scores[len(scores) // 2])
            sample = index_and_sample(
                vectors, replace(settings, similarity_threshold=middle), resources
            )
            table = threshold_table(sample, resources.threads, scores)
        return {"nodes": vectors.count, "dim": vectors.dim, "thresholds": table}


@contextmanager
def _staged(inputs: Any, settings: Settings) -> Iterator[tuple[Vectors, Resources]]:
    with (
        showing(settings.progress),
        scratch_folder(settings) as scratch,
        open_resources(settings, scratch) as resources,
    ):
        yield read_inputs(inputs, settings, resources)


def index_and_sample(vectors: Vectors, settings: Settings, resources: Resources) -> Sample:
    """Builds the index and samples it, for the commands that keep no checkpoint."""
    goal = _goal(settings, vectors, resources)
    return take_sample(build_index(vectors, goal, resources), goal, resources)


def _checked(config: Any) -> Settings:
    settings = checked(config)
    if settings.max_neighbors and is_unset(config.similarity_threshold):
        log.warning(
            "max_neighbors=%d only caps the edges that reach the default threshold of 0.8. For "
            "each row's nearest at any similarity, use k=%d; or set similarity_threshold.",
            *[settings.max_neighbors] * 2,
        )
    return settings


def _goal(settings: Settings, vectors: Vectors, resources: Resources) -> Goal:
    with resources.clock("plan"):
        goal = Goal.of(settings).fitted(vectors.rows, resources.threads)
    return with_kth_scores(goal, vectors, resources)
