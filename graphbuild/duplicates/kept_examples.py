"""Copies some records of TFRecord files, byte for byte."""

import gzip
import struct
from collections.abc import Generator, Iterable
from contextlib import closing, nullcontext
from typing import BinaryIO

import numpy as np

from graphbuild.errors import InputError
from graphbuild.native._io import crc32c
from graphbuild.sources.files.file import File, unreadable
from graphbuild.sources.formats.inflate import DamagedStream, chunks

_HEADER = struct.Struct("<QI")  # A record's length, and the masked checksum of that.
_FRAME_BYTES = _HEADER.size + 4


def write_examples(
    file: BinaryIO, wanted: Iterable[tuple[File, Iterable[np.ndarray]]], compresses: bool
) -> None:
    """`wanted` has each source with batches of its ascending records."""
    with gzip.GzipFile("", "wb", 6, file, mtime=0) if compresses else nullcontext(file) as out:
        for source, batches in wanted:
            with closing(_records(source)) as records:
                numbered = enumerate(records)
                for number in (number for batch in batches for number in batch.tolist()):
                    record = next((own for at, own in numbered if at == number), None)
                    if record is None:
                        raise InputError(
                            f"{source.name} is damaged before record {number}, so that cannot be "
                            "copied. Copy the file again, or leave it out."
                        )
                    out.write(record)


def _records(source: File) -> Generator[bytearray, None, None]:
    """Each with its frame. It ends at any damage, after which their numbers are in doubt."""
    block = bytearray()
    try:
        with source.open() as stream:
            for chunk in chunks(stream):
                block += chunk
                at = 0
                while at + _HEADER.size <= len(block):
                    size, stated = _HEADER.unpack_from(block, at)
                    crc = crc32c(bytes(block[at : at + 8]))
                    if ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF != stated:
                        return
                    if at + size + _FRAME_BYTES > len(block):
                        break
                    yield block[at : (at := at + size + _FRAME_BYTES)]
                del block[:at]
    except DamagedStream:
        return
    except OSError as error:
        raise unreadable(source.name, error) from None
