"""Times the real NSL on a folder of shards: `python nsl.py SHARDS OUT.tsv THRESHOLD`.

It runs in an interpreter that has neural-structured-learning, and needs nothing of graphbuild.
"""

import json
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    import neural_structured_learning as nsl

    folder, output, threshold = sys.argv[1:]
    shards = sorted(map(str, Path(folder).iterdir()))
    start = time.perf_counter()
    nsl.tools.build_graph(
        shards, output, float(threshold), lsh_splits=32, lsh_rounds=20, random_seed=0
    )
    seconds = time.perf_counter() - start
    with open(output, "rb") as lines:
        print(json.dumps({"seconds": seconds, "edges": sum(1 for _ in lines) // 2}))
