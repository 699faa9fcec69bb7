"""Writes the rows that `dedup` keeps, with all their columns."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from graphbuild.duplicates.kept_examples import write_examples
from graphbuild.duplicates.kept_tables import write_tables
from graphbuild.errors import InputError
from graphbuild.execute.budget import release_memory
from graphbuild.export.output import ExportOutput
from graphbuild.progress import Progress
from graphbuild.sources.files.changes import unchanged
from graphbuild.sources.files.shards import in_order
from graphbuild.sources.records.one_pass import OnePass
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.values import format_of
from graphbuild.staging.final_ids import id_files
from graphbuild.vectors.table import Table

NOT_PARQUET = (".csv", ".tsv", ".txt", ".json", ".jsonl")
_INSTEAD = "Leave out --kept, and select the rows by the result's column `keep`."


class KeptRows:
    def __init__(self, inputs: Sequence[Any], options: ReadOptions, out: ExportOutput) -> None:
        """Refuses inputs that have nothing to write, before they are searched."""
        (self._sources,), _ = id_files([in_order(inputs, options)], options)
        self._options, self.out = options, out
        kinds = {_is_examples(own, options): own.name for own in self._sources if _has_bytes(own)}
        if len(kinds) > 1:
            raise InputError(
                f"{kinds[True]} holds TFRecords and {kinds[False]} a table, and one file cannot "
                f"keep both. {_INSTEAD}"
            )
        self._are_examples, name = True in kinds, out.name.lower()
        others = (".parquet",) if self._are_examples else (".tfrecord", ".tfrecords", ".gz")
        if name.endswith(NOT_PARQUET + others):
            suffix = "tfrecord" if self._are_examples else "parquet"
            raise InputError(f"{out.name}: these rows need a name such as kept.{suffix}.")

    def write(self, records: Table | None, result: ExportOutput) -> None:
        """`records` is that of `Vectors`, and `result` has the draft of dedup's table."""
        assert records
        release_memory()
        with Progress("Copying kept rows", records.count, "rows") as progress:
            runs = groupby(_kept_records(records, result, progress), itemgetter(0))
            wanted = ((self._sources[number], map(itemgetter(1), own)) for number, own in runs)
            with unchanged(self._sources), self.out.create() as file:
                if self._are_examples:
                    write_examples(file, wanted, self.out.name.lower().endswith(".gz"))
                else:
                    write_tables(file, wanted, self._sources, self._options, self.out.scratch)


def _has_bytes(source: Any) -> bool:
    return getattr(source, "size", 1) > 0


def _is_examples(source: Any, options: ReadOptions) -> bool:
    if isinstance(source, OnePass):
        raise InputError(f"{source.name} can be read only once. {_INSTEAD}")
    if hasattr(source, "heading") and source.heading(options) is not None:
        return False
    if format_of(source, options) != "tfrecord":
        raise InputError(
            f"{source.name} holds only vectors, and has no columns to keep. {_INSTEAD}"
        )
    return True


def _kept_records(
    records: Table, result: ExportOutput, progress: Progress
) -> Iterator[tuple[int, np.ndarray]]:
    """Yields a source's number and some of its records to keep, all in ascending order."""
    start = 0
    with pq.ParquetFile(result.draft) as file:
        for batch in file.iter_batches(columns=["keep"], use_threads=False):
            keep = batch.column(0).to_numpy(zero_copy_only=False)
            sources, own = records.read(start, start := start + len(keep))[keep].T
            heads = np.flatnonzero(np.diff(sources, prepend=-1))
            yield from zip(sources[heads].tolist(), np.split(own, heads[1:]), strict=False)
            progress.advance(len(keep))
