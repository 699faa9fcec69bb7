import json
from typing import NamedTuple

import pytest

from graphbuild.cli import main


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line, **options):
        try:
            words = line.split() if isinstance(line, str) else line
            status = main(words, tuning=run.tuning, **options)
        except SystemExit as stop:
            status = stop.code
        return Ran(status, *capsys.readouterr())

    run.tuning = None
    return run
