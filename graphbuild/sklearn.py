"""Drop-ins for scikit-learn's `KNeighborsTransformer` and `RadiusNeighborsTransformer`.

They keep its conventions: a row is its own first neighbour, each row's entries are sorted by
distance, and a distance of zero is stored. docs/neighbors.md lists what differs.
"""

import numbers
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from graphbuild.backends import open_backend
from graphbuild.checks import checked
from graphbuild.config import Settings
from graphbuild.errors import InputError
from graphbuild.graph.edges import Edges
from graphbuild.graph.reader import part_names, read_part
from graphbuild.metrics.cosine import COSINE
from graphbuild.pipeline.build import build_graph_from_config
from graphbuild.pipeline.graph import temporary
from graphbuild.pipeline.index import KeptIndex, make_index
from graphbuild.pipeline.inputs import held_question
from graphbuild.pipeline.question import FEW_QUERIES
from graphbuild.pipeline.resources import for_rows, open_resources
from graphbuild.pipeline.small import is_plain, most_bytes, small_search
from graphbuild.progress import hiding
from graphbuild.search.collectors.held import TooLarge
from graphbuild.sources.records.sparse import SparseRows
from graphbuild.staging.in_memory import joined_rows, vectors_of
from graphbuild.vectors.stack import Piece, Stack
from graphbuild.vectors.staged import Vectors

try:
    from joblib import effective_n_jobs
    from scipy.sparse import csr_matrix, issparse
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.preprocessing import normalize
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "graphbuild.sklearn needs scikit-learn 1.6 or newer: pip install 'graphbuild[sklearn]'"
    ) from error

__all__ = ["KNeighborsTransformer", "RadiusNeighborsTransformer"]

_Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # Rows, columns and distances.
_FORMS: dict[str, Any] = {"dtype": [np.float64, np.float32], "accept_sparse": "csr"}
_FEW_VALUES = 1 << 19
_SPARSE_PAIRS = 1 << 14  # Multiplied at once.


