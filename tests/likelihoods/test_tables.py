"""Constants found from a table, against their series summed term by term."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from oddsmith.likelihoods.families import NegativeBinomial, Poisson, Tweedie
from oddsmith.likelihoods.links import LINKS


@pytest.mark.parametrize("power", [1.1, 1.5, 1.9])
@pytest.mark.parametrize("dispersion", [0.05, 3.0])
def test_tweedie_on_many_rows_is_a_poisson_mixture_of_gammas(power, dispersion):
    y = np.random.default_rng(0).lognormal(0, 0.7, 40_000)
    family, counts = Tweedie(LINKS["log"], power), np.arange(1, 800)[:, None]
    found = family.log_constant(y, dispersion) - family.loss(0 * y, y)[0] / dispersion
    rate, shape = 1 / (dispersion * (2 - power)), (2 - power) / (power - 1)
    amounts = stats.gamma.logpdf(y[:50], counts * shape, scale=dispersion * (power - 1))
    expected = special.logsumexp(stats.poisson.logpmf(counts, rate) + amounts, axis=0)
    assert_allclose(found[:50], expected, atol=1e-9)


@pytest.mark.parametrize(
    ("family", "law"),
    [
        (Poisson(LINKS["log"]), stats.poisson(1)),
        (NegativeBinomial(LINKS["log"], 3.0), stats.nbinom(3, 0.75)),
    ],
)
def test_counts_on_many_rows(family, law):
    y = np.arange(1000.0) % 17
    with np.errstate(all="ignore"):
        found = family.log_constant(y, 1.0) - family.loss(0 * y, y)[0]
    assert_allclose(found, law.logpmf(y), atol=1e-12)
