"""How much memory Arrow will need for a Parquet file, found before it is asked to read one.

Arrow holds the whole footer and a whole page of each column, however small the batches, and it
has no call that gives a page's size. So this reads the pages' headers, which are Thrift structs
in the compact protocol. The numbers of their fields are those of parquet.thrift.
"""

from collections.abc import Collection, Iterator
from typing import Any, BinaryIO

from graphbuild.sources.records.batch import text_id_rows
from graphbuild.sources.records.ids import ID_BATCH_BYTES

FOOTER_GROWTH = 12  # A footer that Arrow has parsed takes this many times its stored size.
SMALL_CHUNK = 8 << 20  # A task has room for a column's pages up to this size.
BATCH_COPIES = 4  # How often a batch's IDs are copied between Arrow and the scratch file.
_HEADER_BYTES = 16 << 10
_FOOTER = {4: {1: {3: {1: None, 3: None, 5: None, 6: None, 7: None, 9: None, 11: None}}}}
_PAGE = {1: None, 2: None, 3: None, 5: {1: None}, 8: {1: None}}
_BYTE_ARRAY, _DICTIONARY_PAGE = 6, 2


def footer_bytes(stream: BinaryIO) -> int:
    """The size of the footer on disk, or 0 if the file's end is damaged."""
    size = stream.seek(0, 2)
    stream.seek(max(0, size - 8))
    end = stream.read(8)
    length = int.from_bytes(end[:4], "little")
    return length if end[4:] == b"PAR1" and length < size else 0


def small_chunk(columns: int) -> int:
    """The page size for which any task has room, if it reads this many columns."""
    return 2 * SMALL_CHUNK // max(2, columns)


def page_bytes(stream: BinaryIO, columns: Collection[str], every_page: bool) -> list[int]:
    """For each row group, the memory that the large pages of these columns take.

    Without `every_page`, a column's dictionary and first page stand for the rest of its group.
    The list is empty for a damaged file, which Arrow is left to report.
    """
    length, names = footer_bytes(stream), {name.encode() for name in columns}
    small = small_chunk(len(columns))
    stream.seek(-8 - length, 2)
    try:
        groups = _Thrift(stream.read(length)).struct(_FOOTER)[4]
        chunks = ([chunk[3] for chunk in group[1] if chunk[3][3][0] in names] for group in groups)
        return [sum(_chunk_bytes(stream, c, small, every_page) for c in own) for own in chunks]
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError):
        return []


def _chunk_bytes(stream: BinaryIO, chunk: dict[int, Any], small: int, every_page: bool) -> int:
    if chunk[6] <= small:
        return 0
    dictionary = stored = unpacked = densest = 0
    for page in _pages(stream, chunk):
        stored, unpacked = max(stored, page[3]), max(unpacked, page[2])
        if page[1] == _DICTIONARY_PAGE:
            dictionary = page[2]
            continue
        densest = max(densest, page[2] // max(1, (page.get(5) or page[8])[1]))
        if not every_page:
            break
    # Batches are sized for the mean ID, and the long ones may lie together.
    batch = densest * text_id_rows(chunk[6] // max(1, chunk[5])) if chunk[1] == _BYTE_ARRAY else 0
    # A buffer that grows for a larger page is held twice for a moment.
    need = dictionary + stored + unpacked + max(stored, unpacked)
    need += BATCH_COPIES * max(0, batch - ID_BATCH_BYTES)
    return need if need > small else 0


def _pages(stream: BinaryIO, chunk: dict[int, Any]) -> Iterator[dict[int, Any]]:
    at = min(chunk[9], chunk.get(11) or chunk[9])
    end = at + chunk[7]
    while 0 < at < end:
        stream.seek(at)
        try:
            page = (header := _Thrift(stream.read(_HEADER_BYTES))).struct(_PAGE)
        except IndexError:  # Its statistics hold two long values.
            stream.seek(at)
            page = (header := _Thrift(stream.read(64 * _HEADER_BYTES))).struct(_PAGE)
        if not (0 <= page[3] <= end - at and 0 <= page[2] <= chunk[6]):
            raise ValueError("a page is larger than its column")
        yield page
        at += header.at + page[3]


class _Thrift:
    """Reads the fields in `wanted`, which maps each to the fields wanted of its own structs.

    The `thrift` package cannot stand in: without its C extension, which has no wheel for the newest
    Python, it decodes the fields that it skips as UTF-8, and statistics are binary.
    """

    def __init__(self, data: bytes) -> None:
        self._data, self.at = data, 0

    def struct(self, wanted: dict[int, Any]) -> dict[int, Any]:
        fields, number = {}, 0
        while head := self._byte():
            number = number + (head >> 4) if head >> 4 else self._signed()
            kind = head & 15  # A boolean field's value is its kind, 1 or 2.
            value = kind == 1 if kind <= 2 else self._value(kind, wanted.get(number) or {})
            if number in wanted:
                fields[number] = value
        return fields

    def _value(self, kind: int, wanted: dict[int, Any]) -> Any:
        if kind <= 3:
            return self._byte()
        if kind <= 6:
            return self._signed()
        if kind <= 8:  # A double, or bytes.
            length = 8 if kind == 7 else self._unsigned()
            self.at += length
            return self._data[self.at - length : self.at]
        if kind <= 10:  # A list or a set.
            count, items = divmod(self._byte(), 16)
            count = self._unsigned() if count == 15 else count
            if count > len(self._data):
                raise ValueError("a list is longer than its data")
            return [self._value(items, wanted) for _ in range(count)]
        if kind == 12:
            return self.struct(wanted)
        raise ValueError("Parquet uses no such type")

    def _byte(self) -> int:
        self.at += 1
        return self._data[self.at - 1]

    def _unsigned(self) -> int:
        value = shift = 0
        while (byte := self._byte()) >= 128 and shift < 70:
            value, shift = value | (byte - 128) << shift, shift + 7
        return value | byte << shift

    def _signed(self) -> int:
        value = self._unsigned()
        return value >> 1 ^ -(value & 1)
