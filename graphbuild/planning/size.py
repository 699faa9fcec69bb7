"""The room that a graph takes on disk."""

import numpy as np

from graphbuild.edges import Edges
from graphbuild.graph.size import PART_OVERHEAD, bytes_per_edge
from graphbuild.neighbors.lists import Lists
from graphbuild.planning.survey import Survey

MANIFEST_BYTES = 3000


def edge_bytes(survey: Survey, edges: float) -> float:
    """For each edge of a graph like the sampled one, were it to have this many."""
    sample = survey.sample
    degrees = sample.degrees[np.searchsorted(sample.nodes, sample.src)]
    degrees = degrees * edges / max(1.0, survey.edges.estimate)
    return bytes_per_edge(Edges(sample.src, sample.dst, sample.cosines), degrees, sample.counts)


def entry_bytes(lists: Lists) -> float:
    ones = np.ones(len(lists.src))
    return bytes_per_edge(Edges(lists.src, lists.dst, lists.cosines), ones, ones)


def graph_bytes(survey: Survey, edges: float, each: float, parts: int = 1) -> int:
    rest = survey.vectors.nodes_path.stat().st_size + MANIFEST_BYTES
    return round(float(edges) * each + rest + min(parts, edges + 1) * PART_OVERHEAD)
