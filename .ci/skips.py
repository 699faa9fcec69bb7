"""Accounts for every skipped test, from a folder of pytest's JUnit reports for each Python.

skips.py list NEWEST         the tests to run again on the older Python
skips.py check NEWEST OLDER  fails on any skip that is not expected
"""

import platform
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

# What the older Python has: .ci/requirements-older.txt.
OLDER = re.compile(
    r"could not import '(datasets|gensim|h5py|pyspark|safetensors|tensorflow|google\.protobuf"
    r"|sparse_dot_topn|torch|torch_geometric)\b"
)
# What neither run can have.
EXPECTED = ["no GPU", "moto accepts any key", "the real calls would run"]
if platform.machine() != "x86_64":
    EXPECTED.append("aarch64-linux-gnu")  # The cross-compiler.


def skips(folder: str) -> Iterator[tuple[str, str]]:
    """Each skipped test or file, as pytest takes it, and the reason."""
    reports = [ElementTree.parse(path) for path in sorted(Path(folder).iterdir())]
    for case in (case for report in reports for case in report.iter("testcase")):
        if (skipped := case.find("skipped")) is not None:
            module, name = case.get("classname"), case.get("name", "")
            test = (module or name).replace(".", "/") + ".py" + (f"::{name}" if module else "")
            yield test, skipped.text or skipped.get("message", "")


def main(command: str, newest: str, older: str = "") -> int:
    if command == "list":
        print(*sorted({test for test, reason in skips(newest) if OLDER.search(reason)}), sep="\n")
        return 0
    left = [(test, reason) for test, reason in skips(newest) if not OLDER.search(reason)]
    left += skips(older)
    unexpected = [skip for skip in left if not any(known in skip[1] for known in EXPECTED)]
    for test, reason in unexpected:
        print(f"Unexpected skip of {test}: {reason}")
    print(f"{len(left) - len(unexpected)} tests were skipped for reasons that are expected.")
    return bool(unexpected)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
