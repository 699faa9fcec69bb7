"""`dedup`, `pairs` and `plan` without a threshold, on a table with text."""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests import oracle

ANGLES = [0, 0.4, 0.8, 2, 2.1, 4]  # a-b and b-c have a cosine of 0.921, and d-e of 0.995.
DOCS = {
    "id": list("abcdef"),
    "embedding": [[np.cos(angle), np.sin(angle)] for angle in ANGLES],
    "stars": [1, 5, 2, 0, 3, None],
    "text": ["first", "second", "third", "fourth", None, "sixth"],
}
ACTIVE = "\x1b[2J\r\n\x9b\u202e"


def write(path, rows=slice(None), **columns):
    pq.write_table(
        pa.table({name: values[rows] for name, values in (DOCS | columns).items()}), path
    )


def originals(path="keep.parquet"):
    return "".join(id or "-" for id in pq.read_table(path)["duplicate_of"].to_pylist())


@pytest.fixture(autouse=True)
def graph(cli):
    os.mkdir("data")
    write("data/docs.parquet")
    assert cli("build data --threshold 0.9 -o graph").status == 0


@pytest.mark.parametrize(
    ("words", "due"),
    [
        ("data --threshold 0.9", "-a--d-"),
        ("data --threshold 0.9 --prefer stars", "b-be--"),
        ("data --threshold 0.2 --metric euclidean", "----d-"),
        ("graph", "-a--d-"),
        ("graph --inputs data --prefer stars", "b-be--"),
        ("graph --inputs data --threshold 0.95", "----d-"),
    ],
)
def test_dedup_writes_a_row_for_each_node(cli, words, due):
    done = cli(f"dedup {words} -o keep.parquet --json").json
    assert originals() == due and sorted(os.listdir()) == ["data", "graph", "keep.parquet"]
    kept = due.count("-")
    assert (
        done.items() >= {"nodes": 6, "kept": kept, "duplicates": 6 - kept, "pairs_left": 0}.items()
    )


def test_dedup_against_a_second_set_lists_the_rows_that_leak(cli):
    write("test.parquet", slice(0, None, 2))
    write("train.parquet", slice(1, 2))
    cli("build test.parquet --against train.parquet --threshold 0.9 -o leaks")
    for words in ("test.parquet --against train.parquet --threshold 0.9", "leaks"):
        assert (
            "of 3 rows, keep 1 and drop 2" in cli(f"dedup {words} -o keep.parquet --overwrite").out
        )
        assert originals() == "bb-"
    ran = cli("pairs leaks --id b --inputs test.parquet --against train.parquet --show text --json")
    texts = {(pair["src_text"], pair["dst_text"]) for pair in ran.json["pairs"]}
    assert texts == {("second", "first"), ("second", "third")}


def test_a_column_stays_with_its_rows_when_records_are_dropped(cli):
    write("more.parquet", id=list("aacdef"), stars=[0, 5, 2, 9, 3, 0])
    rule = "more.parquet --threshold 0.9 --on-duplicate-id last"
    cli(f"dedup {rule} --prefer stars -o keep.parquet")
    assert originals() == "-a-d-"
    cli(f"build {rule} -o last")
    [pair] = cli("pairs last --id a --inputs more.parquet --show text --json").json["pairs"]
    assert (pair["src_text"], pair["dst_text"]) == ("second", "third")


def test_dedup_passes_over_its_own_output_and_never_replaces_an_input(cli):
    line = "dedup data --threshold 0.9 --overwrite -o data/keep.parquet --json"
    assert cli(line).json == cli(line).json
    os.unlink("data/keep.parquet")
    before = Path("data/docs.parquet").read_bytes()
    for words in ("dedup data --threshold 0.9", "report graph --inputs data --show text"):
        assert "is or holds an input" in cli(f"{words} --overwrite -o data/docs.parquet").err
    assert Path("data/docs.parquet").read_bytes() == before


