"""The stages of a build, in order."""

from dataclasses import replace
from typing import Any

from graphbuild.backends.resources import Resources
from graphbuild.config import Settings, checked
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
from graphbuild.planning.thresholds import threshold_table
from graphbuild.progress import showing
from graphbuild.storage import Location
from graphbuild.vectors.staged import Vectors


def build(inputs: Any, writer: Writer, settings: Settings) -> Graph:
    with open_resources(settings, writer.scratch, writer.access_check()) as resources:
        vectors, resources = read_inputs(inputs, settings, resources, writer)
        checkpoint = Checkpoint(writer, vectors, summary.settings(settings))
        if manifest := writer.begin(vectors, checkpoint.key):
            return graph_of(writer, manifest)
        checkpoint.begin()

        goal = _goal(settings, vectors, resources)
        index = build_index(vectors, goal, resources, checkpoint.fitted_index())
        checkpoint.keep_index(index, goal)
        sample = take_sample(index, goal, resources)
        method = checkpoint.method() or checkpoint.keep(choose_method(sample, resources))

        forecast, scratch, memory = estimate(method, sample, resources)
        summary.announce(forecast, goal, resources.backend)
        if settings.check_disk:
            check_disk(forecast, scratch, writer, checkpoint.parts(method.task_folder))

        parts, done, facts = search(method, sample, resources.within(memory), checkpoint)
        facts |= summary.summarise(index, forecast, settings, resources)
        del index, sample  # Their tables are unmapped, which leaves the writer the whole budget.
    return graph_of(writer, writer.commit(vectors, parts, done, facts))


def build_graph_from_config(
    embedding_files: Any, output_graph_path: Location, graph_builder_config: Any = None
) -> Graph:
    """Writes the graph that the config asks for, or carries on with a build that was stopped.

    The input is a path, folder, glob or URL, an array, a pair (ids, array), a `tf.data.Dataset`,
    or a list of these. The output is a folder, or NSL's TSV if its name ends in `.tsv`.
    """
    settings = checked(graph_builder_config)
    with showing(settings.progress), open_writer(output_graph_path, settings) as writer:
        return build(embedding_files, writer, settings)


def plan(embedding_files: Any, graph_builder_config: Any = None) -> Forecast:
    """What that build would find and cost. Reads all of the input, and writes no graph."""
    settings = checked(graph_builder_config)
    with (
        showing(settings.progress),
        scratch_folder(settings) as scratch,
        open_resources(settings, scratch) as resources,
    ):
        vectors, resources = read_inputs(embedding_files, settings, resources)
        sample = index_and_sample(vectors, settings, resources)
        forecast = estimate(choose_method(sample, resources), sample, resources).forecast
        summary.warn_of_losses(forecast, sample.goal)
        return replace(forecast, thresholds=threshold_table(sample, resources.threads))


def index_and_sample(vectors: Vectors, settings: Settings, resources: Resources) -> Sample:
    """Builds the index and samples it, for the commands that keep no checkpoint."""
    goal = _goal(settings, vectors, resources)
    return take_sample(build_index(vectors, goal, resources), goal, resources)


def _goal(settings: Settings, vectors: Vectors, resources: Resources) -> Goal:
    with resources.clock("plan"):
        goal = Goal.of(settings).fitted(vectors.rows, resources.threads)
    return with_kth_scores(goal, vectors, resources)
