"""The settings that decide how records are read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from graphbuild.config import DEFAULT_EMBEDDING, DEFAULT_ID, RULES, Settings, label_columns
from graphbuild.sources.records.heading import Columns
from graphbuild.tuning import Tuning

LAYOUT = ("dtype", "dim", "order", "delimiter", "decimal", "header")  # In a manifest if given.
_POLICIES = ("on_duplicate_id", "on_bad_record")


@dataclass(frozen=True)
class ReadOptions:
    id_feature: str | None = None
    embedding_feature: str | None = None
    on_duplicate_id: str = "error"  # Or "first" or "last".
    on_bad_record: str = "error"  # Or "skip"; graphbuild.nsl uses "skip_missing_embedding".
    dtype: str | None = None
    dim: int | None = None
    order: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    metric: str | None = None
    ids: Any = None  # The files that hold the IDs.
    aside: tuple[str, ...] = ()  # Columns that have another role, and so are no dimensions.
    labels: tuple[str, ...] = ()  # Those among them that `within` and `across` name.
    keeps_records: bool = False
    # Whether sparse vectors stay so. With False, only those stay that are too long to be dense;
    # with None, those that suit it.
    sparse: bool | None = None
    tuning: Tuning = field(default_factory=Tuning)
    columns: Columns | None = None  # The ID and embedding that were chosen for all shards.

    @classmethod
    def of(cls, settings: Settings) -> "ReadOptions":
        names, tuning = (*_POLICIES, *LAYOUT, "metric", "ids", "keeps_records"), settings.tuning
        if settings.dtype == "bits":  # Each value of a batch becomes eight.
            tuning = replace(tuning, batch_bytes=tuning.batch_bytes // 8)
        same = {name: getattr(settings, name) for name in names}
        same["sparse"] = False if settings.dtype == "bits" else settings.sparse
        same["labels"] = labels = label_columns(settings.within) + label_columns(settings.across)
        same["aside"] = settings.aside + labels
        return cls(settings.id_feature_name, settings.embedding_feature_name, **same, tuning=tuning)

    @property
    def features(self) -> tuple[str, str]:
        """The names of the ID and of the embedding: those given, or else the defaults."""
        id = DEFAULT_ID if self.id_feature is None else self.id_feature
        return id, self.embedding_feature or DEFAULT_EMBEDDING


def as_built(settings: Settings, manifest: Mapping[str, Any]) -> Settings:
    """The settings for reading a graph's inputs again: a default gives way to the build's value."""
    built = {"metric": "cosine", **manifest.get("settings", {})}
    # The manifest stores these two defaults even if the user gave no name.
    defaults = {"id_feature_name": DEFAULT_ID, "embedding_feature_name": DEFAULT_EMBEDDING}
    taken = {
        name: built[name]
        for name in (*defaults, *_POLICIES, *LAYOUT, "metric")
        if getattr(settings, name) == getattr(Settings, name)
        and built.get(name) not in (None, defaults.get(name))
    }
    for name in RULES:
        if getattr(settings, name) is None and (rule := built.get(name)):
            taken[name] = rule if rule is True else tuple(rule)
    return replace(settings, **taken, sparse=manifest.get("sparse", False))
