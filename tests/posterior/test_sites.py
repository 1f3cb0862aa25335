"""A softmax row's site against its tilted distribution, found by importance sampling."""

import numpy as np
import pytest
from scipy import special

from oddsmith.likelihoods import Softmax, cubature
from oddsmith.posterior import sites


@pytest.mark.parametrize("variance", [0.3, 3.0])
@pytest.mark.parametrize("classes", [6, 60])
def test_a_site_moves_its_cavity_to_the_tilted_mean(classes, variance):
    rng = np.random.default_rng(0)
    mean, labels = rng.normal(0, 2, (classes, 8)), rng.integers(classes, size=8)
    mean[labels, range(8)] += 5
    draws = mean[..., None] + rng.normal(0, variance**0.5, (classes, 1, 40_000))
    p = special.softmax(draws, axis=0)
    weights = p[labels, range(8)] / p[labels, range(8)].sum(axis=1, keepdims=True)
    gradient = (p * weights).sum(axis=2) - np.eye(classes)[:, labels]

    tilted, order = mean - variance * gradient, cubature.ranked(mean)
    variances = np.full_like(mean, variance)
    cavity = mean, np.eye(classes)[..., None] * variances
    for site in (
        sites.filtered(labels, tilted, cavity, 1.0, order),
        sites.chained(Softmax(classes), labels, tilted, (mean, variances), 1.0, order),
    ):
        assert np.abs(site.gradient - gradient).max() < 0.04
