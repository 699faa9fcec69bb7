"""A tf.data.Dataset as a source."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from graphbuild.errors import InputError
from graphbuild.sources.records.batch import Batch, Batches, batch_rows, check_matrix
from graphbuild.sources.records.examples import as_batch, new_decoder
from graphbuild.sources.records.faults import Fault, missing
from graphbuild.sources.records.ids import Ids, from_python
from graphbuild.sources.records.one_pass import OnePass
from graphbuild.sources.records.options import ReadOptions

BATCH_ELEMENTS = 256  # Elements in a batch, if their size is unknown.
_FORMS = "Give serialized Examples, dicts of features, (id, embedding) pairs, or embeddings."


def is_dataset(candidate: Any) -> bool:
    """Whether this is a tf.data.Dataset. A caller who has one has already imported TensorFlow."""
    tf = sys.modules.get("tensorflow")
    return tf is not None and isinstance(candidate, tf.data.Dataset)


class Dataset(OnePass):
    def __init__(self, name: str, dataset: Any) -> None:
        import tensorflow as tf

        if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
            raise InputError(f"{name}: it never ends. Remove its repeat(), or add take().")
        super().__init__(name)
        self._dataset = dataset

    def _iterate(self, options: ReadOptions) -> Batches:
        import tensorflow as tf

        spec, first = self._dataset.element_spec, 0
        serialized = isinstance(spec, tf.TensorSpec) and spec.dtype == tf.string
        try:
            for batch in (self._parse if serialized else self._unpack)(options):
                batch.first, first = first, first + len(batch)
                yield batch
        except tf.errors.OpError as error:
            raise InputError(
                f"{self.name}: TensorFlow failed after {first:,} records: {error.message}"
            ) from error

    def _parse(self, options: ReadOptions) -> Iterator[Batch]:
        dataset, decoder = self._dataset, new_decoder(options)
        if dataset.element_spec.shape.rank == 0:
            dataset = dataset.batch(BATCH_ELEMENTS)
        for examples in dataset:
            strings = Ids.of_strings(np.asarray(examples.numpy(), object).ravel().tolist())
            for decoded in decoder.parse(strings.offsets, strings.data):
                yield as_batch(0, decoded)

    def _unpack(self, options: ReadOptions) -> Iterator[Batch]:
        import tensorflow as tf

        keys = self._keys(options)

        @tf.autograph.experimental.do_not_convert
        def pick(*parts: Any) -> tuple[Any, ...]:
            element = parts[0] if len(parts) == 1 else parts
            return tuple(_densify(element if key is None else _get(element, key)) for key in keys)

        dataset = self._dataset.map(pick)
        shape = dataset.element_spec[0].shape
        if shape.rank == 1 and all(spec.shape.rank is not None for spec in dataset.element_spec):
            count = (
                min(4096, batch_rows(options.tuning, shape[0], 8)) if shape[0] else BATCH_ELEMENTS
            )
            dataset = dataset.ragged_batch(count)
        for vectors, *ids in dataset:
            values, lengths = _rows(self.name, vectors)
            batch = Batch.of(0, None, values, lengths)
            if ids:
                batch.ids = self._ids(ids[0], len(batch))
            if len(batch):
                yield batch

    def _keys(self, options: ReadOptions) -> list[Any]:
        """The keys of the embedding and the ID in an element; [None] if it is a bare embedding."""
        import tensorflow as tf

        spec = self._dataset.element_spec
        names = list(spec) if isinstance(spec, Mapping) else getattr(spec, "_fields", None)
        keys: list[Any] = list(options.features[::-1])
        if isinstance(spec, tf.TypeSpec):
            return [None]
        if names is None:
            keys = [1, 0] if len(spec) == 2 else []
        else:
            for fault, key in zip((Fault.NO_EMBEDDING, Fault.NO_ID), keys, strict=True):
                if key not in names:
                    cause, remedy = missing(fault, "feature", map(str, names), options)
                    raise InputError(f"{self.name}: {cause}. {remedy}.")
        if not keys or not all(isinstance(_get(spec, key), tf.TypeSpec) for key in keys):
            raise InputError(f"{self.name}: its elements are {spec}. {_FORMS}")
        return keys

    def _ids(self, tensor: Any, count: int) -> Ids:
        ragged = hasattr(tensor, "flat_values")
        dense = tensor.flat_values if ragged else tensor
        ids = np.asarray(dense.numpy(), object if dense.dtype.name == "string" else None).ravel()
        if len(ids) != count or (ragged and (tensor.row_lengths().numpy() != 1).any()):
            raise InputError(f"{self.name}: an embedding has no ID, or several. {_FORMS}")
        try:
            return Ids.of_strings(ids.tolist()) if ids.dtype == object else from_python(ids)
        except ValueError as error:
            raise InputError(f"{self.name}: {error}. Give strings or integers.") from None


def _get(element: Any, key: Any) -> Any:
    named = isinstance(key, str) and not isinstance(element, Mapping)
    return getattr(element, key) if named else element[key]


def _densify(tensor: Any) -> Any:
    """Makes a sparse tensor dense. A batch becomes ragged, as padding would hide a short row."""
    import tensorflow as tf

    if not isinstance(tensor, tf.SparseTensor):
        return tensor
    if tensor.shape.rank == 2:
        return tf.RaggedTensor.from_sparse(tensor)
    return tf.sparse.to_dense(tensor)


def _rows(name: str, tensor: Any) -> tuple[np.ndarray, np.ndarray]:
    """The values and lengths of one vector or of a batch."""
    if hasattr(tensor, "flat_values") and tensor.shape.rank == 2:
        values = tensor.flat_values.numpy()
        check_matrix(name, (0,), values.dtype)
        return values, tensor.row_lengths().numpy()
    rows = np.asarray(tensor.numpy())
    rows = rows[None] if rows.ndim == 1 else rows
    check_matrix(name, rows.shape, rows.dtype)
    return rows, np.full(len(rows), rows.shape[-1])
