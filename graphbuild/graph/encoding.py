"""Turns batches of edges into the bytes of one Parquet file."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from graphbuild.edges import Edges
from graphbuild.storage.folder import Write

ROW_GROUP_EDGES = 1 << 20


class _Sink:
    closed = False

    def __init__(self, write: Write) -> None:
        self.write = write


class Encoder:
    def __init__(self, write: Write, dtype: np.dtype) -> None:
        node = pa.from_numpy_dtype(dtype)
        types = {"src": node, "dst": node, "weight": pa.float32()}
        self._schema = pa.schema([pa.field(*item, nullable=False) for item in types.items()])
        delta = "DELTA_BINARY_PACKED"
        self._sink = _Sink(write)
        self._writer = pq.ParquetWriter(
            self._sink,
            self._schema,
            use_dictionary=False,
            write_statistics=False,
            store_schema=False,
            column_encoding={"src": delta, "dst": delta, "weight": "BYTE_STREAM_SPLIT"},
            compression={"src": "none", "dst": "none", "weight": "zstd"},
            compression_level={"weight": 1},
        )

    def add(self, edges: Edges) -> None:
        arrays = [
            pa.Array.from_buffers(field.type, len(column), [None, pa.py_buffer(column)])
            for field, column in zip(self._schema, edges, strict=True)
        ]
        self._writer.write_batch(pa.record_batch(arrays, schema=self._schema), ROW_GROUP_EDGES)

    def finish(self) -> None:
        self._writer.close()
