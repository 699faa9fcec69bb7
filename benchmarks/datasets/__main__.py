"""Makes data sets ahead of the benchmarks, which otherwise make them on first use."""

import argparse
from pathlib import Path

from benchmarks.datasets import DATASETS

parser = argparse.ArgumentParser("python -m benchmarks.datasets", description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("names", nargs="*", default=list(DATASETS))
args = parser.parse_args()
for name in args.names:
    print(DATASETS[name].shards(args.folder))
