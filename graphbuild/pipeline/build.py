"""The stages of a build, in order."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from graphbuild.backends.resources import Resources
from graphbuild.config import Settings
from graphbuild.graph.reader import StoredGraph
from graphbuild.graph.writer import GraphWriter
from graphbuild.index.index import build_index
from graphbuild.pipeline import summary
from graphbuild.pipeline.answer import Answer, answer
from graphbuild.pipeline.checkpoint import Checkpoint
from graphbuild.pipeline.graph import Graph
from graphbuild.pipeline.inputs import read_sets, with_indexes
from graphbuild.pipeline.outputs import Writer, check_disk, graph_of, open_writer
from graphbuild.pipeline.previous import Previous, compare, with_previous
from graphbuild.pipeline.question import Question, in_scratch, question_for
from graphbuild.pipeline.resources import open_resources
from graphbuild.planning.design import design_index, has_few_partners
from graphbuild.planning.estimate import estimate, from_stored_codes
from graphbuild.planning.forecast import Forecast
from graphbuild.planning.sample import Sample, take_sample
from graphbuild.planning.scan import with_kth_scores
from graphbuild.planning.thresholds import telling_thresholds, threshold_table
from graphbuild.planning.updates import narrowed
from graphbuild.progress import Progress, showing
from graphbuild.search.goal import Goal
from graphbuild.staging.fingerprints import write_fingerprints
from graphbuild.storage import Location
from graphbuild.storage.output import Output
from graphbuild.storage.scratch import scratch_folder
from graphbuild.urls import real_place
from graphbuild.vectors.staged import Vectors

EDGE_BYTES = 7  # About what an edge takes on disk, where none has been sampled.


def build(inputs: Any, writer: Writer, settings: Settings) -> Graph:
    old, settings = with_previous(settings)
    with open_resources(settings, writer.scratch, writer.access_check()) as resources:
        vectors, resources = read_sets(inputs, settings, resources, writer)
        checkpoint = Checkpoint(writer, vectors, summary.settings(settings))
        if manifest := writer.begin(vectors, checkpoint.key):
            return graph_of(writer, manifest)
        if old or isinstance(writer, GraphWriter):
            vectors = fingerprinted(vectors, settings, resources)
        found = find_edges(vectors, checkpoint, writer, resources, old)
    return graph_of(writer, writer.commit(vectors, *found))


def find_edges(
    vectors: Vectors,
    checkpoint: Checkpoint,
    output: Output,
    resources: Resources,
    old: StoredGraph | None = None,
) -> Answer:
    """The index goes with the call, and unmaps its tables. That leaves the caller the budget."""
    settings = output.settings
    in_place = old is not None and real_place(old.path) == real_place(output.name)
    previous = compare(old, vectors, settings, resources, in_place) if old else Previous()
    if question := question_for(vectors, previous.changes, settings, previous.leaving(resources)):
        checkpoint.begin(previous.key)
        return _from_index(question, vectors, previous, checkpoint, output)
    vectors = in_scratch(vectors, resources)
    goal, previous, resources = _designed_for(previous, vectors, settings, resources)
    checkpoint.begin(previous.key)
    sample = index_and_sample(vectors, goal, resources, checkpoint)
    plan = checkpoint.plan() or checkpoint.keep(previous.choose(sample))

    forecast, scratch, memory = estimate(plan, sample)
    summary.announce(forecast, goal)
    if settings.check_disk:
        check_disk(forecast.edges, forecast.disk_bytes, scratch, output, checkpoint.parts())

    found = answer(plan, replace(sample, resources=resources.within(memory)), checkpoint)
    facts = previous.facts(found.facts) | summary.summarise(sample, forecast, settings)
    return found._replace(facts=found.facts | facts)


def _from_index(
    question: Question, vectors: Vectors, previous: Previous, checkpoint: Checkpoint, output: Output
) -> Answer:
    parts, settings = checkpoint.parts(), output.settings
    free = output.home.free_bytes()
    if settings.check_disk and free is not None and EDGE_BYTES * question.most_edges > free:
        edges = round(question.sampled_edges())
        check_disk(edges, EDGE_BYTES * edges + vectors.nodes_file.bytes, 0, output, parts)
    found = question.answer(parts)
    facts = previous.facts(found.facts) | summary.of_indexed(vectors)
    facts |= summary.of_search(question.goal.metric, question.resources, settings)
    return found._replace(facts=found.facts | facts)


def index_and_sample(
    vectors: Vectors, goal: Goal, resources: Resources, checkpoint: Checkpoint | None = None
) -> Sample:
    """A checkpoint keeps the design for a resume, as another machine might round it otherwise."""
    with resources.clock("plan"), Progress("Finding axes"):
        kept = checkpoint.design(goal) if checkpoint else None
        design, passing = kept or design_index(vectors, goal, resources)
    index = build_index(vectors, design, resources, goal.rng("cells"))
    if checkpoint:
        checkpoint.keep_index(index, design.reserved, passing, goal)
    return take_sample(index, passing, goal, resources)


def build_graph_from_config(
    embedding_files: Any, output_graph_path: Location, graph_builder_config: Any = None
) -> Graph:
    """Writes the graph that the config asks for, or carries on with a build that was stopped.

    The input is a path, folder, glob or URL, a table, an array, a pair (ids, array), a
    `tf.data.Dataset`, or a list of these. The output is a folder, or NSL's TSV if its name ends
    in `.tsv`.
    """
    embedding_files, settings = with_indexes(embedding_files, graph_builder_config)
    with showing(settings.progress), open_writer(output_graph_path, settings) as writer:
        return build(embedding_files, writer, settings)


def forecast(embedding_files: Any, graph_builder_config: Any = None) -> Forecast:
    """What that build would find and cost. Reads all of the input, and writes no graph."""
    embedding_files, settings = with_indexes(embedding_files, graph_builder_config)
    old, settings = with_previous(settings)
    with _staged(embedding_files, settings) as (vectors, resources):
        vectors = fingerprinted(vectors, settings, resources) if old else vectors
        previous = compare(old, vectors, settings, resources, False) if old else Previous()
        question = question_for(vectors, previous.changes, settings, resources)
        settings, spent = (
            replace(settings, recall=1.0) if question else settings,
            resources.clock.total,
        )
        asked = question and (question.cycles, question.reason)
        del question  # With the files that it has mapped.
        vectors = in_scratch(vectors, resources)
        goal, previous, resources = _designed_for(previous, vectors, settings, resources)
        sample = index_and_sample(vectors, goal, resources)
        found = estimate(previous.choose(sample), sample).forecast
        if asked:
            found = from_stored_codes(found, *asked, spent, resources)
        summary.warn_of_losses(found, goal)
        return replace(found, thresholds=threshold_table(sample))


def survey(inputs: Any, settings: Settings) -> dict[str, Any]:
    """The table of `plan` alone, at thresholds that the rows suggest in place of the settings'."""
    inputs, settings = with_indexes(
        inputs, replace(settings, max_neighbors=None, min_neighbors=None)
    )
    with _staged(inputs, settings) as (vectors, resources):
        vectors = in_scratch(vectors, resources)
        goal, table = goal_for(settings, vectors, resources), []
        if scores := telling_thresholds(vectors, goal, resources.threads):
            middle = replace(goal, threshold=max(goal.metric.lowest, scores[len(scores) // 2]))
            table = threshold_table(index_and_sample(vectors, middle, resources), scores)
        return {"nodes": vectors.count, "dim": vectors.rows.dim, "thresholds": table}


@contextmanager
def _staged(inputs: Any, settings: Settings) -> Iterator[tuple[Vectors, Resources]]:
    with (
        showing(settings.progress),
        scratch_folder(settings.scratch) as scratch,
        open_resources(settings, scratch) as resources,
    ):
        yield read_sets(inputs, settings, resources)


def fingerprinted(vectors: Vectors, settings: Settings, resources: Resources) -> Vectors:
    if vectors.fingerprints or settings.center:  # Under `center` no update could use them.
        return vectors
    with resources.clock("fingerprint"):
        prints = write_fingerprints(vectors.rows, resources.executor, vectors.labels)
    return replace(vectors, fingerprints=prints)


def _designed_for(
    previous: Previous, vectors: Vectors, settings: Settings, resources: Resources
) -> tuple[Goal, Previous, Resources]:
    goal = goal_for(settings, vectors, resources)
    previous = previous.if_it_pays(vectors, goal, resources)
    return narrowed(goal, previous.changes, vectors), previous, previous.leaving(resources)


def goal_for(settings: Settings, vectors: Vectors, resources: Resources) -> Goal:
    with resources.clock("plan"):
        goal = Goal.of(settings).fitted(vectors.rows, resources.threads)
        # Sparse rows have no codes to aim by, and with few partners nothing would cost less.
        if vectors.rows.sparse or (goal.method == "auto" and has_few_partners(vectors)):
            goal = replace(goal, recall=1.0)
        return with_kth_scores(goal, vectors, resources.threads)
