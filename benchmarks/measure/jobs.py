"""The list of our benchmark jobs. A job's name is its section, its data and its variant."""

from collections.abc import Mapping

from benchmarks.datasets import Dataset
from benchmarks.measure.exports import EXPORTS
from benchmarks.measure.job import GB, Build, Dedup, Export, Job, Lists, Update

GRAPH_RECALL = 0.99
LIST_RECALL = 0.95
SMALL_MEMORY = GB // 2
NSL_HASHES = "--lsh-splits 32 --lsh-rounds 20 --seed 0"


def published_jobs(sets: Mapping[str, Dataset]) -> dict[str, Job]:
    """The jobs whose figures are in docs/performance.md."""
    dense, sparse, lines = sets["dense"], sets["sparse"], sets["lines"]
    real = {name: sets[name] for name in ("fashion", "wordnet", "tokens")}
    jobs: dict[str, Job] = {
        "reference/dense/complete": Build(dense, memory=2 * GB),
        "nsl/dense/lsh": Build(dense.first(40_000), options=NSL_HASHES),
    }
    graphs = {"sparse": sparse, **real, "lines": lines.first(200_000), "gaussian": sets["gaussian"]}
    for name, data in graphs.items():
        jobs[f"graphs/{name}/complete"] = Build(data)
        jobs[f"graphs/{name}/recall"] = Build(data, GRAPH_RECALL)
    for name, data in real.items():
        jobs[f"lists/{name}/exact"] = Lists(data)
        jobs[f"lists/{name}/recall"] = Lists(data, LIST_RECALL)
    jobs["lists/lines/recall"] = Lists(lines, LIST_RECALL)
    for name in ("fashion", "wordnet"):
        jobs[f"curves/{name}/0.9"] = Lists(real[name], 0.9)
        jobs[f"curves/{name}/0.99"] = Lists(real[name], 0.99)
        jobs[f"curves/{name}/long"] = Lists(real[name], LIST_RECALL, k=100)
        jobs[f"curves/{name}/against"] = Lists(real[name], LIST_RECALL, two_sets=True)
    return jobs | {
        "dedup/few-lines/exact": Dedup(lines.first(2000)),
        "dedup/lines/exact": Dedup(lines.first(40_000)),
        "dedup/fashion/exact": Dedup(sets["fashion"].first(20_000)),
        "growth/small/complete": Build(sets["steady-200000"]),
        "growth/small/recall": Build(sets["steady-200000"], GRAPH_RECALL),
        "growth/large/recall": Build(sets["steady-3200000"], GRAPH_RECALL),
        "growth/little-memory/complete": Build(sparse, memory=SMALL_MEMORY),
        "growth/little-memory/recall": Build(sparse, GRAPH_RECALL, SMALL_MEMORY),
        "updates/sparse/fresh": Update(sparse.first(400_000), fresh=True),
        "updates/sparse/update": Update(sparse.first(400_000)),
        "updates/fashion/fresh": Update(sets["fashion"], lists=True, fresh=True),
        "updates/fashion/update": Update(sets["fashion"], lists=True),
        **{
            f"exports/dense/{name}": Export(dense.first(100_000), memory=2 * GB, name=name)
            for name in EXPORTS
        },
    }


def rule_jobs(sets: Mapping[str, Dataset]) -> dict[str, Job]:
    """Jobs with no published figure, whose edges must also stay the same in every release."""
    data, hashes = sets["dense"].first(10_000), "--lsh-splits 16 --lsh-rounds 8 --seed 0"
    return {
        "rules/capped/complete": Build(data, options="--max-neighbors 10"),
        "rules/capped/lsh": Build(data, options=f"--max-neighbors 10 {hashes}"),
        "rules/lists/lsh": Build(data, lists=True, options=hashes),
    }
