"""Fills template.md and the README's table with the results."""

import math
import re
import sys
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from string import Template
from typing import Any

from benchmarks.figures import kept_index, matching, races
from benchmarks.figures.units import NOT_RUN, count, named, seconds, shape, size
from benchmarks.measure.exports import EXPORTS
from benchmarks.measure.job import Run
from benchmarks.measure.jobs import SMALL_MEMORY
from benchmarks.measure.markdown import table

Runs = Mapping[str, Run]
FIGURES = re.compile(r"(?<=<!-- figures -->\n).*?(?=<!-- /figures -->)", re.DOTALL)
CURVES = {"0.9": "recall 0.9", "0.99": "recall 0.99", "long": "K = 100", "against": "two sets"}
REFERENCE = "reference/dense/complete"


def publish(results: dict[str, Any], checkout: Path) -> None:
    (checkout / "docs/performance.md").write_text(markdown(results), encoding="utf-8")
    _fill(checkout / "README.md", headline(results))
    _fill(checkout / "docs/kept-index.md", kept_index.figures(results["runs"]))
    _fill(checkout / "docs/matching.md", matching.figures(results["runs"]))


def _fill(page: Path, figures: str) -> None:
    text, found = FIGURES.subn(lambda _: figures, page.read_text(encoding="utf-8"))
    if not found:
        sys.exit(f"{page} lacks the lines <!-- figures --> and <!-- /figures -->. Add them.")
    page.write_text(text, encoding="utf-8")


def markdown(results: dict[str, Any]) -> str:
    parts = (wins, reference, graphs, forecasts, lists, curves, dedup, growth, updates, exports)
    texts = {part.__name__: part(results["runs"]) for part in parts}
    template = Template(Path(__file__).with_name("template.md").read_text(encoding="utf-8"))
    paragraphs = template.substitute(texts, machine=results["machine"]).strip().split("\n\n")
    wrap = textwrap.TextWrapper(100, break_on_hyphens=False).fill
    blocks = ("|", "```", "- ")
    return "\n\n".join(p if p.startswith(blocks) else wrap(p) for p in paragraphs) + "\n"


def headline(results: dict[str, Any]) -> str:
    runs, rows = results["runs"], []
    for name, job in {
        REFERENCE: "Complete graph",
        "graphs/sparse/recall": "Recall 0.99",
        "lists/lines/recall": "15 nearest, recall 0.95",
        "dedup/lines/exact": "`dedup`",
    }.items():
        if name in runs and (peer := fastest_peer(runs, name)):
            edges = f", {count(runs[name]['edges'])} edges" if name == REFERENCE else ""
            times = f"{seconds(runs[name])} s", f"{seconds(peer)} s ({peer['peer']})"
            rows.append((job + edges, shape(runs[name]), *times))
    processor, _, threads = results["machine"].partition(";")[0].rpartition(", ")
    where = f"On {threads} of {processor.partition(',')[0]} ([method](docs/performance.md)):"
    head = ("Job", "Vectors", "graphbuild", "Fastest peer")
    return f"{where}\n\n{table(head, rows)}\n\n" if rows else f"{NOT_RUN}\n"


def wins(runs: Runs) -> str:
    """Names each job that a peer does in less time."""
    compared = {name: peer for name in runs if (peer := fastest_peer(runs, name))}
    lost = [
        f"{peer['peer']} at {described(name, runs[name])}"
        for name, peer in compared.items()
        if peer["seconds"] < runs[name]["seconds"]
    ]
    for where, jobs in (("beside a kept index", kept_index.JOBS), ("at matching", matching.JOBS)):
        lost += [f"{race.other} {where} ({race.job})" for race in races.lost(jobs, runs)]
    if lost:
        return f"\n\n**Where a peer wins:** {'; '.join(lost)}."
    return "\n\nNo peer is faster at any job below." if compared else ""


def described(name: str, run: Run) -> str:
    section, data, kind = name.split("/")
    rule = "approximate" if kind == "recall" else "exact"
    job = {
        "lists": f"{rule} lists",
        "curves": f"lists ({CURVES.get(kind)})",
        "dedup": "deduplication",
    }.get(section, f"the {rule} graph")
    return f"{job} of {run['rows']:,} rows of `{data.removeprefix('few-')}`"


def reference(runs: Runs) -> str:
    if not (run := runs.get(REFERENCE)):
        return NOT_RUN
    head = ("Vectors", "Edges", "Time", "Memory", "Disk", "Blocked NumPy")
    row = shape(run), count(run["edges"]), seconds(run), size(run["peak_bytes"])
    figures = table(head, [(*row, size(run["disk_bytes"]), seconds(runs.get(f"{REFERENCE}/peer")))])
    stages = ", ".join(f"{name} {taken:.1f}" for name, taken in run["stage_seconds"].items())
    text = f"{figures}\n\nIts stages take: {stages}."
    if (ours := runs.get("nsl/dense/lsh")) and (nsl := runs.get("nsl/dense/lsh/nsl")):
        text += (
            f" On its first {ours['rows']:,} rows, with 32 splits and 20 rounds, NSL's "
            f"`build_graph` finds {nsl['edges']:,} edges in {seconds(nsl)} s on one thread, and "
            f"graphbuild {ours['edges']:,} in {seconds(ours)} s. That row needs `--nsl-python`, "
            "an interpreter with NSL."
        )
    return text


