"""The same rules hold for every format."""

import numpy as np
import pyarrow as pa
import pytest

from tests.sources import make_cases as wire
from tests.sources.staging import names, normal, refusal, staged, write
from tests.sources.writers import EVERY, NAMED, RAGGED, examples, frame, parquet, tfrecord

ROWS, IDS = normal(20, 5), names(20)


def each(formats):
    return pytest.mark.parametrize("save", formats.values(), ids=formats)


def changed(index, row):
    return [*ROWS[:index], row, *ROWS[index + 1 :]]


@each(EVERY)
def test_every_format_gives_the_same_rows_ids_and_digest(save, tmp_path):
    rows = ROWS * np.float32([1e30, 1e-30, 1, 0, 1e-44])
    rows[[0, 7]] = 0
    rows += 0  # A sparse vector has no negative zero.
    result = staged(save(tmp_path / "data", list(range(20)), rows))
    assert result.ids == list(range(20))
    assert np.array_equal(result.rows, rows)
    assert result.vectors.digest == staged(rows).vectors.digest
    assert result.dropped == {"duplicate_ids": 0, "bad_records": 0}


@each(NAMED)
@pytest.mark.parametrize(
    ("ids", "kind"),
    [
        (["", " a", "a ", "caf\xe9", "cafe\u0301", "a\t\n\0b", "007"], pa.string()),
        ([b"a", b"\xff\xfe", b"\0"], pa.binary()),
        ([b"\xc3", b"\xa9"], pa.binary()),  # Together they would be UTF-8.
        ([0, -1, 2**53 + 1, 2**63 - 1, -(2**63)], pa.int64()),
    ],
)
def test_ids_are_kept_as_given(save, ids, kind, tmp_path):
    result = staged(save(tmp_path / "data", ids, ROWS[: len(ids)]))
    assert (result.ids, result.nodes["id"].type) == (ids, kind)


@each(EVERY)
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_value_that_is_not_finite_is_refused_or_counted(save, value, tmp_path):
    inputs = save(tmp_path / "data", list(range(20)), changed(12, [1, 2, 3, 4, value]))
    message = refusal(inputs)
    assert "record 12: the embedding holds NaN or an infinity" in message
    assert "--on-bad-record skip" in message
    result = staged(inputs, on_bad_record="skip")
    assert result.ids == [*range(12), *range(13, 20)]
    assert np.array_equal(result.rows, np.delete(ROWS, 12, 0))
    assert result.dropped["bad_records"] == 1


@each(RAGGED)
@pytest.mark.parametrize(("row", "cause"), [([1, 2], "has 2 values"), ([], "is empty")])
def test_a_row_of_another_length_is_refused_or_counted(save, row, cause, tmp_path):
    inputs = save(tmp_path / "data", IDS, changed(9, row))
    assert f"record 9: the embedding {cause}" in refusal(inputs)
    result = staged(inputs, on_bad_record="skip")
    assert (result.ids, result.dropped["bad_records"]) == (IDS[:9] + IDS[10:], 1)


@each(RAGGED)
def test_skipping_drops_an_odd_first_record_and_not_all_the_others(save, tmp_path):
    result = staged(save(tmp_path / "data", IDS, changed(0, [1, 2])), on_bad_record="skip")
    assert np.array_equal(result.rows, ROWS[1:])


@each(EVERY)
def test_a_second_input_of_another_dimension_is_refused(save, tmp_path):
    other = save(tmp_path / "b", list(range(20, 25)), normal(5, 10))
    message = refusal([tfrecord(tmp_path / "a", range(20), ROWS), other])
    assert f"record 0: the embedding has 10 values, but that of {tmp_path}/a" in message


def test_features_and_row_numbers_do_not_mix_with_strings(tmp_path):
    for other in (tfrecord(tmp_path / "b", list(range(20)), ROWS), ROWS):
        inputs = [tfrecord(tmp_path / "a", IDS, ROWS), other]
        assert "record 0: the ID is an integer, but" in refusal(inputs)


@pytest.mark.parametrize("form", ["parquet-list", "pair"])
def test_a_tables_ids_of_different_types_are_compared_as_text(form, tmp_path):
    numbers = EVERY[form](tmp_path / "b", list(range(20)), ROWS)
    assert staged([numbers, (IDS, ROWS)]).ids == [*map(str, range(20)), *IDS]
    assert 'duplicate ID "7"' in refusal([numbers, (["7"], ROWS[:1])])


