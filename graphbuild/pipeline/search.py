"""Runs any method the same way: its tasks, the audit, and more tasks while recall is short."""

from typing import Any

from graphbuild.backends.resources import Resources
from graphbuild.graph.parts import Done, Parts
from graphbuild.index.recall import Recall
from graphbuild.index.sample import Sample
from graphbuild.methods.base import Method
from graphbuild.methods.runner import Runner
from graphbuild.pipeline.checkpoint import Checkpoint
from graphbuild.pipeline.summary import search_facts
from graphbuild.planning.audit import audit


def search(
    method: Method, sample: Sample, resources: Resources, checkpoint: Checkpoint
) -> tuple[Parts, dict[str, Done], dict[str, Any]]:
    """Returns the folder of parts, each task's record, and what the manifest says of the search."""
    runner = Runner(resources, checkpoint.parts)
    while True:
        found = method.run(sample, resources, runner)
        verdict = audit(method, found, sample, resources)
        if isinstance(verdict, Recall):
            facts = search_facts(method, sample.index, found, verdict, runner)
            return runner.parts(method.task_folder), found.done, facts
        del found  # What it maps would not fit beside the next attempt's tables.
        checkpoint.keep(verdict)
        if verdict.task_folder != method.task_folder:
            runner.clear(method.task_folder)
        method = verdict
