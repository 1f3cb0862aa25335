"""Labelled rows beside their predictions."""

import functools
from dataclasses import dataclass
from typing import Self

import numpy as np

from oddsmith.analysis.evaluation import Scored
from oddsmith.arrays import Floats, Integers
from oddsmith.features.batch import Batch
from oddsmith.likelihoods import LabelNoise
from oddsmith.likelihoods.families import Family
from oddsmith.models.regression import Regression
from oddsmith.plots.subject import Subject


@dataclass(frozen=True)
class Scores:
    """`expected` is each class's probability, or the mean, as (outputs, rows)."""

    subject: Subject
    batch: Batch
    expected: Floats

    @classmethod
    def of(cls, subject: Subject, batch: Batch) -> Self:
        return cls(subject, batch, subject.per_row(batch, subject.expected))

    @functools.cached_property
    def targets(self) -> Floats:
        assert self.batch.target is not None
        return self.subject.target.encode(self.batch.target).astype(float)

    @property
    def weights(self) -> Floats:
        return np.ones(len(self.batch)) if self.batch.weight is None else self.batch.weight

    @property
    def positions(self) -> Integers:
        """Where each row is in the user's table."""
        assert self.batch.groups is not None
        return self.batch.groups.values

    @property
    def regression(self) -> Regression:
        """For a target of numbers, which no discriminant has."""
        assert self.subject.regression
        return self.subject.regression

    @property
    def noise(self) -> LabelNoise | None:
        record = self.subject.regression
        return record.likelihood if record and isinstance(record.likelihood, LabelNoise) else None

    @property
    def family(self) -> Family:
        """For a model of a mean."""
        assert isinstance(self.regression.likelihood, Family)
        return self.regression.likelihood

    @functools.cached_property
    def scored(self) -> Scored:
        batch, record = self.batch, self.subject.record
        with np.errstate(all="ignore"):
            return Scored.of(record, self.targets, batch.weight, batch.offset, self.expected)

    @property
    def exposures(self) -> Floats:
        return self.scored.outcomes.exposures

    @functools.cached_property
    def trials(self) -> tuple[Integers, Floats, Floats]:
        """Labels, their probabilities as (rows, classes), and weights, as scikit-learn's metrics
        take them. A proportion is split into its failures and its successes."""
        chances = self.expected.T
        if self.noise:  # the labels at hand are the noisy ones
            chances = self.noise.observed(chances)
        if self.subject.target.classes is not None:
            return self.targets.astype(int), chances, self.weights
        self.regression.likelihood.check(self.targets)
        weights = np.stack([1 - self.targets, self.targets]) * self.weights
        labels, rows = np.nonzero(weights)
        return labels, chances[rows], weights[labels, rows]

    @functools.cached_property
    def shares(self) -> Floats:
        """Of each class in these rows."""
        labels, _, weights = self.trials
        return np.bincount(labels, weights, len(self.subject.classes)) / float(weights.sum())
