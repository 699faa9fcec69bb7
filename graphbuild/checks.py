"""The checks that a build's settings pass before any work starts."""

import math
import numbers
import os
import re
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, NoReturn

from graphbuild.config import (
    DEFAULT_EMBEDDING,
    DEFAULT_ID,
    DEFAULT_THRESHOLD,
    DELIMITERS,
    DTYPES,
    METHODS,
    ON_BAD_RECORD,
    ON_DUPLICATE_ID,
    ORDERS,
    RULES,
    GraphBuilderConfig,
    Settings,
    label_columns,
)
from graphbuild.errors import InputError
from graphbuild.metrics import METRICS
from graphbuild.units import parse_bytes
from graphbuild.urls import without_secrets

MAX_LSH_SPLITS = 1024
MAX_LSH_ROUNDS = 100_000
MAX_SEED = 2**32 - 1  # What NSL's RandomState takes.
MAX_THREADS = 4096
_FIELDS = tuple(field.name for field in fields(GraphBuilderConfig))
_NSL_FIELDS = _FIELDS[:6]
_FLAGS = {
    "id_feature_name": "--id-feature",
    "embedding_feature_name": "--embedding-feature",
    "similarity_threshold": "--threshold",
    "random_seed": "--seed",
    "previous": "--from",
}
_OTHER_NAMES = {"l2": "euclidean", "ip": "dot", "inner_product": "dot", "angular": "cosine"}


def checked(config: Any, indexes: Sequence[tuple[str, str]] = ()) -> Settings:
    """A validated copy of our config or NSL's, whose numbers are plain `int` and `float`.

    `indexes` has the name and the metric of each kept index among the inputs.
    """
    config = own_copy(config)
    _take_metric(config, indexes)
    for name in ("center", "overwrite", "check_disk", "progress", "mutual"):
        setattr(config, name, switch(name, getattr(config, name)))
    _check_input(config)
    _check_labels(config)
    _check_degrees(config)
    _check_threshold(config)
    _check_method(config)
    _check_resources(config)
    return config


def memory_bytes(memory: Any) -> int | None:
    """A budget given as bytes or as text such as "4GB". None stands for the default."""
    if memory is None:
        return None
    size = parse_bytes(memory) if isinstance(memory, str) else None
    if _is_number(memory) and 0 <= memory < math.inf:
        size = int(memory)
    if not size:
        _refuse("memory", memory, "a size such as 4GB, 512MB or 2GiB")
    bare = str(memory).strip()
    if size < 1_000_000 and bare[-1].isdigit():
        guess = bare + ("GB" if size < 256 else "MB")
        raise InputError(f"{_named('memory')} is {bare}, which means bytes. Did you mean {guess}?")
    return size


def suggestion(word: object, choices: Sequence[str]) -> str:
    """A sentence to append to a message, naming the choice that `word` may be a slip for."""
    from difflib import get_close_matches

    close = get_close_matches(str(word).lower(), choices, n=1)
    return f" Did you mean {close[0]}?" if close else ""


def own_copy(config: Any) -> Settings:
    if config is None or isinstance(config, Settings):
        return replace(config or Settings())
    if isinstance(config, GraphBuilderConfig):
        if type(config) is GraphBuilderConfig:
            for name in sorted(vars(config).keys() - set(_FIELDS)):
                raise InputError(f"The config has no setting {name}.{suggestion(name, _FIELDS)}")
        return Settings(**{name: getattr(config, name) for name in _FIELDS})
    if isinstance(config, type) or not all(hasattr(config, name) for name in _NSL_FIELDS):
        raise InputError(
            f"graph_builder_config is of type {type(config).__name__}. "
            "Pass a config such as GraphBuilderConfig(similarity_threshold=0.95)."
        )
    values = {name: getattr(config, name) for name in _NSL_FIELDS}
    if hasattr(config, "ListFields"):
        # In a protocol buffer an unset seed reads as 0, and a threshold of 0.8 as 0.80000001.
        if "random_seed" not in {field.name for field, _ in config.ListFields()}:
            values["random_seed"] = None
        values["similarity_threshold"] = _as_typed(values["similarity_threshold"])
    return Settings(**values)


def _as_typed(value: float) -> float:
    """The shortest decimal that rounds to `value`, if `value` is a widened float32."""
    import numpy as np

    return float(str(np.float32(value))) if float(np.float32(value)) == value else value


