"""`lsh`: in each round, the nodes that share a hash key meet."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from graphbuild.backends.resources import SORT_BYTES, Resources
from graphbuild.graph.edges import node_dtype
from graphbuild.index.groups import group_rows, size_summary
from graphbuild.index.hashing import Hash, Keys, hash_nodes
from graphbuild.index.nodes import NodeSample
from graphbuild.index.recall import audit_cycles
from graphbuild.index.sample import Sample
from graphbuild.methods.base import Footprint, Found, Method, Missed
from graphbuild.methods.lsh import fitting
from graphbuild.methods.lsh.buckets import Bucketer, Round, round_tiles
from graphbuild.methods.runner import Runner
from graphbuild.methods.tasks import task_cost
from graphbuild.metrics.cosine import COSINE
from graphbuild.progress import Progress


@dataclass(frozen=True, kw_only=True)
class Lsh(Method):
    kind = "lsh"
    name: str = "lsh"
    hash: Hash
    task_cycles: float  # Fixed at first, so that more rounds leave the earlier tasks as they are.

    @classmethod
    def by_hand(cls, sample: Sample, hash: Hash, resources: Resources) -> Method:
        cycles, audit, recall = 0.0, 0.0, 1.0
        if sample.pairs.total:
            (odds,) = fitting.odds(sample, (0.0,), shown := len(sample.edges.src) > 0)
            in_theory = odds.recall(hash.splits, np.array([hash.rounds]))
            recall = (fitting.recall_by_round(sample, hash, resources) if shown else in_theory)[-1]
            cycles = fitting.lsh_cycles(sample, odds, hash.splits, hash.rounds)
            audit = audit_cycles(sample).by_keys
        each = task_cost(cycles, sample.goal.tuning)
        return cls(cycles=cycles + audit, recall=float(recall), hash=hash, task_cycles=each)

    @classmethod
    def propose(cls, sample: Sample, aim: float) -> Method | None:
        # Hyperplanes tell rows apart by their angle, which only the cosine follows.
        if sample.goal.metric.name != COSINE.name or not (tuned := fitting.tune(sample, aim)):
            return None
        hash, cycles = tuned
        each, audit = task_cost(cycles, sample.goal.tuning), audit_cycles(sample).by_keys
        return cls(cycles=cycles + audit, recall=aim, hash=hash, task_cycles=each)

    def refined(self, sample: Sample, aim: float, resources: Resources) -> Method:
        if not sample.shows_misses:
            return self
        hash, recall = fitting.fit_rounds(sample, self.hash, aim, resources)
        cycles = self.cycles * hash.rounds / self.hash.rounds
        return replace(self, hash=hash, recall=recall, cycles=cycles)

    def run(self, sample: Sample, resources: Resources, runner: Runner) -> Found:
        index = sample.index
        planes = self.hash.planes(index.projection.centre)
        keys = hash_nodes(index.space.rows, planes, resources, index.mapped_bytes)
        rounds = self._bucket(sample, keys, resources)
        tasks = [task for round in rounds for task in round.tasks]
        tiles = partial(round_tiles, keys, rounds, sample.threshold)
        done = runner.join(self.kind, index.space, tasks, tiles)
        histogram = np.sum([round.size_counts for round in rounds], axis=0)
        sizes = size_summary(histogram, max(round.largest for round in rounds))
        return Found(done, sizes, Missed(keys.rule(len(rounds))), keys=keys)

    def _bucket(self, sample: Sample, keys: Keys, resources: Resources) -> list[Round]:
        index, edges = sample.index, sample.edges
        sampled = (edges.src, edges.dst, edges.counts, keys.first_collision(edges.src, edges.dst))
        sizes = (self.task_cycles, group_rows(index.vectors.dim, sample.goal.tuning))
        where = (resources.backend, resources.scratch)
        bucketer = Bucketer(index.vectors, keys, index.projection.width, *sampled, *sizes, *where)
        spare = resources.budget.spare - index.mapped_bytes - keys.by_node.mapped_bytes
        executor = resources.executor.limited(1 + spare // max(1, SORT_BYTES * index.vectors.count))
        with resources.clock("bucket"), Progress("Bucketing", keys.rounds) as progress:
            return executor.map(bucketer, range(keys.rounds), progress)

    def widened(self, sample: Sample, found: int, missed: NodeSample, left: float) -> Method | None:
        # Each round misses the same share of an edge's chances, though what is left gets harder.
        share = min(0.9, missed.total.high / (found + missed.total.high))
        growth = 1 + 1.3 * np.log(max(left, 1e-9)) / np.log(share)
        hash = replace(self.hash, rounds=int(self.hash.rounds * min(growth, 4)) + 1)
        fits = hash.rounds * hash.splits <= sample.goal.planes(sample.index.vectors.dim)
        return replace(self, hash=hash) if left and fits else None

    def describe(self) -> str:
        splits, rounds, share = self.hash.splits, self.hash.rounds, self.hash.mean_share
        centred = f" with {share:.0%} of the mean taken out" if share else ""
        return f"{splits} splits x {rounds} round{'s' * (rounds > 1)}{centred}"

    def footprint(self, sample: Sample) -> Footprint:
        nodes, rounds = sample.index.vectors.count, self.hash.rounds
        keys = nodes * rounds * -(-self.hash.splits // 32) * 4
        scratch = keys + nodes * rounds * (node_dtype(nodes).itemsize + 4)
        usual = super().footprint(sample)
        return usual._replace(scratch=scratch, tables=keys, sorts=True, rounds=rounds)

    @classmethod
    def restored(cls, fields: dict[str, Any]) -> Method:
        return super().restored(fields | {"hash": Hash(**fields["hash"])})


METHOD = Lsh
