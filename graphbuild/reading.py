"""Stages a command's inputs within its budget."""

from typing import Any

from graphbuild.budget import PER_THREAD, Budget, advice
from graphbuild.config import GraphBuilderConfig
from graphbuild.errors import InputError
from graphbuild.own_files import OwnFiles, is_text
from graphbuild.planning.goal import Goal
from graphbuild.resources import Site
from graphbuild.sources.options import ReadOptions
from graphbuild.sources.resolve import resolve
from graphbuild.storage import Location
from graphbuild.units import human_bytes
from graphbuild.vectors.lanes import TASK_MEMORY, LargeInput
from graphbuild.vectors.stage import stage
from graphbuild.vectors.staged import Vectors

FILE_BYTES = 1200  # Held for each input file while the inputs are read,
FREE_FILES = 20_000  # beyond this many, which any budget has room for.
WIDEST_USUAL = 2048  # Advice that comes before the dimension is known allows for this one.


def read_inputs(
    inputs: Any, config: GraphBuilderConfig, site: Site, tsv: Location | None = None
) -> tuple[Vectors, Site]:
    """The vectors, and the site with its budget fitted to their number.

    `tsv` is the command's output if that is a file, which may lie among the inputs.
    """
    options = ReadOptions(
        config.id_feature_name,
        config.embedding_feature_name,
        config.on_duplicate_id,
        config.on_bad_record,
    )
    budget, goal, is_ours = site.budget, Goal.of(config), OwnFiles(tsv, is_text)
    with site.clock("read"):
        sources = resolve(inputs, is_ours)
        against = None if config.against is None else resolve(config.against, is_ours)
        files = len(sources) + len(against or ())
        base = budget.fixed - budget.working + FILE_BYTES * max(0, files - FREE_FILES)
        most = budget.memory - base
        try:
            if most < TASK_MEMORY:
                raise LargeInput.of(f"the inputs are {files:,} files", PER_THREAD, files)
            where = (sources, against, options, site.folder, site.executor)
            usual = min(most, budget.working)
            vectors = stage(*where, center=config.center, memory=usual, most=most)
        except LargeInput as error:
            later = Budget.needs(site.on_gpu, error.rows, WIDEST_USUAL, goal.planes(WIDEST_USUAL))
            raise InputError(
                f"A memory budget of {human_bytes(budget.memory)} is too small: {error}. "
                + advice(max(base + error.need, sum(later)))
            ) from None
    site = site.sized(vectors.count, vectors.dim, goal.planes(vectors.dim))
    site.budget.reached = base + max(usual, vectors.memory)
    return vectors, site
