"""What a back end is given, and what it must do. No stage reaches a kernel in any other way."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from graphbuild.backends.codes import Encoded, Projection
from graphbuild.backends.costs import Costs
from graphbuild.backends.meetings import KeptLists, Meetings, Members
from graphbuild.execute.threads import Threads
from graphbuild.graph.edges import Edges
from graphbuild.lazy import lazy
from graphbuild.metrics.base import Metric
from graphbuild.vectors.labels import Labels
from graphbuild.vectors.table import Table

SCORED = "candidates"  # In a tally: the pairs scored. Its other entries are kernels' seconds.


class Fine(NamedTuple):
    """Longer codes, with a value for every dimension. A back end may filter by them as well."""

    codes: Table  # int8, within 63 of zero; the width is a multiple of 64.
    scale: float
    error: float


@dataclass(frozen=True, eq=False)
class Space:
    """The rows, and an int8 code for each that keeps near rows near (docs/exactness.md)."""

    rows: Table  # float32 or float64, as given: of any length, so squares may overflow.
    codes: Table  # int8; the width is a multiple of 16.
    scale: float
    error: float  # The furthest that rounding has moved a code.
    metric: Metric
    fine: Fine | None = None
    filter_threshold: float | None = None  # If set, the filter uses it in place of a join's own.
    labels: Labels | None = None  # If set, a join finds only the pairs that they allow.

    @property
    def usual(self) -> "Space":
        """Its limits hold for the pairs of rows that are no outliers."""
        return replace(self, metric=self.metric.usual) if self.metric.kinds is not None else self

    def scores(self, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        return self.metric.scores(self.rows, src, dst)

    def reach(self, edges: Edges, threshold: float) -> np.ndarray:
        """Which pairs reach the threshold. Their weights, as scores, settle most of them."""
        (src, dst, _), scores = edges, edges.weight.astype(np.float64)
        reached = scores >= threshold
        near = np.flatnonzero(abs(scores - threshold) <= 2 * self.metric.error(scores))
        reached[near] = self.metric.reach(self.rows, src[near], dst[near], threshold)
        return reached

    def limit(self, threshold: float) -> int:
        """No edge has a squared distance between its codes above this."""
        return int(self.limits(self._radius(threshold)))

    def limits(self, radii: Any) -> Any:
        """The same for the pairs whose points are within each radius."""
        return np.minimum((self.scale * radii + 2 * self.error) ** 2, 2**19)

    def fine_limit(self, threshold: float) -> int:
        """The same for the fine codes. A kernel is exact only below 2^24, so there all pass."""
        assert self.fine
        limit = int((self.fine.scale * self._radius(threshold) + 2 * self.fine.error) ** 2)
        return limit if limit < 2**24 else 2**31 - 1

    def filtering_at(self, threshold: float) -> "Space":
        """A space in which a join at any lower threshold scores this threshold's candidates."""
        return replace(self, filter_threshold=self._filtered(threshold))

    def _filtered(self, threshold: float) -> float:
        return threshold if self.filter_threshold is None else self.filter_threshold

    def _radius(self, threshold: float) -> float:
        return self.metric.radius(self.metric.least(self._filtered(threshold)))


@dataclass(frozen=True, eq=False)
class KeptSegment:
    """A part of a kept index. A device may keep its copy of each object's data while that lives."""

    rows: object  # Stands for the rows of `count` nodes, which this search numbers from `first`,
    groups: object  # and this for their groups, which have codes in several codings.
    coding: int
    first: int
    count: int

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # A Dask worker keeps nothing between builds.


@dataclass(frozen=True, eq=False)
class Groups:
    """Lists of nodes: group g is `nodes[starts[g]:starts[g + 1]]`, 1 to 2,048 ascending ones."""

    nodes: np.ndarray  # int64; never a zero row.
    starts: np.ndarray  # int64
    cells: np.ndarray | None = None  # int32, the cell of each group; needed by a CellRule.
    # Optional copies whose row p belongs to nodes[p], so that a group is one sequential read.
    codes: Table | None = None
    rows: Table | None = None
    fine: Table | None = None  # Without this copy on the right, `Space.fine` is not used.
    segment: KeptSegment | None = None

    def __len__(self) -> int:
        return len(self.starts) - 1


@dataclass(frozen=True, eq=False)
class CellRule:
    """Owns a pair by its gap: how far apart its codes are along the line between their cells.

    With codes a and b in cells whose centroids are A and B, let t = max(0, (a - b).(A - B)) and
    n = max(1, |A - B|^2). The pair is owned if `low * n < t^2 <= high * n`, in exact integers.
    The gap never exceeds the distance, so low = -1 and high >= Space.limit() own every edge:
    such a rule only helps a back end to skip work.
    """

    centroids: np.ndarray  # int8, as wide as the codes.
    low: int
    high: int
    nearest: bool = False  # Every code is in the cell of a nearest centroid, which saves more.


@dataclass(frozen=True, eq=False)
class KeyRule:
    """Owns a pair unless its keys were equal in a round before `round`."""

    keys: Table  # uint32; a row holds `words` values for each round in turn.
    words: int
    round: int
    early: Table | None = None  # A copy of the first rounds' keys, which settle most pairs sooner.


