"""One set of records in each input format."""

import gzip
import struct
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphbuild.native._io import crc32c
from tests.sources import make_cases as wire
from tests.sources.staging import write

SPARK = pa.struct(
    [
        ("type", pa.int8()),
        ("size", pa.int32()),
        ("indices", pa.list_(pa.int32())),
        ("values", pa.list_(pa.float64())),
    ]
)


def examples(ids, rows):
    def name(given):
        if isinstance(given, int):
            return wire.ints([given])
        return wire.blob(given.encode() if isinstance(given, str) else given)

    return [
        wire.example(id=name(given), embedding=wire.floats(row))
        for given, row in zip(ids, rows, strict=True)
    ]


def frame(records):
    """As `wire.frame`, with the product's quick checksum, which test_tfrecord.py checks."""

    def sealed(data):
        crc = crc32c(data)
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    return b"".join(sealed(struct.pack("<Q", len(record))) + sealed(record) for record in records)


def tfrecord(path, ids, rows, pack=bytes):
    return write(path, pack(frame(examples(ids, rows))))


def parquet(path, ids, column, **options):
    pq.write_table(pa.table({"id": ids, "embedding": column}), path, **options)
    return path


def lists(kind):
    def save(path, ids, rows):
        column = pa.array([[float(x) for x in row] for row in rows], kind(len(rows[0])))
        return parquet(path, ids, column, row_group_size=7)

    return save


def spark(path, ids, rows):
    """Dense and sparse vectors in turn."""

    def vector(index, row):
        if index % 2:
            return {"type": 1, "values": [float(x) for x in row]}
        at = np.flatnonzero(row).tolist()
        return {"type": 0, "size": len(row), "indices": at, "values": [float(row[i]) for i in at]}

    return parquet(path, ids, pa.array([vector(*pair) for pair in enumerate(rows)], SPARK))


def npy(order):
    def save(path, ids, rows):
        with open(path, "wb") as file:
            np.save(file, np.array(rows, np.float32, order=order))
        return path

    return save


def serialized_dataset(path, ids, rows):
    tf = pytest.importorskip("tensorflow")
    return tf.data.Dataset.from_tensor_slices(examples(ids, rows))


def dict_dataset(path, ids, rows):
    tf = pytest.importorskip("tensorflow")
    values = np.concatenate([np.asarray(row, np.float32) for row in rows])
    vectors = tf.RaggedTensor.from_row_lengths(values, [len(row) for row in rows])
    names = tf.constant(ids, tf.int64 if isinstance(ids[0], int) else tf.string)
    return tf.data.Dataset.from_tensor_slices({"id": names, "embedding": vectors})


RAGGED = {
    "tfrecord": tfrecord,
    "gzip": lambda *given: tfrecord(*given, gzip.compress),
    "zlib": lambda *given: tfrecord(*given, zlib.compress),
    "parquet-list": lists(lambda dim: pa.list_(pa.float32())),
    "parquet-large-list": lists(lambda dim: pa.large_list(pa.float64())),
    "parquet-spark": spark,
    "dataset-serialized": serialized_dataset,
    "dataset-dict": dict_dataset,
}
NAMED = RAGGED | {
    "parquet-fixed": lists(lambda dim: pa.list_(pa.float32(), dim)),
    "pair": lambda path, ids, rows: (ids, np.array(rows, np.float32)),
}
EVERY = NAMED | {
    "npy": npy("C"),
    "npy-fortran": npy("F"),
    "array": lambda path, ids, rows: np.array(rows, np.float32),
}
