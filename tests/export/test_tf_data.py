import numpy as np
import pytest

from graphbuild import InputError
from graphbuild.nsl import pack_nbrs, read_packed
from tests.export import records
from tests.sources.make_cases import ints

tf = pytest.importorskip("tensorflow")
FEATURES = {
    "id": tf.io.FixedLenFeature([], tf.string),
    "x": tf.io.FixedLenFeature([2], tf.float32),
    "label": tf.io.FixedLenFeature([], tf.int64, -1),
}


@pytest.fixture
def folder(tmp_path):
    seeds = [records.features(name, i) | {"label": ints([i])} for i, name in enumerate("abc")]
    records.write(tmp_path / "seeds", seeds)
    records.write(tmp_path / "others", [records.features("u", 9)])
    (tmp_path / "graph.tsv").write_text("a\tb\t0.5\na\tu\t0.75\na\tc\t0.25\nb\tc\t1\n")
    names = ("seeds", "others", "graph.tsv", "packed")
    pack_nbrs(*(tmp_path / name for name in names), shards=2)
    return tmp_path


@pytest.mark.parametrize("files", ["packed", "packed/part-*"])
def test_neighbours_come_stacked_best_first_and_padded(folder, files):
    ((sample, neighbors, weights),) = read_packed(folder / files, FEATURES, 2).as_numpy_iterator()
    assert sample["id"].tolist() == [b"a", b"b", b"c"]
    assert weights.tolist() == [[0.75, 0.5], [1, 0], [0, 0]]
    assert neighbors["id"].tolist() == [[b"u", b"b"], [b"c", b""], [b"", b""]]
    assert neighbors["label"].tolist() == [[-1, 1], [2, -1], [-1, -1]]
    np.testing.assert_array_equal(neighbors["x"][:2], [[[9, 0.5], [1, 0.5]], [[2, 0.5], [0, 0]]])


def test_examples_that_were_never_packed_are_not_read_as_having_no_neighbours(folder):
    with pytest.raises(tf.errors.InvalidArgumentError, match="NL_num_nbrs"):
        list(read_packed(folder / "seeds", FEATURES, 2))


def test_mistaken_arguments_are_explained(folder):
    with pytest.raises(InputError, match="no such file"):
        read_packed(folder / "absent-*", FEATURES, 2)
    with pytest.raises(InputError, match=r"'x' is not a tf.io.FixedLenFeature"):
        read_packed(folder / "packed", {"x": tf.io.VarLenFeature(tf.float32)}, 2)
    with pytest.raises(InputError, match="max_nbrs is 0"):
        read_packed(folder / "packed", FEATURES, 0)
