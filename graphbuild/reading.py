"""Stages a command's inputs within its budget."""

from typing import Any

from graphbuild.config import GraphBuilderConfig
from graphbuild.planning.goal import Goal
from graphbuild.resources import Site
from graphbuild.sources.options import ReadOptions
from graphbuild.sources.resolve import resolve
from graphbuild.vectors.stage import stage
from graphbuild.vectors.staged import Vectors


def read_inputs(inputs: Any, config: GraphBuilderConfig, site: Site) -> tuple[Vectors, Site]:
    """The vectors, and the site with its budget fitted to their number."""
    options = ReadOptions(
        config.id_feature_name,
        config.embedding_feature_name,
        config.on_duplicate_id,
        config.on_bad_record,
    )
    with site.clock("read"):
        sides = resolve(inputs), None if config.against is None else resolve(config.against)
        where = (site.folder, site.executor)
        vectors = stage(*sides, options, *where, center=config.center, memory=site.budget.working)
    return vectors, site.sized(vectors.count, vectors.dim, Goal.of(config).planes(vectors.dim))
