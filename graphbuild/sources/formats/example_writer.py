"""Writes embeddings as a TFRecord file of tf.train.Example, without TensorFlow."""

import os
from typing import Any

import numpy as np

from graphbuild.native import _io
from graphbuild.sources.records.ids import Kind, from_python


def write_examples(
    path: str | os.PathLike[str],
    ids: Any,
    vectors: np.ndarray,
    id_feature: str = "id",
    embedding_feature: str = "embedding",
) -> None:
    """`ids` holds str, bytes or integers. A FloatList is float32, so `vectors` is rounded to it."""
    if len(ids) != len(vectors):
        raise ValueError(f"{len(ids)} IDs for {len(vectors)} vectors")
    step = max(1, (1 << 20) // max(1, np.size(vectors[:1])))
    with open(path, "wb") as file:
        for start in range(0, len(ids), step):
            names = from_python(ids[start : start + step])
            rows = np.ascontiguousarray(vectors[start : start + step], np.float32)
            if names.nulls is not None:
                raise ValueError("an ID is null")
            integers = names.kind == Kind.INTEGER
            records = _io.encode_examples(
                names.offsets, names.data, integers, rows, id_feature, embedding_feature
            )
            file.write(records.data)
