"""A build's plan: the tiles to search, in order, and what they are expected to cost and find."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from graphbuild.index.hashes import AnyHash, Hash, PolytopeHash
from graphbuild.search.collectors.updates import EdgeUpdate, ListUpdate
from graphbuild.search.tiles.buckets import Buckets
from graphbuild.search.tiles.leaves import Leaves
from graphbuild.search.tiles.local_join import LocalJoin
from graphbuild.search.tiles.probes import Probes
from graphbuild.search.tiles.sweep import Margins, Sweep
from graphbuild.search.tiles.swept_buckets import SweptBuckets

Step = Sweep | Buckets | Leaves | LocalJoin | Probes
WORTHWHILE = 0.9  # A plan gives up edges only for less than this share of the exact cost.


@dataclass(frozen=True, kw_only=True)
class Plan:
    name: str  # The method, as users see it.
    reason: str = ""
    steps: tuple[Step, ...]
    cycles: float  # The cost of all its searches and its audit.
    candidates: float = 0.0  # The pairs that it is expected to score.
    recall: float = 1.0  # To expect.
    top_ups: int = 0  # How often an audit has added steps.
    edges: Sequence[float] = ()  # The estimate and its interval, where the sample's do not hold.

    ranks: bool = False  # Whether the steps fill lists, and not a graph of all edges.
    length: float = 0.0  # The mean length of a list.
    misses: Sequence[float] = ()  # The share of the entries that each step on shortlists has left.
    clarity: float = 0.75  # What a shortlist needs to be trusted: see `Doubts.of`.
    poor: Sequence[int] = ()  # Once they are known: the tightest and loosest lists to make exact.
    entry_bytes: float = 0.0  # For each entry of a list on disk.
    rule_cycles: float = 0.0  # The cost of exact lists, where a rule on degrees may need them.

    # An update is never stored: a resume derives it again from the same two graphs.
    update: EdgeUpdate | ListUpdate | None = None
    afresh: Callable[[], "Plan"] | None = None  # Chooses the plan of a full build.

    @property
    def hash(self) -> AnyHash | None:
        """With all the rounds of its steps."""
        return next((step.hash for step in self.steps[::-1] if isinstance(step, Buckets)), None)

    @property
    def has_shortlists(self) -> bool:
        return isinstance(self.steps[0], Leaves)

    @property
    def is_swept(self) -> bool:
        return isinstance(self.steps[0], SweptBuckets)

    @property
    def reads_by_cell(self) -> bool:
        """Whether it scores so many rows of each cell that they should lie together."""
        sweeps = any(isinstance(s, Sweep) and not s.margins.shortlist for s in self.steps)
        return bool(self.rule_cycles) or (sweeps and not isinstance(self.update, EdgeUpdate))

    def record(self) -> dict[str, Any]:
        """As JSON."""
        names = [field.name for field in fields(self) if field.name not in ("update", "afresh")]
        steps = [{"tiles": type(step).__name__, **asdict(step)} for step in self.steps]
        return {name: getattr(self, name) for name in names} | {"steps": steps}

    @classmethod
    def restored(cls, record: dict[str, Any]) -> "Plan":
        return replace(cls(**record), steps=tuple(_step(**step) for step in record["steps"]))


def _step(tiles: str, **own: Any) -> Step:
    if tiles == Sweep.__name__:
        return replace(Sweep(**own), margins=Margins(**own["margins"]))
    if "hash" in own:
        family = PolytopeHash if "blocks" in own["hash"] else Hash
        own["hash"] = family(**own["hash"])
    forms: tuple[Any, ...] = (Buckets, SweptBuckets, Leaves, LocalJoin, Probes)
    return next(form for form in forms if form.__name__ == tiles)(**own)
