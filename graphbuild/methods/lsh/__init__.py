"""`lsh`: in each round, the nodes that share a hash key meet."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from graphbuild.backends.resources import SORT_BYTES, Resources
from graphbuild.graph.edges import node_dtype
from graphbuild.index.groups import group_rows, size_summary
from graphbuild.index.guess import Guess
from graphbuild.index.hashing import Hash, Hasher, Keys, early_words, hash_nodes
from graphbuild.index.nodes import NodeSample
from graphbuild.index.polytopes import PolytopeHash
from graphbuild.index.recall import audit_cycles
from graphbuild.index.sample import Sample
from graphbuild.index.width import CROWDED
from graphbuild.methods.base import Footprint, Found, Method, Missed
from graphbuild.methods.lsh import fitting, hyperplanes, polytopes
from graphbuild.methods.lsh.buckets import Bucketer, Round, round_tiles
from graphbuild.methods.lsh.fitting import AnyHash, Fit
from graphbuild.methods.runner import Runner
from graphbuild.methods.tasks import Task, task_cost
from graphbuild.metrics.cosine import COSINE
from graphbuild.native._io import crc32c
from graphbuild.progress import Progress

FEWEST_ROUNDS = 12  # That a recall target is likely to need.
LUCK = 0.6  # LSH hardly ever costs less than this share of its guess.


@dataclass(frozen=True, kw_only=True)
class Lsh(Method):
    kind = "lsh"
    name: str = "lsh"
    hash: AnyHash
    task_cycles: float  # Fixed at first, so that more rounds leave the earlier tasks as they are.

    @classmethod
    def by_hand(cls, sample: Sample, hash: Hash, resources: Resources) -> Method:
        if not sample.pairs.total:
            return cls(cycles=0.0, hash=hash, task_cycles=task_cost(0.0, sample.goal.tuning))
        (odds,) = hyperplanes.odds(sample, (0.0,), shown := len(sample.edges.src) > 0)
        method = cls._of(odds.fit(hash, sample), sample)
        if not shown:
            return method
        return replace(method, recall=float(fitting.recall_by_round(sample, hash, resources)[-1]))

    @classmethod
    def propose(cls, sample: Sample, aim: float) -> Method | None:
        fits, only = list[Fit](), sample.goal.tuning.family
        # Hyperplanes tell rows apart by their angle, which only the cosine follows.
        if sample.goal.metric.name == COSINE.name and only != PolytopeHash.family:
            fits += hyperplanes.fits(sample, aim)
        if sample.shows_misses and only != Hash.family:
            fits += polytopes.fits(sample, aim)
        return cls._of(min(fits, key=lambda fit: fit.cycles(sample)), sample) if fits else None

    @classmethod
    def least_cycles(cls, sample: Sample) -> float:
        costs, width, live = sample.costs, sample.index.projection.width, sample.pairs.live
        guess = replace(Guess.of(sample.pairs, sample.goal), hashes=True)
        rounds = LUCK * guess.hashing(width, costs)
        scoring = costs.scoring(sample.candidates, live, sample.index.vectors.dim, FEWEST_ROUNDS)
        each_edge = costs.EDGE + 3 * costs.COLLISION + CROWDED * costs.pair(width)
        searching = rounds + scoring + sample.total.estimate * each_edge
        return searching + audit_cycles(sample).by_keys

    @classmethod
    def _of(cls, fit: Fit, sample: Sample) -> "Lsh":
        cycles = fit.cycles(sample)
        return cls(
            cycles=cycles + audit_cycles(sample).by_keys,
            candidates=fit.candidates,
            recall=fit.recall,
            hash=fit.hash,
            task_cycles=task_cost(cycles, sample.goal.tuning),
        )

    def refined(self, sample: Sample, aim: float, resources: Resources) -> Method:
        if not (fitted := fitting.fit_rounds(sample, self.hash, aim, resources)):
            return self
        rounds, recall = fitted
        cycles = self.cycles * rounds / self.hash.rounds
        return replace(self, hash=replace(self.hash, rounds=rounds), recall=recall, cycles=cycles)

    def run(self, sample: Sample, resources: Resources, runner: Runner) -> Found:
        index = sample.index
        with resources.clock("hash"):
            hasher = fitting.hasher_of(self.hash, index)
        room = (resources.budget.spare - index.mapped_bytes) // max(1, 4 * index.vectors.count)
        early = early_words(self.hash.rounds, self.hash.words, sample.goal.tuning.early_keys, room)
        keys = hash_nodes(hasher, early, resources)
        rounds = self._bucket(sample, keys, resources)
        keys.by_round.path.unlink()
        keys = keys.mapped(resources, index.mapped_bytes)
        tiles = partial(round_tiles, keys, rounds, sample.threshold)
        done = runner.join(self.kind, index.space, _named(rounds, hasher), tiles)
        histogram = np.sum([round.size_counts for round in rounds], axis=0)
        sizes = size_summary(histogram, max(round.largest for round in rounds))
        return Found(done, sizes, Missed(keys.rule(len(rounds))), keys=keys)

    def _bucket(self, sample: Sample, keys: Keys, resources: Resources) -> list[Round]:
        index, edges = sample.index, sample.edges
        sampled = (edges.src, edges.dst, edges.counts, keys.first_collision(edges.src, edges.dst))
        sizes = (self.task_cycles, group_rows(index.vectors.dim, sample.goal.tuning))
        where = (resources.backend, resources.scratch)
        bucketer = Bucketer(index.vectors, keys, index.projection.width, *sampled, *sizes, *where)
        spare = resources.budget.spare - index.mapped_bytes
        executor = resources.executor.limited(1 + spare // max(1, SORT_BYTES * index.vectors.count))
        with resources.clock("bucket"), Progress("Bucketing", keys.rounds) as progress:
            return executor.map(bucketer, range(keys.rounds), progress)

    def widened(self, sample: Sample, found: int, missed: NodeSample, left: float) -> Method | None:
        # Each round misses the same share of an edge's chances, though what is left gets harder.
        share = min(0.9, missed.total.high / (found + missed.total.high))
        growth = 1 + 1.3 * np.log(max(left, 1e-9)) / np.log(share)
        hash = replace(self.hash, rounds=int(self.hash.rounds * min(growth, 4)) + 1)
        fits = hash.cost_in_planes <= sample.goal.planes(sample.index.vectors.dim)
        return replace(self, hash=hash) if left and fits else None

    def describe(self) -> str:
        return self.hash.describe()

    def footprint(self, sample: Sample) -> Footprint:
        nodes, rounds = sample.index.vectors.count, self.hash.rounds
        keys = nodes * rounds * self.hash.words * 4
        scratch = keys + nodes * rounds * (node_dtype(nodes).itemsize + 4)
        early = 4 * nodes * sample.goal.tuning.early_keys
        usual = super().footprint(sample)
        return usual._replace(scratch=scratch, tables=keys + early, sorts=True, rounds=rounds)

    def record(self) -> dict[str, Any]:
        return super().record() | {"family": self.hash.family}

    @classmethod
    def restored(cls, fields: dict[str, Any]) -> Method:
        family = PolytopeHash if fields.pop("family") == PolytopeHash.family else Hash
        return super().restored(fields | {"hash": family(**fields["hash"])})


METHOD = Lsh


def _named(rounds: list[Round], hasher: Hasher) -> list[Task]:
    """The tasks, named after all that was drawn up to their round.

    Another machine might round a direction otherwise, and a resume must not mix the two hashes.
    """
    tasks, checksum = [], 0
    for round, drawn in zip(rounds, hasher.values, strict=True):
        checksum = crc32c(drawn.reshape(-1).view("u1").data, checksum)
        tasks += [replace(task, kind=f"r{checksum:08x}-") for task in round.tasks]
    return tasks
