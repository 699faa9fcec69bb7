"""Arguments, help and exit codes."""

import dataclasses
import errno
import os
import re
import shlex
import signal
import subprocess
import sys

import pytest

import graphbuild
from graphbuild import GraphBuildError, InputError
from graphbuild.cli import COMMANDS, options
from graphbuild.cli.command import parse
from graphbuild.cli.info import INFO
from graphbuild.config import Settings

BUILD = "build in -o out --threshold"
each_command = pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)


def config_of(line):
    return options.config_from(parse(COMMANDS, line.split())[1])


def test_every_option_of_build_reaches_the_config():
    config = config_of(
        f"{BUILD} 0.5 --lsh-splits 8 --lsh-rounds 3 --method lsh --seed 7 --center --overwrite "
        "--id-feature k --embedding-feature v --on-duplicate-id last --on-bad-record skip "
        "--device cpu --threads 3 --memory 2GiB --scratch tmp --no-disk-check --max-neighbors 9 "
        "--min-neighbors 2 --against a b --against c --scheduler local --workers 4"
    )
    assert config == Settings(
        *("k", "v", 0.5, 8, 3, 7),
        method="lsh",
        center=True,
        overwrite=True,
        on_duplicate_id="last",
        on_bad_record="skip",
        device="cpu",
        threads=3,
        memory=2**31,
        scratch="tmp",
        check_disk=False,
        max_neighbors=9,
        min_neighbors=2,
        against=["a", "b", "c"],
        scheduler="local",
        workers=4,
    )
    assert config_of(f"{BUILD} 0.8 --recall 0.9") == Settings(similarity_threshold=0.8, recall=0.9)


@pytest.mark.parametrize("word", ["-1", "-0.5", "-.5", "-1.", "-1e-3"])
def test_a_negative_threshold_is_a_number(word):
    assert config_of(f"{BUILD} {word}").similarity_threshold == float(word)


def test_inputs_may_stand_among_the_options_or_after_two_dashes():
    assert parse(COMMANDS, shlex.split("plan a --threshold=1 b -oout c"))[1].inputs == list("abc")
    assert parse(COMMANDS, shlex.split("plan --threshold 1 -- -odd.npy"))[1].inputs == ["-odd.npy"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("bulid", "Did you mean build?"),
        ("--json info g", "A command comes first"),
        ("build in -o out --treshold 0.9", "Did you mean --threshold?"),
        ("build in -o out --thresh 0.9", "Did you mean --threshold?"),
        (f"{BUILD} 0.9 --lsh_splits=3", "Did you mean --lsh-splits?"),
        ("build in -o out -t 0.9", "Did you mean --threshold or --threads?"),
        ("build in -o out -threshold 0.9", "Did you mean --threshold?"),
        ("report g -o -", "name a file"),
        (f"{BUILD} 95", "Did you mean 0.95?"),
        (f"{BUILD} 0,95", "such as 0.95"),
        (f"{BUILD} nan", "from -1 to 1"),
        (f"{BUILD} 0.9 --memory 4", "Did you mean 4GB?"),
        (f"{BUILD} 0.9 --threads two", "whole number"),
        (f"{BUILD} 0.9 --on-bad-record skip_missing_embedding", "invalid choice"),
        ("build in --threshold 0.9", "required: -o"),
        ("build in --threshold 0.9 --output=", "the path is empty"),
        ("verify g --against a", "needs --inputs"),
        ("export g -o x --format csv", "graphbolt"),
        ("groups g -o x --memory 2", "Did you mean 2GB?"),
    ],
)
def test_bad_usage_exits_2_with_one_line_before_touching_anything(cli, line, message):
    status, out, err = cli(line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert not os.listdir()


def test_no_command_lists_them_all(cli):
    for line, status in (("", 2), ("--help", 0)):
        ran = cli(line)
        assert ran.status == status
        assert all(f"  {command.name} " in ran.out + ran.err for command in COMMANDS)
    assert cli("--version").out == f"graphbuild {graphbuild.__version__}\n"


@each_command
def test_help_has_examples_and_they_parse(cli, command):
    ran = cli([command.name, "--help"])
    assert ran.status == 0 and command.examples in ran.out
    for example in re.split("\n|&&", command.examples):
        options.config_from(parse(COMMANDS, shlex.split(example)[1:])[1])


def test_help_and_bad_usage_load_no_heavy_package():
    code = (
        f"import sys; from graphbuild.cli import main; main('{BUILD} 95'.split()); "
        "print({'numpy', 'pyarrow', 'tqdm'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (InputError("Bad input."), 2, "Error: Bad input.\n"),
        (GraphBuildError("No luck."), 1, "Error: No luck.\n"),
        (OSError(errno.EIO, "I/O error", "s3://me:secret@b/g"), 1, "Error: s3://b/g: I/O error.\n"),
        (ImportError("no arrow"), 1, "Error: a package does not load (no arrow)."),
        (MemoryError(), 1, "Error: out of memory."),
        (KeyboardInterrupt(), 1, "Stopped.\n"),
    ],
)
def test_an_expected_failure_is_one_message(cli, error, status, message):
    def fault(args):
        raise error

    ran = cli("info g --json", commands=[dataclasses.replace(INFO, run=fault)])
    assert (ran.status, ran.out) == (status, "")
    assert ran.err.startswith(message)


def test_sigterm_unwinds_as_ctrl_c_does():
    code = (
        "import signal, sys; from graphbuild import cli; from graphbuild.pipeline import graph; "
        "graph.open_graph = lambda path: signal.raise_signal(signal.SIGTERM); "
        "signal.signal(signal.SIGTERM, signal.SIG_DFL); sys.exit(cli.main(['info', 'g']))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "Stopped.\n")


def test_signal_handlers_are_put_back(cli):
    before = signal.getsignal(signal.SIGTERM)
    assert cli("info nowhere").status == 2
    assert signal.getsignal(signal.SIGTERM) == before


def test_a_reader_that_went_away_gets_no_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "graphbuild", "doctor"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, "")
