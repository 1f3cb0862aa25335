"""One thread budget for a whole call: our threads take the blocks, and BLAS is held to one."""

import contextlib
import contextvars
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

import joblib
import numpy as np
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks)
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
S = TypeVar("S")


class _BlasHold:
    """Holds BLAS to one thread while anyone asks, then puts back what it found.

    Overlapping `threadpool_limits` calls would each restore the other's limit.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limiter: Any = None
        self._threads = 1

    @functools.cached_property
    def _machine(self) -> tuple[Any, int]:
        return ThreadpoolController().select(user_api="blas"), joblib.cpu_count()

    def acquire(self) -> int:
        """Return the threads on offer. joblib tells its workers' share through BLAS."""
        with self._lock:
            if self._holders == 0:
                blas, cores = self._machine
                self._threads = min([cores, *(lib.num_threads for lib in blas.lib_controllers)])
                self._limiter = blas.limit(limits=1)
            self._holders += 1
            return self._threads

    def release(self) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                self._limiter.restore_original_limits()

    def reset_in_child(self) -> None:
        """The threads that held BLAS, or the lock, do not exist after a fork."""
        if self._holders:
            self._limiter.restore_original_limits()
        self._lock, self._holders = threading.Lock(), 0


_blas = _BlasHold()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_blas.reset_in_child)

_budget: contextvars.ContextVar["ThreadBudget | None"] = contextvars.ContextVar(
    "thread_budget", default=None
)


class ThreadBudget:
    """The context of one fit or prediction. It costs nothing until threads are claimed.

    Floating-point warnings are off inside it: a trial step may overflow, and the result is
    checked instead. Rows on a `device` need none of our threads, so BLAS keeps its own.
    """

    def __init__(self, n_jobs: int | None = None, device: bool = False) -> None:
        self._n_jobs, self._device = n_jobs, device
        self._threads = 0
        self._pool: ThreadPoolExecutor | None = None

    def __enter__(self) -> Self:
        self._quiet = np.errstate(all="ignore")
        self._quiet.__enter__()
        self._token = _budget.set(None if self._device else self)
        return self

    def __exit__(self, *_: object) -> None:
        _budget.reset(self._token)
        self._quiet.__exit__(None, None, None)
        if self._pool:
            self._pool.shutdown()
        if self._threads:
            _blas.release()

    def claim(self) -> int:
        if not self._threads:
            offered, asked = _blas.acquire(), self._n_jobs or -1
            self._threads = asked if asked > 0 else max(1, offered + 1 + asked)
            self._pool = ThreadPoolExecutor(max(1, self._threads - 1), "oddsmith")
        return self._threads

    def share(self, work: Callable[[Iterator[T]], S], items: Sequence[T]) -> list[S]:
        count = min(self.claim(), len(items))
        stop = threading.Event()

        def run(part: int) -> S:
            mine = items[len(items) * part // count : len(items) * (part + 1) // count]
            with np.errstate(all="ignore"):
                return work(item for item in mine if not stop.is_set())

        assert self._pool
        outer = _budget.set(None)  # the threads are all taken, so nested work stays on its own
        try:
            others = [self._pool.submit(run, part) for part in range(1, count)]
            return [run(0), *(other.result() for other in others)]
        finally:
            _budget.reset(outer)
            stop.set()  # after an error or Ctrl-C, the other threads end with their block


def some_budget() -> contextlib.AbstractContextManager[Any]:
    """The budget that is in force, or else the default one."""
    return contextlib.nullcontext() if _budget.get() else ThreadBudget()


def claim_threads() -> int:
    """Hold BLAS to one thread for the rest of this call, and say how many threads are ours."""
    budget = _budget.get()
    return budget.claim() if budget else 1


def each(function: Callable[[T], S], items: Sequence[T], n_rows: int) -> list[S]:
    """`function` of each column in `items`, on the threads if the columns are long."""
    if n_rows < 30_000:
        return list(map(function, items))
    # Costly columns tend to be neighbours, so they are dealt out in turn.
    threads = claim_threads()
    order = sorted(range(len(items)), key=lambda index: index % threads)
    done = share(lambda run: [(index, function(items[index])) for index in run], order)
    return [result for _, result in sorted(pair for run in done for pair in run)]


def share(work: Callable[[Iterator[T]], S], items: Sequence[T]) -> list[S]:
    """Give each thread a run of `items`. The runs are fixed, so sums repeat bit for bit."""
    budget = _budget.get()
    if budget is None or len(items) < 2:
        return [work(iter(items))]
    return budget.share(work, items)
