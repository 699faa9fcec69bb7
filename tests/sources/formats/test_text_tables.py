"""CSV, JSON Lines and word vectors, as programs and people save them."""

import bz2
import csv
import gzip
import io
import json
import re

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphbuild.sources.side_column import read_column
from graphbuild.tuning import Tuning
from tests.sources.staging import names, normal, refusal, staged, write

ROWS, IDS, NUMBERS = normal(30, 4, dtype=np.float64), names(30), list(range(30))
SMALL = Tuning(batch_bytes=256, chunk_bytes=64, span_bytes=300)
CELLS = [[name, *map(repr, row)] for name, row in zip(IDS, ROWS.tolist(), strict=True)]
HEADER = ["id", "v1", "v2", "v3", "v4"]


def text(rows, mark=",", end="\n"):
    return "".join(mark.join(row) + end for row in rows)


CLEAN = text([HEADER, *CELLS])
OBJECTS = [json.dumps({"id": n, "embedding": r}) for n, r in zip(IDS, ROWS.tolist(), strict=True)]
SAVED = {
    "tabs": text([HEADER, *CELLS], "\t"),
    "bars": text([HEADER, *CELLS], "|"),
    "spaces": text([HEADER, *CELLS], " "),
    "comma and space": text([HEADER, *CELLS], ", "),
    "decimal commas": text([HEADER, *CELLS], ";").replace(".", ","),
    "windows": "\ufeff" + text([HEADER, *CELLS], end="\r\n"),
    "old mac": text([HEADER, *CELLS], end="\r"),
    "no last newline": CLEAN[:-1],
    "upper case": CLEAN.replace("id,", " ID ,", 1),
    "all quoted": text([[f'"{cell}"' for cell in row] for row in [HEADER, *CELLS]]),
    "empty rows": "\n,,,,\n" + CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "title": "Embeddings, March\n\n" + CLEAN,
    "padded title": "Export 2024,,,,\n,,,,\n" + CLEAN,
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separators": text([HEADER]) + text(CELLS, end=",\n"),
    "numpy's comment": "# " + CLEAN,
    "numbers as names": text([["id", "0", "1", "2", "3"], *CELLS]),
    "no header": text(CELLS),
    "r's row names": text([HEADER, *([f'"{at}"', *row] for at, row in enumerate(CELLS))]),
    "stray quotes": text([[*HEADER, "t"], *([*row, '"5 inch'] for row in CELLS)], "\t"),
    "another minus": CLEAN.replace(",-", ",\u2212"),
    "negatives in brackets": re.sub(r"-(\d\.\d+)", r"(\1)", CLEAN),
    "code fence": f"```csv\n{CLEAN}```\n",
    "units": text([HEADER, ["", *"----"], *CELLS]),
    "total": text([HEADER, *CELLS, ["Total", *map(str, ROWS.sum(0).round(2))]]) + "\n,,,,\n",
    "two levels": text([["", "", *"0123"], *(["7", *row] for row in CELLS)]),
    "r's table": text([[f'"{n}"' for n in HEADER[1:]], *([f'"{n}"', *v] for n, *v in CELLS)], " "),
    "unnamed names": text([["", *"0123"], *CELLS]),
    "starts in column b": text([["", *row] for row in [HEADER, *CELLS]]),
    "json below a comment": "// Exported\n" + "\n".join(OBJECTS),
    "json": "\ufeff" + "\r\n\r\n".join(OBJECTS),
    "json with last commas": "\n".join(
        [*(f"{line}," for line in OBJECTS[:-1]), OBJECTS[-1][:-1] + ",}"]
    ),
    "json with NaN": "\n".join(line[:-1] + ', "score": NaN}' for line in OBJECTS),
    "glove": text(CELLS, " "),
    "fasttext": "30 4\n" + text(CELLS, " ", " \n"),
    "aligned": text(CELLS, "   "),
}


@pytest.mark.parametrize("tuning", [Tuning(), SMALL], ids=["whole", "in spans"])
@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_rows(form, tuning, tmp_path):
    result = staged(write(tmp_path / "data", SAVED[form].encode()), tuning=tuning)
    assert (result.ids, result.rows.tolist()) == (IDS, ROWS.tolist())


@pytest.mark.parametrize("form", ["tabs", "json", "fasttext"])
@pytest.mark.parametrize(
    "pack", [gzip.compress, bz2.compress, lambda data: pa.compress(data, "zstd", asbytes=True)]
)
def test_compressed_text_is_read(form, pack, tmp_path):
    result = staged(write(tmp_path / "data", pack(SAVED[form].encode())), tuning=SMALL)
    assert (result.ids, result.rows.tolist()) == (IDS, ROWS.tolist())


