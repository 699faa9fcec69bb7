"""A daily job: drop the new rows that a corpus has already, and keep its graph up to date.

    python daily_dedup.py FOLDER BATCH [BATCH ...]

A batch is any input with IDs, such as a Parquet file with `id` and `embedding`. Running a day twice
changes nothing, so after a failure the same command can simply be run again.
"""

import sys
from pathlib import Path

import pyarrow.parquet as pq

import graphbuild

DUPLICATE, RELATED = 0.95, 0.8  # Cosines.

folder, batches = Path(sys.argv[1]), sys.argv[2:]
index, graph = folder / "corpus", folder / "graph"
is_new = not (index / "graphbuild-index.json").exists()
corpus = graphbuild.build_index(output=index) if is_new else graphbuild.open_index(index)

for batch in batches:
    result = graphbuild.dedup(batch, against=corpus, threshold=DUPLICATE, add=True)
    pq.write_table(result, folder / f"{Path(batch).stem}.keep.parquet")
    print(f"{batch}: kept {result['keep'].to_numpy().sum():,} of {len(result):,} rows")

# Only the new rows are searched from, and the graph's earlier parts stay as they are.
previous = graph if (graph / "manifest.json").exists() else None
related = graphbuild.build(
    corpus, threshold=RELATED, previous=previous, output=graph, overwrite=True
)
print(f"The corpus has {len(corpus):,} rows, and {related.num_edges:,} pairs of them are related.")
