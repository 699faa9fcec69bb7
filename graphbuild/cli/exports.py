"""`export`, `groups` and `pack-nbrs`, which hand a graph to other tools."""

import argparse

from graphbuild.cli import options
from graphbuild.cli.command import Command, Outcome
from graphbuild.units import human_bytes

FORMATS = ("parquet", "tsv", "csr", "pyg", "graphbolt")


def _add_export_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_graph(parser)
    parser.add_argument(
        "--format",
        required=True,
        choices=FORMATS,
        metavar="|".join(FORMATS),
        help="edges with IDs, NSL's TSV, CSR as .npy files, PyTorch Geometric, or DGL's GraphBolt",
    )
    options.add_output(parser, "PATH", "the file or folder to write")
    parser.add_argument(
        "--gcn-norm",
        action="store_true",
        help="csr, pyg: add self-loops and normalise, so a GCN layer is one product",
    )
    options.add_inputs(parser, "--inputs", "the build's inputs, to store as node features")
    options.add_inputs(parser, "--against", "the build's second set, if it had one")
    options.add_reading(parser)
    options.add_resources(parser, "threads", "memory", "scratch")


def _export(args: argparse.Namespace) -> Outcome:
    config = options.config_from(args)
    from graphbuild.export.formats import export_graph

    done = export_graph(
        args.graph, args.output, args.format, config, inputs=args.inputs, normalize=args.gcn_norm
    )
    ways = "directed" if done["directed"] else "each in both directions"
    ways = "each once" if args.format == "parquet" else ways
    text = (
        f"Wrote {done['path']}: {done['nodes']:,} nodes and {done['edges']:,} edges, "
        f"{ways}, as {args.format} ({human_bytes(done['bytes'])})."
    )
    return Outcome(done, text)


def _add_groups_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_graph(parser)
    options.add_output(parser, "FILE", "the Parquet file to write: id, group, size, first")
    options.add_resources(parser, "threads", "memory", "scratch")


def _groups(args: argparse.Namespace) -> Outcome:
    config = options.config_from(args)
    from graphbuild.export.groups import write_groups

    done = write_groups(args.graph, args.output, config)
    text = (
        f"Wrote {done['path']}: {done['nodes']:,} nodes in {done['groups']:,} groups, "
        f"the largest of {done['largest']:,}.\n"
        "Groups follow chains of edges. For the rows to keep, use `graphbuild dedup`."
    )
    return Outcome(done, text)


def _add_pack_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "labeled",
        nargs="+",
        type=options.path,
        metavar="LABELED",
        help="the labelled Examples: TFRecord files, folders or globs",
    )
    parser.add_argument(
        "--graph", required=True, type=options.path, help="a graph's folder, or a TSV file"
    )
    options.add_output(parser, "FILE", "the TFRecord file to write")
    options.add_inputs(parser, "--unlabeled", "more Examples, which serve only as neighbours")
    parser.add_argument(
        "--max-nbrs",
        "--max-neighbors",
        dest="max_nbrs",
        type=options.whole,
        metavar="K",
        help="pack each Example's K best neighbours (default: all)",
    )
    parser.add_argument(
        "--add-undirected-edges",
        action="store_true",
        help="read each line of a TSV, or each directed edge, as an edge in both directions",
    )
    parser.add_argument(
        "--shards", type=options.whole, default=1, metavar="N", help="write N files (default: 1)"
    )
    options.add_id_feature(parser)
    parser.add_argument(
        "--on-duplicate-id",
        choices=("error", "last"),
        metavar="error|last",
        help="stop (the default), or keep the last Example of an ID",
    )
    options.add_resources(parser, "memory", "scratch")


def _pack(args: argparse.Namespace) -> Outcome:
    config = options.config_from(args)
    from graphbuild.export.packer import pack_neighbors

    done = pack_neighbors(
        args.labeled,
        args.unlabeled,
        args.graph,
        args.output,
        config,
        add_undirected_edges=args.add_undirected_edges,
        max_neighbors=args.max_nbrs,
        shards=args.shards,
    )
    first, *others = done["paths"]
    files = f"{first} and {len(others):,} more" if others else first
    text = (
        f"Wrote {files}: {done['examples']:,} Examples with {done['neighbors']:,} neighbours "
        f"in all; {done['without_neighbors']:,} have none."
    )
    return Outcome(done, text)


EXPORT = Command(
    "export",
    "write a graph as Parquet, TSV, CSR, or for PyTorch Geometric or DGL",
    "GRAPH --format FORMAT -o PATH [OPTIONS]",
    """\
  graphbuild export graph/ --format tsv -o graph.tsv
  graphbuild export graph/ --format csr --gcn-norm -o csr/ --memory 2GB
  graphbuild export graph/ --format graphbolt --inputs shards/ -o dataset/""",
    _add_export_arguments,
    _export,
)
GROUPS = Command(
    "groups",
    "find the connected components: rows that a chain of edges joins",
    "GRAPH -o FILE [OPTIONS]",
    "  graphbuild groups graph/ -o groups.parquet",
    _add_groups_arguments,
    _groups,
)
PACK_NBRS = Command(
    "pack-nbrs",
    "pack each labelled Example with its neighbours, for training with NSL",
    "LABELED... --graph GRAPH -o FILE [OPTIONS]",
    """\
  graphbuild pack-nbrs train.tfrecord --graph graph/ --max-nbrs 3 -o packed.tfrecord
  graphbuild pack-nbrs 'train-*' --unlabeled 'extra-*' --graph graph.tsv --shards 16 -o packed""",
    _add_pack_arguments,
    _pack,
)
