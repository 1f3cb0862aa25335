"""What a saved model's precision matrix says of single rows."""

import numpy as np
import pandas as pd
import pytest

import oddsmith as od


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "income": random.lognormal(10.5, 0.5, 600),
            "town": random.choice(list("ABCDEFGHIJ"), 600),
            "job": random.choice(list("klmnopqrstuvwx"), 600),
            "ill": random.integers(2, size=600),
            "grade": random.integers(3, size=600),
            "flag": 0.0,
        }
    )
    table.loc[7, ["town", "income", "flag"]] = "Tiny", 523_456, 1
    return table


def precision(model, path):
    model.save(path / "m.odds")
    posterior = od.load(path / "m.odds").posterior_
    assert np.array_equal(posterior.std, model.posterior_.std)
    std = np.outer(posterior.std, posterior.std)
    matrix = np.linalg.pinv(posterior.covariance / std, 1e-12, hermitian=True) / std
    return pd.DataFrame(matrix, posterior.names, posterior.names)


@pytest.mark.parametrize(
    ("columns", "options", "rare", "prefix"),
    [
        ("town ill", {}, "town[Tiny]", ""),
        ("town job ill", {}, "town[Tiny]", ""),
        ("flag ill", {}, "flag", ""),
        ("town ill", {"formula": "ill ~ income + (1 | town)"}, "(Intercept | town[Tiny])", ""),
        ("town grade", {}, "town[Tiny]", "0: "),
    ],
)
def test_a_level_of_one_row_does_not_give_its_cells(
    table, tmp_path, columns, options, rare, prefix
):
    model = od.LogisticRegression(**options).fit(
        table[["income", *columns.split()]], columns.split()[-1]
    )
    row = precision(model, tmp_path)[prefix + rare]
    assert row[prefix + "income"] != pytest.approx(523_456 * row[prefix + "Intercept"], rel=0.3)


def test_small_cells_do_not_show_who_has_which_two_levels(table, tmp_path):
    model = od.LogisticRegression().fit(table[["town", "job", "ill"]], "ill")
    counts = pd.crosstab("town[" + table["town"] + "]", "job[" + table["job"] + "]")
    cells, counts = (
        precision(model, tmp_path).loc[counts.index, counts.columns].to_numpy(),
        counts.to_numpy(),
    )
    assert np.corrcoef(cells[counts > 4], counts[counts > 4])[0, 1] > 0.9
    assert abs(np.corrcoef(cells[:-1][counts[:-1] < 5], counts[:-1][counts[:-1] < 5])[0, 1]) < 0.5
    assert cells[-1][counts[-1] == 1] < 0.25 / 4  # one row's curvature is a quarter


def test_pooling_leaves_the_ordinary_coefficients_alone(table, monkeypatch):
    rows = table[["income", "town", "job", "ill"]]
    model = od.LogisticRegression().fit(rows, "ill")
    monkeypatch.setattr("oddsmith.models.fit.without_rows", lambda problem, posterior: posterior)
    whole = od.LogisticRegression().fit(rows, "ill")
    assert np.allclose(
        model.posterior_.covariance[:2, :2], whole.posterior_.covariance[:2, :2], atol=0
    )
    assert model.posterior_.std == pytest.approx(whole.posterior_.std, rel=0.02)
    assert np.allclose(model.predict_proba(rows), whole.predict_proba(rows), atol=1e-3)


@pytest.mark.parametrize(("rows", "classes"), [(30, 2), (100, 2), (40, 3), (60, 20)])
def test_fewer_rows_than_columns_leave_no_span_to_test_a_row_against(rows, classes, monkeypatch):
    X, y = np.random.default_rng(0).standard_normal((rows, 120)), np.arange(rows) % classes
    model = od.LogisticRegression().fit(X, y)
    monkeypatch.setattr("oddsmith.models.fit.without_rows", lambda problem, posterior: posterior)
    whole = od.LogisticRegression().fit(X, y)

    def inside(fit):
        """The least share of a row's square that lies along the Hessian's leading axes."""
        units = np.zeros((121, classes if classes > 2 else 1, 121))
        units[:, 0] = np.eye(121)
        hessian = fit.model_.posterior.curvature.times(units)[:, 0]
        axes = np.linalg.eigh(hessian)[1][:, -rows:]
        centred = np.c_[np.ones(rows), X] - fit.model_.centre
        return (((centred @ axes) ** 2).sum(axis=1) / (centred**2).sum(axis=1)).min()

    assert inside(model) < 0.9 < 0.999 < inside(whole)
    assert model.posterior_.std[1:121] == pytest.approx(whole.posterior_.std[1:121], rel=0.05)
