"""What a build keeps beside its parts, so that a resume carries on with the same tasks."""

from typing import Protocol

from graphbuild import _io
from graphbuild.graph.parts import Parts
from graphbuild.planning.choice import Plan
from graphbuild.planning.survey import Survey
from graphbuild.progress import log


class Store(Protocol):
    """The part of a writer that outlives a stopped build."""

    def save(self, name: str, data: bytes) -> None: ...

    def load(self, name: str) -> bytes | None: ...

    def parts(self, name: str = ...) -> Parts: ...


class State:
    def __init__(self, store: Store, survey: Survey) -> None:
        """Drops earlier work if another machine's rounding has put any node in another cell."""
        self._store, self._mark = store, _mark(survey)
        earlier = (store.load("mark") or b"").decode()
        if earlier and earlier != self._mark:
            log.warning("This machine lays the vectors out unlike the last run. Starting afresh.")
            for kind in ("cells", "lsh", "lists"):
                store.parts(f"{kind}-{earlier}").clear()
        if earlier != self._mark:
            store.save("survey", survey.kept())
            store.save("mark", self._mark.encode())

    def plan(self) -> Plan | None:
        stored = self._store.load(f"plan-{self._mark}")
        return Plan.restored(stored) if stored else None

    def keep(self, plan: Plan) -> Plan:
        self._store.save(f"plan-{self._mark}", plan.stored())
        return plan

    def parts(self, plan: Plan) -> Parts:
        """Each kind of task has a folder of its own, as their names may coincide."""
        return self._store.parts(f"{'lsh' if plan.hash else 'cells'}-{self._mark}")

    def spill(self) -> Parts:
        return self._store.parts(f"lists-{self._mark}")


def _mark(survey: Survey) -> str:
    """A checksum of all that gives a task's name its meaning."""
    groups, codes = survey.layout.groups, survey.space.codes
    value = _io.crc32c(b"%d" % survey.limit, 0)
    for array in (groups.nodes, groups.starts, survey.layout.centroids):
        value = _io.crc32c(array.reshape(-1).view("u1").data, value)
    for span in codes.spans():
        value = _io.crc32c(codes.read(*span).reshape(-1).view("u1").data, value)
    return f"{value:08x}"
