"""The recall of an approximate build: its edges are counted, and its misses are sampled."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from graphbuild.backends.protocol import CellRule, KeyRule
from graphbuild.execute.threads import Threads
from graphbuild.planning.interval import Total
from graphbuild.planning.nodes import NodeSample, draw, sample_nodes
from graphbuild.planning.survey import Survey
from graphbuild.planning.workload import sifting_is_cheaper

LEAST_NODES = 1024
EDGES_AT_TARGET = 24  # The misses that a sample would hold if recall were just at its target.
EDGES_WITHOUT_TARGET = 1000
LARGEST_SHARE = 0.03  # Of the nodes, where no target has to be proven.


class Recall(NamedTuple):
    recall: float = 1.0
    recall_low: float = 1.0
    recall_high: float = 1.0

    @classmethod
    def of(cls, found: float, missed: Total) -> "Recall":
        shares = (missed.estimate, missed.high, missed.low)
        return cls(*(found / (found + count) if count else 1.0 for count in shares))


@dataclass(frozen=True, eq=False)
class Audit:
    found: int
    missed: NodeSample

    @property
    def recall(self) -> Recall:
        return Recall.of(self.found, self.missed.total)


def audit_size(survey: Survey, edges: float, target: float) -> int:
    """How many nodes to search from. A target of 1 stands for none."""
    live = survey.pairs.live
    if target < 1:
        share = EDGES_AT_TARGET / max(1.0, edges * (1 - target))
    else:
        share = min(LARGEST_SHARE, EDGES_WITHOUT_TARGET / max(1.0, edges))
    return min(live, max(LEAST_NODES, int(share * live)))


def audit_build(
    survey: Survey,
    found: int,
    unowned: CellRule | KeyRule,
    target: float,
    rng: np.random.Generator,
    threads: Threads,
) -> Audit:
    """Searches exactly from fresh nodes for the edges that no task owned, which `unowned` owns."""
    count = audit_size(survey, found, target)
    while True:
        drawn = draw(survey.layout, survey.crowding, count, rng)
        where = (survey.space, survey.layout, drawn, survey.threshold, rng, threads)
        if isinstance(unowned, CellRule) and sifting_is_cheaper(survey, count):
            missed = sample_nodes(*where, sift=partial(survey.layout.owned, survey.space, unowned))
        else:
            missed = sample_nodes(*where, rule=unowned)
        audit = Audit(found, missed)
        recall, low, _ = audit.recall
        # Where the recall looks ample and only the interval is wide, more nodes are the cure.
        vague = low < target <= 1 - (1 - recall) / 0.7 and target < 1
        if not vague or count >= survey.pairs.live:
            return audit
        count = min(survey.pairs.live, 4 * count)
