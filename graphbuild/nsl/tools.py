"""Building and packing under NSL's names and rules."""

import re
from typing import Any

from graphbuild.checks import checked, memory_bytes
from graphbuild.config import GraphBuilderConfig, Settings
from graphbuild.errors import InputError
from graphbuild.progress import showing


def build_graph_from_config(
    embedding_files: Any, output_graph_path: Any, graph_builder_config: Any
) -> None:
    """Writes the graph as TSV, whatever the suffix, in place of any file that is there.

    The last record of an ID counts, and a record that lacks its ID or embedding is skipped.
    """
    config = checked(graph_builder_config)
    from graphbuild.pipeline.build import build
    from graphbuild.pipeline.tsv_writer import TsvWriter

    if config.on_duplicate_id == "error":
        config.on_duplicate_id = "last"
    if config.on_bad_record == "error":
        config.on_bad_record = "skip_missing_embedding"
    config.overwrite = True
    with showing(config.progress), TsvWriter(output_graph_path, config) as writer:
        _refuse_embeddings_as_output(output_graph_path)
        build(embedding_files, writer, config)


def build_graph(
    embedding_files: Any,
    output_graph_path: Any,
    similarity_threshold: float = 0.8,
    id_feature_name: str = "id",
    embedding_feature_name: str = "embedding",
    lsh_splits: int = 0,
    lsh_rounds: int = 2,
    random_seed: int | None = None,
) -> None:
    """`build_graph_from_config`, with the settings as arguments."""
    config = GraphBuilderConfig(
        id_feature_name,
        embedding_feature_name,
        similarity_threshold,
        lsh_splits,
        lsh_rounds,
        random_seed,
    )
    build_graph_from_config(embedding_files, output_graph_path, config)


def pack_nbrs(
    labeled_examples_path: Any,
    unlabeled_examples_path: Any,
    graph_path: Any,
    output_training_data_path: Any,
    add_undirected_edges: bool = False,
    max_nbrs: int | None = None,
    id_feature_name: str = "id",
    *,
    shards: int = 1,
    memory: int | str | None = None,
) -> None:
    """Writes each labelled Example with the features of its best neighbours, as `NL_nbr_<i>_*`.

    The Examples may be files, folders or globs, and the graph a TSV or a graph's folder. With
    several `shards`, the output is a folder of that many files.
    """
    from graphbuild.export.packer import pack_neighbors

    pack_neighbors(
        labeled_examples_path,
        unlabeled_examples_path,
        graph_path,
        output_training_data_path,
        Settings(
            id_feature_name, on_duplicate_id="last", overwrite=True, memory=memory_bytes(memory)
        ),
        add_undirected_edges=add_undirected_edges,
        max_neighbors=max_nbrs,
        shards=shards,
    )


def _refuse_embeddings_as_output(path: Any) -> None:
    """Refuses to replace a shard, which a user who forgets the output would name as one."""
    from graphbuild.sources.files.changes import as_listed
    from graphbuild.sources.records.text import is_text
    from graphbuild.staging.own_files import is_edge_list
    from graphbuild.storage import open_folder

    if not open_folder(path).is_file() or is_edge_list(file := as_listed(path)):
        return
    with file.open() as stream:
        start = stream.read(1 << 18)
    if not is_text(start) or len(re.findall(rb"\d\.\d|\d[\s,;|\0]+-?\d", start)) > 1:
        raise InputError(
            f"{file.name} is no list of edges and may hold embeddings, so it is left alone. "
            "Name the graph's file last, after the embedding files, or delete this file first."
        )
