"""TFRecord files of tf.train.Example, decoded by csrc/io."""

from collections.abc import Iterator
from typing import BinaryIO

from graphbuild.errors import InputError
from graphbuild.sources.formats import inflate
from graphbuild.sources.formats.detect import FOREIGN, first_match
from graphbuild.sources.records.batch import Batch, Batches, Span
from graphbuild.sources.records.examples import as_batch, new_decoder
from graphbuild.sources.records.faults import Fault
from graphbuild.sources.records.options import ReadOptions


def spans(name: str, stream: BinaryIO, span_bytes: int, options: ReadOptions) -> list[Span]:
    """One span for the whole file. An uncompressed local file is cut by `files.plain` instead."""
    return [Span(stream.seek(0, 2))]


def read(name: str, stream: BinaryIO, span: Span, options: ReadOptions) -> Batches:
    decoder = new_decoder(options)
    first, head, held = span.first, b"", None
    try:
        for chunk, progress in _chunks(stream, span, options.tuning.chunk_bytes):
            head = head or chunk[:512]
            for decoded in decoder.feed(chunk) if chunk else decoder.finish():
                batch = as_batch(first, decoded)
                first, batch.progress = first + len(batch), progress
                # With no sound header at the start, only a later record shows it is a TFRecord.
                if first == 1 and _is_foreign(batch, head):
                    held = batch
                    continue
                if held:
                    yield held
                    held = None
                yield batch
            if held and options.on_bad_record != "skip":
                break
    except inflate.DamagedStream as damage:
        if not held:
            yield Batch.of_fault(first, Fault.BAD_COMPRESSION, str(damage))
    if held:
        raise InputError(f"{name}: {_guess(head)}.")


def _chunks(stream: BinaryIO, span: Span, size: int) -> Iterator[tuple[bytes, float]]:
    """Yields the span's bytes, each chunk with the share read so far. An empty one comes last."""
    stream.seek(span.start)
    if span.stop is None:
        for chunk in filter(None, inflate.chunks(stream, size)):
            yield chunk, min(1.0, stream.tell() / max(1, span.size))
    else:
        rest = span.stop - span.start
        while rest and (chunk := stream.read(min(rest, size))):
            rest -= len(chunk)
            yield chunk, 1 - rest / span.size
        if rest:
            raise OSError("the file shrank while it was being read")
    yield b"", 1.0


def _is_foreign(batch: Batch, head: bytes) -> bool:
    """Whether the first record shows that the file is no TFRecord, rather than a truncated one."""
    if batch.faults[0] == Fault.CUT_SHORT and len(head) < inflate.HEAD_BYTES:
        return len(head) < 8 or any(head[4:8])
    return bool(batch.faults[0] == Fault.BAD_HEADER)


def _guess(head: bytes) -> str:
    if advice := first_match(FOREIGN, head):
        return f"it looks like {advice}"
    return (
        "it is of no format that graphbuild reads, or it is a TFRecord file whose start is "
        "corrupt. If it holds raw values, give --dtype and --dim; else copy it again, or leave it "
        "out with a narrower glob"
    )
