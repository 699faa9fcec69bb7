"""`graphbuild export`: a stored graph in the form that another tool loads."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphbuild.config import Settings
from graphbuild.errors import InputError
from graphbuild.execute.budget import Budget
from graphbuild.export import arrays
from graphbuild.export.adjacency import (
    SPILL_BYTES,
    Adjacency,
    check_normalizable,
    count_entries,
    sorting_bytes,
)
from graphbuild.export.edge_lists import EDGE_LISTS
from graphbuild.export.features import Features, write_features
from graphbuild.export.output import ExportOutput, check_sizes
from graphbuild.export.scan import opened
from graphbuild.export.target import PARTIAL, FolderContents, Target
from graphbuild.export.torch_file import write_torch_file
from graphbuild.graph.reader import StoredGraph
from graphbuild.staging.own_files import OwnFiles
from graphbuild.storage import open_folder, open_read, redact
from graphbuild.storage.folder import remove_tree


@dataclass(frozen=True)
class _Arrays:
    write: Callable[[Adjacency, Path, Path], dict[Path, int]]
    entry_bytes: int
    features: str
    last: str
    by_target: bool = False


_ARRAYS = {
    "csr": _Arrays(arrays.write_csr, 8, "features.npy", "indptr.npy"),
    "pyg": _Arrays(arrays.write_pyg, 20, "x.npy", "edge_index.npy"),
    "graphbolt": _Arrays(arrays.write_graphbolt, 12, "feat.npy", "metadata.yaml", True),
}
# GraphBolt adds `preprocessed`, a cache that would go on describing the old graph.
_NAMES = (
    r"(indptr|indices|weights?|edges|edge_index|edge_weight|x|feat|features)\.npy"
    r"|metadata\.yaml|preprocessed"
)
_MARKS = tuple(kind.last for kind in _ARRAYS.values())


def export_graph(
    graph: Any,
    output: Any,
    format: str,
    settings: Settings,
    *,
    inputs: Any = None,
    normalize: bool = False,
) -> dict[str, Any]:
    """docs/exports.md describes the formats. `inputs` become the node features."""
    _check_options(format, inputs, settings.against, normalize)
    graph, budget = opened(graph), Budget.of(settings)
    if normalize:
        check_normalizable(graph)
    is_ours = OwnFiles(output, lambda _: _is_export(output))
    features = None if inputs is None else Features(graph, inputs, settings, is_ours)
    one_file = format in EDGE_LISTS or (format == "pyg" and redact(output).endswith(".pt"))
    contents = None if one_file else FolderContents(_NAMES, _ARRAYS[format].last, _MARKS)
    sources = [graph.path, *(features.inputs.paths if features else ())]
    with ExportOutput(output, settings, contents, sources) as out:
        if format in EDGE_LISTS:
            EDGE_LISTS[format](graph, out, budget)
        else:
            folder = out.scratch / "arrays" if one_file else out.draft
            sizes = _write_arrays(graph, _ARRAYS[format], features, normalize, out, folder, budget)
            if one_file:
                check_sizes(sizes)
                with out.create() as file:
                    write_torch_file(file, sorted(sizes), graph.num_nodes)
            else:
                out.expect(sizes)
        size = out.publish()
    return {
        "path": out.name,
        "format": format,
        "nodes": graph.num_nodes,
        "edges": graph.num_edges,
        "directed": graph.directed,
        "entries": count_entries(graph, normalize),
        "bytes": size,
    }


def _is_export(output: Any) -> bool:
    folder = open_folder(output)
    if folder.is_file():
        with open_read(output) as file:
            return file.read(4) == b"PK\3\4"  # The archive that torch.load reads.
    # A stopped run may have left its files without their mark.
    stopped = Target(output, None).home.names()
    return bool(stopped or {PARTIAL, *_MARKS} & set(folder.names()))


def _check_options(format: str, inputs: Any, against: Any, normalize: bool) -> None:
    if format not in EDGE_LISTS and format not in _ARRAYS:
        raise InputError(
            f"There is no format {format!r}. Choose parquet, tsv, csr, pyg or graphbolt."
        )
    if normalize and format not in ("csr", "pyg"):
        raise InputError(f"--gcn-norm applies to csr and pyg, not to {format}. Leave it out.")
    if inputs is not None and format in EDGE_LISTS:
        raise InputError("A list of edges holds no node features. Leave --inputs out.")
    if against is not None and inputs is None:
        raise InputError("--against gives the second set's features. Give --inputs too.")


def _write_arrays(
    graph: StoredGraph,
    kind: _Arrays,
    features: Features | None,
    normalize: bool,
    out: ExportOutput,
    folder: Path,
    budget: Budget,
) -> dict[Path, int]:
    entries, sizes = count_entries(graph, normalize), {}
    budget = budget.expecting(sorting_bytes(graph))
    out.check_room(entries * kind.entry_bytes, entries * SPILL_BYTES)
    folder.mkdir(exist_ok=True)
    if features:
        staged = out.scratch / "features"
        staged.mkdir()
        sizes = write_features(features.read(staged, budget), folder / kind.features)
        remove_tree(staged)
    matrix = Adjacency(graph, budget, normalize, out.settings.tuning, kind.by_target)
    return sizes | kind.write(matrix, folder, out.scratch)
