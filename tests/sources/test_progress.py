"""Progress is read from a pseudo-terminal. The clock moves only when a test moves it."""

import contextlib
import io
import multiprocessing
import os
import re
import select
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

import oddsmith as od
from oddsmith.estimators import progress
from oddsmith.models import fit

pty = pytest.importorskip("pty")

random = np.random.default_rng(0)
X = random.normal(size=(200, 3))
y = X[:, 0] + random.logistic(size=200) > 0


class Terminal:
    def __init__(self, screen, stream):
        self.screen, self.stream = screen, stream

    def read(self, wait=0):
        return os.read(self.screen, 9999) if select.select([self.screen], [], [], wait)[0] else b""

    def shown(self, call):
        """What `call` leaves unread. A mark shows that all of it has come through."""
        with contextlib.redirect_stderr(self.stream):
            call()
        print("$", end="", file=self.stream, flush=True)
        text = b""
        while not text.endswith(b"$"):
            text += self.read(30)
        return text[:-1].decode()


@pytest.fixture
def terminal():
    screen, device = pty.openpty()
    with open(device, "w") as stream:
        yield Terminal(screen, stream)
    os.close(screen)


@pytest.fixture
def slowed(monkeypatch):
    """Makes the first mode take some seconds, after which the line gets its chance."""
    now, first_mode = [0.0], fit.first_mode
    monkeypatch.setattr(progress, "monotonic", lambda: now[0])

    def slow(seconds, then=lambda: progress._painter.paint()):
        def late(problem):
            found = first_mode(problem)
            now[0] += seconds
            then()
            return found

        monkeypatch.setattr(fit, "first_mode", late)

    return slow


def fitting(**options):
    return lambda: od.LogisticRegression(**options).fit(X, y)


def test_a_long_step_shows_a_line_which_is_then_wiped(terminal, slowed):
    seen = []
    slowed(65, then=lambda: seen.append(terminal.read(30).decode()))
    rest = terminal.shown(fitting())
    assert re.fullmatch(r"\r1:05 Finding the mode, step \d+\r", seen[0])
    assert rest == "\r" + " " * len(seen[0].strip()) + "\r"


def test_a_failed_fit_wipes_its_line(terminal, slowed):
    def interrupt():
        progress._painter.paint()
        raise KeyboardInterrupt

    def interrupted():
        with pytest.raises(KeyboardInterrupt):
            fitting()()

    slowed(5, then=interrupt)
    shown = terminal.shown(interrupted)
    assert re.fullmatch(r"\r0:05 [^\r]+\r\r +\r", shown)


@pytest.mark.parametrize(("seconds", "verbose"), [(1.9, None), (60, False), (60, 0)])
def test_a_quick_or_quiet_fit_shows_nothing(terminal, slowed, seconds, verbose):
    slowed(seconds)
    assert not terminal.shown(fitting(verbose=verbose))


def test_verbose_does_not_wait_and_counts_passes(terminal, slowed):
    slowed(1)
    rows = pl.LazyFrame({"x": X[:, 0], "y": y})
    shown = terminal.shown(lambda: od.LogisticRegression(verbose=True).fit(rows, "y"))
    assert re.search(r"0:01 Finding the mode, step \d+\. Pass \d+, 200 rows", shown)


@pytest.mark.parametrize(("module", "shows"), [("ipykernel.iostream", True), ("logs", False)])
def test_a_notebook_gets_the_line_and_a_log_does_not(slowed, module, shows):
    slowed(60)
    stream = type("OutStream", (io.StringIO,), {"__module__": module})()
    with contextlib.redirect_stderr(stream):
        fitting()()
    assert "1:00 Finding" in stream.getvalue() if shows else not stream.getvalue()


def test_a_program_without_standard_error_can_fit(slowed, monkeypatch):
    slowed(60)
    monkeypatch.setattr(sys, "stderr", None)
    assert fitting()().converged_


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_workers_show_nothing(terminal, slowed):
    def in_workers():
        with ThreadPoolExecutor(1) as pool:
            pool.submit(fitting()).result()
        child = multiprocessing.get_context("fork").Process(target=fitting())
        child.start()
        child.join()
        assert child.exitcode == 0

    slowed(60)
    assert not terminal.shown(in_workers)