def test_pairs_shows_the_nearest_to_a_weight_with_their_text(cli):
    assert cli("pairs graph --near 0.99 --limit 1 --inputs data --show text").out.splitlines() == [
        "Nearest to 0.99, of 3 pairs:",
        "",
        "0.995004  d  fourth",
        "          e  ",
    ]
    weakest = cli("pairs graph --limit 2 --json").json["pairs"]
    assert {pair["src"] + pair["dst"] for pair in weakest} == {"ab", "bc"}
    assert cli("pairs graph --id e").out == "e has 1 neighbour.\n0.995004  e  d\n"
    assert cli("pairs graph --id f --json").json == {"pairs": []}
    assert "The graph stops at 0.9" in cli("pairs graph --near 0.5").err


def test_ids_and_text_cannot_drive_a_terminal_and_json_keeps_them_whole(cli):
    write("odd.parquet", slice(2), id=[f"a{ACTIVE}", "b"], text=["x", f"y{ACTIVE}"])
    cli("build odd.parquet --threshold 0.9 -o odd")
    line = "pairs odd --inputs odd.parquet --show text"
    shown = cli(line).out
    assert shown.count(r"\x1b[2J\r\n\x9b\u202e") == 2 and shown.count("\n") == 4
    assert shown.replace("\n", "").isprintable()
    [pair] = cli(f"{line} --json").json["pairs"]
    assert (pair["src"], pair["dst_text"]) == (f"a{ACTIVE}", f"y{ACTIVE}")


def test_the_report_shows_the_text_of_its_pairs_as_text(cli):
    write("markup.parquet", text=["<script>alert(1)</script>"] * 6)
    assert cli("report graph --inputs markup.parquet --show text").status == 0
    page = Path("report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;alert(1)" in page and "<script" not in page


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dedup data -o keep.parquet", "Give --threshold"),
        ("dedup data --threshold 0.9 -o keep.csv", "writes Parquet"),
        ("dedup data --threshold 0.9 --prefer star -o keep.parquet", "stars"),
        ("dedup data --threshold 0.9 --prefer text -o keep.parquet", "Give numbers"),
        ("dedup graph --center -o keep.parquet", "built with center=False"),
        ("pairs graph --near 0.9 --id a", "one of the two"),
        ("pairs graph --near 90", "from -1 to 1"),
        ("pairs graph --limit 0", "1 or more"),
        ("pairs graph --id z", "such as 'a'"),
        ("pairs graph --show text", "--inputs"),
        ("pairs graph --inputs data --show txt", "text"),
        ("report graph --inputs data --against data --show text", "Leave out --against"),
    ],
)
def test_a_wrong_request_gets_its_cause_and_leaves_nothing(cli, line, message):
    ran = cli(line)
    assert ran.status == 2 and message in ran.err.splitlines()[-1] and not ran.out
    assert sorted(os.listdir()) == ["data", "graph"]


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "dot"])
def test_plan_needs_no_threshold_and_spans_dense_and_sparse_graphs(cli, metric):
    rows = 1000 * np.random.default_rng(0).normal(size=(600, 12)).astype(np.float32)
    np.save("rows.npy", rows)
    table = cli(f"plan rows.npy --metric {metric} --json").json["thresholds"]
    scores, sign = oracle.scores_of(metric, rows), -1 if metric == "euclidean" else 1
    for row in table:
        linked = oracle.reaching(scores, sign * row["threshold"])
        assert row["edges"] == pytest.approx(linked.sum() / 2, rel=0.05, abs=2)
        assert row["isolated_share"] == pytest.approx(1 - linked.any(axis=1).mean(), abs=0.02)
    assert table[0]["mean_degree"] > 100 and table[-1]["isolated_share"] > 0.9
    shown = cli(f"plan rows.npy --metric {metric}").out
    assert "Mean degree" in shown and "Forecast" not in shown


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "dot"])
@pytest.mark.parametrize("count", [0, 1, 3])
def test_plan_needs_no_threshold_for_a_few_equal_rows(cli, metric, count):
    np.save("rows.npy", np.ones((count, 2)))
    table = cli(f"plan rows.npy --metric {metric} --json").json["thresholds"]
    assert {row["edges"] for row in table} == ({3} if count == 3 else set())
