"""`verify`, which checks a stored graph or index."""

import argparse

from graphbuild.cli import options
from graphbuild.cli.command import Command, Outcome
from graphbuild.errors import GraphBuildError, InputError
from graphbuild.progress import log
from graphbuild.units import counted


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_graph(parser)
    options.add_inputs(parser, "--inputs", "the build's inputs: measure the recall again")
    options.add_inputs(parser, "--against", "the build's second set, if it had one")
    parser.add_argument(
        "--seed", dest="random_seed", type=options.whole, metavar="N", help="picks the sample"
    )
    options.add_reading(parser)
    options.add_resources(parser, "device", "threads", "memory", "scratch")


def _verify(args: argparse.Namespace) -> Outcome:
    config = options.config_from(args)
    if args.against and not args.inputs:
        raise InputError("--against names the second set, so it needs --inputs for the first.")
    from graphbuild.execute.limits import default_threads
    from graphbuild.execute.threads import Threads
    from graphbuild.graph.verify import verify_stored
    from graphbuild.pipeline.graph import open_graph
    from graphbuild.segments.inputs import lone_store, with_stores
    from graphbuild.segments.verify import verify_index

    if store := lone_store(with_stores(args.graph)):
        if args.inputs:
            raise InputError("An index holds its own rows, so leave out --inputs.")
        store.scratch = config.scratch
        rows = verify_index(store, Threads(config.threads or default_threads()))
        text = f"The index is whole: {counted(rows, 'row')}, and every file passes its checksums."
        return Outcome({"ok": True, "rows": rows}, text)
    graph = open_graph(args.graph)
    verify_stored(graph, Threads(config.threads or default_threads()))
    data = {"ok": True, "nodes": graph.num_nodes, "edges": graph.num_edges}
    text = (
        f"The graph is whole: {graph.num_nodes:,} nodes and {graph.num_edges:,} edges "
        "pass their checksums and invariants."
    )
    if not args.inputs:
        return Outcome(data, text)
    from graphbuild.pipeline.recheck import audit_stored
    from graphbuild.report.facts import recall_text

    audit = audit_stored(graph, args.inputs, config)
    if audit["recall_high"] < graph.recall_low:
        finding = (
            f"The recall measures {recall_text(audit)}, "
            f"but the manifest says {recall_text(graph.manifest)}."
        )
        if graph.recall_low == 1:
            raise GraphBuildError(f"{finding} Edges are missing: build the graph again.")
        log.warning("%s Both are estimates; try another --seed.", finding)
    return Outcome({**data, **audit}, f"{text}\nRecall, measured again: {recall_text(audit)}.")


VERIFY = Command(
    "verify",
    "check a graph or an index for damage, and on request a graph's recall",
    "{GRAPH | INDEX} [--inputs INPUT...] [OPTIONS]",
    "  graphbuild verify graph/\n  graphbuild verify graph/ --inputs shards/",
    _add_arguments,
    _verify,
)
