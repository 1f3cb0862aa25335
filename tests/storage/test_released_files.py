"""Files that earlier releases wrote open whole, and say what those releases said."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import oddsmith as od
from tests.storage.released.make import answers

ARCHIVES = {n: zipfile.Path(Path(__file__).parent / f"released/version_{n}.zip") for n in (1, 2)}
NAMES = [path.stem for path in ARCHIVES[2].iterdir() if path.suffix == ".odds"]


def member(version, name):
    return io.BytesIO((ARCHIVES[version] / name).read_bytes())


def released(version, name, folder):
    (path := folder / "old.odds").write_bytes(member(version, f"{name}.odds").getvalue())
    return od.load(path)


@pytest.mark.filterwarnings("ignore:.*missing where training had none:oddsmith.Notice")
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("version", ARCHIVES)
def test_it_gives_the_same_posterior_and_predictions(version, name, tmp_path):
    # A discriminant's file holds sums, and the second release shrank each class's in a new way.
    expected = np.load(member(2 if name == "quadratic" else version, "expected.npz"))
    X = expected.get(f"{name}.X", pd.read_parquet(member(version, "rows.parquet")))
    (model := released(version, name, tmp_path)).save(tmp_path / "new.odds")
    for copy in (model, od.load(tmp_path / "new.odds")):
        for key, found in answers(copy, X).items():
            # An average over the posterior is a quadrature, whose rule differs between releases.
            tolerance = 1e-7 if key.startswith("predict") else 1e-10
            assert_allclose(found, expected[f"{name}.{key}"], tolerance, tolerance, err_msg=key)
        assert str(copy.summary())


def test_the_files_cover_every_covariance():
    manifests = "".join(
        zipfile.ZipFile(member(2, f"{name}.odds")).read("model.json").decode() for name in NAMES
    )
    for structure in ("Full", "LowRank", "Diagonal", "Kronecker", "GivenCovariance"):
        assert json.dumps({"is": structure})[:-1] in manifests


@pytest.mark.parametrize("version", ARCHIVES)
def test_options_keep_their_types(version, tmp_path):
    prior = released(version, "softmax_normal", tmp_path).prior
    assert (prior.mean, prior.precision) == ({"x": 1}, {"x": 2.0})
    assert released(version, "noise_pair", tmp_path).label_noise == (0.02, 0.1)
    assert released(version, "scipy_frozen", tmp_path).link.std() == pytest.approx(2 * 2**0.5)
    assert released(version, "chained", tmp_path).prior.names[:2] == ["Intercept", "x"]
