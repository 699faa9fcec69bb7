"""What can be wrong with a record, and the messages that say so."""

from collections.abc import Callable, Iterable
from enum import IntEnum

from graphbuild.errors import raise_if_exhausted
from graphbuild.native._io import MAX_DIMENSION, MAX_ID_BYTES, MAX_NESTING, MAX_RECORD_BYTES
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.quotes import listed, quote


class Fault(IntEnum):
    """Up to CUT_SHORT, the numbers are those of csrc/io/decoder.hpp. A sound record has 0."""

    NO_EMBEDDING = 1
    NO_ID = 2
    NOT_ONE_ID = 3
    FLOAT_ID = 4
    RAW_BYTES = 5
    MATRIX = 6
    TOO_MANY_VALUES = 7
    NOT_AN_EXAMPLE = 8
    BAD_CHECKSUM = 9
    BAD_HEADER = 10
    RECORD_TOO_LARGE = 11
    CUT_SHORT = 12
    BAD_COMPRESSION = 13
    BAD_PAGE = 14
    NULL_EMBEDDING = 15
    NULL_ID = 16
    NULL_VALUE = 17
    BAD_SPARSE = 18
    EMPTY = 19
    LONG_ID = 20
    OTHER_ID_KIND = 21
    OTHER_DIMENSION = 22
    NOT_FINITE = 23
    BAD_TEXT = 24
    NOT_A_NUMBER = 25
    FEWER_ROWS = 26
    NOT_BITS = 27
    NOT_DIM = 28
    SEVERAL = 29


# Damage that may hide any number of records, and what skipping it loses.
LOSSES = {
    Fault.BAD_HEADER: "The bytes from there to the next sound record, if any, were not read.",
    Fault.CUT_SHORT: "Whatever the file held from there on is lost.",
    Fault.BAD_COMPRESSION: "The rest of the file was not read.",
    Fault.BAD_PAGE: "The rest of that row group was not read.",
    Fault.FEWER_ROWS: "The rest is missing.",
}

# These follow a file's last record, and so take no row number.
ENDINGS = (Fault.CUT_SHORT, Fault.BAD_COMPRESSION, Fault.FEWER_ROWS)

_COPY, _WRITE = "Copy or write the file again", "Correct the program that wrote it"
_WORDING = {
    Fault.NOT_ONE_ID: ("feature {id} has {detail} values, and an ID is one", _WRITE),
    Fault.FLOAT_ID: ("feature {id} holds floats", "Store IDs as bytes or int64"),
    Fault.RAW_BYTES: (
        "the embedding is raw bytes {raw}",
        "Give their type with --dtype, such as --dtype float32",
    ),
    Fault.MATRIX: ("feature {embedding} holds a matrix, not a vector", "Pool or flatten it"),
    Fault.TOO_MANY_VALUES: (
        f"the embedding has {{detail}} values, and the limit is {MAX_DIMENSION:,}",
        "Reduce the dimension",
    ),
    Fault.NOT_AN_EXAMPLE: (
        f"it is not a tf.train.Example (malformed, or nested over {MAX_NESTING} deep)",
        _WRITE,
    ),
    Fault.BAD_CHECKSUM: ("the data is corrupt (its CRC does not match)", _COPY),
    Fault.BAD_HEADER: ("the record's header is corrupt (its CRC does not match)", _COPY),
    Fault.RECORD_TOO_LARGE: (
        f"its length is {{detail}} bytes, and the limit is {MAX_RECORD_BYTES >> 20} MiB",
        "Write the embeddings without the large features",
    ),
    Fault.CUT_SHORT: ("the file is truncated: it ends inside this record", _COPY),
    Fault.BAD_COMPRESSION: ("the compressed data is {detail}", _COPY),
    Fault.BAD_PAGE: ("the Parquet data is corrupt ({detail})", _COPY),
    Fault.NULL_EMBEDDING: ("the embedding is null", _WRITE),
    Fault.NULL_ID: ("the ID is null", _WRITE),
    Fault.NULL_VALUE: ("the embedding holds a null", _WRITE),
    Fault.BAD_SPARSE: ("the sparse vector's indices do not fit its size and values", _WRITE),
    Fault.EMPTY: ("the embedding is empty", _WRITE),
    Fault.LONG_ID: (f"the ID is longer than the limit of {MAX_ID_BYTES:,} bytes", _WRITE),
    Fault.OTHER_ID_KIND: ("the ID is {detail}", "Use one kind of ID"),
    Fault.OTHER_DIMENSION: ("the embedding has {detail}", "Use one dimension"),
    Fault.NOT_FINITE: ("the embedding holds NaN or an infinity, so it has no cosine", _WRITE),
    Fault.BAD_TEXT: ("it cannot be parsed: {detail}", "Correct that line"),
    Fault.NOT_A_NUMBER: (
        "the embedding holds {detail}, which is not a number",
        "Write every value out, as str(vector.tolist()) does",
    ),
    Fault.FEWER_ROWS: (
        "the file ends here, and its first line says that it has {detail} rows",
        "Copy it again, or correct that line",
    ),
    Fault.NOT_BITS: (
        "the embedding holds a value that is no byte, so it is not packed bits",
        "Leave --dtype bits out",
    ),
    Fault.SEVERAL: (
        "it holds a list of several embeddings, and a record is one row",
        "Write a record for each",
    ),
    Fault.NOT_DIM: ("the embedding has {detail}", "Check --dim and --dtype"),
}


