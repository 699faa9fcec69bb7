"""The settings that decide how records are read."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    id_feature: str = "id"
    embedding_feature: str = "embedding"
    on_duplicate_id: str = "error"  # Or "first" or "last".
    on_bad_record: str = "error"  # Or "skip"; graphbuild.nsl uses "skip_missing_embedding".