@dataclass(frozen=True, eq=False)
class Tiles:
    """Left group g meets the right groups `range(first[g], last[g], step)`.

    Undirected, two groups that meet are disjoint or the same group; each pair comes out once, as
    src < dst. Directed, src is the left node, and only a node's pair with itself is left out.
    With `best`, directed tiles may also leave out a pair that this many of its left node's beat.
    A CellRule's `high` then holds at the threshold, and may shrink in step with a node's own limit.
    """

    left: Groups
    right: Groups
    first: np.ndarray  # int64
    last: np.ndarray  # int64
    threshold: float
    rule: CellRule | KeyRule | None = None
    step: int = 1
    directed: bool = False
    best: int = 0
    # With `best`, by position in `left`: a float32 weight that so many of the node's pairs reach.
    floors: np.ndarray | None = None
    # With `best`: a back end that refines may score only this many of a node's pairs, those with
    # the nearest fine codes. That loses pairs, and needs a metric whose scores follow distance.
    shortlist: int = 0
    scored: bool = True  # If not, a back end may give every candidate, with any weight.


@dataclass(frozen=True, eq=False)
class Planes:
    """Bit s of round r is `row . normals[r, s] > |row| * offsets[r, s]`, as float64 decides it."""

    normals: np.ndarray  # float64 (rounds, splits, dim)
    offsets: np.ndarray  # float64 (rounds, splits)

    @property
    def words(self) -> int:
        return -(-self.normals.shape[1] // 32)

    @lazy
    def scaled(self) -> tuple[np.ndarray, np.ndarray]:
        """The same planes in float32 with unit normals: (dim, planes) normals, and offsets."""
        normals = self.normals.reshape(-1, self.normals.shape[2])
        lengths = np.sqrt(np.einsum("ij,ij->i", normals, normals))
        columns = np.empty(normals.shape[::-1], np.float32)
        np.divide(normals.T, lengths, out=columns, casting="same_kind")
        return columns, (self.offsets.reshape(-1) / lengths).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Polytopes:
    """Cross-polytope hashes of codes. A key has a 7-bit digit for each block, the first highest.

    A digit names the block's direction whose product with the code is largest in size, and its
    sign: with t = 128 * (code . direction i) + i, it is the low 7 bits of the greatest t or ~t.
    """

    directions: np.ndarray  # int8 (rounds, sum(blocks), code width), each as `quantise` leaves it.
    blocks: tuple[int, ...]  # At most four, of 1 to 64 directions each.

    @property
    def words(self) -> int:
        return 1


class Backend(Protocol):
    """Every method may be called from many threads at once.

    A back end pickles as its device's name, so on a Dask worker it is that worker's own.
    """

    kind: str  # "cpu" or "cuda"
    name: str  # The instruction set or the GPU's model.
    costs: Costs
    host_bytes: int  # What driving the device takes from the memory budget.
    refines: bool  # Whether `join` makes use of `Space.fine`.

    @property
    def host(self) -> "Backend":
        """The CPU's back end, for trials on a few thousand rows that do not grow with the input."""

    def encode(self, rows: Table, span: tuple[int, int], projection: Projection) -> list[Encoded]:
        """A span of the rows' codes, and then their fine codes if the projection has any."""

    def find_centroids(self, sample: np.ndarray, count: int, threads: Threads) -> np.ndarray:
        """K-means over codes in random order. Centroids near each other get near numbers."""

    def assign_cells(self, codes: np.ndarray, centroids: np.ndarray) -> np.ndarray:
        """The number of a nearest centroid for each code."""

    def count_candidates(self, space: Space, tiles: Tiles, counts: np.ndarray) -> None:
        """Counts, by position in `tiles.left`, the pairs that pass the filter.

        A left group meets at most one right group, and its `counts` must be zero.
        """

    def hash_rows(self, rows: np.ndarray, planes: Planes) -> np.ndarray:
        """uint32 keys (rows, rounds, words); bit s is bit s % 32 of word s // 32."""

    def hash_codes(self, codes: np.ndarray, polytopes: Polytopes) -> np.ndarray:
        """uint32 keys (codes, rounds, 1)."""

    def bucket(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Stably sorts uint32 keys (rows, words), word 0 most significant.

        Returns the order and where each run of equal keys starts in it, with the end; both int64.
        """

    def join(self, space: Space, tiles: Tiles, tally: dict[str, float]) -> Iterator[Edges]:
        """The owned pairs that reach the threshold, in batches of at most 2^21 edges.

        Weights are scores, within the metric's `error` of float64 and inside its range. A batch is
        the caller's to keep. Calls `heartbeat` a few times a second, and adds each kernel's time
        and the count of SCORED pairs to `tally`.
        """

    def nearest_leaders(self, codes: np.ndarray, leaders: np.ndarray, fan: int) -> np.ndarray:
        """The uint16 numbers of each code's `fan` nearest of up to 16,384 leaders."""

    def meet(self, members: Members, tiles: Meetings) -> int:
        """Offers the tiles' pairs to their members' shortlists. Returns the pairs compared."""

    def keep_lists(
        self, space: Space, groups: Groups, ranking: Members, size: int
    ) -> KeptLists | None:
        """Room on the device for a shortlist at each position, if it has any."""
