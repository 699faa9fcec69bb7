"""What a command is, and how its arguments are parsed."""

import argparse
import re
import shutil
import sys
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from graphbuild.checks import suggestion
from graphbuild.errors import InputError
from graphbuild.version import __version__

_OVERVIEW = """\
Finds every pair of embeddings whose similarity reaches a threshold, or each one's nearest.

usage: graphbuild COMMAND [OPTIONS]

commands:
{commands}

start with:
  graphbuild demo
  graphbuild plan shards/
  graphbuild build shards/ -o graph/ --threshold 0.95
  graphbuild dedup graph/ -o keep.parquet

`graphbuild COMMAND --help` lists a command's options, and `graphbuild --version` the version."""


class Outcome(NamedTuple):
    data: dict[str, Any]  # What --json prints.
    text: str  # What a person reads.
    ok: bool = True


@dataclass(frozen=True)
class Command:
    name: str
    summary: str
    usage: str
    examples: str
    add_arguments: Callable[[argparse.ArgumentParser], None]
    run: Callable[[argparse.Namespace], Outcome]


def aligned(rows: Sequence[tuple[str, str]]) -> str:
    """Labels and values as two indented columns. A terminal gets long values wrapped."""
    width = max((len(label) for label, _ in rows), default=0)
    room = sys.maxsize
    if getattr(sys.stdout, "isatty", bool)():
        room = max(30, shutil.get_terminal_size().columns - width - 4)
    wrap = textwrap.TextWrapper(room, break_long_words=False, break_on_hyphens=False).wrap
    below = "\n" + " " * (width + 4)
    return "\n".join(f"  {label:<{width}}  {below.join(wrap(value))}" for label, value in rows)


def parse(commands: Sequence[Command], argv: Sequence[str]) -> tuple[Command, argparse.Namespace]:
    """Raises InputError for bad usage, and SystemExit once it has printed help or the version."""
    by_name = {command.name: command for command in commands}
    overview = _OVERVIEW.format(commands=aligned([(c.name, c.summary) for c in commands]))
    if not argv:
        raise InputError(f"no command was given.\n\n{overview}")
    name, *words = argv
    if name == "help" and words and words[0] in by_name:
        name, words = words[0], ["--help"]
    if name in ("-h", "--help", "help", "--version"):
        print(f"graphbuild {__version__}" if name == "--version" else overview)
        raise SystemExit(0)
    if name not in by_name:
        hint = suggestion(name, list(by_name)) or f" A command comes first: {', '.join(by_name)}."
        raise InputError(f"{name} is not a command.{hint}")
    parser = Parser(by_name[name])
    return by_name[name], parser.parse(words)


class Parser(argparse.ArgumentParser):
    """Gives one message for bad usage, with a suggestion, and takes no abbreviations."""

    def __init__(self, command: Command) -> None:
        super().__init__(
            prog=f"graphbuild {command.name}",
            usage=f"%(prog)s {command.usage}",
            description=f"{command.summary[0].upper()}{command.summary[1:]}.",
            epilog=f"examples:\n{command.examples}",
            formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, 2, 32),
            allow_abbrev=False,
        )
        command.add_arguments(self)
        self.add_argument("--json", action="store_true", help="print the result as one object")
        self.add_argument("-q", "--quiet", action="store_true", help="hide progress, not warnings")

    @property
    def flags(self) -> list[str]:
        return list(self._option_string_actions)

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        # Unknown options are looked for first: argparse would only say that --threshold is
        # missing to someone who typed --treshold.
        end = words.index("--") if "--" in words else len(words)
        joined: list[str] = []
        for word in words[:end]:
            if re.match(r"-([\d.]|inf$|nan$)", word) and joined and joined[-1] in self.flags:
                joined[-1] += f"={word}"  # argparse takes "-1e-3" for an option.
                continue
            flag = word.partition("=")[0] if word.startswith("--") else word[:2]
            if re.match(r"--?[A-Za-z]", word) and flag not in self.flags:
                typed = word.partition("=")[0]
                self.error(f"there is no option {typed}.{self._hint(typed)}")
            joined.append(word)
        if end < len(words):
            return self.parse_args([*joined, *words[end:]])
        return self.parse_intermixed_args(joined)

    def _hint(self, typed: str) -> str:
        meant = "--" + typed.lstrip("-").replace("_", "-").lower()
        if longer := [flag for flag in self.flags if flag.startswith(meant)]:
            return f" Did you mean {' or '.join(longer)}?"
        return suggestion(meant, self.flags)

    def error(self, message: str) -> NoReturn:
        stop = "" if message.endswith((".", "?")) else "."
        raise InputError(f"{message}{stop} See `{self.prog} --help`.")
