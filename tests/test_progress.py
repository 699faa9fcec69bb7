import io
import subprocess
import sys
import threading
import time
from functools import partial
from types import SimpleNamespace

import pytest

from graphbuild import progress
from graphbuild.progress import log


class Stream(io.StringIO):
    terminal = False

    def isatty(self):
        return self.terminal

    def wait_for(self, text):
        for _ in range(3000):
            if text in self.getvalue():
                return
            time.sleep(0.01)
        pytest.fail(f"{text!r} never came: {self.getvalue()!r}")


Progress, showing = partial(progress.Progress, delay=0.002), partial(progress.showing, delay=0.002)


@pytest.fixture
def stderr(monkeypatch):
    """A stderr of our own. pytest puts its own back before each test runs, hence the call."""

    def plug_in(terminal=False):
        stream.terminal = terminal
        monkeypatch.setattr(sys, "stderr", stream)
        monkeypatch.setattr(log, "handlers", log.handlers[:1])  # pytest adds its own there too.
        return stream

    stream = Stream()
    monkeypatch.setattr(log, "propagate", False)  # pytest's handlers would take the messages.
    monkeypatch.setenv("TERM", "xterm")
    return plug_in


def test_a_log_gets_plain_lines_even_from_a_stage_that_is_stuck(stderr):
    stderr = stderr()
    with Progress("Joining", 8) as stage:
        stage.advance(2, edges=1_500_000)
        stderr.wait_for("Joining: 25%, 1.5 million edges")
    assert " left\n" in stderr.getvalue()
    assert "\r" not in stderr.getvalue()


def test_a_run_shows_life_between_its_stages(stderr):
    stderr = stderr()
    with showing(True):
        stderr.wait_for("Still working")


def test_a_terminal_gets_a_bar_with_edges_and_time_left(stderr):
    stderr = stderr(terminal=True)
    with Progress("Joining", 8) as stage:
        stage.advance(4, edges=42)
        stderr.wait_for("\rJoining  50%|")
        log.info("A message.")
    assert "42 edges" in stderr.getvalue() and " left" in stderr.getvalue()
    assert "\rA message.\n" in stderr.getvalue()
    assert "100%" in stderr.getvalue()


def test_a_stage_that_fails_does_not_claim_to_be_done(stderr):
    stderr = stderr(terminal=True)
    with pytest.raises(KeyError), Progress("Joining", 8):
        stderr.wait_for("Joining")
        raise KeyError
    assert "100%" not in stderr.getvalue() and "done" not in stderr.getvalue()


def test_a_notebook_gets_a_bar(stderr, monkeypatch):
    stderr = stderr()
    shell = SimpleNamespace(kernel=object())
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    with Progress("Reading", 10, "rows"):
        stderr.wait_for("\rReading   0%|")


@pytest.mark.parametrize("terminal", [False, True])
def test_a_short_stage_shows_nothing(stderr, terminal):
    stderr = stderr(terminal)
    with Progress("Reading", 1, delay=1e5):
        time.sleep(0.03)
    assert stderr.getvalue() == ""


def test_hiding_progress_keeps_warnings_and_an_outer_off_wins(stderr):
    stderr = stderr()
    with showing(False), showing(True), Progress("Joining", 1):
        log.info("Chatter.")
        log.warning("Two records were dropped.")
        time.sleep(0.03)
    log.info("On again.")
    assert stderr.getvalue() == "Warning: Two records were dropped.\nOn again.\n"


def test_a_closed_stderr_does_not_fail_the_work(stderr):
    stderr = stderr()
    stderr.close()
    with Progress("Joining", 1) as stage:
        log.info("Nobody hears this.")
        time.sleep(0.03)
        stage.advance()
    assert stage.done == 1


def test_the_thread_ends_with_the_last_stage():
    with Progress("Joining"):
        threads = [t for t in threading.enumerate() if t.name == "graphbuild-progress"]
    for thread in threads:
        thread.join(30)
    assert threads and not any(thread.is_alive() for thread in threads)


@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        ("", "hello\n"),
        ("logging.basicConfig(format='app: %(message)s')", "app: hello\n"),
        ("logging.getLogger('graphbuild').addHandler(logging.StreamHandler())", "hello\n"),
        ("logging.getLogger('graphbuild').setLevel(logging.WARNING)", ""),
    ],
)
def test_a_message_appears_once_however_the_application_sets_up_logging(setup, expected):
    code = f"import logging\n{setup}\nfrom graphbuild.progress import log\nlog.info('hello')"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stderr == expected
