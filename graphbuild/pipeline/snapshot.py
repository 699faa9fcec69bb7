"""Saves a long build's shortlists in its checkpoint, so that a resume need not find them again."""

from typing import Any

import numpy as np

from graphbuild.native._io import crc32c
from graphbuild.pipeline.checkpoint import Checkpoint
from graphbuild.planning.plan import Plan
from graphbuild.progress import Progress, log
from graphbuild.search.shortlists import Shortlists
from graphbuild.storage.records import from_json, to_json


def save(shortlists: Shortlists, checkpoint: Checkpoint, plan: Plan) -> int:
    """The shortlists have had all the plan's steps. Returns the number of those."""
    steps, earlier = plan.record()["steps"], _record(checkpoint)

    def write(span: tuple[int, int]) -> int:
        data = shortlists.read(*span).reshape(-1).view(np.uint8).data
        checkpoint.write(_name(len(steps), span), data)
        return crc32c(data, 0)

    with (
        shortlists.resources.clock("leaves"),
        Progress("Saving", len(shortlists.spans())) as progress,
    ):
        checksums = shortlists.resources.threads.map(write, shortlists.spans(), progress)
    checkpoint.save(
        checkpoint.of_index("shortlists"), to_json({"steps": steps, "checksums": checksums})
    )
    for span in shortlists.spans() if earlier and len(earlier["steps"]) != len(steps) else ():
        checkpoint.remove(_name(len(earlier["steps"]), span))
    return len(steps)


def restore(shortlists: Shortlists, checkpoint: Checkpoint, plan: Plan) -> int:
    """Returns the number of the plan's steps that the shortlists have then had."""
    record = _record(checkpoint)
    if not record or record["steps"] != plan.record()["steps"][: len(record["steps"])]:
        return 0
    steps = len(record["steps"])
    for span, checksum in zip(shortlists.spans(), record["checksums"], strict=True):
        data = checkpoint.read(_name(steps, span)) or b""
        if crc32c(data, 0) != checksum:
            log.warning("The saved shortlists are damaged; finding them again.")
            shortlists.clear()
            return 0
        shortlists.write(span[0], np.frombuffer(data, np.int64).reshape(-1, shortlists.size))
    return steps


def _record(checkpoint: Checkpoint) -> dict[str, Any]:
    return from_json(checkpoint.load(checkpoint.of_index("shortlists"))) or {}


def _name(steps: int, span: tuple[int, int]) -> str:
    return f"shortlists-{steps}-{span[0]}"
