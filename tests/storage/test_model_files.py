import contextlib
import json
import pickle
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone

import oddsmith as od
from tests.data import FEATURES, classes, mixed

DATA = mixed(400, 70)
RICH = "spline(x) * pair + group + log(z) + gaussian(x, z, 3) + sigmoid(z, 2) + poly(years, 2)"
MODELS = [
    od.LogisticRegression(formula=f"event ~ {RICH}", label_noise="auto"),
    od.LogisticRegression(od.Normal(precision={"x": np.float64(2)}), formula="kind ~ x + pair"),
    od.LogisticRegression("ard", posterior="diagonal", formula="kind ~ x + z"),
    od.ProbitRegression(None, errors="HC1", formula="pair ~ x", event="no"),
    od.GLM("binomial", stats.t(4), formula="event ~ x"),
    od.GLM("negative_binomial", formula="count ~ x + offset(log(years))", posterior="mode"),
    od.GLM("tweedie", power=1.2, formula="amount ~ x + C(count)", drop=("z",)),
    od.FisherDiscriminant(formula="kind ~ x + z + pair", priors={"low": 1, "mid": 1, "top": 2}),
    od.GaussianClassifier("per_class", formula="kind ~ x + z"),
]


def outputs(model, X=DATA):
    names = [
        name for name in ("predict_proba", "predict_interval", "transform") if hasattr(model, name)
    ]
    if getattr(model, "posterior", None) == "mode":
        names = ["predict"]
    return np.concatenate([np.ravel(getattr(model, name)(X)) for name in names])


@pytest.mark.parametrize("model", MODELS, ids=range(len(MODELS)))
def test_a_model_comes_back_whole(model, tmp_path):
    model = clone(model).fit(DATA)
    model.save(tmp_path / "m.odds")
    for copy in (od.load(tmp_path / "m.odds"), pickle.loads(pickle.dumps(model))):
        assert_allclose(outputs(copy), outputs(model), rtol=1e-12)
        assert_array_equal(copy.predict(DATA[:1]), model.predict(DATA[:1]))
        assert str(copy.summary()) == str(model.summary())
        assert_allclose(outputs(copy.fit(DATA)), outputs(model))


def test_bases_wide_models_and_chained_priors_come_back(tmp_path):
    X, y = classes(30, 200)
    first = od.LogisticRegression().fit(X, y)
    for model in (
        od.GaussianBasis(3),
        od.SigmoidBasis(2),
        first,
        od.LogisticRegression(first.posterior_),
        od.GaussianClassifier(),
    ):
        model.fit(X, y).save(tmp_path / "m.odds")
        assert_allclose(outputs(od.load(tmp_path / "m.odds"), X), outputs(model, X))


def test_the_file_does_not_grow_with_the_rows(tmp_path):
    for n_rows in (300, 30_000):
        od.LogisticRegression().fit(mixed(n_rows)[FEATURES], mixed(n_rows)["event"]).save(
            tmp_path / "m.odds"
        )
        assert (tmp_path / "m.odds").stat().st_size < 12_000


def test_a_version_1_file_opens():
    """Its model is `GLM("poisson", prior=None, formula="y ~ g")` on a: 2, 4 and b: 6, 12."""
    model = od.load(Path(__file__).parent / "released/version_1.model")
    assert_allclose(model.posterior_.mean, np.log([3, 3]))
    assert_allclose(model.posterior_.std**2, [1 / 6, 1 / 6 + 1 / 18], rtol=1e-6)
    assert_allclose(model.predict(DATA[:2].assign(g=["a", "b"])), [3, 9])


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "m.odds"
    clone(MODELS[0]).set_params(label_noise=None).fit(DATA).save(path)
    return path


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewritten(saved, manifest, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(other := saved.with_name("other.odds"), "w", compression) as archive:
        for name, content in (members(saved) | {"model.json": manifest}).items():
            archive.writestr(name, content)
    return other


def test_files_that_are_refused(saved, tmp_path):
    manifest, whole = members(saved)["model.json"], saved.read_bytes()
    with pytest.raises(od.ModelFileError, match="newer oddsmith"):
        od.load(rewritten(saved, manifest.replace(b'"version": 3', b'"version": 4')))
    with pytest.raises(od.ModelFileError, match="compressed"):
        od.load(rewritten(saved, manifest + b" " * 10**7, zipfile.ZIP_DEFLATED))
    with pytest.raises(od.ModelFileError, match="damaged"):
        od.load(rewritten(saved, manifest.replace(b'"type": "regression"', b'"type": "os.system"')))
    for field, value in [
        ("kind", '"x"'),
        ("event", "2"),
        ("column", '"?"'),
        ("observations", "-1"),
        ("observations", "0"),
    ]:
        edited = re.sub(f'"{field}": [^,{{}}]+', f'"{field}": {value}', manifest.decode())
        with pytest.raises(od.ModelFileError, match="damaged"):
            od.load(rewritten(saved, edited))
    middle = len(whole) // 2
    for content in (
        b"",
        whole[:middle],
        pickle.dumps({}),
        whole[:middle] + b"\x55" * 8 + whole[middle + 8 :],
    ):
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(od.ModelFileError, match="damaged"):
            od.load(tmp_path / "bad")


def test_a_failed_save_leaves_the_old_file(saved):
    before, model = saved.read_bytes(), od.load(saved).set_params(event=print)
    with pytest.raises(od.InputError, match="plain data"):
        model.save(saved)
    assert saved.read_bytes() == before


def slots(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from slots(child)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.integers(0, 10**6),
    st.sampled_from([None, True, -1, 0, 2, 10**12, 0.5, "x", "arrays/1", "<i8", [], {}]),
)
@pytest.mark.filterwarnings("ignore::oddsmith.Notice")
def test_any_edit_loads_a_usable_model_or_is_refused(saved, place, value):
    manifest = json.loads(members(saved)["model.json"])
    places = list(slots(manifest))
    node, key = places[place % len(places)]
    node[key] = value
    with contextlib.suppress(od.InputError):
        model = od.load(rewritten(saved, json.dumps(manifest)))
        assert np.isfinite(outputs(model)).all()
        assert str(model.summary())


@pytest.mark.parametrize(
    ("model", "axes"), [(od.LogisticRegression(), 1 + 30 // 5), (od.GaussianClassifier(), 30)]
)
def test_a_wide_models_file_holds_no_row(model, axes, tmp_path):
    X, y = np.random.default_rng(0).standard_normal((30, 400)), np.arange(30) % 2
    model.fit(X, y).save(tmp_path / "m.odds")
    arrays = (m for m in members(tmp_path / "m.odds").values() if len(m) % (401 * 8) == 0)
    root = np.frombuffer(max(arrays, key=len)).reshape(axes, 401)
    assert np.abs(np.corrcoef(root[:, 1:], X)[:axes, axes:]).max() < 0.8


def test_a_path_may_start_at_home(saved, tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    od.load(saved).save("~/m.odds")
    assert od.load("~/m.odds").coef_names_ == od.load(tmp_path / "m.odds").coef_names_
