"""Losses and derivatives against mpmath, and against listing every subset."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from oddsmith.covariance import Full
from oddsmith.designs import Explicit
from oddsmith.likelihoods.conditional import ConditionalLogit
from oddsmith.likelihoods.ordinal import ordinal
from oddsmith.objectives import HessianRequest

GAPS = np.array([0.01, 2.5])
TAILS = {
    "logit": (lambda z: 1 / (1 + mp.exp(-z)), lambda z: 1 / (1 + mp.exp(z))),
    "probit": (mp.ncdf, lambda z: mp.ncdf(-z)),
    "cloglog": (lambda z: -mp.expm1(-mp.exp(z)), lambda z: mp.exp(-mp.exp(z))),
}
REACH = {"logit": (-600, 600), "probit": (-35, 35), "cloglog": (-4, 600)}


def exact_loss(link, k, a, *logs):
    cuts = [0, mp.exp(logs[0]), mp.exp(logs[0]) + mp.exp(logs[1])]
    (below, above), ends = TAILS[link], [cut - sum(cuts) / 3 - a for cut in cuts]
    if k in (0, 3):
        return -mp.log(below(ends[0]) if k == 0 else above(ends[2]))
    low, high = ends[k - 1 : k + 1]
    return -mp.log(below(high) - below(low) if high < 0 else above(low) - above(high))


@pytest.mark.parametrize("link", TAILS)
@pytest.mark.parametrize("k", range(4))
def test_the_ordinal_loss_holds_in_both_tails(link, k):
    likelihood = ordinal(link, GAPS)
    for a in (*REACH[link], -2.0, 0.3):
        here = a, *np.log(GAPS)

        def exact(*orders, here=here):
            with mp.workdps(40):
                return float(mp.diff(lambda *point: exact_loss(link, k, *point), here, orders))

        a, y = np.full((1, 1), float(a)), np.full(1, float(k))
        with np.errstate(all="ignore"):
            (loss, gradient, curvature), own = likelihood.ancillary_terms(a, y, None)
            logs = likelihood.log_odds(a)
        assert_allclose([loss.item(), -logs[k, 0]], exact(0, 0, 0), rtol=1e-10, atol=1e-30)
        assert_allclose(gradient.item(), exact(1, 0, 0), rtol=1e-8, atol=1e-30)
        assert_allclose(curvature().diagonal.item(), exact(2, 0, 0), rtol=1e-7, atol=1e-9)
        assert_allclose(own.gradient, [exact(0, 1, 0), exact(0, 0, 1)], rtol=1e-8, atol=1e-11)
        assert_allclose(own.mixed[:, 0], [exact(1, 1, 0), exact(1, 0, 1)], rtol=1e-7, atol=1e-9)
        second = [[exact(0, 2, 0), exact(0, 1, 1)], [exact(0, 1, 1), exact(0, 0, 2)]]
        assert_allclose(own.curvature + np.diag(own.gradient), second, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("scale", [1, 300])
def test_the_conditional_loss_is_the_sum_over_all_subsets(scale):
    random, sizes = np.random.default_rng(0), [2, 9, 10, 3, 11, 9, 5]
    hits = [random.permutation(n) < m for n, m in zip(sizes, [1, 4, 2, 2, 1, 1, 4], strict=True)]
    y = np.concatenate([own + 2.0 * np.arange(len(own)) for own in hits])
    X, weight = random.normal(size=(len(y), 3)), np.repeat(random.uniform(1, 3, 7), sizes)
    a = scale * random.normal(size=len(y))
    loss, gradient, curvature = ConditionalLogit().terms(a[None], y)
    hessian = HessianRequest(Full)(Explicit(X), curvature() * weight, np.zeros((1, 3)))

    expected = np.zeros((3, 3))
    for own, rows in zip(hits, np.split(np.arange(len(y)), np.cumsum(sizes)[:-1]), strict=True):
        subsets = np.indices([2] * len(own)).reshape(len(own), -1).T
        subsets = subsets[subsets.sum(axis=1) == own.sum()]
        total = np.logaddexp.reduce(subsets @ a[rows])
        chances = np.exp(subsets @ a[rows] - total)
        assert_allclose(loss[0, rows].sum(), total - own @ a[rows], atol=1e-11)
        assert_allclose(gradient[0, rows], chances @ subsets - own, atol=1e-11)
        expected += weight[rows[0]] * np.cov(
            subsets @ X[rows], rowvar=False, ddof=0, aweights=chances
        )
    assert_allclose(hessian.matrix.matrix(), expected, atol=1e-10)


def test_a_set_of_thousands_does_not_overflow():
    y = (np.arange(3000) < 1200) + 2.0 * np.arange(3000)
    loss, gradient, _ = ConditionalLogit().terms(np.full((1, 3000), 7.0), y)
    assert_allclose(loss.sum(), float(mp.log(mp.binomial(3000, 1200))), rtol=1e-12)
    assert_allclose(gradient[0] + y % 2, 0.4, rtol=1e-9)
