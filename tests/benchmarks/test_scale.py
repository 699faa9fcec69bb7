import pytest

from benchmarks import scale
from tests.graph.stored import random_tasks, store


def side(seed, seconds):
    def build(output):
        graph = store(output, random_tasks(seed))
        return {"method": "exact", "edges": graph.num_edges, "seconds": seconds}

    return build


def test_two_sides_get_a_ratio_only_if_their_edges_are_the_same(tmp_path):
    assert scale.compare("", {"a": side(1, 2), "b": side(1, 3)}, tmp_path, 1).endswith("| 1.50 |")
    with pytest.raises(AssertionError, match="the edges differ"):
        scale.compare("", {"a": side(1, 2), "b": side(2, 3)}, tmp_path, 1)
