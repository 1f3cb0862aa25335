"""Labelled rows beside their predictions."""

import functools
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.features.batch import Batch
from oddsmith.likelihoods import LabelNoise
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
        return self.subject.target.encode(self.batch.target)

    @property
    def weights(self) -> Floats:
        return np.ones(len(self.batch)) if self.batch.weight is None else self.batch.weight

    @property
    def positions(self) -> Integers:
        """Where each row is in the user's table."""
        assert self.batch.groups is not None
        return self.batch.groups.values

    @property
    def likelihood(self) -> Any:
        return self.subject.regression and self.subject.regression.likelihood

    @functools.cached_property
    def exposures(self) -> Floats:
        """What each row's mean is proportional to, where the offset acts so."""
        offset = self.batch.offset
        if offset is None or self.subject.classes or self.likelihood.link.name != "log":
            return np.ones(len(self.batch))
        return np.exp(offset)

    @functools.cached_property
    def trials(self) -> tuple[Integers, Floats, Floats]:
        """Labels, their probabilities as (rows, classes), and weights, as scikit-learn's metrics
        take them. A proportion is split into its failures and its successes."""
        chances = self.expected.T
        if isinstance(self.likelihood, LabelNoise):  # the labels at hand are the noisy ones
            chances = self.likelihood.observed(chances)
        if self.subject.target.classes is not None:
            return self.targets.astype(int), chances, self.weights
        self.likelihood.check(self.targets)
        weights = np.stack([1 - self.targets, self.targets]) * self.weights
        labels, rows = np.nonzero(weights)
        return labels, chances[rows], weights[labels, rows]

    @functools.cached_property
    def shares(self) -> Floats:
        """Of each class in these rows."""
        labels, _, weights = self.trials
        return np.bincount(labels, weights, len(self.subject.classes)) / float(weights.sum())

    def deviances(self, means: Floats) -> Floats:
        """Each row's, without its weight, if a GLM's means were these."""
        self.likelihood.check(self.targets)
        with np.errstate(all="ignore"):
            loss = self.likelihood.terms(self.likelihood.predictor(means[None]), self.targets).loss
            return np.asarray(2 * np.maximum(loss[0] - self.likelihood.saturated(self.targets), 0))