class _Fitted:
    """The fitted rows: an array until a search needs their index, and then only that."""

    def __init__(self, rows: Any, metric: str) -> None:
        self.data: Any = rows
        self.zero = _zero_rows(rows, metric)

    @property
    def needs_no_index(self) -> bool:
        """Whether the rows are sparse, or so few that each search may encode them anew."""
        return issparse(self.data) or getattr(self.data, "size", np.inf) <= _FEW_VALUES

    def searched(self, settings: Settings) -> Any:
        """Sparse rows have no index."""
        if isinstance(self.data, np.ndarray):
            self.data = make_index(self.data, None, settings)
        return self.data

    def cosines(self, queries: Any, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        """In float64, of pairs of a search's nodes."""
        data = self.data
        if issparse(data):
            left, dst = (data, dst) if queries is None else (queries, dst - queries.shape[0])
            found = np.empty(len(src))
            for some in (slice(at, at + _SPARSE_PAIRS) for at in range(0, len(src), _SPARSE_PAIRS)):
                a, b = (normalize(own.astype(float)) for own in (left[src[some]], data[dst[some]]))
                found[some] = np.ravel(a.multiply(b).sum(axis=1))
            return found
        first = [] if queries is None else [Piece.of_array(queries)]
        if isinstance(data, np.ndarray):
            return COSINE.scores(Stack.of([*first, Piece.of_array(data)], data.shape[1]), src, dst)
        now = data._store.current()
        pieces = first + [segment.piece() for segment in now.segments]
        return COSINE.scores(Stack.of(pieces, now.dim), src, dst)


class _Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    mode: str
    metric: str
    p: float
    metric_params: Any
    n_jobs: int | None
    recall: float
    random_state: Any
    device: str

    def fit(self, X: Any, y: Any = None) -> "_Transformer":
        """Makes an index of the rows for every later search, unless they are sparse or few."""
        self._keep(X)
        if self._fitted.needs_no_index:
            self._fitted.data = self._fitted.data.copy()
        else:
            self._fitted.searched(self._settings())
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _keep(self, X: Any) -> None:
        _check_mode(self.mode)
        self._check_size()
        if self.metric == "cosine":
            self.effective_metric_ = "cosine"
        elif self.metric in ("euclidean", "l2") or (self.metric, self.p) == ("minkowski", 2):
            self.effective_metric_ = "euclidean"
        else:
            raise InputError(
                f"metric is {self.metric!r} with p={self.p}, but it must be euclidean, cosine, or "
                "minkowski with p=2."
            )
        if self.metric_params:
            raise InputError("metric_params is given, but these metrics take none. Leave it out.")
        rows = _canonical(validate_data(self, X, **_FORMS))
        self._fitted = _Fitted(rows, self.effective_metric_)
        self.n_samples_fit_ = self._n_features_out = rows.shape[0]
        self.effective_metric_params_: dict[str, Any] = {}

    def _settings(self) -> Settings:
        threads = None if self.n_jobs is None else effective_n_jobs(self.n_jobs)
        metric = self.effective_metric_
        return Settings(metric=metric, threads=threads, device=self.device, progress=False)

    def _check_size(self) -> None:
        raise NotImplementedError

    def _queries(self, X: Any) -> Any:
        """In the form of the fitted rows."""
        check_is_fitted(self)
        if X is None:
            return None
        rows = validate_data(self, X, **_FORMS, reset=False)
        if issparse(self._fitted.data):
            return _canonical(csr_matrix(rows))
        return rows.toarray() if issparse(rows) else rows

    def _count(self, queries: Any) -> int:
        return self.n_samples_fit_ if queries is None else queries.shape[0]

    def _search(self, queries: Any, k: int | None, radius: float | None) -> _Entries:
        """With no `queries` it searches from the fitted rows, and leaves out each row itself."""
        is_cosine, threshold = self.effective_metric_ == "cosine", radius
        if radius is not None:
            threshold = max(-1.0, 1 - radius) if is_cosine else min(radius, np.finfo(float).max)
        settings = replace(self._settings(), k=k, similarity_threshold=threshold)
        settings.recall, settings.random_seed = self.recall, _seed(self.random_state)
        rows, columns, weights = self._edges(queries, checked(settings))
        if is_cosine:  # 1 less a float32 cosine would lose a small distance.
            weights = 1 - self._fitted.cosines(queries, rows, columns)
        # A weight's rounding must not carry a distance past the radius that it was found within.
        distances = np.clip(weights.astype(float, copy=False), 0, radius)
        entries = rows, columns - (0 if queries is None else queries.shape[0]), distances
        if queries is None and not k:
            entries = np.append(rows, columns), np.append(columns, rows), np.tile(distances, 2)
        return (
            self._with_zero_rows(entries, queries, k) if radius is None or radius >= 1 else entries
        )

    def _edges(self, queries: Any, settings: Settings) -> Edges:
        data = self._fitted.data
        if not isinstance(data, KeptIndex) and (queries is None or self._fitted.needs_no_index):
            with suppress(TooLarge):
                return _small([data] if queries is None else [queries, data], settings)
        against = None if queries is None else self._fitted.searched(self._settings())
        if not isinstance(against, KeptIndex) or (self.recall < 1 and len(queries) > FEW_QUERIES):
            data, settings.against = self._fitted.data if queries is None else queries, against
            graph = temporary(lambda path: build_graph_from_config(data, path, settings), None)
            return Edges.joined(
                edges for name in part_names(graph) for edges in read_part(graph, name)
            )
        asking = _vectors([queries], settings)
        with hiding(True), held_question(asking, against._store.current(), settings) as question:
            return question.held()[0]

    def _with_zero_rows(self, found: _Entries, queries: Any, k: int | None) -> _Entries:
        """Under the cosine a zero row has no edges, and scikit-learn puts it at 1 from all."""
        zero, count = self._fitted.zero, self.n_samples_fit_
        own = zero if queries is None else _zero_rows(queries, self.effective_metric_)
        if not len(zero) + len(own):
            return found
        others = np.delete(np.arange(self._count(queries)), own)
        most, parts = count if k is None else k + 1, [found]
        for asking, listed in ((others, zero[:most]), (own, np.arange(min(most, count)))):
            rows, columns = asking.repeat(len(listed)), np.tile(listed, len(asking))
            apart = (rows != columns) | (queries is not None)
            parts.append((rows[apart], columns[apart], np.ones(apart.sum())))
        entries = Edges.joined(map(Edges._make, parts))
        entries = entries.only(np.lexsort((entries.dst, entries.weight, entries.src)))
        return entries.only(entries.ranks() < (k or count))

    def _matrix(self, count: int, entries: _Entries, mode: str, with_self: bool) -> Any:
        """Each row's entries by rising distance. Ties keep their order, after the row itself."""
        _check_mode(mode)
        rows, columns, distances = entries
        if with_self:
            own = np.arange(count)
            rows, columns = np.append(own, rows), np.append(own, columns)
            distances = np.append(np.zeros(count), distances)
        order = _stable_order(rows)
        if ((np.diff(distances[order]) < 0) & (np.diff(rows[order]) == 0)).any():  # Lists are not.
            order = _stable_order(np.unique(distances, return_inverse=True)[1])
            order = order[_stable_order(rows[order])]
        values = distances[order] if mode == "distance" else np.ones(len(order))
        starts = np.append(0, np.cumsum(np.bincount(rows, minlength=count)))
        return csr_matrix((values, columns[order], starts), shape=(count, self.n_samples_fit_))


class KNeighborsTransformer(_Transformer):
    """Turns rows into the sparse graph of their nearest neighbours.

    The parameters are scikit-learn's; `algorithm` and `leaf_size` have no effect, and `n_jobs=None`
    uses every core. With `recall` below 1, at least that share of the neighbours is found. `device`
    is auto, cpu, cuda or cuda:N.
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: Any = None,
        n_jobs: int | None = None,
        recall: float = 1.0,
        random_state: Any = None,
        device: str = "auto",
    ) -> None:
        self.mode, self.n_neighbors, self.algorithm = mode, n_neighbors, algorithm
        self.leaf_size, self.metric, self.p, self.metric_params = (
            leaf_size,
            metric,
            p,
            metric_params,
        )
        self.n_jobs, self.recall, self.random_state = n_jobs, recall, random_state
        self.device = device

    def transform(self, X: Any) -> Any:
        """In distance mode a row gets `n_neighbors + 1` entries, as one may be the row itself."""
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        self._keep(X)
        count = self.n_neighbors + (self.mode == "distance")
        return self._graph(None, count, self.mode, with_self=True)

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """With no `X`, the neighbours of the fitted rows, less each row itself."""
        count = self.n_neighbors if n_neighbors is None else n_neighbors
        return self._graph(self._queries(X), count, mode, with_self=False)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        graph = self.kneighbors_graph(X, n_neighbors, "distance")
        indices = graph.indices.reshape(graph.shape[0], -1).astype(np.intp)
        return (graph.data.reshape(indices.shape), indices) if return_distance else indices

    def _check_size(self) -> None:
        _check_count(self.n_neighbors)

    def _graph(self, queries: Any, count: int, mode: str, with_self: bool) -> Any:
        _check_count(count)
        fitted, k = self.n_samples_fit_, count - with_self
        if k > fitted - (queries is None):
            raise InputError(
                f"{count} neighbours are asked for, but there are too few rows: n_samples = "
                f"{fitted}. Lower n_neighbors."
            )
        none = np.empty(0, np.int64)
        entries = self._search(queries, k, None) if k else (none, none, none)
        return self._matrix(self._count(queries), entries, mode, with_self)


class RadiusNeighborsTransformer(_Transformer):
    """Turns rows into the sparse graph of their neighbours within `radius`.

    The other parameters are as in `KNeighborsTransformer`.
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: Any = None,
        n_jobs: int | None = None,
        recall: float = 1.0,
        random_state: Any = None,
        device: str = "auto",
    ) -> None:
        self.mode, self.radius, self.algorithm = mode, radius, algorithm
        self.leaf_size, self.metric, self.p, self.metric_params = (
            leaf_size,
            metric,
            p,
            metric_params,
        )
        self.n_jobs, self.recall, self.random_state = n_jobs, recall, random_state
        self.device = device

    def transform(self, X: Any) -> Any:
        return self.radius_neighbors_graph(X, mode=self.mode)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        self._keep(X)
        entries = self._search(None, None, self.radius)
        return self._matrix(self.n_samples_fit_, entries, self.mode, with_self=True)

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """With no `X`, the neighbours of the fitted rows, less each row itself. Always sorted."""
        queries, radius = self._queries(X), self.radius if radius is None else radius
        _check_radius(radius)
        count = self._count(queries)
        return self._matrix(count, self._search(queries, None, radius), mode, with_self=False)

    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        graph = self.radius_neighbors_graph(X, radius, "distance")
        distances, indices = (
            np.fromiter(np.split(values, graph.indptr[1:-1]), object)
            for values in (graph.data, graph.indices.astype(np.intp))
        )
        return (distances, indices) if return_distance else indices

    def _check_size(self) -> None:
        _check_radius(self.radius)


