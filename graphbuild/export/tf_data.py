"""Reads packed neighbours for training in TensorFlow."""

import importlib
from collections.abc import Mapping
from typing import Any

from graphbuild.errors import GraphBuildError, InputError


def read_packed(
    files: Any,
    features: Mapping[str, Any],
    max_nbrs: int,
    *,
    batch_size: int = 128,
    shuffle: int = 0,
    seed: int | None = None,
) -> Any:
    """A `tf.data.Dataset` of batches `(sample, neighbors, weights)` from packed Examples.

    `features` maps names to `tf.io.FixedLenFeature`. `sample[name]` has the shape
    `(batch, *shape)`, `neighbors[name]` `(batch, max_nbrs, *shape)` and `weights`
    `(batch, max_nbrs)`. A missing neighbour has weight 0. What a neighbour lacks, such as a label,
    reads as the feature's default, or else as zeros. `shuffle` is a buffer size in Examples.
    """
    try:
        tf = importlib.import_module("tensorflow")
    except ImportError:
        message = "read_packed needs TensorFlow: pip install 'graphbuild[tensorflow]'."
        raise GraphBuildError(message) from None
    if max_nbrs < 1:
        raise InputError(f"max_nbrs is {max_nbrs}. It must be 1 or more.")
    # Without a default, this fails on a file that was never packed.
    spec = {"NL_num_nbrs": tf.io.FixedLenFeature([], tf.int64), **features}
    for name, feature in features.items():
        if not isinstance(feature, tf.io.FixedLenFeature):
            raise InputError(f"Feature {name!r} is not a tf.io.FixedLenFeature. Pad it first.")
        default = feature.default_value
        if default is None:
            default = tf.zeros(feature.shape, feature.dtype)
        for i in range(max_nbrs):
            spec[f"NL_nbr_{i}_{name}"] = feature._replace(default_value=default)
    for i in range(max_nbrs):
        spec[f"NL_nbr_{i}_weight"] = tf.io.FixedLenFeature([], tf.float32, 0.0)

    def parse(records: Any) -> tuple[dict[str, Any], dict[str, Any], Any]:
        parsed = tf.io.parse_example(records, spec)

        def stacked(name: str) -> Any:
            return tf.stack([parsed[f"NL_nbr_{i}_{name}"] for i in range(max_nbrs)], axis=1)

        sample = {name: parsed[name] for name in features}
        return sample, {name: stacked(name) for name in features}, stacked("weight")

    records = tf.data.TFRecordDataset(_paths(tf, files))
    if shuffle:
        records = records.shuffle(shuffle, seed)
    batches = records.batch(batch_size).map(parse, num_parallel_calls=tf.data.AUTOTUNE)
    return batches.prefetch(tf.data.AUTOTUNE)


def _paths(tf: Any, files: Any) -> list[str]:
    paths = []
    for name in map(str, files if isinstance(files, list | tuple) else [files]):
        if tf.io.gfile.isdir(name):
            found = tf.io.gfile.glob(f"{name}/*.tfrecord")
        else:
            found = [name] if tf.io.gfile.exists(name) else tf.io.gfile.glob(name)
        if not found:
            raise InputError(f"{name}: no such file. Give what pack_nbrs wrote.")
        paths += sorted(found)
    return paths
