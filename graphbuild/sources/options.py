"""The settings that decide how records are read."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from graphbuild.config import Settings
from graphbuild.tuning import Tuning

if TYPE_CHECKING:
    from graphbuild.sources.heading import Columns

_NAMES = (
    *("id_feature_name", "embedding_feature_name", "on_duplicate_id", "on_bad_record"),
    *("dtype", "dim"),
)


@dataclass(frozen=True)
class ReadOptions:
    id_feature: str = Settings.id_feature_name
    embedding_feature: str = Settings.embedding_feature_name
    on_duplicate_id: str = "error"  # Or "first" or "last".
    on_bad_record: str = "error"  # Or "skip"; graphbuild.nsl uses "skip_missing_embedding".
    dtype: str | None = None
    dim: int | None = None
    ids: Any = None  # The files that hold the IDs.
    frames_are_tables: bool = True
    tuning: Tuning = field(default_factory=Tuning)
    columns: "Columns | None" = None  # As they were chosen for all shards.

    @classmethod
    def of(cls, settings: Settings) -> "ReadOptions":
        values = [getattr(settings, name) for name in (*_NAMES, "ids", "frames_are_tables")]
        tuning = settings.tuning
        if settings.dtype == "bits":  # Each value of a batch becomes eight.
            tuning = replace(tuning, batch_bytes=tuning.batch_bytes // 8)
        return replace(cls(*values), tuning=tuning)


def as_built(settings: Settings, manifest: dict[str, Any]) -> Settings:
    """For reading a graph's inputs again: a setting left at its default takes the build's value."""
    built = manifest.get("settings", {})
    unset = [name for name in _NAMES if getattr(settings, name) == getattr(Settings, name)]
    other = [name for name in unset if name in built and built[name] != getattr(Settings, name)]
    return replace(settings, **{name: built[name] for name in other})
