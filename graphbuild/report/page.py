"""One self-contained HTML page about a graph: no script, and nothing fetched."""

from importlib.resources import files
from itertools import accumulate
from typing import Any

from graphbuild.config import Settings
from graphbuild.export.output import ExportOutput
from graphbuild.export.texts import Texts, texts_of
from graphbuild.graph.manifest import Manifest, is_directed
from graphbuild.graph.reader import StoredGraph
from graphbuild.markup import Element, inert, table, tag
from graphbuild.metrics import metric_of
from graphbuild.report import charts
from graphbuild.report.facts import facts, rule_text, share_text, stored_bytes
from graphbuild.report.measures import Measures, measure
from graphbuild.staging.own_files import OwnFiles
from graphbuild.storage import Location, is_url, local_path
from graphbuild.units import human_bytes, human_seconds
from graphbuild.version import __version__

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def write_report(
    graph: StoredGraph, output: Location, overwrite: bool = False, texts: Texts | None = None
) -> None:
    """Replaces an earlier report unasked, and any other file only with `overwrite`."""
    overwrite = overwrite or is_report(output)
    sources = [graph.path, *(texts.inputs.paths if texts else ())]
    with ExportOutput(output, Settings(overwrite=overwrite), sources=sources) as out:
        page = render(str(graph.path), graph.manifest, measure(graph, texts))
        with out.create() as file:
            file.write(page.encode(errors="backslashreplace"))
        out.publish()


def report_on(
    graph: StoredGraph, output: Location, show: str | None, inputs: Any, settings: Settings
) -> None:
    """All that `report` does. `show` names a column of the build's `inputs`."""
    is_ours = OwnFiles(output, lambda file: is_report(file.path))
    texts = texts_of(graph, inputs, show, settings, is_ours)
    write_report(graph, output, settings.overwrite, texts)


def is_report(path: Location) -> bool:
    if is_url(path) or not local_path(path).is_file():
        return False
    with open(local_path(path), "rb") as file:
        return b'name="generator" content="graphbuild"' in file.read(256)


def render(name: str, manifest: Manifest, measures: Measures) -> str:
    sections = (
        _diagnostics(manifest, measures),
        _section("The graph", "", table((), facts(manifest), kind="words")),
        _against_forecast(manifest),
        *_weights(manifest, measures),
        _examples(measures),
        *_degrees(manifest, measures),
        _buckets(manifest),
        _build(manifest),
        _times("Time per stage", "By the clock. Orange is input.", manifest["stage_seconds"]),
        _times(
            "Time per kernel",
            "Summed over all threads. Orange is time spent on input and output.",
            manifest["kernel_seconds"],
        ),
    )
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="generator", content="graphbuild"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("title", f"Similarity graph {name}"),
        tag("style", files(__package__).joinpath("style.css").read_text(encoding="utf-8")),
    )
    body = tag(
        "body",
        tag("header", tag("h1", "Similarity graph"), tag("p", f"{name} · {rule_text(manifest)}")),
        _tiles(manifest, measures),
        tag("main", *(section for section in sections if section is not None)),
        tag("footer", f"Made by graphbuild {__version__}. Point at a bar for its count."),
    )
    return f"<!DOCTYPE html>\n{tag('html', head, body, lang='en')}\n"


def _section(title: str, note: str, *content: object, kind: str = "") -> Element:
    lead = tag("p", note, class_="note") if note else ""
    return tag("section", tag("h2", title), lead, *content, class_=kind)


def _percent(share: float) -> str:
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share * 100:.1f}%".replace(".0%", "%")


def _brief(count: int) -> str:
    return f"{count:,}" if count < 1_000_000 else charts.short(count)


def _tiles(manifest: Manifest, measures: Measures) -> Element:
    isolated = sum(measures.degree_counts[:1])
    seconds = sum(manifest["stage_seconds"].values())
    complete = manifest["recall_low"] >= 1
    tiles = (
        (_brief(manifest["nodes"]), "nodes"),
        (_brief(manifest["edges"]), "edges"),
        (_percent(isolated / max(1, manifest["nodes"])), "isolated nodes"),
        (share_text(manifest["recall"]), f"recall, {'complete' if complete else 'measured'}"),
        (human_bytes(stored_bytes(manifest)), "of edges on disk"),
        (
            human_seconds(seconds),
            "in the last run" if manifest["tasks_resumed"] else "to build",
        ),
    )
    cells = (
        tag("div", tag("b", value), tag("span", label, class_="note")) for value, label in tiles
    )
    return tag("div", *cells, class_="tiles")


def _diagnostics(manifest: Manifest, measures: Measures) -> Element:
    """The build's findings came from a sample. Those that the graph settles are counted anew."""
    measured, found = _measured_findings(manifest, measures), []
    for entry in manifest["diagnostics"]:
        if finding := measured.get(entry["kind"], entry["finding"]):
            found.append(tag("p", tag("b", finding), entry["remedy"], class_="finding"))
    note = "" if found else "Nothing unusual was found in the input."
    return _section("Diagnostics", note, *found, kind="wide")


def _measured_findings(manifest: Manifest, measures: Measures) -> dict[str, str]:
    """The findings that the edges settle, by kind. One that proved untrue is an empty string."""
    nodes, edges = max(1, manifest["nodes"]), max(1, manifest["edges"])
    isolated, copies = sum(measures.degree_counts[:1]), measures.copies
    largest = manifest["buckets"].get("largest", 0)
    found = {
        "isolated_nodes": bool(isolated)
        * f"{isolated:,} of the nodes ({_percent(isolated / nodes)}) have no neighbour.",
        "copies": bool(copies)
        * f"{copies:,} of the edges ({_percent(copies / edges)}) join copies of one vector.",
    }
    if largest:
        found["large_bucket"] = (
            f"The largest bucket held {largest:,} nodes ({_percent(largest / nodes)}), and all "
            "its pairs were compared. That costs time, never memory."
        )
    return found


