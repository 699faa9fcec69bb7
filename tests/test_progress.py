import io
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import pytest

from graphbuild import progress
from graphbuild.progress import Progress, log, showing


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


@pytest.fixture
def stderr(monkeypatch):
    """A stderr of our own, on a fast clock."""
    stream = Stream()
    monkeypatch.setattr(progress, "sys", SimpleNamespace(stderr=stream, modules={}))
    monkeypatch.setattr(progress, "TICK_SECONDS", 0.005)
    monkeypatch.setattr(progress, "LINE_SECONDS", 0.01)
    monkeypatch.setattr(progress, "SHOW_AFTER_SECONDS", 0.01)
    monkeypatch.setattr(progress, "_application_listens", lambda: False)
    monkeypatch.setenv("TERM", "xterm")
    return stream


def test_a_log_gets_plain_lines_even_from_a_stage_that_is_stuck(stderr):
    with Progress("Joining", 8) as stage:
        stage.advance(2, edges=1_500_000)
        stderr.wait_for("Joining: 25%, 1.5 million edges")
    assert " left\n" in stderr.getvalue()
    assert "\r" not in stderr.getvalue()


def test_a_run_shows_life_between_its_stages(stderr):
    with showing(True):
        stderr.wait_for("Still working")


def test_a_terminal_gets_a_bar_with_edges_and_time_left(stderr):
    stderr.terminal = True
    with Progress("Joining", 8) as stage:
        stage.advance(4, edges=42)
        stderr.wait_for("\rJoining  50%|")
        log.info("A message.")
    assert "42 edges" in stderr.getvalue() and " left" in stderr.getvalue()
    assert "\rA message.\n" in stderr.getvalue()
    assert "100%" in stderr.getvalue()


def test_a_stage_that_fails_does_not_claim_to_be_done(stderr):
    stderr.terminal = True
    with pytest.raises(KeyError), Progress("Joining", 8):
        stderr.wait_for("Joining")
        raise KeyError
    assert "100%" not in stderr.getvalue() and "done" not in stderr.getvalue()


def test_a_notebook_gets_a_bar(stderr):
    shell = SimpleNamespace(kernel=object())
    progress.sys.modules["IPython"] = SimpleNamespace(get_ipython=lambda: shell)
    with Progress("Reading", 10, "rows"):
        stderr.wait_for("\rReading   0%|")


@pytest.mark.parametrize("terminal", [False, True])
def test_a_short_stage_shows_nothing(stderr, monkeypatch, terminal):
    stderr.terminal = terminal
    monkeypatch.setattr(progress, "LINE_SECONDS", 1e6)
    monkeypatch.setattr(progress, "SHOW_AFTER_SECONDS", 1e6)
    with Progress("Reading", 1):
        time.sleep(0.03)
    assert stderr.getvalue() == ""


def test_hiding_progress_keeps_warnings_and_an_outer_off_wins(stderr):
    with showing(False), showing(True), Progress("Joining", 1):
        log.info("Chatter.")
        log.warning("Two records were dropped.")
        time.sleep(0.03)
    log.info("On again.")
    assert stderr.getvalue() == "Warning: Two records were dropped.\nOn again.\n"


def test_a_closed_stderr_does_not_fail_the_work(stderr):
    stderr.close()
    with Progress("Joining", 1) as stage:
        log.info("Nobody hears this.")
        time.sleep(0.03)
        stage.advance()
    assert stage.done == 1


def test_the_ticker_ends_with_the_last_stage(stderr):
    with Progress("Joining"):
        tickers = [t for t in threading.enumerate() if t.name == "graphbuild-progress"]
    for ticker in tickers:
        ticker.join(30)
    assert tickers and not any(ticker.is_alive() for ticker in tickers)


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
