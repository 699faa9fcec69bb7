"""Progress and messages on stderr."""

import logging

log = logging.getLogger("graphbuild")


class Progress:
    """One stage's progress, as a context manager. `advance` may be called from any thread."""

    def __init__(self, label: str, total: float | None = None, unit: str = "") -> None:
        self.label, self.total, self.unit = label, total, unit
        self.done, self.edges = 0.0, 0

    def advance(self, work: float = 1, edges: int = 0) -> None:
        self.done += work
        self.edges += edges

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *error: object) -> None:
        pass
