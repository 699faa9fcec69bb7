"""Mines hard negatives for contrastive training: each row's nearest rows of other classes.

    python hard_negatives.py INPUT OUTPUT.parquet

The input is a table with `id`, `embedding` and `label`. The output has the IDs of each anchor and
its negatives as `src` and `dst`, and their cosine as `weight`.
"""

import sys

import graphbuild

NEGATIVES = 5
SUSPECT = 0.95  # Two rows that are this close probably have a wrong label between them.

table, output = sys.argv[1:]
graph = graphbuild.build(table, k=NEGATIVES, across="label")
graph.export("parquet", output, overwrite=True)

suspects = sum((batch["weight"].to_numpy() >= SUSPECT).sum() for batch in graph.edges())
print(f"Wrote {graph.num_edges:,} pairs. Check the labels of the {suspects:,} above {SUSPECT}.")