def _stable_order(numbers: np.ndarray) -> np.ndarray:
    """NumPy's stable sort is several times slower on long runs of unsorted numbers."""
    if len(numbers) < 4096 or numbers.max() >= 2**32:
        return np.argsort(numbers, kind="stable")
    return open_backend("cpu").bucket(numbers.astype(np.uint32)[:, None])[0]


def _small(sets: list[Any], settings: Settings) -> Edges:
    """Raises TooLarge unless the one set or two suit a search with no plan."""
    size = sum((rows.data if issparse(rows) else rows).nbytes for rows in sets)
    if not is_plain(settings) or size > most_bytes([rows.shape[0] for rows in sets], settings):
        raise TooLarge
    with open_resources(replace(settings, device="cpu"), Path()) as resources:
        vectors = _vectors(sets, settings)
        return small_search(vectors, settings, for_rows(resources, settings, vectors))[0]


def _vectors(sets: list[Any], settings: Settings) -> Vectors:
    """Of rows that scikit-learn has checked."""
    parts = [SparseRows.of_scipy(rows) if issparse(rows) else rows for rows in sets]
    starts = [0, sets[0].shape[0]]
    zero = [
        at + _zero_rows(rows, settings.metric_name) for at, rows in zip(starts, sets, strict=False)
    ]
    rows = joined_rows(parts) if len(parts) > 1 else parts[0]
    return vectors_of(
        rows, sets[0].shape[1], np.concatenate(zero), starts[1] if len(sets) > 1 else None
    )


def _canonical(rows: Any) -> Any:
    """Sparse rows with each column once, and no stored zero."""
    if issparse(rows):
        (rows := csr_matrix(rows, copy=True)).sum_duplicates()
        rows.eliminate_zeros()
    return rows


def _zero_rows(rows: Any, metric: str) -> np.ndarray:
    """Those that have no edges."""
    if metric != "cosine":
        return np.empty(0, np.int64)
    return np.flatnonzero(np.diff(rows.indptr) == 0 if issparse(rows) else ~rows.any(axis=1))


def _check_mode(mode: Any) -> None:
    if mode not in ("distance", "connectivity"):
        raise InputError(f"mode is {mode!r}, but it must be distance or connectivity.")


def _check_count(count: Any) -> None:
    if not isinstance(count, numbers.Integral) or int(count) < 1:
        raise InputError(f"n_neighbors is {count!r}, but it must be a whole number of 1 or more.")


def _check_radius(radius: Any) -> None:
    if not isinstance(radius, numbers.Real) or not float(radius) >= 0:
        raise InputError(f"radius is {radius!r}, but it must be a distance of 0 or more.")


def _seed(random_state: Any) -> int | None:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return random_state