@pytest.mark.parametrize("rows", [30, 3000])
def test_compressed_text_that_is_cut_short_is_refused(rows, tmp_path):
    data = gzip.compress(text(normal(rows, 4).astype(str)).encode())
    assert "compressed data is" in refusal(write(tmp_path / "data", data[:-20]))


@pytest.mark.parametrize("how", [{}, {"delimiter": ","}, {"fmt": "%26.17e"}, {"header": "a b c d"}])
def test_a_first_row_of_numbers_is_data(how, tmp_path):
    np.savetxt(tmp_path / "data", ROWS, **how)
    result = staged(tmp_path / "data")
    assert (result.ids, result.rows.tolist()) == (NUMBERS, ROWS.tolist())


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("form", ["tabs", "total", "json"])
def test_unicode_text_is_read(form, encoding, tmp_path):
    data = SAVED[form].removeprefix("\ufeff").encode(encoding)
    result = staged(write(tmp_path / "data", data), tuning=SMALL)
    assert (result.ids, result.rows.tolist()) == (IDS, ROWS.tolist())
    assert "data: " in refusal(write(tmp_path / "data", data[:-1]))


@pytest.mark.parametrize("names", ["0123", "1234"])
def test_a_first_row_that_counts_is_a_header_unless_all_rows_are_integers(names, tmp_path):
    path = write(tmp_path / "a", text([names, *ROWS.astype(str)]).encode())
    assert staged(path).rows.tolist() == ROWS.tolist()
    path = write(tmp_path / "b", text([names, "5678"]).encode())
    assert "--header yes or --header no" in refusal(path)
    assert staged(path, header=True).rows.tolist() == [[5, 6, 7, 8]]
    assert staged(path, header=False).rows.tolist() == [list(map(int, names)), [5, 6, 7, 8]]


@pytest.mark.parametrize(
    ("place", "advice", "options"),
    [(0, "--id-feature 0", {"id_feature": "0"}), (9, "0..8", {"embedding_feature": "0..8"})],
)
def test_whole_numbers_beside_floats_are_not_guessed_at_without_a_header(
    place, advice, options, tmp_path
):
    rows = normal(30, 9, dtype=np.float64)
    path = write(tmp_path / "a", text(np.insert(rows.astype(str), place, NUMBERS, 1)).encode())
    assert advice in refusal(path)
    assert staged(path, **options).rows.tolist() == rows.tolist()


@pytest.mark.parametrize("first", ["x,NA,NA,NA,NA", "x,,,,", "x,0.5"])
def test_a_damaged_first_record_is_no_title(first, tmp_path):
    assert "record 0: " in refusal(write(tmp_path / "a", f"{first}\n{text(CELLS)}".encode()))


def test_a_file_that_two_separators_fit_names_both(tmp_path):
    path = write(tmp_path / "a", b"a,0.5,1.5,b;2.5;3.5;c\n")
    assert "--delimiter ',' or --delimiter ';'" in refusal(path)
    assert staged(path, delimiter=";", embedding_feature="*").rows.tolist() == [[2.5, 3.5]]


def test_a_total_is_known_by_its_sums_and_by_its_label_in_any_column(tmp_path):
    lines = [["", "name", *HEADER[1:]], *([str(at), *row] for at, row in enumerate(CELLS))]
    for sums, count in ((ROWS.sum(0), 30), (ROWS.mean(0), 30), (ROWS[0], 31)):
        path = write(tmp_path / "a", text([*lines, ["30", "TOTAL", *map(str, sums)]]).encode())
        assert staged(path, tuning=SMALL).ids == list(range(count))
        assert len(read_column(path, "name")) == count


def test_ids_that_pandas_wrote_as_floats_are_integers(tmp_path):
    lines = [HEADER, *([f"{at}.0", *row[1:]] for at, row in enumerate(CELLS))]
    assert staged(write(tmp_path / "a", text(lines).encode())).ids == NUMBERS


@pytest.mark.parametrize("side", [0, 4])
def test_an_outer_column_that_fills_late_is_not_taken_for_a_margin(side, tmp_path):
    lines = np.insert(normal(60, 4).astype(str), side, [""] * 55 + ["0.5"] * 5, axis=1)
    assert "record 55: " in refusal(write(tmp_path / "a", text(lines).encode()))


def test_a_list_on_each_line_is_a_row(tmp_path):
    lines = "\n".join(map(json.dumps, ROWS.tolist()))
    assert staged(write(tmp_path / "a", lines.encode())).rows.tolist() == ROWS.tolist()


