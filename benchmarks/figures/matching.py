"""The figures in docs/matching.md."""

from collections.abc import Mapping

from benchmarks.figures import races
from benchmarks.figures.races import Race
from benchmarks.measure.job import Run

PEER = "sparse_dot_topn"
JOBS = {
    "matching/within/tiny": Race("`within`, groups of about 10", "NumPy", 1),
    "matching/within/mixed": Race("`within`, of 1 to 70,000", "NumPy", 4),
    "matching/across/three": Race("`across`, 3 labels", "no labels", 1, is_peer=False),
    "matching/trigrams/pairs": Race("Trigrams", PEER, 30),
    "matching/trigrams/lists": Race("Trigrams, lists", PEER, 2),
    "matching/words/pairs": Race("Words", PEER, 8),
    "matching/words/lists": Race("Words, lists", PEER, 2),
    "matching/documents/pairs": Race("Documents", PEER),
    "matching/documents/lists": Race("Documents, lists", PEER),
    "matching/glosses/pairs": Race("Glosses", PEER, 15),
    "matching/glosses/lists": Race("Glosses, lists", PEER, 1),
    "matching/few/pairs": Race("Trigrams of 2,000", PEER),
    "matching/few/lists": Race("Their lists", PEER),
}


def figures(runs: Mapping[str, Run]) -> str:
    return races.figures(JOBS, runs, [])
