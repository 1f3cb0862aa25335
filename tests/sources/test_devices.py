"""Arrays of other libraries stay on their device. Without a GPU, only the strict library runs."""

from types import SimpleNamespace

import numpy as np
import pytest
from array_api_compat import device
from numpy.testing import assert_allclose
from sklearn.base import clone

import oddsmith as od
from tests.data import classes


@pytest.fixture(params=["array_api_strict", "cupy", "torch"])
def library(request):
    """How to put an array on the device, and how to get it back."""
    xp = pytest.importorskip(request.param)
    if request.param == "array_api_strict":
        there, here = xp.Device("device1"), xp.Device("CPU_DEVICE")
        return SimpleNamespace(
            put=lambda a: xp.asarray(a, device=there), get=lambda a: np.asarray(a.to_device(here))
        )
    if not xp.cuda.is_available():
        pytest.skip("no GPU")
    if request.param == "cupy":
        return SimpleNamespace(put=xp.asarray, get=xp.asnumpy)
    return SimpleNamespace(
        put=lambda a: xp.asarray(a, device="cuda"), get=lambda a: a.numpy(force=True)
    )


def laplace(kind, *arguments, **options):
    return kind(*arguments, posterior="laplace", **options)


# Each with the number of values that its target takes.
MODELS = {
    "default": (laplace(od.LogisticRegression), 2),
    "softmax": (laplace(od.LogisticRegression, od.Normal()), 3),
    "default softmax": (od.LogisticRegression(), 4),
    "diagonal": (od.LogisticRegression(od.Normal(), posterior="diagonal"), 2),
    "robust": (od.LogisticRegression(None, errors="HC3"), 2),
    "firth": (od.LogisticRegression("jeffreys"), 2),
    "noise": (laplace(od.LogisticRegression, od.Normal(), label_noise=0.05), 2),
    "probit": (od.ProbitRegression(None), 2),
    "cloglog": (laplace(od.GLM, "binomial", "cloglog"), 2),
    "gaussian": (od.GLM(), 4),
    "poisson": (od.GLM("poisson", prior=None, errors="HC1"), 4),
    "tweedie": (laplace(od.GLM, "tweedie"), 4),
    "negative binomial": (laplace(od.GLM, "negative_binomial", shape=2.0), 4),
    "fisher": (od.FisherDiscriminant(), 3),
    "qda": (od.GaussianClassifier("per_class"), 3),
    "naive bayes": (od.GaussianClassifier("diagonal"), 2),
}


@pytest.mark.parametrize("n_rows", [500, 60_000])
@pytest.mark.parametrize("name", MODELS)
def test_arrays_stay_on_their_device(library, name, n_rows):
    model, count = MODELS[name]
    X, y = classes(n_rows, count=count)
    X, weight = X.astype(np.float32), np.arange(len(y)) % 3
    there = [library.put(values) for values in (X, y, weight)]
    expected, model = clone(model).fit(X, y, weight), clone(model).fit(*there)
    for method in ("predict", "predict_proba", "predict_interval"):
        if hasattr(model, method):
            found, wanted = (
                getattr(model, method)(there[0][:200, :]),
                getattr(expected, method)(X[:200]),
            )
            for part, host in (
                zip(found, wanted, strict=True) if isinstance(found, tuple) else [(found, wanted)]
            ):
                assert device(part) == device(there[0])
                assert_allclose(library.get(part), host, atol=1e-5)


def test_a_nan_on_the_device_is_refused_by_name(library):
    X, y = classes()
    X[7, 2] = np.nan
    with pytest.raises(od.InputError, match="NaN or infinity, in 'x2'"):
        od.LogisticRegression().fit(library.put(X), library.put(y))


def test_separation_on_the_device_is_named(library):
    X, y = classes()
    X[:, 1] = y
    with pytest.raises(od.SeparationError, match="x1"):
        od.LogisticRegression(None).fit(library.put(X), library.put(y))
