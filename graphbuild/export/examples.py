"""Copies Examples to one scratch file and indexes them by ID, so that none stays in memory."""

from collections.abc import Sequence
from typing import IO, Any

from graphbuild import _export
from graphbuild.errors import InputError
from graphbuild.export.allowance import Allowance
from graphbuild.export.ids import GROWTH
from graphbuild.progress import Progress, log
from graphbuild.sources.inflate import chunks


def index_examples(
    labeled: Sequence[Any],
    unlabeled: Sequence[Any],
    id_feature: str,
    copy: IO[bytes],
    allowance: Allowance,
) -> _export.Examples:
    """The index reads from `copy`, which must stay open."""
    examples = _export.Examples(id_feature, copy.fileno())
    total = sum(file.size for file in (*labeled, *unlabeled))
    with Progress("Reading Examples", total, "bytes") as progress:
        for files, is_labeled in ((labeled, True), (unlabeled, False)):
            for file in files:
                first, block, read = examples.records, bytearray(), 0
                with file.open() as stream:
                    for chunk in chunks(stream):
                        block += chunk
                        used = examples.index(block, is_labeled)
                        if examples.problem:
                            record = examples.records - first
                            raise InputError(f"{file.name}, record {record}: {examples.problem}")
                        allowance.less(GROWTH * examples.nbytes, 3 * len(block))
                        copy.write(block[:used])
                        del block[:used]
                        progress.advance(stream.tell() - read)
                        read = stream.tell()
                if block:
                    raise InputError(
                        f"{file.name}, record {examples.records - first}: the file ends inside "
                        "this record. Copy it again."
                    )
    copy.flush()
    if examples.replaced:
        log.warning(
            f"{examples.replaced:,} Examples repeat an earlier ID. The last of each counts."
        )
    return examples
