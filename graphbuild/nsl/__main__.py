"""`python -m graphbuild.nsl build_graph|pack_nbrs`, with the flags of NSL's two programs."""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from graphbuild.errors import InputError
from graphbuild.nsl.tools import build_graph, pack_nbrs
from graphbuild.pipeline.program import run
from graphbuild.urls import without_secrets

_TRUE, _FALSE = ("true", "t", "1"), ("false", "f", "0")
# Every absl program takes these. They steer its logging, so here they do nothing.
_LOG_SWITCHES = ("logtostderr", "alsologtostderr", "showprefixforinfo")
_LOG_VALUES = ("v", "verbosity", "stderrthreshold", "log_dir")


def _boolean(text: str) -> bool:
    if text.lower() not in _TRUE + _FALSE:
        raise argparse.ArgumentTypeError(f"{text!r} is neither true nor false")
    return text.lower() in _TRUE


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(without_secrets(message))


def _parser(program: str, usage: str) -> argparse.ArgumentParser:
    parser = _Parser(
        f"python -m graphbuild.nsl {program}",
        f"%(prog)s [FLAGS] {usage}",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("paths", nargs="*", help=argparse.SUPPRESS)
    parser.add_argument("--id_feature_name", default="id", help="the feature that holds the ID")
    for name in _LOG_SWITCHES + _LOG_VALUES:
        parser.add_argument(f"--{name}", default=argparse.SUPPRESS, help=argparse.SUPPRESS)
    return parser


def _parse(parser: argparse.ArgumentParser, words: Sequence[str]) -> dict[str, Any]:
    flags = vars(parser.parse_intermixed_args(_spelled_out(words)))
    return {name: flags[name] for name in flags.keys() - {*_LOG_SWITCHES, *_LOG_VALUES}}


def _spelled_out(words: Sequence[str]) -> list[str]:
    """absl's `-flag`, `--switch`, `--noswitch` and `--flagfile=FILE` as argparse takes them."""
    result: list[str] = []
    rest = iter(words)
    switches = "|".join(("add_undirected_edges", *_LOG_SWITCHES))
    for word in rest:
        if word == "--":
            return [*result, word, *rest]
        word = re.sub(r"^-(?=[a-z]\w|v)", "--", word)
        if switch := re.fullmatch(f"--(no)?({switches})", word):
            result.append(f"--{switch[2]}={not switch[1]}")
        elif word.partition("=")[0] == "--flagfile":
            result += _spelled_out(_flags_in(word.partition("=")[2] or next(rest, "")))
        else:
            result.append(word)
    return result


def _flags_in(path: str) -> list[str]:
    try:
        lines = map(str.strip, Path(path).read_text("utf-8-sig").splitlines())
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"--flagfile {path} cannot be read as UTF-8 text: {error}") from None
    return [line for line in lines if line and not line.startswith(("#", "//"))]


def _build_graph(words: Sequence[str]) -> None:
    parser = _parser("build_graph", "EMBEDDING_FILE... OUTPUT_GRAPH")
    add = parser.add_argument
    add("--embedding_feature_name", default="embedding", help="the feature that holds the vector")
    add("--similarity_threshold", type=float, default=0.8, help="the least cosine of an edge")
    add("--lsh_splits", type=int, default=0, help="hash bits per round; 0 finds every edge")
    add("--lsh_rounds", type=int, default=2, help="rounds of hashing")
    add("--random_seed", type=int, help="the seed of the hash")
    flags = _parse(parser, words)
    paths = flags.pop("paths")
    if len(paths) < 2:
        parser.error("give one or more embedding files, and then the output")
    build_graph(paths[:-1], paths[-1], **flags)


def _pack_nbrs(words: Sequence[str]) -> None:
    parser = _parser("pack_nbrs", "LABELED UNLABELED GRAPH OUTPUT")
    add = parser.add_argument
    add("--max_nbrs", type=int, help="the most neighbours to pack with an Example")
    add("--add_undirected_edges", type=_boolean, default=False, help="use each edge both ways")
    add("--shards", type=int, default=1, help="write a folder of this many files")
    flags = _parse(parser, words)
    paths = flags.pop("paths")
    if len(paths) != 4:
        parser.error(f"give 4 paths, not {len(paths)}; quote globs, and use '' for no UNLABELED")
    pack_nbrs(*paths, **flags)


def main(words: Sequence[str]) -> int:
    return run(lambda: _run(words))


def _run(words: Sequence[str]) -> int:
    programs = {"build_graph": _build_graph, "pack_nbrs": _pack_nbrs}
    if not words or words[0] not in programs:
        asked = bool(words) and words[0] in ("-h", "--help")
        usage = "usage: python -m graphbuild.nsl build_graph|pack_nbrs [FLAGS] PATHS..."
        print(usage, file=sys.stdout if asked else sys.stderr)
        return 0 if asked else 2
    try:
        programs[words[0]](words[1:])
    except FileNotFoundError as error:
        raise InputError(str(error)) from error
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