@each(NAMED)
def test_a_duplicate_id_is_refused_or_one_is_kept_and_the_rest_counted(save, tmp_path):
    inputs = save(tmp_path / "data", list("abcbdb"), ROWS[:6])
    message = refusal(inputs)
    assert 'record 3: duplicate ID "b", also in' in message
    assert "record 1." in message
    for policy, kept in (("first", [0, 1, 2, 4]), ("last", [0, 2, 4, 5])):
        result = staged(inputs, on_duplicate_id=policy)
        assert result.ids == ["abcbdb"[index] for index in kept]
        assert np.array_equal(result.rows, ROWS[kept])
        assert result.dropped == {"duplicate_ids": 2, "bad_records": 0}


@each(NAMED)
def test_a_bad_record_is_nobodys_duplicate(save, tmp_path):
    inputs = save(tmp_path / "data", list("aba"), [*ROWS[:2], [np.nan] * 5])
    result = staged(inputs, on_bad_record="skip", on_duplicate_id="last")
    assert np.array_equal(result.rows, ROWS[:2])
    assert result.dropped == {"duplicate_ids": 0, "bad_records": 1}


@each(NAMED)
def test_an_id_may_be_as_long_as_the_limit_and_no_longer(save, tmp_path):
    ids = ["a", "x" * 65536, "y" * 65537]
    inputs = save(tmp_path / "data", ids, ROWS[:3])
    assert "record 2: the ID is longer than the limit of 65,536 bytes" in refusal(inputs)
    assert staged(inputs, on_bad_record="skip").ids == ids[:2]


@each(EVERY)
def test_the_dimension_may_reach_the_limit_and_not_pass_it(save, tmp_path):
    assert staged(save(tmp_path / "a", [0], np.ones((1, 65536)))).rows.sum() == 65536
    assert "the limit is 65,536" in refusal(save(tmp_path / "b", [0], np.ones((1, 65537))))


@each(EVERY)
def test_skipping_every_record_is_an_error(save, tmp_path):
    inputs = save(tmp_path / "data", [0, 1], [[np.nan], [np.inf]])
    assert "Every record is bad" in refusal(inputs, on_bad_record="skip")


def test_each_kind_of_skipped_record_is_logged_once_with_its_count(tmp_path, caplog):
    rows = [[1, 2], [np.nan, 1], [1], [1, 3], [np.nan, 2]]
    staged(tfrecord(tmp_path / "data", IDS[:5], rows), on_bad_record="skip")
    first, second = (r.getMessage() for r in caplog.records if r.levelname == "WARNING")
    assert first.startswith(f"Skipped 2 records like this one: {tmp_path}/data, record 1: ")
    assert second.startswith(f"Skipped 1 record like this one: {tmp_path}/data, record 2: ")


def test_nsls_rule_skips_a_missing_feature_and_nothing_else(tmp_path):
    nsl = {"on_bad_record": "skip_missing_embedding"}
    lacking = [wire.example(id=wire.text("x")), wire.example(embedding=wire.floats(ROWS[0]))]
    records = [*lacking, *examples(IDS, ROWS)]
    null = parquet(tmp_path / "b", ["y", "z"], [None, ROWS[0].tolist()])
    result = staged([write(tmp_path / "a", frame(records)), null], **nsl)
    assert (result.ids, result.dropped["bad_records"]) == ([*IDS, "z"], 3)
    assert staged(write(tmp_path / "c", frame(lacking)), **nsl).ids == []
    records += examples(["nan"], [[np.nan] * 5])
    assert "record 22" in refusal(write(tmp_path / "d", frame(records)), **nsl)


def test_a_message_holds_nothing_that_a_terminal_would_act_on(tmp_path):
    odd = "\x1b[2J\u202e"
    record = wire.example(**{"id": wire.text("a"), odd: wire.floats([1])})
    assert refusal(write(tmp_path / "a", frame([record]))).isprintable()
    assert refusal(tfrecord(tmp_path / "b", [odd, odd], ROWS[:2])).isprintable()
