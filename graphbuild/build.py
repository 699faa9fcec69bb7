"""The stages of a build, in order."""

from dataclasses import replace
from typing import Any

from graphbuild import summary
from graphbuild.config import GraphBuilderConfig, checked
from graphbuild.graph.reader import Graph
from graphbuild.outputs import Writer, check_disk, open_writer, scratch_folder
from graphbuild.planning.choice import choose_plan
from graphbuild.planning.estimate import estimate
from graphbuild.planning.forecast import Forecast
from graphbuild.planning.goal import Goal
from graphbuild.planning.survey import survey_vectors
from graphbuild.planning.thresholds import threshold_table
from graphbuild.progress import showing
from graphbuild.reading import read_inputs
from graphbuild.resources import Site, open_site
from graphbuild.search.finding import find
from graphbuild.search.state import State
from graphbuild.search.threshold import Found
from graphbuild.storage import Location
from graphbuild.vectors.staged import Vectors


def build_graph_from_config(
    embedding_files: Any, output_graph_path: Location, graph_builder_config: Any = None
) -> Graph:
    """Writes every pair that reaches the threshold, or carries on with a build that was stopped.

    The input is a path, folder, glob or URL, an array, a pair (ids, array), a `tf.data.Dataset`,
    or a list of these. The output is a folder, or NSL's TSV if its name ends in `.tsv`.
    """
    config = checked(graph_builder_config)
    with showing(config.progress), open_writer(output_graph_path, config) as writer:
        return build(embedding_files, writer, config)


def plan(embedding_files: Any, graph_builder_config: Any = None) -> Forecast:
    """What that build would find and cost. Reads all of the input, and writes no graph."""
    config = checked(graph_builder_config)
    goal = Goal.of(config)
    with showing(config.progress), scratch_folder(config) as at, open_site(config, at) as site:
        vectors, site = read_inputs(embedding_files, config, site)
        survey = survey_vectors(vectors, goal, site)
        forecast, _ = estimate(survey, choose_plan(survey, goal, site), goal, site)
        summary.warn_of_losses(forecast, goal)
        return replace(forecast, thresholds=threshold_table(survey, goal, site.threads))


def build(inputs: Any, writer: Writer, config: GraphBuilderConfig) -> Graph:
    with open_site(config, writer.scratch, writer.witness()) as site:
        vectors, site = read_inputs(inputs, config, site, writer.file)
        if finished := writer.begin(vectors, summary.settings(config)):
            return finished
        found, facts = _search(vectors, writer, config, site)
    facts["settings"] = summary.settings(config)
    return writer.commit(vectors, found.parts, found.done, facts)


def _search(
    vectors: Vectors, writer: Writer, config: GraphBuilderConfig, site: Site
) -> tuple[Found, dict[str, Any]]:
    """Whatever this maps into memory is released when it returns."""
    goal = Goal.of(config)
    survey = survey_vectors(vectors, goal, site, writer.load("survey"))
    state = State(writer, survey)
    plan = state.plan() or state.keep(choose_plan(survey, goal, site))
    forecast, scratch = estimate(survey, plan, goal, site)
    summary.announce(forecast, goal, site.on_gpu)
    if config.check_disk:
        check_disk(forecast, scratch, writer, state.parts(plan))
    found, kernel_seconds = find(plan, survey, goal, site, state)
    return found, summary.summarise(survey, forecast, found, site, kernel_seconds)
