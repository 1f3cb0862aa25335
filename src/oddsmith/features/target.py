"""The target: what one pass shows of it, and how it becomes numbers."""

import functools
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith.arrays import Array, Floats, total
from oddsmith.errors import InputError, TooLargeError, listed, notify, suggestion
from oddsmith.features.batch import Batch
from oddsmith.features.column import Column, level_codes, mention_respellings, respell, spell
from oddsmith.features.text import read
from oddsmith.sources.raw import Reading

MAX_CLASSES = 20_000


@dataclass
class Tally:
    """The weight of each label, by name, and the label as the user wrote it."""

    weights: dict[str, float] = field(default_factory=dict)
    labels: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, column: Column, weight: Floats | None) -> "Tally":
        tally, levels = cls(), column.coded.levels
        assert levels is not None
        for name, label, mass in zip(
            column.names, levels, column.tally(weight)[1:].tolist(), strict=True
        ):
            if mass:
                tally.weights[name] = tally.weights.get(name, 0) + mass
                tally.labels[name] = label
        return tally

    def __add__(self, other: "Tally") -> "Tally":
        weights = self.weights | {n: self.weights.get(n, 0) + w for n, w in other.weights.items()}
        return Tally(weights, other.labels | self.labels)


@dataclass
class TargetSurvey:
    """Sums over the rows that are used."""

    name: str
    n_rows: int
    weight: float
    offset: float  # Σ weight · offset
    fingerprint: int
    classes: Tally | None = None
    mean: float = 0.0
    scatter: float = 0.0
    extremes: tuple[float, float] = (np.inf, -np.inf)
    fractional: bool = False  # whether any value lies strictly between 0 and 1
    order: Sequence[str] = ()  # of the classes, if it was declared

    @classmethod
    def of(
        cls, batch: Batch, as_labels: bool | None, graded: bool = False
    ) -> "TargetSurvey | None":
        """With `as_labels=None`, text and booleans are labels and numbers are not. Only
        `graded` labels may be fractions."""
        column, weight = batch.target, batch.weight
        if column is None or not len(batch):
            return None
        mass = len(batch) if weight is None else float(weight.sum())
        offset = 0.0 if batch.offset is None else total(batch.offset, weight)
        if as_labels or (as_labels is None and not _is_numeric(column)):
            _require_labels(column, graded)
            codes = column.coded.values
            if column.levels is not None:
                codes = np.argsort(np.argsort(column.names))[codes]
            fingerprint = _fingerprint(codes.astype(np.uint8), weight)
            return cls(
                column.name,
                len(batch),
                mass,
                offset,
                fingerprint,
                Tally.of(column, weight),
                order=column.names * column.ordered,
            )
        y = _numbers(column)
        extremes, mean = (float(y.min()), float(y.max())), total(y, weight) / mass
        if not np.isfinite(extremes).all():
            raise InputError(f"The target {column.name!r} holds infinity.")
        within = extremes[0] >= 0 and extremes[1] <= 1
        fractional = within and bool(((y > 0) & (y < 1)).any())
        fingerprint = _fingerprint(
            y.astype(np.uint8 if within and not fractional else np.float32), weight
        )
        scatter = total(np.square(y - mean), weight)
        return cls(
            column.name,
            len(y),
            mass,
            offset,
            fingerprint,
            mean=mean,
            scatter=scatter,
            extremes=extremes,
            fractional=fractional,
        )

    def __add__(self, other: "TargetSurvey") -> "TargetSurvey":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        return TargetSurvey(
            self.name,
            self.n_rows + other.n_rows,
            weight,
            self.offset + other.offset,
            (self.fingerprint + other.fingerprint) % 2**32,
            self.classes and other.classes and self.classes + other.classes,
            self.mean + gap * other.weight / weight,
            self.scatter + other.scatter + gap**2 * self.weight * other.weight / weight,
            (min(self.extremes[0], other.extremes[0]), max(self.extremes[1], other.extremes[1])),
            self.fractional or other.fractional,
            self.order or other.order,
        )


def _is_numeric(column: Column) -> bool:
    percentages = column.kind == "text" and all(name.endswith("%") for name in column.names)
    return percentages or column.kind == "number"


def _numbers(column: Column) -> Floats:
    """Values of y that came as text, such as "$5", are read here."""
    numbers = read(column, Reading("number"))
    return np.ascontiguousarray((column if numbers.has_missing else numbers).numbers(), float)


def _fingerprint(values: NDArray[Any], weight: Floats | None) -> int:
    return zlib.crc32(
        values.data, 0 if weight is None else zlib.crc32(weight.astype(np.float32).data)
    )


def _require_labels(column: Column, graded: bool) -> None:
    if column.levels is None and column.values.dtype.kind == "f" and not (column.dated or graded):
        # A glance at a long column saves sorting one that is plainly continuous.
        glance = column.values[: 1000 * (len(column) > 10_000)]
        values = glance if len(glance) and (glance % 1).any() else column.coded.levels
        assert values is not None
        if odd := [value for value in values.tolist() if not float(value).is_integer()]:
            raise InputError(
                f"Unknown label type: continuous. The target {column.name!r} holds {odd[0]:g}, but "
                "a classifier needs labels. For measurements or proportions, use GLM with no "
                "`event`."
            )
    if len(column.names) > MAX_CLASSES:
        raise TooLargeError(f"The target {column.name!r} has more than {MAX_CLASSES:,} classes.")


