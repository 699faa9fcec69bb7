"""Reads an edge list in NSL's TSV form, as programs write it and as people save it."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, TypeVar

from graphbuild.errors import InputError
from graphbuild.progress import Progress, log
from graphbuild.sources.files.changes import as_listed, unchanged
from graphbuild.storage import open_read, redact

Parsed = TypeVar("Parsed")
CHUNK_CHARACTERS = 1 << 20

# R quotes every ID, and a spreadsheet those that hold a quote. NSL quotes none.
_QUOTED = re.compile(r'(?<![^\t\n])"((?:[^"\t\n]|"")*)"(?![^\t\n])')
_ESCAPED = re.compile(r'(?<![^\t\n])"([^"\t\n]*(?:""[^"\t\n]*)+)"(?![^\t\n])')
_FORM = "Every line after the header must be source<TAB>target<TAB>weight."
_SUFFIX = r"(?:[ _-]?(?:id|node))?"
_SOURCE = rf"(?:src|source|from|head|(?:id|node)[ _-]?[1a]){_SUFFIX}"
_TARGET = rf"(?:dst|dest|destination|tgt|target|to|tail|neighbou?r|(?:id|node)[ _-]?[2b]){_SUFFIX}"
_WEIGHT = r"(?:edge[ _-]?)?(?:w|wt|weight|score|sim|similarity|cos|cosine(?:[ _-]?similarity)?)"
# Only column names that cannot be a damaged edge, or the ends in the other order, make a header.
_HEADER = re.compile(
    rf"""(?P<blank>\s*)\#?\ *
    (?: {_SOURCE}\ *\t\ *{_TARGET}\ *(?:\t[^\d\n]*)?
      | (?!{_TARGET}\ *\t) [^\t\n]+\t[^\t\n]+\t\ *{_WEIGHT}\ *(?:\t[^\n]*)? )$""",
    re.IGNORECASE | re.VERBOSE | re.MULTILINE,
)


def read_chunks(
    path: Any, parse: Callable[[bytes], tuple[int, Parsed]], characters: int = CHUNK_CHARACTERS
) -> Iterator[Parsed]:
    """Calls `parse` with whole lines, about `characters` at a time, and yields its results.

    `parse` also returns the offset of the first bad line, or the chunk's length if there is none.
    """
    name, line, quoted = redact(str(path)), 1, _ESCAPED
    try:
        with (
            unchanged([as_listed(path)]),
            open_read(path) as raw,
            Progress("Reading edges", None, "bytes") as progress,
        ):
            for number, text in enumerate(_chunks(raw, characters)):
                if number == 0:
                    text = _without_header(text, name)
                    quoted = _QUOTED if re.match(r'\s*"[^\t]*"\t"[^\t]*"', text) else _ESCAPED
                if '"' in text:
                    text = quoted.sub(lambda field: field[1].replace('""', '"'), text)
                bad, result = parse(chunk := text.encode())
                if bad < len(chunk):
                    where, edge = _line_at(chunk, bad, line)
                    raise InputError(f"{name}, line {where}: {_cause(edge)}")
                line += chunk.count(b"\n")
                progress.advance(len(chunk))
                yield result
    except UnicodeEncodeError as error:
        line += error.object.count("\n", 0, error.start)
        raise InputError(f"{name}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None
    except UnicodeDecodeError:
        cause = "not a text file, or broken UTF-16 text. Save the file as UTF-8"
        raise InputError(f"{name}, at or after line {line}: {cause}.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{name}: damaged gzip data ({error}). Copy the file again.") from None


def _line_at(chunk: bytes, offset: int, first: int) -> tuple[int, str]:
    return first + chunk.count(b"\n", 0, offset), chunk[offset:].partition(b"\n")[0].decode()


def _chunks(raw: IO[bytes], characters: int) -> Iterator[str]:
    stream = io.BufferedReader(raw)  # type: ignore[type-var]
    if stream.peek(2).startswith(b"\x1f\x8b"):
        stream = io.BufferedReader(gzip.GzipFile(fileobj=stream))  # type: ignore[assignment]
    encoding = json.detect_encoding(stream.peek(4)[:4])  # UTF-8, -16 or -32, in either byte order.
    # Bytes that are not UTF-8 pass as surrogates and fail on encoding, where their line is known.
    text = io.TextIOWrapper(stream, encoding, "surrogateescape")
    while chunk := text.read(characters):
        yield chunk + text.readline()


def _without_header(text: str, name: str) -> str:
    first = text.lstrip()[:1000].partition("\n")[0]
    header = _HEADER.match(text[:2000].replace('"', " "))
    if header:
        log.info(f"{name}: skipped the header {first!r}.")
        return header["blank"] + text[header.end() :]
    if "\0" in first:
        raise InputError(f"{name}, line 1: not a text file. Give a TSV file in UTF-8.")
    return text


def _cause(line: str) -> str:
    fields = line.split("\t")
    if len(fields) == 1:
        return f"no tab in {line[:80]!r}. {_FORM}"
    if not all(fields[:2]) or not fields[2].strip():
        return f"{line[:80]!r} has an empty field. {_FORM}"
    if re.fullmatch(r" *[-+]?\d*,\d+ *", fields[2]):
        return f"the weight {fields[2]!r} has a decimal comma. Write it with a point."
    if fields[2].startswith('"'):
        return f"the weight {fields[2][:80]!r} is in quotes. Save the file without quoting."
    return f"the weight {fields[2][:80]!r} is not a number. {_FORM}"