def tolerated(options: ReadOptions) -> list[Fault]:
    """The faults that drop a record; the others stop the build."""
    as_nsl = [Fault.NO_EMBEDDING, Fault.NULL_EMBEDDING, Fault.NO_ID]
    policies = {"error": [], "skip": list(Fault), "skip_missing_embedding": as_nsl}
    return policies[options.on_bad_record]


def missing(
    fault: Fault,
    noun: str,
    present: Iterable[str],
    options: ReadOptions,
    fits: Callable[[str], bool] = lambda name: True,
) -> tuple[str, str]:
    """The cause and remedy for an embedding or ID that is not among the features or columns."""
    import difflib
    import shlex

    other, wanted = options.features
    flag, hints = "--embedding-feature", ("emb", "vec", "feat")
    if fault == Fault.NO_ID:
        wanted, other, flag, hints = other, wanted, "--id-feature", ("id", "key", "name")
    names = list(dict.fromkeys(present))
    cause = f"no {noun} {quote(wanted)}; it has {listed(names)}"
    others = [name for name in names if name != other and name.isprintable() and fits(name)]
    likely = difflib.get_close_matches(wanted, others, 1)
    likely += [name for hint in hints for name in others if hint in name.lower()] + others
    return cause, f"Try {flag} {shlex.quote(likely[0])}" if likely else "Check the inputs"


def describe(fault: Fault, details: list[str], options: ReadOptions) -> tuple[str, str]:
    """The cause and the remedy of a fault, for a message. Neither ends in a full stop."""
    if fault in (Fault.NO_EMBEDDING, Fault.NO_ID):
        return missing(fault, "feature", details, options)
    cause, remedy = _WORDING[fault]
    names = dict(zip(("id", "embedding"), map(quote, options.features), strict=True))
    raw = (
        f"that are no whole number of {options.dtype}"
        if options.dtype
        else "of no stated numeric type"
    )
    return cause.format(detail=", ".join(details), raw=raw, **names), remedy


def damage(error: Exception) -> str:
    """A library's error about corrupt data, as one safe line. A storage error is re-raised."""
    raise_if_exhausted(error)
    if isinstance(error, OSError) and (error.errno or type(error) is not OSError):
        raise error
    return quote(str(error).partition("\n")[0].rstrip(". "))[1:-1]
