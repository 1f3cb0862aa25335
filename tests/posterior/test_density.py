import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import oddsmith as od

MEAN, COVARIANCE = np.array([1e4, -2e-3]), np.array([[1e6, 0.6], [0.6, 1e-6]])
PRECISION = np.linalg.inv(COVARIANCE)


@pytest.mark.parametrize("given", [0, 1, 2])
def test_a_badly_scaled_gaussian_is_exact(given):
    derivatives = [lambda z: -PRECISION @ (z - MEAN), lambda z: -PRECISION][:given]
    fit = od.laplace(lambda z: 3 - (z - MEAN) @ PRECISION @ (z - MEAN) / 2, [0, 0], *derivatives)
    assert_allclose(fit.mean, MEAN, rtol=1e-7)
    assert_allclose(fit.covariance, COVARIANCE, rtol=1e-7)
    assert_allclose(fit.log_normalizer, 3 + np.log(2 * np.pi * 0.8), rtol=1e-7)
    assert_allclose(fit.sample(20_000, 0).std(0), fit.std, rtol=0.03)


def test_the_gamma_function_gives_stirlings_formula():
    fit = od.laplace(lambda z: 10 * np.log(z) - z, 0.1)
    assert_allclose(fit.log_normalizer, 10 * np.log(10) - 10 + np.log(20 * np.pi) / 2, rtol=1e-8)


@pytest.mark.parametrize(
    "log_f",
    [
        lambda z: z[0] ** 2 - z[1] ** 2,
        lambda z: z @ z,
        lambda z: -(z[0] ** 2),
        np.sum,
        lambda z: -np.sum(z**4),
        lambda z: stats.laplace.logpdf(z).sum(),
    ],
)
def test_a_point_that_is_no_maximum_is_an_error(log_f):
    with pytest.raises(od.InputError, match="not a maximum"):
        od.laplace(log_f, [0.0, 0.0])
