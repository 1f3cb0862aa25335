"""What `scale()` learns from the training rows: a mean and a standard deviation, as in R."""

import functools
import math
from collections.abc import Callable, Collection
from dataclasses import replace

from oddsmith.errors import InputError
from oddsmith.features.batch import Batch, Reader
from oddsmith.features.formula import Formula
from oddsmith.features.survey import means_of
from oddsmith.features.values import Value
from oddsmith.sources.raw import Raw
from oddsmith.sources.source import Source


def learn_scales(
    raws: Source[Raw], reader: Reader, formula: Formula, complete: Collection[str] | None
) -> Callable[[Value], Value] | None:
    """The change that completes each innermost `scale()`, if any is yet to learn."""
    values = [*formula.values, *reader.offsets, *reader.response]
    waiting = {
        inner: inner.arguments[0]
        for value in values
        for inner in value.walk()
        if _is_waiting(inner) and sum(map(_is_waiting, inner.walk())) == 1
    }
    if not waiting:
        return None
    batches = raws.map(functools.partial(_every_column, reader, complete))
    means = means_of(batches, waiting)  # until it has learnt, scale(x) is x
    squares = {
        value: Value("^", (Value("-", (value, mean)), 2.0)) for value, (mean, _) in means.items()
    }
    variances, learnt = means_of(batches, squares.values()), {}
    for value, argument in waiting.items():
        (mean, weight), (variance, _) = means[value], variances[squares[value]]
        if variance <= 1e-26 * mean**2:
            raise InputError(f"{value.name} is not defined: it is the same in every row.")
        deviation = math.sqrt(variance * (weight / (weight - 1) if weight >= 2 else 1))
        learnt[value] = Value("scale", (argument, mean, deviation))
    return lambda value: learnt.get(value, value)


def _every_column(reader: Reader, complete: Collection[str] | None, raw: Raw) -> Batch:
    """With the offsets' columns among the features, and the target before it is transformed."""
    batch = replace(reader, columns=tuple(reader.needed), response=()).for_fitting(raw, complete)
    batch.features |= {value.column: batch.target for value in reader.response[:1]}
    return batch


def _is_waiting(value: Value) -> bool:
    return value.operation == "scale" and len(value.arguments) == 1
