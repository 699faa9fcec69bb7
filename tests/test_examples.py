"""The examples that need no data set."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests import inputs, oracle


@pytest.fixture
def example(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", line.split())
        runpy.run_path(Path(__file__).parents[1] / "examples" / sys.argv[0])
        return capsys.readouterr().out

    return run


def test_two_lists_of_names_are_matched_one_to_one(example):
    pytest.importorskip("sklearn")
    rng = np.random.default_rng(0)
    names = ["".join(rng.choice(list("abcdeiklmnorstu"), 14)) + " ltd" for _ in range(200)]
    typed = [f"{name[:6]}{name[7:-3]}Limited".upper() for name in names[:150]]
    # The second spelling of the first name is a worse match, and so has none.
    others = [*rng.permutation(typed), names[0][:9], "", "Zzyzx"]
    for file, lines in {"left": [*names, "Café Müller"], "right": [*others, "cafe muller"]}.items():
        Path(file).write_text("\n".join(lines), encoding="utf-8")
    found = [line.split("\t")[:2] for line in example("match_names.py left right").splitlines()]
    assert len({right for _, right in found}) == len(dict(found)) == 151
    assert dict(found[1:]) == dict(zip(names[1:], typed[1:], strict=False)) | {
        "Café Müller": "cafe muller"
    }


def test_hard_negatives_are_the_nearest_rows_of_other_classes(example):
    rng = np.random.default_rng(0)
    rows, labels = inputs.clusters(rng, 200, 16), rng.integers(4, size=200)
    ids = [f"row-{row}" for row in range(200)]
    pq.write_table(pa.table({"id": ids, "embedding": list(rows), "label": labels}), "in.parquet")
    assert "Wrote 1,000 pairs" in example("hard_negatives.py in.parquet out.parquet")
    scores = np.where(labels[:, None] == labels, -np.inf, oracle.cosines(rows))
    due = {(ids[row], ids[to]) for row, own in enumerate(oracle.lists(scores, 5)) for to in own}
    assert {(e["src"], e["dst"]) for e in pq.read_table("out.parquet").to_pylist()} == due
