import signal
from itertools import count

import pytest

from graphbuild import GraphBuilderConfig, build_graph_from_config


def pytest_configure():
    # A shell's background job starts with Ctrl-C ignored, and would pass that on to its children.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def build_rows(tmp_path):
    """Builds into a new folder: `build_rows(rows, 0.9, recall=0.99)`."""
    numbers = count()

    def build(rows, threshold, **settings):
        settings = {"progress": False, "threads": 2, **settings}
        config = GraphBuilderConfig(similarity_threshold=threshold, **settings)
        return build_graph_from_config(rows, tmp_path / f"graph-{next(numbers)}", config)

    return build
