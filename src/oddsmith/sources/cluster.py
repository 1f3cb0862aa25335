"""Dask partitions: rows stay on the workers, and sums come back through a tree."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from oddsmith.errors import import_extra
from oddsmith.sources.source import Source, add_all, unchanged

T = TypeVar("T")
U = TypeVar("U")

FAN_IN = 16


class Partitions(Source[T]):
    """Delayed chunks, run by whichever scheduler the user has set. `on_pass` hears of each round.

    Every task is a pure function of its inputs, so Dask can run it again if a worker dies.
    """

    slowness = 2

    def __init__(
        self,
        parts: Sequence[Any],
        on_pass: Callable[[], None],
        steps: tuple[Callable[[Any], Any], ...] = (),
    ) -> None:
        """`steps` are yet to be applied to each part. They run as one task, for tasks are dear."""
        self._parts, self._on_pass, self._steps = parts, on_pass, steps

    @property
    def parts(self) -> Sequence[Any]:
        # As one opaque node, the steps and what they hold are sent once, not once a task.
        steps, run = _delayed(_Steps(self._steps), traverse=False), _delayed(_run)
        return [run(steps, part) for part in self._parts]

    def map(self, function: Callable[[T], U]) -> "Partitions[U]":
        return Partitions(self._parts, self._on_pass, (*self._steps, function))

    def enumerated(self) -> "Partitions[tuple[int, T]]":
        pair = _delayed(tuple)
        return Partitions([pair(numbered) for numbered in enumerate(self.parts)], self._on_pass)

    def sum(self, function: Callable[[T], Any], then: Callable[[Any], Any] = unchanged) -> Any:
        return self._tree(function, then).compute(optimize_graph=False)

    def gathered(self, function: Callable[[T], Any], then: Callable[[Any], U]) -> "Partitions[U]":
        return Partitions([self._tree(function, then).persist(optimize_graph=False)], lambda: None)

    def _tree(self, function: Callable[[T], Any], then: Callable[[Any], Any]) -> Any:
        self._on_pass()
        level = self.map(function).parts
        while len(level) > FAN_IN:
            level = [_delayed(add_all)(level[i : i + FAN_IN]) for i in range(0, len(level), FAN_IN)]
        return (
            Partitions([list(level)], self._on_pass).map(lambda sums: then(add_all(sums))).parts[0]
        )

    def kept(self) -> "Partitions[T]":
        """A cluster keeps the chunks, and spills them if it must. The local scheduler cannot."""
        try:
            client = import_extra("distributed", "dask").default_client()
        except (ImportError, ValueError):
            return self
        return Partitions(client.persist(list(self.parts), optimize_graph=False), self._on_pass)


class _Steps:
    """Not a container or a dataclass, which Dask would look inside."""

    def __init__(self, functions: tuple[Callable[[Any], Any], ...]) -> None:
        self.functions = functions


def _run(steps: _Steps, chunk: Any) -> Any:
    with np.errstate(all="ignore"):  # as inside a `ThreadBudget`
        for function in steps.functions:
            chunk = function(chunk)
    return chunk


def _delayed(value: Any, **options: Any) -> Any:
    return import_extra("dask", "dask").delayed(value, **options)
