"""A line on standard error that says how a long call is going, and is wiped when the call ends."""

import contextlib
import multiprocessing
import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from time import monotonic

from oddsmith.sources.data_source import Progress
from oddsmith.sources.progress import Status, watched

PATIENCE, REFRESH = 2.0, 0.2
"""In seconds: how long a call runs before it shows progress unasked, and between two drawings."""


def progress_bar(verbose: bool | None) -> contextlib.AbstractContextManager[Progress | None]:
    """`None` shows only a long call, and only to someone who is looking. `True` does not wait,
    and where nobody is looking it logs each pass."""
    if not (verbose or verbose is None) or watched.get():
        return contextlib.nullcontext()
    if _is_attended():
        return _Line(0.0 if verbose else PATIENCE).shown()
    return contextlib.nullcontext(_log_pass if verbose else None)


def _is_attended() -> bool:
    """Whether standard error is a terminal or a notebook's cell, and this is no worker."""
    stream = sys.stderr
    try:
        live = type(stream).__module__.startswith("ipykernel.") or stream.isatty()
    except (AttributeError, ValueError):  # it is `None`, a logger's stand-in, or closed
        return False
    main = threading.current_thread() is threading.main_thread()
    return live and main and multiprocessing.parent_process() is None


def _log_pass(number: int, done: int, n_rows: int | None) -> None:
    if not done:
        print(f"Pass {number} over the rows", file=sys.stderr)


def _describe(status: Status, seconds: float) -> str:
    text = f"{int(seconds // 60)}:{int(seconds % 60):02} {status.stage}"
    text += f", step {status.steps:,}" if status.steps else ""
    text += f". Pass {status.passes}" if status.passes else ""
    if status.done:
        text += (
            f", {status.done / status.n_rows:.0%}" if status.n_rows else f", {status.done:,} rows"
        )
    return text


class _Line:
    """The cursor rests at the line's start, so a notice that comes meanwhile overwrites it."""

    def __init__(self, delay: float) -> None:
        self._status, self._stream, self._width = Status(), sys.stderr, 0
        self._start = monotonic()
        self._due = self._start + delay

    @contextlib.contextmanager
    def shown(self) -> Iterator[Progress]:
        token = watched.set(self._status)
        try:
            _painter.take(self)
            yield self._hear
        finally:
            watched.reset(token)
            _painter.take(None)
            if self._width:
                self._write("")

    def _hear(self, number: int, done: int, n_rows: int | None) -> None:
        self._status.passes, self._status.done, self._status.n_rows = number, done, n_rows
        _painter.paint()

    def draw(self) -> None:
        if (now := monotonic()) >= self._due:
            self._due = now + REFRESH / 2
            self._write(_describe(self._status, now - self._start))

    def _write(self, text: str) -> None:
        text = text[: shutil.get_terminal_size().columns - 1]
        self._width = max(self._width, len(text))
        with contextlib.suppress(OSError, ValueError):  # a fit outlives its terminal
            self._stream.write(f"\r{text:{self._width}}\r")
            self._stream.flush()


class _Painter:
    """A thread draws the line, so that one long step does not hold it still. The thread ends when
    it wakes to find no call, so a run of quick calls starts only one."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.RLock()
        self._line: _Line | None = None
        self._thread: threading.Thread | None = None

    def take(self, line: _Line | None) -> None:
        with self._lock:
            self._line = line
            if line and not self._thread:
                self._thread = threading.Thread(None, self._run, "oddsmith-progress", daemon=True)
                self._thread.start()

    def paint(self) -> None:
        with self._lock:
            if self._line:
                self._line.draw()

    def _run(self) -> None:
        while True:
            time.sleep(REFRESH)
            with self._lock:
                if not self._line:
                    self._thread = None
                    return
                self.paint()


_painter = _Painter()
if hasattr(os, "register_at_fork"):  # a child has neither the thread nor the line
    os.register_at_fork(after_in_child=_painter.reset)