def _check_input(config: GraphBuilderConfig) -> None:
    for name in ("id_feature_name", "embedding_feature_name"):
        value = getattr(config, name)
        if value is not None and (not isinstance(value, str) or not value):
            _refuse(name, value, "the name of a feature or column")
        setattr(config, name, value and str(value))
    both = config.id_feature_name or DEFAULT_ID
    if both == (config.embedding_feature_name or DEFAULT_EMBEDDING):
        raise InputError(
            f"{_named('id_feature_name')} and {_named('embedding_feature_name')} are both "
            f"{both!r}. They name two different features."
        )
    _choice("on_duplicate_id", config.on_duplicate_id, ON_DUPLICATE_ID)
    if config.on_bad_record != "skip_missing_embedding":  # NSL's rule, for graphbuild.nsl alone.
        _choice("on_bad_record", config.on_bad_record, ON_BAD_RECORD)
    if isinstance(config.against, list | tuple) and not config.against:
        raise InputError(f"{_named('against')} is empty. Name the second set, or leave it out.")
    earlier = config.previous
    if not (
        earlier is None or hasattr(earlier, "manifest") or isinstance(earlier, str | os.PathLike)
    ):
        _refuse("previous", earlier, "a graph, or its folder or URL")
    if config.ids is not None:
        paths = config.ids if isinstance(config.ids, list | tuple) else [config.ids]
        if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
            _refuse("ids", config.ids, "one or more files", " In memory, give a pair (ids, array).")
    if config.dtype is not None:  # It may be NumPy's or PyTorch's object.
        config.dtype = getattr(config.dtype, "__name__", str(config.dtype).removeprefix("torch."))
        _choice("dtype", config.dtype, DTYPES)
    if config.dim is not None:
        config.dim = _integer("dim", config.dim, 1)
    if config.header is not None:
        config.header = switch("header", config.header)
    if config.delimiter in ("\t", "\\t", " "):
        config.delimiter = "space" if config.delimiter == " " else "tab"
    for name, choices in {"order": ORDERS, "delimiter": DELIMITERS, "decimal": ".,"}.items():
        if (value := getattr(config, name)) is not None:
            _choice(name, value, list(choices))


def _check_labels(config: Settings) -> None:
    for name in RULES:
        rule = getattr(config, name)
        if columns := label_columns(rule):
            setattr(config, name, columns)
        is_values = hasattr(rule, "__len__") and not isinstance(rule, bytes | dict | set)
        if "" in columns or not (rule is None or rule is True or is_values):
            _refuse(name, rule, "a column's name, a list of names, or a label for each row")
    within, across = (set(map(str.lower, label_columns(getattr(config, own)))) for own in RULES)
    if across and across <= within:
        raise InputError(
            f"{_named('within')} and {_named('across')} both name {min(across)!r}, which allows no "
            "pair. Give different columns."
        )


def _take_metric(config: Settings, indexes: Sequence[tuple[str, str]]) -> None:
    if config.metric is not None:
        _choice("metric", config.metric, list(METRICS))
    asked = config.metric
    for name, metric in indexes:
        if (asked := asked or metric) != metric:
            raise InputError(
                f"The metric of {name} is {metric}, and not {asked}. Leave out {_named('metric')}, "
                f"or make a new index of its rows for {asked}."
            )
    if asked != "cosine":  # Under the default, a file that states another metric is refused.
        config.metric = asked


def _check_threshold(config: Settings) -> None:
    metric, threshold = config.metric_name, config.similarity_threshold
    if threshold is None:
        if config.k:
            return
        choices = f"Give {_named('similarity_threshold')} or {_named('k')}."
        if config.max_neighbors:
            raise InputError(f"max_neighbors only caps the edges of a threshold. {choices}")
        if metric != "cosine":
            raise InputError(
                f"{_named('metric')} is {metric}, which has no default threshold. {choices}"
            )
        threshold = DEFAULT_THRESHOLD
    lowest, highest = METRICS[metric]
    if not (_is_number(threshold) and lowest <= threshold <= highest and abs(threshold) < math.inf):
        wanted, hint = f"a {metric}, from {lowest:g} to {highest:g}", _percent(threshold)
        if highest == math.inf:
            wanted, hint = "a finite " + ("number" if lowest else "distance of 0 or more"), ""
        _refuse("similarity_threshold", threshold, wanted, hint)
    config.similarity_threshold = float(threshold) + 0.0  # Turns -0.0 into 0.0.


def _check_degrees(config: Settings) -> None:
    k, mutual = _named("k"), _named("mutual")
    if config.k is not None:
        config.k = _integer("k", config.k, 1)
        for rule in ("max_neighbors", "min_neighbors"):
            if getattr(config, rule):
                raise InputError(
                    f"{k} makes directed lists, and {_named(rule)} shapes an undirected graph. "
                    "Give one of the two."
                )
    if config.mutual and not config.k:
        raise InputError(f"{mutual} keeps the pairs that are on both ends' lists, so it needs {k}.")
    if config.max_neighbors is not None:
        config.max_neighbors = _integer("max_neighbors", config.max_neighbors, 1)
    if config.min_neighbors is not None:
        config.min_neighbors = _integer("min_neighbors", config.min_neighbors, 0) or None
    if config.max_neighbors and (config.min_neighbors or 0) > config.max_neighbors:
        raise InputError(
            f"{_named('min_neighbors')} is {config.min_neighbors}, which is more than "
            f"{_named('max_neighbors')}, {config.max_neighbors}. Lower one or raise the other."
        )