def _examples(measures: Measures) -> Element | None:
    def end(pair: dict[str, Any], which: str) -> Element:
        text = pair.get(f"{which}_text") or ""
        return tag("div", tag("code", inert(pair[which], 80)), tag("div", inert(text, 400)))

    if not (pairs := measures.examples):
        return None
    rows = [(f"{pair['weight']:#.5g}", end(pair, "src"), end(pair, "dst")) for pair in pairs]
    note = "A random pair at each of these weights. `graphbuild pairs` shows more."
    note += " With --inputs and --show, their text is shown too." * ("src_text" not in pairs[0])
    shown = table(("Weight", "One row", "The other"), rows, kind="pairs")
    return _section("Example pairs", note, shown, kind="wide")


def _against_forecast(manifest: Manifest) -> Element | None:
    if not (forecast := manifest["forecast"]):  # A kept index was searched with no sample.
        return None
    span = f"{_brief(forecast['edges_low'])} to {_brief(forecast['edges_high'])}"
    spent = sum(manifest["stage_seconds"].values())
    disk = stored_bytes(manifest) + manifest["nodes_file"]["bytes"]
    rows = (
        ("Edges", _brief(forecast["edges"]), _brief(manifest["edges"])),
        ("Edges, 95% interval", span, ""),
        ("Recall", share_text(forecast["recall"]), share_text(manifest["recall"])),
        ("Disk, with the nodes", human_bytes(forecast["disk_bytes"]), human_bytes(disk)),
        ("Time", human_seconds(forecast["seconds"]), human_seconds(spent)),
        ("Memory, at most", human_bytes(forecast["memory_bytes"]), ""),
    )
    note = "What the build expected from a sample, before it started."
    return _section("Forecast and outcome", note, table(("", "Forecast", "Outcome"), rows))


def _weights(manifest: Manifest, measures: Measures) -> list[Element]:
    bounds, counts = measures.weight_bounds, measures.weight_counts
    if not counts:
        note = "The graph has no edges: no pair reaches the threshold."
        return [_section("Similarity", note, kind="wide")]
    metric = metric_of(manifest)
    kind, side = ("Distance", "below") if metric.is_distance else ("Similarity", "above")
    reaching = list(accumulate(reversed(counts)))[::-1]
    points = [(bound, n) for bound, n in zip(bounds, reaching, strict=False) if n]
    histogram = charts.histogram(bounds, counts, f"{metric.name} {kind.lower()}", "edges")
    curve = charts.curve(points, "threshold", "edges")
    return [
        _section(kind, "The weights of all edges.", histogram),
        _section("Edges against threshold", f"This graph's edges at or {side} each weight.", curve),
    ]


def _powers_of_two(counts: list[int]) -> list[tuple[str, str, int]]:
    """Classes for counts of sizes 1, 2-3, 4-7 and so on."""
    return [
        (
            str(2**i) if i < 10 else f"{2 ** (i % 10)}{' kMGT'[i // 10]}",
            f"{2**i:,} to {2 ** (i + 1) - 1:,}" if i else "1",
            count,
        )
        for i, count in enumerate(counts)
    ]


def _degrees(manifest: Manifest, measures: Measures) -> list[Element]:
    if not manifest["edges"]:
        return []
    isolated, *linked = measures.degree_counts
    chart = charts.columns([("0", "0", isolated), *_powers_of_two(linked)], "degree", "nodes")
    note = f"Each column runs up to the next. Nodes with no edge: {isolated:,}."
    note += " A degree counts the edges in and out." * is_directed(manifest)
    hubs = [(name, f"{node:,}", f"{degree:,}") for node, name, degree in measures.hubs]
    return [
        _section("Degree distribution", note, chart),
        _section("Best-linked nodes", "", table(("ID", "Node", "Degree"), hubs, kind="ids")),
    ]


def _build(manifest: Manifest) -> Element:
    settings = manifest["settings"]
    rows = (
        ("Finished", manifest["created"][:19].replace("T", " ") + " UTC"),
        ("Version", f"graphbuild {manifest['graphbuild_version']}"),
        ("Device", manifest["device"]),
        ("Asked for", f"method {settings['method']}, recall {settings['recall']}"),
        ("Seed", settings["random_seed"]),
        ("Tasks", f"{manifest['tasks']:,}"),
        ("Edge files", f"{len(manifest['parts']):,}"),
    )
    return _section("The build", "", table((), rows, kind="words"))


def _buckets(manifest: Manifest) -> Element:
    buckets = manifest["buckets"]
    if not any(buckets.get("histogram", ())):
        return _section("Bucket sizes", "This build did not split its rows into buckets.")
    note = (
        f"Hash buckets or cells: {buckets['count']:,}. Rows in the largest: {buckets['largest']:,}."
    )
    chart = charts.columns(_powers_of_two(buckets["histogram"]), "rows in a bucket", "buckets")
    return _section("Bucket sizes", note, chart)


def _times(title: str, note: str, seconds: dict[str, float]) -> Element | None:
    if not (total := sum(seconds.values())):
        return None
    rows = []
    for name, spent in seconds.items():
        waits = any(word in name for word in ("read", "write", "wait", "upload", "download"))
        width = f"width: {100 * spent / max(seconds.values()):.1f}%"
        meter = tag("div", class_="meter wait" if waits else "meter", style=width)
        rows.append((name.replace("_", " "), meter, human_seconds(spent), _percent(spent / total)))
    return _section(title, note, table((), rows, kind="times"))
