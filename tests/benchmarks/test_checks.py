import sys

import pytest

from benchmarks.checks import kills, stops
from benchmarks.measure.fingerprint import fingerprint
from tests.graph.stored import edges_of, store


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's files")
@pytest.mark.slow
def test_builds_stopped_at_random_moments_resume_to_the_edges_of_an_unbroken_one(tmp_path):
    ways = ["kill -9", "kill -9", "full disk", "Ctrl-C"]
    lines = kills.trials(tmp_path, 8000, ["exact", "lsh by hand"], ways, False, seed=0)
    assert [line[0] for line in lines] == ways


def test_a_fingerprint_ignores_order_and_parts_but_no_change_of_a_pair(tmp_path):
    graphs = [
        [[(0, 1), (2, 3)]],
        [[(2, 3)], [(0, 1)]],
        [[(0, 3), (2, 1)]],
        [[(1, 0), (2, 3)]],
        [[(0, 1), (0, 1)]],
    ]
    prints = []
    for number, parts in enumerate(graphs):
        tasks = {str(part): [edges_of(*((*pair, 1) for pair in part))] for part in parts}
        prints.append(fingerprint(store(tmp_path / str(number), tasks).path))
    assert prints[0] == prints[1]
    assert len(set(prints)) == len(graphs) - 1


@pytest.mark.slow
def test_commands_stopped_at_random_moments_end_in_the_right_output(tmp_path):
    names = ["build, TSV", "export csr"]
    assert [name for name, _ in stops.trials(tmp_path, 1500, names, 2, seed=0)] == names
