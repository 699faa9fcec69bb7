import numpy as np
import pyarrow as pa
import pytest

from graphbuild.config import Settings
from graphbuild.errors import InputError
from graphbuild.sources.side_column import read_column
from tests.sources import make_cases as wire
from tests.sources.staging import names, normal, staged, write
from tests.sources.tables.test_rule import HOLDERS
from tests.sources.writers import frame

ROWS, IDS = normal(6, 3).tolist(), names(6)
COLUMNS = {"text": list("uvwxyé"), "score": [0.5, 2.0, 3.0, -1.0, 0.0, 7.0], "n": [*range(6)]}


def examples(path, columns):
    kinds = {str: wire.text, float: lambda x: wire.floats([x]), int: lambda x: wire.ints([x])}
    rows = pa.table(columns).to_pylist()
    features = [{k: kinds.get(type(v), wire.floats)(v) for k, v in row.items()} for row in rows]
    return write(path, frame(wire.example(**own) for own in features))


SAVES = {**HOLDERS, "tfrecord": examples}
del SAVES["stream"]


@pytest.fixture(params=SAVES)
def table(request, tmp_path):
    def save(ids=IDS, rows=ROWS, name="a"):
        return SAVES[request.param](tmp_path / name, {"id": ids, "embedding": rows, **COLUMNS})

    return save


def test_a_column_runs_on_through_the_inputs_and_keeps_its_type(table):
    inputs = [table(), table(name="b")]
    for name, values in COLUMNS.items():
        assert read_column(inputs, name).to_pylist() == values * 2


def test_a_missing_column_is_refused_with_those_that_there_are(table):
    with pytest.raises(InputError, match=r'"title"; it has .*"text"'):
        read_column(table(), "title")


def test_vectors_alone_have_no_column():
    with pytest.raises(InputError, match="holds only vectors"):
        read_column(np.eye(3), "text")


@pytest.mark.parametrize(("policy", "kept"), [("first", "vwxé"), ("last", "wxyé")])
def test_the_records_that_a_build_dropped_are_left_out(table, policy, kept):
    inputs = table(list("aabcad"), [[1.0], *ROWS[1:]])
    rules = {"on_bad_record": "skip", "on_duplicate_id": policy}
    nodes = staged(inputs, **rules).nodes["id"]
    column = read_column(inputs, "text", settings=Settings(**rules), nodes=nodes)
    assert column.to_pylist() == list(kept)


@pytest.mark.parametrize(
    ("ids", "cause"), [(IDS[:5], "give 6 rows"), (IDS[::-1], 'Node 0 has the ID "row-5"')]
)
def test_inputs_that_are_not_the_graphs_are_refused(table, ids, cause):
    with pytest.raises(InputError, match=cause):
        read_column(table(), "text", nodes=pa.chunked_array([ids]))
