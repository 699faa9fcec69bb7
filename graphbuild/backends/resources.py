"""What the stages of a build compute with."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from graphbuild.backends.protocol import Backend
from graphbuild.execute import Executor, Threads
from graphbuild.execute.budget import Budget
from graphbuild.tuning import Tuning
from graphbuild.vectors.table import Table

SORT_BYTES = 40  # For each node, while the nodes are sorted. A build's budget holds one such sort.


class Clock:
    """Adds up the seconds of each stage: `with clock("read"): ...`."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @property
    def total(self) -> float:
        return sum(self.seconds.values())

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[stage] = self.seconds.get(stage, 0.0) + time.perf_counter() - started


@dataclass(frozen=True, eq=False)
class Resources:
    scratch: Path
    budget: Budget
    executor: Executor
    backend: Backend
    clock: Clock = field(default_factory=Clock)
    tuning: Tuning = Tuning()  # noqa: RUF009

    @property
    def threads(self) -> Threads:
        """An executor for the steps that stay in this process."""
        return Threads(self.budget.threads)

    @property
    def whole_budget(self) -> Budget:
        """For a stage that comes after the search has given its memory back."""
        return Budget(self.budget.memory, self.budget.threads).take(self.backend.host_bytes)

    def within(self, memory: int) -> "Resources":
        return replace(self, budget=replace(self.budget, memory=memory))

    def mapped(self, table: Table, beside: int) -> Table:
        """The table, mapped into memory if the budget has room for it and `beside` more bytes."""
        fits = self.tuning.map_tables and table.nbytes + beside <= self.budget.spare
        return table.held() if fits else table