@pytest.mark.parametrize(("every", "form"), [(1, "Upper {} Road"), (2, "A {}"), (2, "{} 66")])
def test_words_may_hold_spaces_in_any_share_of_the_rows(every, form, tmp_path):
    words = [name if at % every else form.format(name) for at, name in enumerate(IDS)]
    lines = [[word, *row[1:]] for word, row in zip(words, CELLS, strict=True)]
    result = staged(write(tmp_path / "a", text(lines, " ").encode()))
    assert (result.ids, result.rows.tolist()) == (words, ROWS.tolist())


@pytest.mark.parametrize(
    "spell",
    [
        lambda row: str(row.tolist()),
        lambda row: str(list(row)),
        lambda row: " ".join(map(str, row)),
        lambda row: ";".join(map(str, row)),
        lambda row: "|".join(map(str, row)) + "|",
        lambda row: ";".join(map(str, row)).replace(".", ","),
        lambda row: "{" + ",".join(map(str, row)) + "}",
        lambda row: np.array2string(row, 20, floatmode="unique"),
        lambda row: f"tensor({row.tolist()}, dtype=torch.float64)",
    ],
)
def test_a_vector_may_be_one_cell(spell, tmp_path):
    cells = [[name, f'"{spell(row)}"'] for name, row in zip(IDS, ROWS, strict=True)]
    result = staged(write(tmp_path / "data", text([["id", "v"], *cells]).encode()), tuning=SMALL)
    assert (result.ids, result.rows.tolist()) == (IDS, ROWS.tolist())


def test_a_vector_that_numpy_shortened_is_refused(tmp_path):
    path = write(tmp_path / "data", f"id,v\na,{np.ones(2000)}\n".encode())
    assert 'record 0: the embedding holds "...", which is not a number' in refusal(path)


def test_any_word_is_an_id(tmp_path):
    words = ['"', ",", "#", "{", ". . .", "at a@b.c", "nan", "NULL", "007", "\x85", "\xa0", "a\tb"]
    for first in range(len(words)):
        turned = words[first:] + words[:first]
        lines = [[word, *row[1:]] for word, row in zip(turned, CELLS, strict=False)]
        result = staged(write(tmp_path / "data", text(lines, " ").encode()))
        assert (result.ids, result.rows.tolist()) == (turned, ROWS[: len(words)].tolist())


def test_word_vectors_keep_numbers_as_words_and_must_have_the_stated_rows(tmp_path):
    lines = text([[str(at), *row[1:]] for at, row in enumerate(CELLS)], " ")
    assert staged(write(tmp_path / "a", f"30 4\n{lines}".encode())).ids == list(map(str, NUMBERS))
    path = write(tmp_path / "b", f"31 4\n{lines}".encode())
    assert "record 30: the file ends here" in refusal(path, tuning=SMALL)
    assert staged(path, on_bad_record="skip").dropped["damaged_files"] == 1


@pytest.mark.parametrize(
    ("last", "are_integers"), [("-5", True), ("007", False), ("NA", False), (str(2**64), False)]
)
def test_ids_in_cells_are_integers_only_if_all_are(last, are_integers, tmp_path):
    ids = [*map(str, range(29)), last]
    lines = [HEADER, *([name, *row[1:]] for name, row in zip(ids, CELLS, strict=True))]
    path = write(tmp_path / "data", text(lines).encode())
    whole, cut = staged(path), staged(path, tuning=SMALL)
    assert whole.ids == cut.ids == (list(map(int, ids)) if are_integers else ids)
    assert whole.vectors.digest == cut.vectors.digest


@pytest.mark.parametrize("at", [0, 99])
def test_a_json_id_beyond_int64_makes_them_all_text(at, tmp_path):
    ids = [2**64 - 1 if row == at else row for row in range(100)]
    lines = "\n".join(json.dumps({"id": name, "v": [1, 2]}) for name in ids)
    assert staged(write(tmp_path / "data", lines.encode()), tuning=SMALL).ids == list(map(str, ids))


