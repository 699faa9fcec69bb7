"""Whatever is done to an index, every answer is float64's on its live rows."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from graphbuild import open_index
from graphbuild.pipeline.dedup import dedup_to
from graphbuild.pipeline.inputs import with_indexes
from tests import inputs
from tests.segments.corpus import SMALL, Corpus
from tests.stopping import killed_at

SEEDS = st.integers(0, 2**32 - 1)
SHAPES = [shape for shape in inputs.SHAPES if shape is not inputs.magnitudes]


class Machine(RuleBasedStateMachine):
    metric = "cosine"

    @initialize(seed=SEEDS)
    def start(self, seed):
        rng, self.folder = np.random.default_rng(seed), Path(tempfile.mkdtemp())
        tuning = replace(SMALL, map_tables=bool(rng.integers(3)))
        dim, self.in_memory = int(rng.choice([3, 20, 90])), not rng.integers(4)
        self.corpus = Corpus(self.folder, self.metric, dim, self.in_memory, tuning)
        self.graph, self.as_text = None, rng.integers(2)
        self.add(seed)

    def teardown(self):
        if hasattr(self, "folder"):
            shutil.rmtree(self.folder)

    def batch(self, rng):
        """Of another shape, scale and type each time, and with IDs of which some are stored."""
        count, dim = int(rng.choice([1, 7, 40, 130])), self.corpus.dim
        rows = SHAPES[rng.integers(len(SHAPES))](rng, count, dim) * rng.choice([1, 1, 8, 1 / 64])
        if len(known := self.corpus.matrix):
            again = rng.random(count) < 0.2
            rows[again] = known[rng.integers(len(known), size=again.sum())]
        ids = rng.choice(500, count, replace=False).tolist()
        dtype = rng.choice(["float16", "float32", "float64"])
        return [f"r{id}" for id in ids] if self.as_text else ids, rows.astype(dtype)

    def some_ids(self, rng):
        known = list(self.corpus.rows)
        return [id for id in known if rng.random() < 0.2] + ["r999" if self.as_text else 999]

    @rule(seed=SEEDS)
    def add(self, seed):
        self.corpus.add(*self.batch(np.random.default_rng(seed)))

    @rule(seed=SEEDS)
    def remove(self, seed):
        self.corpus.remove(self.some_ids(np.random.default_rng(seed)))

    @rule()
    def merge(self):
        self.corpus.merge()

    @precondition(lambda self: not self.in_memory)
    @rule(seed=SEEDS)
    def kill(self, seed):
        rng, corpus = np.random.default_rng(seed), self.corpus
        (ids, rows), gone = self.batch(rng), self.some_ids(rng)
        action, after = [
            (lambda: corpus.add(ids, rows), corpus.after(added=list(zip(ids, rows, strict=True)))),
            (lambda: corpus.remove(gone), corpus.after(removed=gone)),
            (corpus.merge, corpus.rows),
        ][rng.integers(3)]
        manifest = corpus.index.path / "graphbuild-index.json"
        before = manifest.read_bytes()
        killed_at(int(rng.integers(110)), action)
        corpus.rows = corpus.rows if manifest.read_bytes() == before else after
        corpus.index = open_index(corpus.index.path)

    @rule(seed=SEEDS)
    def dedup_and_add(self, seed):
        (ids, rows), corpus = self.batch(np.random.default_rng(seed)), self.corpus
        threshold = corpus.threshold(corpus.scores(rows)[1], 0.003)
        due = corpus.due_matches(ids, rows, threshold)
        how = {"against": corpus.index, "similarity_threshold": threshold, "overwrite": True}
        data, config = with_indexes((ids, rows), replace(corpus.settings, **how))
        dedup_to(self.folder / "keep.parquet", data, config, add=True)
        table = pq.read_table(self.folder / "keep.parquet").to_pydict()
        assert table["id"] == ids and table["keep"] == [own == {None} for own in due]
        assert all(match in own for match, own in zip(table["duplicate_of"], due, strict=True))
        kept = [pair for pair, keep in zip(zip(ids, rows), table["keep"], strict=True) if keep]  # noqa: B905
        corpus.rows = corpus.after(ids, kept)

    @rule()
    def follow(self):
        rows, scores = self.corpus.scores()
        if not self.graph:
            self.threshold = self.corpus.threshold(scores, 0.03)
        level = -self.threshold if self.metric == "euclidean" else self.threshold
        if np.isclose(scores, level, 1e-9).any():
            return
        how = {"similarity_threshold": self.threshold, "previous": self.graph}
        self.graph = self.corpus.build(self.corpus.index, **how)
        assert self.graph.nodes()["id"].to_pylist() == list(self.corpus.rows)
        self.corpus.check_edges(self.graph, rows, scores, self.threshold)

    @invariant()
    def answers(self):
        corpus = self.corpus
        rng = np.random.default_rng(len(corpus.rows))
        queries, held = self.batch(rng)[1][:40], bool(rng.integers(3))
        assert len(corpus.index) == len(corpus.rows)
        corpus.check_pairs(queries, held=held)
        corpus.check_lists(queries, int(rng.choice([1, 4, 50])), held=held)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize("metric", ["cosine", "euclidean", "dot"])
def test_every_answer_is_that_of_float64_on_the_live_rows(metric):
    machine = type("Machine", (Machine,), {"metric": metric})
    how = {"derandomize": True, "database": None, "suppress_health_check": list(HealthCheck)}
    run_state_machine_as_test(
        machine, settings=settings(max_examples=8, stateful_step_count=12, deadline=None, **how)
    )
