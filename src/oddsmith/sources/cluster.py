"""Dask partitions: rows stay on the workers, and sums come back through a tree."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from oddsmith.errors import import_extra
from oddsmith.sources.source import Source, add_all, unchanged

T = TypeVar("T")
U = TypeVar("U")

FAN_IN = 8


class Partitions(Source[T]):
    """Delayed chunks, run by whichever scheduler the user has set. `on_pass` hears of each round.

    Every task is a pure function of its inputs, so Dask can run it again if a worker dies.
    """

    def __init__(self, parts: Sequence[Any], on_pass: Callable[[], None]) -> None:
        self.parts, self._on_pass = parts, on_pass

    def map(self, function: Callable[[T], U]) -> "Partitions[U]":
        # As one opaque node, the function and what it holds are sent once, not once a task.
        shared = _delayed(_Quiet(function), traverse=False)
        return Partitions([_delayed(_call)(shared, part) for part in self.parts], self._on_pass)

    def sum(self, function: Callable[[T], Any], then: Callable[[Any], Any] = unchanged) -> Any:
        self._on_pass()
        level = self.map(function).parts
        while len(level) > FAN_IN:
            level = [_delayed(add_all)(level[i : i + FAN_IN]) for i in range(0, len(level), FAN_IN)]
        finish = _delayed(_Quiet(lambda sums: then(add_all(sums))), traverse=False)
        return _delayed(_call)(finish, list(level)).compute()

    def kept(self) -> "Partitions[T]":
        """A cluster keeps the chunks, and spills them if it must. The local scheduler cannot."""
        try:
            client = import_extra("distributed", "dask").default_client()
        except (ImportError, ValueError):
            return self
        return Partitions(client.persist(list(self.parts)), self._on_pass)


class _Quiet:
    """A function to be run without floating-point warnings, as inside a `ThreadBudget`."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function


def _call(quiet: _Quiet, argument: Any) -> Any:
    with np.errstate(all="ignore"):
        return quiet.function(argument)


def _delayed(value: Any, **options: Any) -> Any:
    return import_extra("dask", "dask").delayed(value, **options)
