"""Writes graphs with given edges, with no search behind them."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from graphbuild.config import Settings
from graphbuild.graph.edges import Edges
from graphbuild.graph.writer import GraphWriter
from graphbuild.native._io import crc32c
from graphbuild.pipeline.checkpoint import Checkpoint
from graphbuild.pipeline.graph import Graph
from graphbuild.storage.checksums import StoredFile
from graphbuild.storage.folder import LocalFolder
from graphbuild.vectors.staged import Vectors
from graphbuild.vectors.table import Table

SETTINGS = {"similarity_threshold": 0.5}


def vectors_for(writer, ids, digest="digest"):
    """`ids` is a list of IDs, or a count."""
    ids = pa.array(np.arange(ids) if isinstance(ids, int) else ids)
    path = writer.scratch / "nodes.parquet"
    pq.write_table(
        pa.table({"node": np.arange(len(ids), dtype=np.int32), "id": ids}),
        path,
        use_dictionary=False,
        compression="none",
    )
    data = path.read_bytes()
    rows = Table(writer.scratch / "rows", np.dtype(np.float32), len(ids), 1)
    nodes = StoredFile(LocalFolder(writer.scratch), path.name, len(data), crc32c(data))
    return Vectors(rows, nodes, np.empty(0, np.int64), None, {}, digest)


def begun(writer, vectors, settings=SETTINGS):
    checkpoint = Checkpoint(writer, vectors, settings)
    writer.begin(vectors, checkpoint.key)
    checkpoint.begin()
    return checkpoint


def edges_of(*triples):
    src, dst, weight = zip(*triples, strict=True) if triples else ((), (), ())
    return Edges(np.array(src, np.int32), np.array(dst, np.int32), np.array(weight, np.float32))


def random_tasks(seed, nodes=200, tasks=3, edges=100):
    """The batches of each task. No pair occurs twice."""
    rng = np.random.default_rng(seed)
    src, dst = np.triu_indices(nodes, 1)
    chosen = rng.choice(len(src), (tasks, edges), replace=False)
    weights = rng.uniform(0.5, 1, chosen.shape).astype(np.float32)
    return {f"t{n}": [Edges(src[row], dst[row], weights[n])] for n, row in enumerate(chosen)}


def store(output, tasks, ids=200, settings=SETTINGS, summary=None, ran=None, **options):
    """Drives a writer as a build does. Appends the tasks that had to run to `ran`."""
    with GraphWriter(output, Settings(**options)) as writer:
        checkpoint = Checkpoint(writer, vectors := vectors_for(writer, ids), settings)
        if manifest := writer.begin(vectors, checkpoint.key):
            return Graph(writer.root, manifest)
        checkpoint.begin()
        parts = checkpoint.parts()
        finished = parts.finished()
        for task, batches in tasks.items():
            if task not in finished:
                finished[task] = parts.write(task, batches, {})
                if ran is not None:
                    ran.append(task)
        summary = {"settings": settings, **(summary or {})}
        return Graph(writer.root, writer.commit(vectors, parts, finished, summary))


def expected(tasks):
    batches = (batch for batches in tasks.values() for batch in batches)
    return sorted(
        row for batch in batches for row in zip(*map(np.ndarray.tolist, batch), strict=True)
    )


def found(graph, **options):
    rows = (row for batch in graph.edges(**options) for row in batch.to_pylist())
    return sorted((row["src"], row["dst"], row["weight"]) for row in rows)


def listing(folder):
    """Every file's bytes, and every folder."""
    paths = sorted(folder.rglob("*"))
    return {str(p.relative_to(folder)): p.read_bytes() if p.is_file() else None for p in paths}
