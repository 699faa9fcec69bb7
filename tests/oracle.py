"""What a graph should hold, by plain float64 NumPy."""

import numpy as np
import pyarrow.dataset as ds

TIE = 1e-12


def cosines(rows, side_start=None):
    """The matrix of cosines, with -inf where two rows may not be linked."""
    rows = np.asarray(rows, np.float64)
    # A power of two changes no cosine, and keeps the squares in range.
    rows = np.ldexp(rows, -np.frexp(np.abs(rows).max(axis=1, initial=0))[1][:, None])
    squares = (rows**2).sum(axis=1)
    with np.errstate(invalid="ignore"):
        scores = np.clip(rows @ rows.T / np.sqrt(np.outer(squares, squares)), -1, 1)
    scores[np.isnan(scores) | np.eye(len(rows), dtype=bool)] = -np.inf
    if side_start is not None:
        side = np.arange(len(rows)) >= side_start
        scores[side[:, None] == side] = -np.inf
    return scores


def scores_of(metric, rows, side_start=None):
    """The matrix of any metric's scores, where higher is better: a distance is negated."""
    if metric == "cosine":
        return cosines(rows, side_start)
    rows = np.asarray(rows, np.float64)
    if metric == "dot":
        scores = np.array([(rows * row).sum(axis=1) for row in rows])
    else:
        scores = np.array([-np.sqrt(((rows - row) ** 2).sum(axis=1)) for row in rows])
    side = np.arange(len(rows)) if side_start is None else np.arange(len(rows)) >= side_start
    scores[side[:, None] == side] = -np.inf
    return scores


def lists(scores, k):
    """Each row's k best columns, with ties to the lower, padded with -1."""
    order = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    order[np.take_along_axis(scores, order, axis=1) == -np.inf] = -1
    return np.pad(order, [(0, 0), (0, k - order.shape[1])], constant_values=-1)


def check_weights(metric, rows, scores, src, dst, weight):
    lengths = np.linalg.norm(np.asarray(rows, np.float64), axis=1)
    true = -scores[src, dst] if metric == "euclidean" else scores[src, dst]
    scale = {"cosine": 1, "euclidean": true, "dot": lengths[src] * lengths[dst]}[metric]
    assert weight.dtype == np.float32 and (abs(weight - true) <= 1e-6 * scale).all()


def reaching(scores, threshold):
    return scores >= threshold - TIE


def best(scores, k):
    """Whether each pair is among the k best of either end; ties go to the lower node."""
    rank = np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1)
    listed = (rank < k) & (scores > -np.inf)
    return listed | listed.T


def collide(rows, splits, rounds, seed):
    """Whether each pair shares a bucket in some round of NSL's hash."""
    random, met = np.random.RandomState(seed), np.zeros((len(rows), len(rows)), bool)
    for _ in range(rounds):
        bits = np.asarray(rows, np.float64) @ (random.rand(splits, rows.shape[1]) * 2 - 1).T > 0
        key = np.unique(bits, axis=0, return_inverse=True)[1].reshape(-1)
        met |= key[:, None] == key
    return met


def stored(graph):
    """src, dst and weight as another reader finds them, sorted."""
    table = ds.dataset(graph.path / "edges").to_table()
    src, dst, weight = (table[name].to_numpy() for name in ("src", "dst", "weight"))
    order = np.lexsort((dst, src))
    return src[order], dst[order], weight[order]


def check_subset(graph, scores, due):
    """Asserts that the graph has only due edges, once each and rightly weighted. Gives recall."""
    src, dst, weight = stored(graph)
    assert graph.num_nodes == len(scores) and graph.num_edges == len(src)
    assert (src < dst).all() and due[src, dst].all()
    assert len(np.unique(src.astype(np.int64) * len(scores) + dst)) == len(src)
    assert weight.dtype == np.float32 and (np.abs(weight) <= 1).all()
    assert (np.abs(weight - scores[src, dst]) <= 1e-6).all()
    total = np.count_nonzero(np.triu(due, 1))
    return len(src) / total if total else 1.0


def check(graph, scores, due):
    assert check_subset(graph, scores, due) == 1


def scores_from(metric, rows, owners, against=None):
    """Some rows' scores with all the rows, or with a second set."""
    a = np.asarray(rows, np.float64)[owners]
    b = np.asarray(rows if against is None else against, np.float64)
    if metric == "euclidean":
        scores = np.array([-np.sqrt(np.einsum("ij,ij->i", d := b - row, d)) for row in a])
    else:
        scores = a @ b.T
    if metric == "cosine":
        lengths = np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))
        scores = np.divide(scores, lengths, out=np.full_like(scores, -np.inf), where=lengths > 0)
    if against is None:
        scores[np.arange(len(a)), owners] = -np.inf
    return np.where(np.isfinite(scores), np.round(scores, 12), scores)


def recall_of_lists(found, scores, k):
    """The share of the true entries in the lists of `scores_from`'s owners. Ties count."""
    last = min(k, scores.shape[1])
    bars = np.partition(scores, -last, axis=1)[:, -last, None]
    held = (found >= 0) & (np.take_along_axis(scores, found, axis=1) >= bars)
    due = np.isfinite(scores).sum(axis=1).clip(max=k).sum()
    return held.sum() / due if due else 1.0
