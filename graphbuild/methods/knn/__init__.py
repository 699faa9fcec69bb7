"""The methods that find lists of neighbours: `directed`, `union` and `trimmed`."""

from dataclasses import dataclass, fields
from typing import Any

from graphbuild.methods import restored
from graphbuild.methods.base import Method


@dataclass(frozen=True, kw_only=True)
class OverBase(Method):
    """A rule on degrees, over the method that finds the edges at the threshold."""

    base: Method  # Exact, or LSH as the user set it.

    @classmethod
    def of(cls, base: Method, **own: Any) -> Method:
        return cls(base=base, name=base.name, reason=base.reason, recall=base.recall, **own)

    @property
    def task_folder(self) -> str:
        return self.base.task_folder

    def record(self) -> dict[str, Any]:
        return self.base.record() | super().record() | {"base": self.base.record()}

    @classmethod
    def restored(cls, record: dict[str, Any]) -> Method:
        own = {field.name: record[field.name] for field in fields(cls) if field.name != "base"}
        return cls(base=restored(record["base"]), **own)
