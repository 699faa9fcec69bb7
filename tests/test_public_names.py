"""What release 0.1.0 offered in an `__all__`. A program written against it must keep working."""

import inspect
from importlib import import_module

import pytest

from graphbuild import execute, storage

# Each name, with its parameters in order where it has some that callers pass.
RELEASED = {
    "graphbuild": {
        **dict.fromkeys(("Forecast", "Graph", "GraphBuildError", "InputError"), ""),
        "GraphBuilderConfig": (
            "id_feature_name embedding_feature_name similarity_threshold lsh_splits lsh_rounds "
            "random_seed recall method center on_duplicate_id on_bad_record device threads memory "
            "scratch overwrite check_disk max_neighbors min_neighbors against scheduler workers "
            "progress"
        ),
        "build_graph_from_config": "embedding_files output_graph_path graph_builder_config",
        "open_graph": "path",
        "plan": "embedding_files graph_builder_config",
    },
    "graphbuild.nsl": {
        "GraphBuilderConfig": "id_feature_name embedding_feature_name similarity_threshold",
        "add_edge": "graph edge",
        "add_undirected_edges": "graph",
        "build_graph": (
            "embedding_files output_graph_path similarity_threshold id_feature_name "
            "embedding_feature_name lsh_splits lsh_rounds random_seed"
        ),
        "build_graph_from_config": "embedding_files output_graph_path graph_builder_config",
        "pack_nbrs": (
            "labeled_examples_path unlabeled_examples_path graph_path output_training_data_path "
            "add_undirected_edges max_nbrs id_feature_name shards memory"
        ),
        "read_packed": "files features max_nbrs batch_size shuffle seed",
        "read_tsv_graph": "filename",
        "write_tsv_graph": "filename graph",
    },
    "graphbuild.execute": {
        "Executor": "",
        "Threads": "slots",
        "local_workers": "workers device",
        "open_executor": "scheduler workers threads device probe",
    },
    "graphbuild.storage": {
        **dict.fromkeys(("Folder", "Location"), ""),
        **dict.fromkeys(("is_url", "local_path", "open_folder", "redact"), "path"),
        "expand": "pattern",
        "open_read": "path size",
    },
}


@pytest.mark.parametrize("name", RELEASED)
def test_every_released_name_takes_the_same_arguments(name):
    module = import_module(name)
    assert RELEASED[name].keys() <= set(module.__all__)
    for offered, words in RELEASED[name].items():
        value, wanted = getattr(module, offered), words.split()
        assert not wanted or list(inspect.signature(value).parameters)[: len(wanted)] == wanted


def test_expand_gives_sizes():
    pytest.importorskip("fsspec")
    storage.open_folder("memory://released").write("rows", b"abc")
    assert list(storage.expand("memory://released/*").values()) == [3]


def test_an_executor_takes_its_check_under_the_released_name():
    with execute.open_executor(None, None, 2, "cpu", witness=lambda: None) as executor:
        assert executor.map(abs, [-1, 2]) == [1, 2]
