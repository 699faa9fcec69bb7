"""The settings that decide how records are read."""

from dataclasses import dataclass, field, replace
from typing import Any

from graphbuild.config import Settings
from graphbuild.tuning import Tuning

_NAMES = ("id_feature_name", "embedding_feature_name", "on_duplicate_id", "on_bad_record")


@dataclass(frozen=True)
class ReadOptions:
    id_feature: str = "id"
    embedding_feature: str = "embedding"
    on_duplicate_id: str = "error"  # Or "first" or "last".
    on_bad_record: str = "error"  # Or "skip"; graphbuild.nsl uses "skip_missing_embedding".
    tuning: Tuning = field(default_factory=Tuning)

    @classmethod
    def of(cls, settings: Settings) -> "ReadOptions":
        return cls(*(getattr(settings, name) for name in (*_NAMES, "tuning")))


def as_built(settings: Settings, manifest: dict[str, Any]) -> Settings:
    """For reading a graph's inputs again: a setting left at its default takes the build's value."""
    built = manifest.get("settings", {})
    unset = [name for name in _NAMES if getattr(settings, name) == getattr(Settings, name)]
    return replace(settings, **{name: built[name] for name in unset if name in built})
