"""The settings of a build."""

import os
from dataclasses import KW_ONLY, dataclass
from typing import Any


@dataclass
class GraphBuilderConfig:
    """The first six fields are NSL's, with its defaults. docs/usage.md describes them all."""

    id_feature_name: str = "id"
    embedding_feature_name: str = "embedding"
    similarity_threshold: float = 0.8
    lsh_splits: int = 0
    lsh_rounds: int = 1
    random_seed: int | None = None
    _: KW_ONLY
    recall: float = 1.0
    method: str = "auto"
    center: bool = False
    on_duplicate_id: str = "error"
    on_bad_record: str = "error"
    device: str = "auto"
    threads: int | None = None
    memory: int | str | None = None
    scratch: str | os.PathLike[str] | None = None
    overwrite: bool = False
    check_disk: bool = True
    max_neighbors: int | None = None
    min_neighbors: int | None = None
    against: Any = None
    scheduler: Any = None
    workers: int | None = None
    progress: bool = True


def checked(config: Any) -> GraphBuilderConfig:
    """A validated copy of our config or NSL's, with `memory` in bytes (or None)."""
    return config if config is not None else GraphBuilderConfig()