def _check_method(config: GraphBuilderConfig) -> None:
    if not _is_number(config.recall) or not 0 < config.recall <= 1:
        _refuse("recall", config.recall, "a share above 0, up to 1", _percent(config.recall))
    config.recall = float(config.recall)
    _choice("method", config.method, METHODS)
    config.lsh_splits = _integer("lsh_splits", config.lsh_splits, 0, MAX_LSH_SPLITS)
    if config.lsh_splits:
        config.lsh_rounds = _integer("lsh_rounds", config.lsh_rounds, 1, MAX_LSH_ROUNDS)
    else:
        config.lsh_rounds = 1  # Without splits NSL never looks at the rounds.
    if config.random_seed is not None:
        config.random_seed = _integer("random_seed", config.random_seed, 0, MAX_SEED)

    splits, recall, method = map(_named, ("lsh_splits", "recall", "method"))
    if config.lsh_splits and config.recall < 1:
        raise InputError(
            f"{splits} sets LSH by hand, and {recall} asks the planner to set it. "
            "Give one of the two."
        )
    if config.lsh_splits and config.method not in ("auto", "lsh"):
        raise InputError(
            f"{splits} always means LSH, but {method} is {config.method}. Give one of the two."
        )
    if config.method == "lsh" and not config.lsh_splits and config.recall == 1:
        raise InputError(
            f"{method} is lsh, which cannot promise every edge. Give {recall} below 1, "
            f"such as 0.99, or {splits} with {_named('lsh_rounds')}."
        )


def _check_resources(config: GraphBuilderConfig) -> None:
    device = config.device
    if type(device).__module__ == "torch":
        device = str(device)
    if not isinstance(device, str) or not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,4})?", device):
        hint = suggestion(str(device).lower().replace("gpu", "cuda"), ("auto", "cpu", "cuda"))
        _refuse("device", device, "auto, cpu, cuda or cuda:N", hint)
    config.device = str(device)
    if config.threads is not None:
        config.threads = _integer("threads", config.threads, 1, MAX_THREADS)
    config.memory = memory_bytes(config.memory)
    scratch = config.scratch
    if scratch is not None and (not isinstance(scratch, str | os.PathLike) or scratch == ""):
        _refuse("scratch", scratch, "the path of a folder")

    scheduler = config.scheduler
    if isinstance(scheduler, str):
        known = scheduler == "local" or ":" in scheduler
    else:
        known = scheduler is None or hasattr(scheduler, "submit")
    if not known:
        wanted = "local, an address such as tcp://HOST:8786, or a Dask Client"
        _refuse("scheduler", scheduler, wanted, suggestion(scheduler, ("local",)))
    if config.workers is not None:
        config.workers = _integer("workers", config.workers, 1)
        if scheduler is None:
            raise InputError(
                f"{_named('workers')} counts Dask workers, so it needs {_named('scheduler')}, "
                f"such as local. To use more cores in one process, set {_named('threads')}."
            )


def _named(name: str) -> str:
    """A setting as both Python and the command line spell it."""
    if name in ("check_disk", "progress"):
        return name
    return f"{name} ({_FLAGS.get(name, '--' + name.replace('_', '-'))})"


def _refuse(name: str, value: object, wanted: str, hint: str = "") -> NoReturn:
    shown = f"{value:.12g}" if isinstance(value, float) else str(value)
    shown = shown if _is_number(value) else repr(value)
    raise InputError(
        f"{_named(name)} is {without_secrets(shown)[:80]}, but it must be {wanted}.{hint}"
    )


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _percent(value: Any) -> str:
    return f" Did you mean {value / 100:.6g}?" if _is_number(value) and 2 <= value <= 100 else ""


def _integer(name: str, value: Any, low: int, high: int | None = None) -> int:
    if not (_is_number(value) and low <= value <= (high or 2**62) and value == int(value)):
        span = f"of {low} or more" if high is None else f"from {low} to {high:,}"
        _refuse(name, value, f"a whole number {span}")
    return int(value)


def _choice(name: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        listed = f"{', '.join(choices[:-1])} or {choices[-1]}"
        meant = _OTHER_NAMES.get(str(value).lower(), value)
        _refuse(name, value, listed, suggestion(meant, choices))


def switch(name: str, value: Any) -> bool:
    # The text "false" is truthy, and as `overwrite` it would cost someone a graph.
    if getattr(value, "ndim", 0) or value not in (True, False):
        _refuse(name, value, "True or False")
    return bool(value)
