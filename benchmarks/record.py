"""What the benchmarks that write a page share: their options, and their files of results."""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.machine import machine
from graphbuild.execute.limits import default_threads

Results = dict[str, Any]


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    made.add_argument("folder", type=Path)
    made.add_argument("--threads", type=int, default=default_threads())
    made.add_argument("--memory", default="2GB", help="graphbuild's budget")
    made.add_argument("--output", type=Path, default=Path("docs/benchmarks"))
    made.add_argument("--update", action="store_true", help="keep the results not run again")
    return made


def start(name: str, args: argparse.Namespace) -> Results:
    """With --update, the earlier results, which must come from the same conditions."""
    for folder in (args.folder, args.output):
        folder.mkdir(parents=True, exist_ok=True)
    conditions = {"machine": machine(args.threads), "memory": args.memory}
    saved = args.output / f"{name}.json"
    results = json.loads(saved.read_text()) if args.update and saved.exists() else conditions
    if any(results[key] != value for key, value in conditions.items()):
        sys.exit(f"{saved} comes from another machine, thread count or budget.")
    return results


def save(
    name: str, args: argparse.Namespace, results: Results, markdown: Callable[[Results], str]
) -> None:
    (args.output / f"{name}.json").write_text(json.dumps(results, indent=1) + "\n")
    (args.output / f"{name}.md").write_text(markdown(results), encoding="utf-8")
