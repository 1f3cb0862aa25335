"""Options, clocks, memory readings, the cache and Markdown rows, shared by all suites."""

import json
import math
import multiprocessing
import time
import traceback
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Table:
    title: str
    note: str
    header: list[str]
    cases: dict[str, Callable[["Run"], Iterable[list[str]]]]


@dataclass
class Run:
    seed: int = 0
    rows: float = 1.0
    repeat: int = 3
    only_oddsmith: bool = False
    tracebacks: bool = False
    cache: Path | None = None
    records: dict = field(default_factory=dict)

    def recall(self, name):
        return self._records().get(self._key(name))

    def remember(self, name, value):
        self._records()[self._key(name)] = value
        if self.cache:
            self.cache.write_text(json.dumps(self.records, indent=1))
        return value

    def peer(self, name, measure):
        """A peer's figure: measured now, or under --only-oddsmith the cached one, if any."""
        return self.recall(name) if self.only_oddsmith else self.remember(name, measure())

    def peer_time(self, name, call):
        # Past five seconds, a warm-up is lost in the noise.
        return self.peer(name, lambda: best_time(call, self.repeat, patience=5)[0])

    def time(self, call):
        return best_time(call, self.repeat)[0]

    def row(self, labels, cells):
        """One table row; an error becomes its last cell, so that the run goes on."""
        try:
            return [*labels, *cells()]
        except Exception as error:
            return [*labels, self.failure(error)]

    def failure(self, error):
        if self.tracebacks:
            traceback.print_exception(error)
        return f"**failed:** {type(error).__name__}: {' '.join(str(error).split())[:160]}"

    def _key(self, name):
        return f"{name}, seed {self.seed}, rows {self.rows:g}"

    def _records(self):
        if self.cache and self.cache.exists():
            self.records = json.loads(self.cache.read_text())
        return self.records


def timed(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def best_time(call, repeat, patience=math.inf):
    """The best of `repeat` calls after a warm-up (more for quick calls), and the last result."""
    # Idle BLAS and OpenMP threads spin for a moment, and would slow the next library.
    time.sleep(0.2)
    first, result = timed(call)
    if first > patience:
        return first, result
    times = []
    while len(times) < repeat or sum(times) < 0.3:
        elapsed, result = timed(call)
        times.append(elapsed)
    return min(times), result


def memory(entry="VmHWM"):
    """This process's peak resident bytes, or its current ones for "VmRSS". Linux only."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(1024 * int(line.split()[1]) for line in lines if line.startswith(entry))


def added_memory(call):
    """How far `call` lifts resident memory above its level at the start."""
    Path("/proc/self/clear_refs").write_text("5")  # restarts the kernel's record of the peak
    before = memory("VmRSS")
    call()
    return memory() - before


def isolated(function, *args):
    """Call in a fresh process, whose memory owes nothing to earlier cases."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def seconds(value):
    if value is None:
        return ""
    scale, unit = (1, "s") if value >= 0.1 else (1e3, "ms") if value >= 1e-4 else (1e6, "µs")
    return f"{value * scale:.3g} {unit}"


def megabytes(value):
    return f"{value / 1e6:,.0f} MB"


def ratio(theirs, ours):
    return "" if theirs is None else f"{theirs / ours:,.{2 if theirs < 10 * ours else 1}f}×"


def shape(X):
    return f"{X.shape[0]:,} × {X.shape[1]:,}"