def graphs(runs: Runs) -> str:
    rows = []
    for data, name, whole in variant(runs, "graphs", "complete"):
        part = runs.get(f"graphs/{data}/recall")
        recall = f"{part['edges'] / max(1, whole['edges']):.3f}" if part else "-"
        complete = seconds(whole), seconds(runs.get(f"{name}/peer"))
        approximate = seconds(part), named(runs.get(f"graphs/{data}/recall/peer")), recall
        data_set = f"`{data}` {shape(whole)}", whole["threshold"], count(whole["edges"])
        rows.append((*data_set, *complete, *approximate))
    head = ("Data", "Cosine", "Edges", "Complete", "NumPy", "At 0.99", "Peer", "Recall")
    return table(head, rows) if rows else NOT_RUN


def forecasts(runs: Runs) -> str:
    builds = [run for name, run in runs.items() if name.startswith("graphs/") and run.get("edges")]
    if not builds:
        return ""
    edges, times = (
        sorted(run["forecast"][figure] / run[figure] for run in builds)
        for figure in ("edges", "seconds")
    )
    return (
        f"The forecasts were {edges[0]:.2f} to {edges[-1]:.2f} times the edges, and "
        f"{times[0]:.1f} to {times[-1]:.1f} times the time."
    )


def lists(runs: Runs) -> str:
    rows = []
    for data, name, run in variant(runs, "lists", "recall"):
        exact = (
            seconds(runs.get(f"lists/{data}/exact")),
            named(runs.get(f"lists/{data}/exact/peer")),
        )
        peers = [seconds(runs.get(f"{name}/{peer}")) for peer in ("faiss", "pynndescent")]
        ours = seconds(run), f"{run['true_recall']:.3f}"
        rows.append((f"`{data}` {shape(run)}", *exact, *ours, *peers))
    head = ("Data", "Exact", "Peer", "At 0.95", "Recall", "Faiss", "PyNNDescent")
    return table(head, rows) if rows else NOT_RUN


def curves(runs: Runs) -> str:
    rows = []
    for kind, label in CURVES.items():
        for data, name, run in variant(runs, "curves", kind):
            peers = [seconds(runs.get(f"{name}/{peer}")) for peer in ("faiss", "pynndescent")]
            rows.append((label, f"`{data}`", seconds(run), f"{run['true_recall']:.3f}", *peers))
    head = ("Change", "Data", "graphbuild", "Recall", "Faiss", "PyNNDescent")
    return table(head, rows) if rows else NOT_RUN


def dedup(runs: Runs) -> str:
    rows = []
    for data, name, ours in variant(runs, "dedup", "exact"):
        default, fastest = runs.get(f"{name}/default"), runs.get(f"{name}/fastest")
        if default and fastest:
            times = [f"{seconds(run)} ({run['pairs_left']:,})" for run in (ours, default, fastest)]
            rows.append((f"`{data.removeprefix('few-')}` {shape(ours)}", *times))
    head = ("Data", "graphbuild", "SemHash, default", "SemHash, fastest")
    return table(head, rows) if rows else NOT_RUN


def growth(runs: Runs) -> str:
    rows = []
    for prefix, budget in {
        "growth/small": "12GB",
        "graphs/sparse": "12GB",
        "growth/little-memory": f"{SMALL_MEMORY // 10**6}MB",
        "growth/large": "12GB",
    }.items():
        if run := runs.get(f"{prefix}/recall"):
            whole = runs.get(f"{prefix}/complete")
            peak = max(each["peak_bytes"] for each in (run, whole) if each)
            rows.append((f"{run['rows']:,}", budget, seconds(whole), seconds(run), size(peak)))
    text = table(("Rows", "`--memory`", "Complete", "At 0.99", "Peak"), rows) if rows else NOT_RUN
    small, large = runs.get("graphs/sparse/recall"), runs.get("growth/large/recall")
    if small and large and large["rows"] > small["rows"]:
        power = math.log(large["seconds"] / small["seconds"], large["rows"] / small["rows"])
        text += f"\n\nFrom {small['rows']:,} rows on, the time at 0.99 grows as N^{power:.2f}."
    return text


def updates(runs: Runs) -> str:
    kinds = {"sparse": "complete", "fashion": "exact lists"}
    rows = [
        (
            f"`{data}` {shape(run)}",
            kinds[data],
            seconds(runs.get(f"updates/{data}/fresh")),
            seconds(run),
        )
        for data, _, run in variant(runs, "updates", "update")
    ]
    return table(("Data", "Graph", "Fresh build", "With `--from`"), rows) if rows else NOT_RUN


def exports(runs: Runs) -> str:
    rows = []
    for name, exporter in EXPORTS.items():
        if run := runs.get(f"exports/dense/{name}"):
            graph = f"{count(run['edges'])} edges among {run['rows']:,} rows of `dense`"
            sizes = size(run["peak_bytes"]), size(run["disk_bytes"])
            rows.append((f"`{exporter.command}`", seconds(run), *sizes))
    if not rows:
        return NOT_RUN
    figures = table(("Command", "Time", "Memory", "Output"), rows)
    return f"These are whole processes with `--memory 2GB`, on a graph of {graph}.\n\n{figures}"


def variant(runs: Runs, section: str, wanted: str) -> Iterator[tuple[str, str, Run]]:
    """Yields the data set, the name and the result of each job of a section with this variant."""
    for name, run in runs.items():
        if match := re.fullmatch(f"{section}/([^/]+)/{wanted}", name):
            yield match[1], name, run


def fastest_peer(runs: Runs, job: str) -> Run | None:
    peers = [run for name, run in runs.items() if name.startswith(f"{job}/")]
    return min(peers, key=lambda run: run["seconds"], default=None)
