"""`--ids` names the rows that have no IDs."""

import gzip

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphbuild.tuning import Tuning
from tests.sources import make_cases as wire
from tests.sources.staging import names, normal, refusal, staged, write
from tests.sources.writers import frame

ROWS, IDS = normal(30, 4), [f"{name}, é " for name in names(30)]
SMALL = Tuning(batch_rows=4, page_bytes=1, batch_bytes=64)


def lines(ids, end="\n"):
    return "".join(f"{name}{end}" for name in ids).encode()


def npy(path, ids):
    with open(path, "wb") as file:
        np.save(file, ids)
    return path


SAVES = {
    "lines": lambda path, ids: write(path, lines(ids)),
    "windows": lambda path, ids: write(path, b"\xef\xbb\xbf" + lines(ids, "\r\n") + b"\r\n"),
    "gzip": lambda path, ids: write(path, gzip.compress(lines(ids))),
    "csv": lambda path, ids: write(path, b"n,ID\n" + lines(f'1,"{name}"' for name in ids)),
    "npy": npy,
    "parquet": lambda path, ids: pq.write_table(pa.table({"t": ids, "id": ids}), path) or path,
}


@pytest.mark.parametrize("ids", [IDS, list(range(50, 20, -1))], ids=["text", "integers"])
@pytest.mark.parametrize("form", SAVES)
def test_ids_run_on_through_their_files_as_rows_do_through_theirs(form, ids, tmp_path):
    files = [SAVES[form](tmp_path / "a", ids[:7]), SAVES[form](tmp_path / "b", ids[7:])]
    result = staged([ROWS[:20], npy(tmp_path / "c", ROWS[20:])], ids=files, tuning=SMALL)
    assert result.ids == ids
    assert result.vectors.digest == staged((ids, ROWS)).vectors.digest


def test_a_dropped_row_takes_its_id_with_it(tmp_path):
    rows = np.where(np.isin(np.arange(30), [3, 29])[:, None], np.nan, ROWS)
    path = write(tmp_path / "ids", lines(["a", "a", *IDS[2:]]))
    result = staged(rows, ids=path, on_bad_record="skip", on_duplicate_id="last", tuning=SMALL)
    assert result.ids == ["a", IDS[2], *IDS[4:29]]
    assert result.rows.tolist() == np.delete(ROWS, [0, 3, 29], 0).tolist()


def test_ids_may_lie_beside_the_inputs_and_name_examples(tmp_path):
    write(tmp_path / "data", frame(wire.example(embedding=wire.floats(row)) for row in ROWS))
    assert staged(tmp_path, ids=write(tmp_path / "ids", lines(IDS))).ids == IDS


def test_ids_name_the_first_set_or_both(tmp_path):
    path = write(tmp_path / "ids", lines(IDS))
    assert staged(ROWS[:20], ROWS[20:], ids=path).ids == IDS
    assert staged(ROWS, ROWS[:2], ids=path).ids == [*IDS, "0", "1"]
    assert staged((["a"], ROWS[:1]), ROWS, ids=path).ids == ["a", *IDS]


def test_a_header_is_pointed_out_and_the_advice_works(tmp_path):
    path = write(tmp_path / "ids", lines(["word", *names(30)]))
    assert "31 IDs for 30 rows" in refusal(ROWS, ids=path)
    assert "--id-feature" in refusal(ROWS, ids=path)
    assert staged(ROWS, ids=path, id_feature="word").ids == names(30)


@pytest.mark.parametrize(
    ("inputs", "form", "ids", "cause"),
    [
        (ROWS, "lines", IDS[1:], "29 IDs for 30 rows"),
        ((IDS, ROWS), "lines", IDS, "has IDs of its own"),
        (ROWS, "npy", np.array(IDS, object), "a pickle is never opened"),
        (ROWS, "npy", ROWS, "its shape is (30, 4)"),
        (ROWS, "parquet", [None, *IDS[1:]], "the ID of record 0 is null"),
    ],
    ids=range(5),
)
def test_ids_that_do_not_fit_are_refused(inputs, form, ids, cause, tmp_path):
    assert cause in refusal(inputs, ids=SAVES[form](tmp_path / "ids", ids))
