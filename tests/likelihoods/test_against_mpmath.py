"""Each loss and its two derivatives, far into the tails, against the textbook formula."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from oddsmith.likelihoods import Binomial, LabelNoise, Logistic, Softmax
from oddsmith.likelihoods.families import FAMILIES, NegativeBinomial, Tweedie
from oddsmith.likelihoods.links import LINKS
from oddsmith.likelihoods.thresholds import THRESHOLDS, Distribution, Logit

WIDE = [-1000, -40, -21, -19, -7, -0.5, 0, 0.3, 5, 19, 40, 1000]
MODEST = [-40, -7, -0.5, 0.3, 2, 5]


def sigmoid(a):
    return 1 / (1 + mp.exp(-a))


def check(likelihood, loss, points, y, rtol=1e-10):
    with np.errstate(all="ignore"):
        value, slope, curvature = likelihood.terms(
            np.array([points], float), np.full(len(points), float(y))
        )
        found = [value.ravel(), slope[0], curvature().diagonal[0]]
    with mp.workdps(500):
        for order, ours in enumerate(found):
            expected = [float(mp.diff(loss, mp.mpf(a), order, h=mp.mpf(10) ** -30)) for a in points]
            assert_allclose(
                ours, expected, rtol=rtol, atol=1e-300 if any(expected) and order < 2 else 1e-50
            )


# Each link's F and 1 − F.
BINARY = {
    "logistic": (Logistic(), sigmoid, lambda a: sigmoid(-a), WIDE),
    "logit": (Binomial(Logit()), sigmoid, lambda a: sigmoid(-a), WIDE),
    "probit": (Binomial(THRESHOLDS["probit"]), mp.ncdf, lambda a: mp.ncdf(-a), WIDE),
    "cloglog": (
        Binomial(THRESHOLDS["cloglog"]),
        lambda a: -mp.expm1(-mp.exp(a)),
        lambda a: mp.exp(-mp.exp(a)),
        [-600, *MODEST],
    ),
    "cauchit": (
        Binomial(THRESHOLDS["cauchit"]),
        lambda a: 0.5 + mp.atan(a) / mp.pi,
        lambda a: 0.5 - mp.atan(a) / mp.pi,
        WIDE,
    ),
    "log": (Binomial(THRESHOLDS["log"]), mp.exp, lambda a: -mp.expm1(a), [-40, -3, -0.5, -1e-9]),
    "identity": (
        Binomial(THRESHOLDS["identity"]),
        lambda a: a,
        lambda a: 1 - a,
        [1e-4, 0.3, 0.999],
    ),
    "noise": (
        LabelNoise(Logistic(), (0.125, 0.25)),
        lambda a: 0.25 + 0.625 * sigmoid(a),
        lambda a: 0.75 - 0.625 * sigmoid(a),
        WIDE,
    ),
}


@pytest.mark.parametrize("name", BINARY)
@pytest.mark.parametrize("y", [0, 1, 0.25])
def test_binary(name, y):
    likelihood, yes, no, points = BINARY[name]
    y = round(y) if name == "noise" else y
    check(likelihood, lambda a: -y * mp.log(yes(a)) - (1 - y) * mp.log(no(a)), points, y)


@pytest.mark.parametrize("y", [0, 1])
def test_scipy_distribution(y):
    sign = 2 * y - 1
    check(
        Binomial(Distribution(stats.norm(0, 2))),
        lambda a: -mp.log(mp.ncdf(sign * a / 2)),
        MODEST,
        y,
        1e-7,
    )


def test_probit_is_not_clipped():
    loss = Binomial(THRESHOLDS["probit"]).terms(np.array([[-10.0, -40.0]]), np.ones(2)).loss
    assert_allclose(loss[0], [53.231285, 804.608442], atol=1e-6)


LOSSES = {
    "gaussian": lambda mean, y: (y - mean) ** 2 / 2,
    "poisson": lambda mean, y: mean - y * mp.log(mean),
    "gamma": lambda mean, y: y / mean + mp.log(mean),
    "inverse_gaussian": lambda mean, y: y / (2 * mean**2) - 1 / mean,
    "tweedie": lambda mean, y: 2 * mp.sqrt(mean) + 2 * y / mp.sqrt(mean),
    "negative_binomial": lambda mean, y: (y + 1) * mp.log(1 + mean) - y * mp.log(mean),
}


@pytest.mark.parametrize(
    ("family", "link"), [(f, link) for f in FAMILIES for link in FAMILIES[f].links]
)
def test_families(family, link):
    def mean(a):
        return mp.exp(a) if link == "log" else a ** (1 / mp.mpf(LINKS[link].exponent))

    points = [-200, -30, -1, 0.5, 30, 200] if link == "log" else [1e-3, 0.4, 7, 300]
    check(FAMILIES[family](LINKS[link]), lambda a: LOSSES[family](mean(a), 3), points, 3, 1e-9)


@pytest.mark.parametrize("floor", [0, 0.0625])
@pytest.mark.parametrize("a", [(0.3, -1, 2), (1000, 0, -1000), (40, 0, 1), (-40, 0, 0)])
@pytest.mark.parametrize("y", [0, 2])
def test_softmax(a, y, floor):
    def loss(*a):
        return -mp.log(floor + (1 - 3 * floor) * mp.exp(a[y]) / sum(map(mp.exp, a)))

    likelihood = LabelNoise(Softmax(3), (floor,) * 3) if floor else Softmax(3)
    value, slope, curvature = likelihood.terms(np.array(a, float)[:, None], np.array([float(y)]))
    units, step = np.eye(3, dtype=int), {"h": mp.mpf(10) ** -30}
    with mp.workdps(500):
        assert_allclose(value, float(loss(*map(mp.mpf, a))), rtol=1e-12)
        assert_allclose(
            slope[:, 0], [float(mp.diff(loss, a, k.tolist(), **step)) for k in units], rtol=1e-12
        )
        second = [[float(mp.diff(loss, a, (k + j).tolist(), **step)) for j in units] for k in units]
    assert_allclose(curvature().matrices()[..., 0], second, rtol=1e-10, atol=1e-30)


@pytest.mark.parametrize(
    ("likelihood", "scale"),
    [
        (Logistic(), 1),
        *(
            (FAMILIES[f](LINKS[FAMILIES[f].links[0]]), s)
            for f, s in [("gaussian", 1), ("poisson", 1), ("gamma", -1), ("inverse_gaussian", -0.5)]
        ),
    ],
)
def test_a_canonical_link_makes_the_slope_the_residual(likelihood, scale):
    a, y = np.array([[0.2, 1.0, 2.5]]), np.array([0.5, 1.0, 0.25])
    _, slope, curvature = likelihood.terms(a, y)
    assert likelihood.canonical
    assert_allclose(slope, scale * (likelihood.mean(a) - y), atol=1e-14)
    assert_allclose(curvature().diagonal, likelihood.information(a).diagonal)


@pytest.mark.parametrize("variance", [0.001, 0.059, 0.061, 1, 9, 100])
def test_the_logistic_integral_holds_in_relative_terms(variance):
    means, z = np.array([-60, -12, -8, -3, -0.3, 0, 4.0]), np.linspace(-30, 30, 60001)
    log_weights = special.log_softmax(-(z**2) / 2)
    expected = special.logsumexp(
        log_weights + special.log_expit(means[:, None] + np.sqrt(variance) * z), axis=1
    )
    assert_allclose(
        special.log_expit(Logistic().averaged(means, np.full(7, variance))), expected, atol=1e-5
    )


def test_the_tail_that_the_textbook_formula_misses():
    assert_allclose(
        special.expit(Logistic().averaged(np.array([-8.0]), np.array([9.0]))), 0.011679, rtol=1e-4
    )


@pytest.mark.parametrize("variance", [0.01, 4])
def test_any_threshold_is_averaged(variance):
    mean = np.array([-5.0, 0.5])
    expected = stats.norm.cdf(mean / np.sqrt(1 + variance))
    found = Binomial(Distribution(stats.norm)).averaged(mean, np.full(2, variance))
    assert_allclose(special.expit(found), expected, rtol=1e-6)


@pytest.mark.parametrize("dispersion", [0.001, 0.3, 20])
def test_tweedie_density_is_a_poisson_sum_of_gammas(dispersion):
    y, mean, likelihood = np.array([0.01, 1.5, 2.2]), 2.0, Tweedie(LINKS["log"], 1.25)
    counts = np.arange(1, 6000)[:, None]
    rate, scale = mean**0.75 / (0.75 * dispersion), 0.25 * dispersion * mean**0.25
    expected = special.logsumexp(
        stats.poisson.logpmf(counts, rate) + stats.gamma.logpdf(y, 3 * counts, scale=scale), axis=0
    )
    loss = likelihood.terms(np.full((1, 3), np.log(mean)), y).loss[0]
    assert_allclose(likelihood.log_constant(y, dispersion) - loss / dispersion, expected, rtol=1e-8)


def test_negative_binomial_density():
    y, likelihood = np.array([0.0, 1, 30]), NegativeBinomial(LINKS["log"], 2.5)
    with np.errstate(all="ignore"):
        found = (
            likelihood.log_constant(y, 1) - likelihood.terms(np.full((1, 3), np.log(4)), y).loss[0]
        )
    assert_allclose(found, stats.nbinom.logpmf(y, 2.5, 2.5 / 6.5))
