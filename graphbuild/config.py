"""The settings of a build."""

import os
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from graphbuild.tuning import Tuning

METHODS = ("auto", "exact", "lsh", "cells")
ON_DUPLICATE_ID = ("error", "first", "last")
ON_BAD_RECORD = ("error", "skip")
DTYPES = ("float32", "float16", "bfloat16", "float64", "int8", "uint8", "bits")
RULES = ("within", "across")
MOST_COLUMNS = 16  # A longer list of strings has labels, and not the names of columns.
ORDERS = ("text", "natural")
DELIMITERS = {",": ",", ";": ";", "|": "|", "tab": "\t", "space": " "}
# What NSL takes where a config says nothing.
DEFAULT_THRESHOLD, DEFAULT_ID, DEFAULT_EMBEDDING = 0.8, "id", "embedding"


@dataclass
class GraphBuilderConfig:
    """The settings of a build (docs/reference.md). The first six are NSL's; None is "not given"."""

    id_feature_name: str | None = None
    embedding_feature_name: str | None = None
    similarity_threshold: float | None = None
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
    k: int | None = None
    mutual: bool = False
    metric: str | None = None
    ids: Any = None
    dtype: str | None = None
    dim: int | None = None
    previous: Any = None
    order: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    within: Any = None
    across: Any = None


@dataclass
class Settings(GraphBuilderConfig):
    """A config that has been checked, with what only our own callers pass in."""

    _: KW_ONLY
    memory: int | None = None  # In bytes.
    tuning: Tuning = field(default_factory=Tuning)
    backend: Any = None  # Used in place of the one that `device` names.
    aside: tuple[str, ...] = ()  # Columns that have another role, and so are no dimensions.
    sparse: bool | None = None  # Whether sparse rows stay so, as in `ReadOptions`.
    keeps_records: bool = False  # Whether staging notes the record that each node came from.
    counts_rows: bool = False  # Whether a recall target also holds for the rows that have edges.

    @property
    def metric_name(self) -> str:
        return self.metric or "cosine"


def label_columns(rule: Any) -> tuple[str, ...]:
    """The columns that `within` or `across` names. None if it gives the labels themselves."""
    names = [rule] if isinstance(rule, str) else rule
    if not isinstance(names, list | tuple) or len(names) > MOST_COLUMNS:
        return ()
    are_names = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    return tuple(names) if are_names else ()


def stored_rule(rule: Any) -> list[str] | bool | None:
    """What a manifest keeps of `within` or `across`: its columns, or True for given labels."""
    return None if rule is None else list(label_columns(rule)) or True