@pytest.mark.parametrize("at", [0, 17, 29])
@pytest.mark.parametrize(
    ("form", "line", "cause"),
    [
        ("csv", "x,1.5,oops,3.5,4.5", "'oops' in column 'v2' is not a number"),
        ("csv", "x,1.5,2.5,3.5", "it has 4 cells, and the first rows have 5"),
        ("csv", "x,1.5,,3.5,4.5", "the embedding holds a null"),
        ("csv", ",1.5,2.5,3.5,4.5", "the ID is null"),
        ("glove", "x 1.5 2.5 3.5 4.5 5.5", "it has 6 cells"),
        ("json", '{"id": "x", "embedding": [1, 2', "it cannot be parsed"),
        ("json", '{"id": "x", "embedding": [1, "n/a", 3, 4]}', "'n/a' is not a number"),
        ("json", '{"id": "x"}', "the embedding is null"),
        ("json", '{"id": "x", "embedding": [1, 2, 3, NaN]}', "the embedding holds NaN"),
    ],
)
def test_a_bad_line_is_named_or_skipped_alone(form, line, cause, at, tmp_path):
    lines = {"csv": text(CELLS).split(), "glove": text(CELLS, " ").splitlines(), "json": OBJECTS}
    lines = [",".join(HEADER)] * (form == "csv") + [*lines[form][:at], line, *lines[form][at + 1 :]]
    path = write(tmp_path / "data", "\n".join(lines).encode())
    message = refusal(path, tuning=SMALL)
    assert f"record {at}: " in message and cause in message
    result = staged(path, on_bad_record="skip")
    assert (result.ids, result.dropped["bad_records"]) == (IDS[:at] + IDS[at + 1 :], 1)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("id,v\na,[0.5,1.5,2.5]\nb,[1.5,0.5,3.5]\n", "'[0.5' in column '1' is not a number"),
        ("oops,1.5\n0.5,2.5\n0.7,3.5\n", "'oops' in column '0' is not a number"),
        ("v1,v2,v3\n0.5,1.5,n.a.\n1.5,2.5,n.a.\n", '"v3" of their series holds no numbers'),
    ],
)
def test_a_cell_that_is_nearly_a_number_never_costs_a_dimension(data, cause, tmp_path):
    assert cause in refusal(write(tmp_path / "data", data.encode()))


def test_spaces_and_digits_in_an_id_are_not_taken_for_cells(tmp_path):
    lines = [HEADER, *([f"item {at}\0", *row[1:]] for at, row in enumerate(CELLS[:3]))]
    lines += ([f"item {at}", *row[1:]] for at, row in enumerate(CELLS[3:]))
    result = staged(write(tmp_path / "data", text(lines, "\t").encode()))
    assert (result.ids, result.rows.tolist()) == ([line[0] for line in lines[1:]], ROWS.tolist())


def test_two_columns_of_integers_are_not_taken_for_word2vecs_counts(tmp_path):
    for rows in ([[3, 1], [4, 5]], [[3, 40], [4, 5]]):
        np.savetxt(tmp_path / "data", rows, "%d")
        assert staged(tmp_path / "data").rows.tolist() == rows


def test_a_first_row_may_be_longer_than_the_sample(tmp_path):
    lines = [[*HEADER, "text", "day"], *([*row, "t", "01.02.2024"] for row in CELLS)]
    lines[1][-2] = '"' + "A line.\n" * 20_000 + '"'
    result = staged(write(tmp_path / "data", text(lines).encode()))
    assert (result.ids, result.rows.tolist()) == (IDS, ROWS.tolist())


def test_a_comma_that_may_group_thousands_is_not_guessed_at(tmp_path):
    path = write(tmp_path / "data", b"id;a;b\nx;1,234;5,000\ny;2,500;6\n")
    assert "'1,234' in column 'a' is not a number (if it is one, give --decimal ',')" in refusal(
        path
    )
    assert staged(path, decimal=",").rows.tolist() == [[1.234, 5], [2.5, 6]]


def test_text_is_staged_in_float32_only_if_that_is_exact(tmp_path):
    lines = text(ROWS.astype(np.float32).astype(np.float64).astype(str))
    assert staged(write(tmp_path / "a", lines.encode())).rows.dtype == np.float32
    result = staged(write(tmp_path / "b", f"{lines}0.1,0,0,0".encode()), tuning=SMALL)
    assert result.rows[-1, 0].item() == 0.1


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(
    texts=st.lists(st.text('ab ,;"\t\n\r1.', max_size=12), min_size=30, max_size=30),
    mark=st.sampled_from(",;\t"),
    size=st.integers(64, 600),
)
def test_what_the_csv_module_writes_is_read_back_however_it_is_cut(
    tmp_path_factory, texts, mark, size
):
    rows = [[*row, "t" + cell] for row, cell in zip(CELLS, texts, strict=True)]
    csv.writer(file := io.StringIO(), delimiter=mark).writerows([[*HEADER, "text"], *rows])
    path = write(tmp_path_factory.mktemp("csv") / "data", file.getvalue().encode())
    result = staged(path, tuning=Tuning(batch_bytes=size, chunk_bytes=size, span_bytes=2 * size))
    assert (result.ids, result.rows.tolist()) == (IDS, ROWS.tolist())
    assert read_column(path, "text").to_pylist() == [row[-1] for row in rows]
