"""Tells text from binary data, and numbers from other text."""

import json
import re
import unicodedata

# It allows commas, so that a column of "1,234" is refused as numbers, and not ignored as text.
_NUMBER = re.compile(
    r"[-+]?((\d[\d,]*(\.\d*)?|[\d.]*,\d+|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.I | re.A
)
_DECIMAL = re.compile(r"[.,]")
_NEGATIVE = re.compile(r" *(?:\((\d*[.,]\d+)\)|(\d*[.,]\d+)-) *")
# What NumPy and PyTorch print around a vector's numbers. Python and Arrow both read this pattern.
WRAPPERS = r"np\.\w+\(|^\s*(array|tensor)\(|,\s*(dtype|device|grad_fn)=.*|\)"
BRACKETS = "[](){} \t\r\n;|"  # Stripped from a vector's ends, as is a last separator.


def is_text(head: bytes) -> bool:
    """Whether a file's first bytes are text. Every binary format has a zero byte among them."""
    text = head.decode(json.detect_encoding(head), "replace")
    # Compressed bytes may lack one for a while, but they are control characters and no UTF-8.
    return "\0" not in text and not ("\ufffd" in text[:-1] and re.search(r"[\x01-\x08]", text))


def plain_spelling(cell: str) -> str:
    """The cell with a spreadsheet's (0.5), 0.5- or Unicode minus written as Python would."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    return f"-{found[1] or found[2]}" if (found := _NEGATIVE.fullmatch(cell)) else cell


def count_numbers(cell: str) -> int:
    """How many numbers a cell holds: 1 for a number, the dimension for a vector, or else 0."""
    if _NUMBER.fullmatch(cell := plain_spelling(cell)) and cell.count(",") < 2:
        return 1
    inner = (re.sub(WRAPPERS, "", cell) if "(" in cell else cell).strip(BRACKETS)
    pieces = inner.split(next((mark for mark in ";|," if mark in inner), None))
    # NumPy prints "..." in a long vector. It counts here, so that it is reported when it is read.
    if not all(_NUMBER.fullmatch(piece) or piece == "..." for piece in map(str.strip, pieces)):
        return 0
    # A few bare integers, such as "555 0100", are no vector.
    if inner == cell.strip() and not any(map(_DECIMAL.search, pieces)) and len(pieces) < 8:
        return int(bool(_NUMBER.fullmatch(inner)))
    # "[0.1" is the start of a vector that lacks its quotes, and must not be passed over either.
    return len(pieces) if len(pieces) > 1 else int(("[" in cell) != ("]" in cell))