@dataclass(frozen=True, eq=False)
class Target:
    """With `classes`, a label becomes its position among them. `event` is one such position."""

    name: str
    classes: NDArray[Any] | None = None
    event: int | None = None
    reference: int = 0  # the class that a summary compares the others with
    weights: tuple[float, ...] = ()  # by which a fit multiplies those of each class's rows

    def __post_init__(self) -> None:
        if {self.event or 0, self.reference} - set(range(len(self.names) or 1)):
            raise InputError("The event or the reference is not one of the classes.")
        if len(self.weights) not in (0, len(self.names)) or not all(
            0 < weight < np.inf for weight in self.weights
        ):
            raise InputError("`class_weight` needs a positive, finite number for each class.")

    @classmethod
    def of_labels(cls, name: str, labels: Any, event: Any, order: Sequence[str] = ()) -> "Target":
        """Classes are sorted, for scikit-learn. An `order` sets the event or the reference."""
        labels = list(labels)
        kinds = set(map(type, labels))
        if not all(issubclass(kind, int | float | np.generic) for kind in kinds):
            mixed = len(kinds) > 1
            classes = np.fromiter(sorted(labels, key=spell if mixed else None), object, len(labels))
        else:
            classes = np.array(sorted(set(labels)))
        if len(classes) < 2:
            raise InputError(
                f"The target {name!r} has only one class, {listed(classes.tolist())}, and fitting "
                "needs two. `partial_fit` can start from one class, if all are declared."
            )
        target = cls(name, classes, 1 if len(classes) == 2 else None)
        ranks = [position for position in target._positions(list(order)) if position >= 0]
        if len(classes) == 2:
            target = replace(target, event=ranks[-1]) if ranks else target
        else:
            mention_respellings(name, target.names, any_length=True)
            target = replace(target, reference=ranks[0] if ranks else 0)
        return (
            target if event is None else replace(target, event=target.position(event, "The event"))
        )

    @functools.cached_property
    def names(self) -> list[str]:
        return [] if self.classes is None else [spell(label) for label in self.classes.tolist()]

    @property
    def event_sign(self) -> int:
        """−1 where the predictor favours the second of two classes, and the event is the first."""
        return -1 if self.event == 0 and len(self.names) == 2 else 1

    def of_event(self, probability: Array) -> Array:
        """From the probability that one predictor gives, which is the second class's."""
        return probability if self.event_sign > 0 else 1 - probability

    def with_event_last(self) -> "Target":
        if self.classes is None or self.event_sign > 0:
            return self
        return Target(self.name, self.classes[::-1], 1)

    def with_class_weights(self, option: Any, tally: Tally | None) -> "Target":
        """As in scikit-learn. "balanced" needs the `tally` of all the training rows."""
        if option is None:
            return replace(self, weights=()) if self.weights else self
        weights = np.ones(len(self.names))
        if isinstance(option, Mapping) and all(isinstance(w, Real) for w in option.values()):
            for label, weight in option.items():
                weights[self.position(label, "In `class_weight`, the label")] = weight
        elif not (isinstance(option, str) and option == "balanced"):
            raise InputError(
                f"`class_weight` is 'balanced' or a dict of numbers by label, not {option!r}."
            )
        elif tally is None:
            raise InputError(
                "class_weight='balanced' needs all the rows in one `fit`. Give a dict instead."
            )
        else:
            sums = np.bincount(self._positions(list(tally.weights)), list(tally.weights.values()))
            weights = sums.mean() / sums
        return replace(self, weights=tuple(weights.tolist()))

    def weighted(self, batch: Batch) -> Batch:
        """With the class weights."""
        if not self.weights or batch.target is None:
            return batch
        own = np.array(self.weights)[self.encode(batch.target).astype(np.intp)]
        return replace(batch, weight=own if batch.weight is None else own * batch.weight)

    def in_order(self, order: Sequence[str]) -> "Target":
        """With its classes in that order. Any in the order that it lacks are passed over."""
        assert self.classes is not None
        positions = self._positions(list(order))
        present = [position for position in positions if position >= 0]
        if len(set(present)) < len(present):
            raise InputError(f"`order` names a class twice: {listed(order)}.")
        if unplaced := [name for k, name in enumerate(self.names) if k not in present]:
            raise InputError(f"`order` lacks {listed(unplaced)}, which {self.name!r} holds.")
        if empty := [name for name, found in zip(order, positions, strict=True) if found < 0]:
            notify(f"No row has the class {listed(empty)}, so the model is of the others alone.")
        weights = tuple(self.weights[k] for k in present) if self.weights else ()
        return Target(
            self.name, self.classes[present], 1 if len(present) == 2 else None, 0, weights
        )

    def position(self, label: Any, what: str = "The label") -> int:
        if (found := self._positions([spell(label)])[0]) < 0:
            raise InputError(
                f"{what} {label!r} is not a class of {self.name!r}. {suggestion(label, self.names)}"
            )
        return found

    @functools.cached_property
    def _known(self) -> dict[str, int]:
        return level_codes(self.names)

    def _positions(self, names: list[str]) -> list[int]:
        if not names or names == self.names:
            return list(range(len(names)))
        known = self._known
        return [known[name] if name in known else known.get(respell(name), -1) for name in names]

    def positions(self, column: Column) -> NDArray[Any]:
        """Each row's class, or −1 for a label that training did not see."""
        return np.array(self._positions(column.names), float).take(column.coded.values)

    def encode(self, column: Column) -> NDArray[Any]:
        if self.classes is None:
            return _numbers(column)
        positions, codes = self._positions(column.names), column.coded.values
        if positions == list(range(len(positions))):
            return codes
        encoded = self.positions(column)
        if len(encoded) and encoded.min() < 0:
            self.position(column.names[codes[encoded.argmin()]])
        return np.asarray(encoded)
