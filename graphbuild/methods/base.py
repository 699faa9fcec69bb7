"""What every method gives: its cost from a sample, its tasks, and the pairs that it may miss."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from graphbuild.backends.protocol import CellRule, KeyRule
from graphbuild.backends.resources import Resources
from graphbuild.graph.edges import Edges
from graphbuild.graph.parts import Done
from graphbuild.index.hashing import Keys
from graphbuild.index.nodes import NodeSample
from graphbuild.index.recall import Recall
from graphbuild.index.sample import Sample
from graphbuild.methods.runner import Runner
from graphbuild.methods.tasks import LISTS


class Footprint(NamedTuple):
    """What a method is expected to write and hold, for the forecast."""

    edges: tuple[float, ...]  # The estimate, and the two ends of its interval.
    edge_bytes: float  # For each edge on disk.
    scratch: float = 0.0  # In bytes, besides the `tables`.
    tables: int = 0  # The bytes of scratch tables that are mapped if there is room.
    sorts: bool = False  # Whether every thread sorts all nodes.
    rounds: int = 1
    copies_rows: bool = False  # Whether it calls `Index.with_rows_by_cell`.
    lookups: float = 0.0  # In those tables; each is a read if the budget cannot hold them.


class Missed(NamedTuple):
    """Picks the missed edges out of an exact search: by a kernel's rule, or else in NumPy."""

    rule: CellRule | KeyRule | None = None
    sift: Callable[[Edges], Edges] | None = None
    # Or, with neither, takes off the degrees that some ascending nodes have in the graph.
    stored: Callable[[np.ndarray], np.ndarray] | None = None
    # In place of such a search: the method's own audit.
    measure: Callable[[np.random.Generator], tuple[Recall, NodeSample]] | None = None


@dataclass(frozen=True, eq=False)
class Found:
    done: dict[str, Done]  # Each task's record, by name.
    buckets: dict[str, Any]  # Their sizes, for the manifest.
    missed: Missed | None = None  # None if no edge is missed, or `recall` is known already.
    recall: Recall = Recall()  # noqa: RUF009
    keys: Keys | None = None

    @property
    def edges(self) -> int:
        """The edges found at the threshold, which an audit compares the misses with."""
        return sum(done.edges for task, done in self.done.items() if not task.startswith(LISTS))


@dataclass(frozen=True, kw_only=True)
class Method(ABC):
    """A method with its parameters chosen: a build's plan. Its fields are kept as JSON."""

    kind: ClassVar[str]  # The name of its module.
    name: str  # As users see it.
    reason: str = ""
    cycles: float  # Of the search and its audit.
    candidates: float = 0.0  # The pairs that it is expected to score.
    recall: float = 1.0  # To expect.
    top_ups: int = 0  # How often it was widened after an audit.

    @classmethod
    def propose(cls, sample: Sample, aim: float) -> "Method | None":
        """Its cheapest form whose expected recall is `aim`, if it has one."""
        return None

    @classmethod
    def least_cycles(cls, sample: Sample) -> float:
        """A quick floor on its cost. `auto` asks for no proposal if it has a cheaper method."""
        return 0.0

    @abstractmethod
    def run(self, sample: Sample, resources: Resources, runner: Runner) -> Found:
        """Hands its tasks to `runner`. Each pair must belong to one task at most."""

    def refined(self, sample: Sample, aim: float, resources: Resources) -> "Method":
        """Any fitting that is only worth its time for the proposal that is chosen."""
        return self

    def widened(
        self, sample: Sample, found: int, missed: NodeSample, left: float
    ) -> "Method | None":
        """A form with more tasks, which leaves only the share `left` of the `missed` edges.

        A `left` of 0 asks for every edge. With None, the build starts again as `exact`.
        """
        return None

    def describe(self) -> str:
        """Its parameters in words, if a user would know them."""
        return ""

    def footprint(self, sample: Sample) -> Footprint:
        edges = tuple(count * self.recall for count in sample.total)
        return Footprint(edges, sample.edge_bytes(edges[0]))

    @property
    def task_folder(self) -> str:
        """The checkpoint's folder for its parts. Two methods' tasks may have equal names."""
        return self.kind

    def record(self) -> dict[str, Any]:
        return {"kind": self.kind, **asdict(self)}

    @classmethod
    def restored(cls, fields: dict[str, Any]) -> "Method":
        return cls(**fields)
