"""An index beside a plain list of its rows, and every kind of answer checked against float64."""

from dataclasses import replace
from itertools import count

import numpy as np

from graphbuild import build_graph_from_config
from graphbuild.config import Settings
from graphbuild.pipeline.held_graph import held_graph
from graphbuild.pipeline.index import _batches, add_rows, make_index, merge_rows, remove_rows
from graphbuild.pipeline.inputs import with_indexes
from graphbuild.tuning import Tuning
from tests import oracle

# With these a few hundred rows have axes, several widths of codes, cells and many tasks.
SMALL = Tuning(fitted_rows=60, cells=5, group_rows=32, code_width=64, smallest_task=1e4)


class Corpus:
    def __init__(self, folder, metric, dim, in_memory=False, tuning=SMALL, **settings):
        self.folder, self.metric, self.dim, self.rows = folder, metric, dim, {}
        self.settings = Settings(progress=False, threads=2, tuning=tuning, **settings)
        output = None if in_memory else folder / "corpus"
        self.index = make_index(None, output, replace(self.settings, metric=metric))
        self._numbers = count()

    @property
    def matrix(self):
        return np.array(list(self.rows.values()), np.float64).reshape(-1, self.dim)

    def after(self, removed=(), added=()):
        gone = {*removed, *dict(added)}
        return {id: row for id, row in self.rows.items() if id not in gone} | dict(added)

    def add(self, ids, rows):
        change = add_rows(self.index._store, (ids, rows), self.settings)
        assert change.removed == len(self.rows.keys() & set(ids)) and change.added == len(ids)
        self.rows = self.after(added=list(zip(ids, rows, strict=True)))
        assert change.rows == len(self.rows) == len(self.index)

    def remove(self, ids):
        change = remove_rows(self.index._store, _batches(ids), self.settings)
        assert change.removed == len(self.rows.keys() & set(ids))
        assert change.unknown == len(set(ids) - self.rows.keys())
        self.rows = self.after(removed=ids)

    def merge(self):
        merge_rows(self.index._store, self.settings)

    def build(self, data, held=False, **question):
        settings = replace(self.settings, **question)
        if held:
            return held_graph(*with_indexes(data, settings))
        return build_graph_from_config(data, self.folder / f"g{next(self._numbers)}", settings)

    def scores(self, queries=None):
        rows = self.matrix if queries is None else np.vstack([queries, self.matrix])
        return rows, oracle.scores_of(self.metric, rows, None if queries is None else len(queries))

    def threshold(self, scores, share):
        """A weight between two distinct scores, which about this share of the pairs reach."""
        values = np.unique(scores[np.isfinite(scores)])
        wide = np.flatnonzero(np.diff(values) > 1e-9 * np.abs(values).max(initial=0))
        at = wide[int((1 - share) * (len(wide) - 1))] if len(wide) else None
        score = -0.123 if at is None else (values[at] + values[at + 1]) / 2
        return -score if self.metric == "euclidean" else score

    def reaching(self, scores, threshold):
        return scores >= (-threshold if self.metric == "euclidean" else threshold)

    def check_edges(self, graph, rows, scores, threshold):
        src, dst, weight = (column.to_numpy() for column in graph.to_arrow(ids=False).columns)
        due = np.argwhere(np.triu(self.reaching(scores, threshold), 1))
        assert sorted(zip(src.tolist(), dst.tolist(), strict=True)) == list(
            map(tuple, due.tolist())
        )
        oracle.check_weights(self.metric, rows, scores, src, dst, weight)

    def check_pairs(self, queries, share=0.05, **how):
        rows, scores = self.scores(queries)
        threshold = self.threshold(scores, share)
        graph = self.build(queries, against=self.index, similarity_threshold=threshold, **how)
        self.check_edges(graph, rows, scores, threshold)
        names, nodes = list(map(str, self.rows)), graph.to_arrow(ids=False)["dst"].to_pylist()
        found = list(map(str, graph.to_arrow()["dst"].to_pylist()))
        assert found == [names[node - len(queries)] for node in nodes]
        return graph

    def check_lists(self, queries, k, **how):
        rows, scores = self.scores(queries)
        graph = self.build(queries, against=self.index, k=k, **how)
        (found, weights), own = graph.to_knn(), scores[: len(queries), len(queries) :]
        due = oracle.lists(own, k)
        assert ((found < 0) == (due < 0)).all()
        # Two orders of summing may part rows that tie, so then the scores are compared.
        src, rank = np.nonzero(due >= 0)
        ours, true = own[src, found[src, rank]], own[src, due[src, rank]]
        lengths = np.linalg.norm(rows, axis=1)
        scale = lengths[src] * lengths.max(initial=0) if self.metric == "dot" else 1 + abs(true)
        assert (abs(ours - true) <= 1e-13 * scale).all()
        assert all(len(set(row[row >= 0])) == (row >= 0).sum() for row in found)
        dst = found[src, rank] + len(queries)
        oracle.check_weights(self.metric, rows, scores, src, dst, weights[src, rank])
        return graph

    def due_matches(self, ids, batch, threshold):
        """By `dedup`'s definition, each row's match: a stored or an earlier kept ID, or None."""
        stored = self.after(removed=ids)
        names = [*stored, *ids]
        rows = np.vstack([np.array(list(stored.values())).reshape(-1, self.dim), batch])
        scores, kept, matches = oracle.scores_of(self.metric, rows), [*range(len(stored))], []
        for row in range(len(stored), len(rows)):
            near = [other for other in kept if self.reaching(scores[row, other], threshold)]
            best = scores[row, near].max(initial=-np.inf)
            close = {names[other] for other in near if np.isclose(scores[row, other], best, 1e-12)}
            matches.append(close or {None})
            kept += [] if near else [row]
        return matches
