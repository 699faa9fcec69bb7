"""Copies Examples to one scratch file and indexes them by ID, so that none stays in memory."""

from collections.abc import Iterator, Sequence
from typing import IO

from graphbuild.errors import InputError
from graphbuild.execute.budget import Budget
from graphbuild.native import _export
from graphbuild.progress import Progress, log
from graphbuild.sources.files.file import File, unreadable
from graphbuild.sources.formats.inflate import DamagedStream, chunks


def held_bytes(examples: _export.Examples) -> int:
    """The index, and what packing keeps for each Example and each labelled one."""
    return examples.nbytes + 12 * len(examples.names) + 32 * examples.seeds


def index_examples(
    labeled: Sequence[File],
    unlabeled: Sequence[File],
    id_feature: str,
    copy: IO[bytes],
    budget: Budget,
    beside: int,
    last_counts: bool,
) -> _export.Examples:
    """Writes the Examples to `copy`, and returns the index that reads them from there.

    It refuses as soon as the index leaves less than `beside` bytes of the budget. An ID that
    occurs twice is refused too, unless the `last_counts`.
    """
    examples = _export.Examples(id_feature, copy.fileno())
    total = sum(file.size for file in (*labeled, *unlabeled))

    def add(file: File, is_labeled: bool) -> str | None:
        """Returns what is wrong with the record at which it stopped, if it did."""
        block = bytearray()
        try:
            for chunk in _contents(file, progress):
                block += chunk
                used = examples.index(block, is_labeled)
                if examples.problem:
                    return examples.problem
                held, fixed = held_bytes(examples), beside + 3 * len(block)
                # The advice is for all the files, if the rest are like those read so far.
                whole = int(1.25 * held * total / max(1, progress.done))
                budget.expecting(whole + fixed).take(held + fixed)
                copy.write(block[:used])
                del block[:used]
        except DamagedStream as error:
            return f"the compressed data is {error}. Copy the file again."
        return "the file ends inside this record. Copy it again." if block else None

    with Progress("Reading Examples", total, "bytes") as progress:
        for number, file in enumerate((*labeled, *unlabeled)):
            first = examples.records
            if problem := add(file, is_labeled=number < len(labeled)):
                raise InputError(f"{file.name}, record {examples.records - first}: {problem}")
            if examples.replaced and not last_counts:
                raise InputError(
                    f"{file.name}: an Example repeats an earlier ID. Give each its own, or keep "
                    "the last with --on-duplicate-id last."
                )
    copy.flush()
    if examples.replaced:
        log.warning(
            f"{examples.replaced:,} Examples repeat an earlier ID. The last of each counts."
        )
    return examples


def _contents(file: File, progress: Progress) -> Iterator[bytes]:
    try:
        with file.open() as stream:
            read = 0
            for chunk in chunks(stream):
                progress.advance(stream.tell() - read)
                read = stream.tell()
                yield chunk
    except OSError as error:
        raise unreadable(file.name, error) from None
