import gzip
import os
import tracemalloc
import zlib

import numpy as np
import pytest

from graphbuild.native import _io
from graphbuild.sources.formats.example_writer import write_examples
from graphbuild.tuning import Tuning
from tests.sources import make_cases as wire
from tests.sources.staging import names, normal, refusal, staged, write
from tests.sources.writers import examples, frame, tfrecord

ROWS, IDS = normal(6, 3), list("abcdef")
RECORDS = examples(IDS, ROWS)
DATA, EACH = frame(RECORDS), len(RECORDS[0]) + 16


def test_the_checksum_is_crc32c_at_any_length_and_alignment():
    data = np.random.default_rng(0).bytes(2400)
    assert _io.crc32c(b"123456789") == 0xE3069283
    for size in (*range(20), 767, 768, 769, 1536, 2390):
        record = data[size % 8 :][:size]
        assert frame([record]) == wire.frame([record])
        assert _io.crc32c(record[5:], _io.crc32c(record[:5])) == _io.crc32c(record)


def test_a_changed_byte_is_refused_and_skipping_loses_only_its_record(tmp_path):
    for at in (*range(14), *range(EACH - 5, 2 * EACH)):
        path = write(tmp_path / "data", DATA[:at] + bytes([DATA[at] ^ 16]) + DATA[at + 1 :])
        assert "corrupt" in refusal(path)
        result = staged(path, on_bad_record="skip")
        assert result.ids == [name for name in IDS if name != IDS[at // EACH]]
        assert result.dropped["bad_records"] == 1


def test_a_file_cut_anywhere_inside_a_record_is_refused(tmp_path):
    for size in range(EACH + 1, 2 * EACH):
        path = write(tmp_path / "data", DATA[:size])
        assert "record 1: the file is truncated" in refusal(path)
    result = staged(path, on_bad_record="skip")
    assert result.ids == ["a"]
    assert result.dropped == {"duplicate_ids": 0, "bad_records": 1, "damaged_files": 1}


@pytest.mark.parametrize("pack", [gzip.compress, zlib.compress])
def test_compressed_data_cut_anywhere_is_refused(pack, tmp_path):
    packed = pack(DATA)
    for size in (*range(1, len(packed), 9), *range(len(packed) - 9, len(packed))):
        assert refusal(write(tmp_path / "data", packed[:size])).startswith(f"{tmp_path}/data")


def test_skipping_keeps_what_precedes_damage_in_compressed_data(tmp_path, caplog):
    packer = zlib.compressobj(wbits=31)
    sound = packer.compress(DATA[: 4 * EACH]) + packer.flush(zlib.Z_FULL_FLUSH)
    path = write(tmp_path / "data", sound + b"\xff" * 40)
    assert "record 4: the compressed data is corrupt" in refusal(path)
    assert staged(path, on_bad_record="skip").ids == IDS[:4]
    assert "The rest of the file was not read" in caplog.text


@pytest.mark.parametrize("chunk", [13, 64, 1000])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_where_the_stream_is_cut_into_chunks_makes_no_difference(chunk, pack, tmp_path):
    path = write(tmp_path / "data", pack(DATA[:EACH] + b"junk" * 9 + DATA[EACH:]))
    result = staged(path, on_bad_record="skip", tuning=Tuning(chunk_bytes=chunk))
    assert (result.ids, result.dropped["bad_records"]) == (IDS, 1)
    assert np.array_equal(result.rows, ROWS)


@pytest.mark.parametrize("stretch", [37, 150, 1000])
@pytest.mark.parametrize("extra", ["none", "uneven", "records"])
def test_a_file_counted_in_stretches_keeps_its_records_and_their_numbers(stretch, extra, tmp_path):
    """With "records", a feature holds a TFRecord file, whose headers are not the outer file's."""
    rows, ids = normal(60, 3), names(60, 100)
    pads = {"none": [b""] * 60, "uneven": map(bytes, range(60)), "records": [DATA] * 59 + [b""]}
    more = [wire.example(pad=wire.blob(pad)) for pad in pads[extra]]
    records = [a + b for a, b in zip(examples(ids, rows), more, strict=True)]
    result = staged(write(tmp_path / "data", frame(records)), tuning=Tuning(plain_bytes=stretch))
    assert result.ids == ids
    assert np.array_equal(result.rows, rows)
    records[57] = examples([ids[33]], rows[:1])[0] + more[57]
    message = refusal(write(tmp_path / "data", frame(records)), tuning=Tuning(plain_bytes=stretch))
    assert f'record 57: duplicate ID "row-133", also in {tmp_path}/data, record 33' in message


@pytest.mark.parametrize("sizes", [(4, 2, 2, 4, 4, 4), (4, 4, 4, 8, 4)])
def test_a_file_that_only_looks_even_loses_no_record(sizes, tmp_path):
    """Its first, middle and last records are where a forecast of five or six expects them."""

    records = []
    for record, size in zip(examples(IDS, ROWS), sizes, strict=False):
        pads = (wire.field(9, bytes(count)) for count in range(size * EACH))
        records.append(next(record + p for p in pads if len(record + p) + 16 == size * EACH))
    path = write(tmp_path / "a", frame(records))
    size = os.path.getsize(path)
    assert _io.count_records([(str(path), 0, size, size)])[0][2] == sum(sizes) // 4 != len(sizes)
    result = staged([path, tfrecord(tmp_path / "b", ["z"], ROWS[:1])])
    assert result.ids == [*IDS[: len(sizes)], "z"]
    assert np.array_equal(result.rows, [*ROWS[: len(sizes)], ROWS[0]])


def test_a_record_past_the_size_limit_is_refused_from_its_header(tmp_path):
    path = write(tmp_path / "data", DATA + wire.header(_io.MAX_RECORD_BYTES + 1))
    assert "record 6: its length is 268435457 bytes, and the limit is 256 MiB" in refusal(path)


def test_a_record_of_many_megabytes_is_read(tmp_path):
    large = RECORDS[1] + wire.example(image=wire.blob(bytes(9 << 20)))
    assert staged(write(tmp_path / "data", frame([RECORDS[0], large, *RECORDS[2:]]))).ids == IDS


def test_compressed_zeros_are_not_inflated_to_be_refused(tmp_path):
    path = write(tmp_path / "data", gzip.compress(bytes(1 << 20)) * 2000)
    tracemalloc.start()
    try:
        assert "of no format that" in refusal(path)
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("depth", [100, 101, 1_000_000])
def test_nesting_is_followed_up_to_the_limit(depth, tmp_path):
    path = write(tmp_path / "data", frame([RECORDS[0] + b"\x7b" * depth + b"\x7c" * depth]))
    if depth <= 100:
        assert staged(path).ids == ["a"]
    else:
        assert "nested over 100 deep" in refusal(path)


def test_a_tensor_is_not_trusted_for_its_size(tmp_path):
    shape = wire.field(2, wire.field(2, b"\x08" + wire.varint(2**40)))
    tensor = wire.blob(b"\x08\x01" + shape + wire.field(4, bytes(8)))
    assert "record 0" in refusal(write(tmp_path / "data", frame([wire.row("a", tensor)])))


def test_one_value_that_float32_cannot_hold_widens_the_matrix(tmp_path):
    wide = wire.row("z", wire.ints([2**24 + 1, 0, 1]))
    result = staged([write(tmp_path / "a", DATA), write(tmp_path / "b", frame([wide]))])
    assert result.rows.tolist() == [*ROWS.tolist(), [2**24 + 1, 0, 1]]


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        (b"\x89PNG\r\n\x1a\n" + bytes(40), "no format that graphbuild reads"),
        (b"x", "no column holds vectors"),
        (b"PK\x03\x04" + bytes(40), "the archive is truncated"),
        (b"\x80\x04\x95" + bytes(40), "a pickle"),
        (gzip.compress(b"\x93NUMPY" + bytes(40), mtime=0), "compressed .npy"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
    ids=range(6),
)
@pytest.mark.parametrize("policy", ["error", "skip"])
def test_a_file_of_another_format_is_named_and_never_skipped(data, advice, policy, tmp_path):
    inputs = [write(tmp_path / "a", DATA), write(tmp_path / "b", data)]
    message = refusal(inputs, on_bad_record=policy)
    assert message.startswith(f"{tmp_path}/b: ")
    assert advice in message


@pytest.mark.parametrize("ids", [IDS, [0, -1, 2**63 - 1, 5, 300, 7]])
def test_written_examples_are_the_bytes_of_the_format(ids, tmp_path):
    write_examples(tmp_path / "data", ids, ROWS)
    assert (tmp_path / "data").read_bytes() == wire.frame(examples(ids, ROWS))
