import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import oddsmith as od
from tests.data import classes, mixed

DATA = mixed(1500)
TRAIN, TEST = DATA[:700], DATA[700:]


def first(table):
    return table.to_dict()["rows"][0]


@pytest.mark.parametrize("event", [0, 1])
@pytest.mark.parametrize("terms", ["x + group", "group"], ids=["distinct", "tied"])
def test_two_classes_against_scikit_learn(terms, event):
    model = od.LogisticRegression(formula=f"event ~ {terms}", event=event).fit(TRAIN)
    found, y, w = first(model.evaluate(TEST, sample_weight="years")), TEST["event"], TEST["years"]
    chances, shares = model.predict_proba(TEST), np.bincount(TRAIN["event"]) / len(TRAIN)
    loss = metrics.log_loss(y, chances, sample_weight=w)
    null = metrics.log_loss(y, np.tile(shares, (len(y), 1)), sample_weight=w)
    auc = metrics.roc_auc_score(y == event, chances[:, event], sample_weight=w)
    exported = model.predict_proba(TEST, method="plug_in")
    expected = {
        "actual": w @ (y == event),
        "expected": w @ chances[:, event],
        "loss": loss,
        "baseline loss": null,
        "deviance explained": 1 - loss / null,
        "AUC": auc,
        "Gini": 2 * auc - 1,
        "exported loss": metrics.log_loss(y, exported, sample_weight=w),
        "exported expected": w @ exported[:, event],
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    whole = first(model.evaluate(TEST, sample_weight="years", method="plug_in"))
    assert whole["loss"] == pytest.approx(expected["exported loss"])


def test_counts_have_the_training_rate_as_their_baseline(tmp_path):
    model = od.GLM("poisson", formula="count ~ x + group").fit(TRAIN, exposure="years")
    model.save(tmp_path / "m")
    found, y, years = first(od.load(tmp_path / "m").evaluate(TEST)), TEST["count"], TEST["years"]
    means, null = model.predict(TEST), years * TRAIN["count"].sum() / TRAIN["years"].sum()
    assert found["loss"] == pytest.approx(metrics.mean_poisson_deviance(y, means))
    assert found["baseline loss"] == pytest.approx(metrics.mean_poisson_deviance(y, null))
    order = np.argsort((means / years).to_numpy())
    across, up = (np.append(0, v.to_numpy()[order].cumsum()) / v.sum() for v in (years, y))
    assert found["Gini"] == pytest.approx(1 - 2 * metrics.auc(across, up))
    assert found["exposure"] == pytest.approx(years.sum())


def test_deviance_explained_in_training_is_scikit_learns():
    model = od.GLM("tweedie", formula="amount ~ x").fit(TRAIN)
    expected = metrics.d2_tweedie_score(TRAIN["amount"], model.predict(TRAIN), power=1.5)
    assert first(model.evaluate(TRAIN))["deviance explained"] == pytest.approx(expected)


def test_a_proportion_counts_as_its_trials():
    cells = (
        DATA.groupby("group")["event"].agg(yes="sum", n="size").eval("no = n - yes").reset_index()
    )
    cells["code"] = cells.index
    rows = DATA.merge(cells[["group", "code"]])
    grouped = od.GLM("binomial", prior=None, formula="cbind(yes, no) ~ code").fit(cells)
    single = od.LogisticRegression(None, formula="event ~ code").fit(rows)
    for name in ("actual", "expected", "loss", "AUC", "calibration error"):
        assert first(grouped.evaluate(cells))[name] == pytest.approx(
            first(single.evaluate(rows))[name], abs=1e-9
        )


@pytest.mark.parametrize("model", [od.LogisticRegression(), od.GaussianClassifier()])
def test_several_classes_have_a_row_each(model):
    X, y = classes(count=3)
    found, chances = model.fit(X, y).evaluate(X, y=y), model.predict_proba(X)
    assert found["class"].tolist() == ["0", "1", "2"]
    assert_allclose(found["loss"], metrics.log_loss(y, chances))
    assert_allclose(
        found["AUC"], metrics.roc_auc_score(y, chances, multi_class="ovr", average=None)
    )


def test_groups_are_evaluated_apart_in_any_container():
    model = od.GLM("poisson", formula="count ~ x").fit(TRAIN, exposure="years")
    rows = TEST.assign(group=TEST["group"].mask(TEST.index % 9 == 0))
    found = model.evaluate(rows, by=["pair", "group"]).to_frame()
    parts = rows.fillna("~").groupby(["pair", "group"])
    expected = pd.concat([model.evaluate(part).to_frame() for _, part in parts])
    shared = expected.columns.drop(["lower", "upper"])  # those take the dispersion of all the rows
    assert_allclose(found[shared], expected[shared])
    assert found["group"].tolist()[:6] == ["g0", "g1", "g2", "g3", "g4", "(missing)"]
    parts = dd.from_pandas(rows.sort_values("group"), npartitions=4, sort=False)
    pd.testing.assert_frame_equal(model.evaluate(parts, by=["pair", "group"]).to_frame(), found)


def test_numbers_and_predictions_are_cut_into_bands():
    model = od.LogisticRegression(formula="event ~ x + bin(z, edges=[3, 6])").fit(TRAIN)
    assert model.evaluate(TEST, by="z")["z"].tolist() == ["[-inf, 3)", "[3, 6)", "[6, inf)"]
    assert model.evaluate(TEST, by="x")["rows"].tolist() == [80] * 10
    chances = pd.Series(model.predict_proba(TEST)[:, 1], TEST.index)
    gaps = (TEST["event"] - chances).groupby(pd.qcut(chances, 10), observed=True).mean()
    found = model.evaluate(TEST, by="prediction")
    assert_allclose((found["actual"] - found["expected"]) / 80, gaps)
    assert first(model.evaluate(TEST))["calibration error"] == pytest.approx(gaps.abs().mean())


def test_the_interval_of_actual_over_expected_holds_one_under_the_true_model():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"x": random.normal(size=20_000), "cell": np.arange(20_000) % 500})
    rows["y"], rows["cell"] = (
        random.poisson(np.exp(0.5 * rows["x"])),
        rows["cell"].astype("category"),
    )
    found = od.GLM("poisson", formula="y ~ x").fit(rows).evaluate(rows, by="cell")
    assert 0.93 <= np.mean((found["lower"] < 1) & (found["upper"] > 1)) <= 0.985


def test_comparing_on_held_out_rows():
    models = {
        "small": od.GLM("poisson", formula="count ~ z").fit(TRAIN, exposure="years"),
        "large": od.GLM("negative_binomial", formula="count ~ x + z").fit(TRAIN, exposure="years"),
    }
    y = TEST["count"].to_numpy()
    small, large = (
        2 * (y * np.log(np.maximum(y, 1) / mean) - y + mean)
        for mean in (model.predict(TEST) for model in models.values())
    )
    found = od.compare(models, TEST)
    assert_allclose(found["loss"], [small.mean(), large.mean()])
    assert_allclose(found["difference"], [(small - large).mean(), 0])
    assert_allclose(found["std error"], [(small - large).std() / np.sqrt(len(y)), 0])
    with pytest.raises(od.InputError, match="same targets"):
        od.compare([models["small"], od.GLM(formula="amount ~ x").fit(TRAIN)], TEST)


def test_refusals():
    X, y = classes()
    model = od.LogisticRegression().fit(X, y)
    with pytest.raises(od.InputError, match="Pass it as `y=`"):
        model.evaluate(X, y)
    with pytest.raises(od.InputError, match="no rows"):
        model.evaluate(X[:0], y=y[:0])
    with pytest.raises(od.InputError, match="without the held-out rows"):
        od.compare([model], y=y)


def test_rows_without_their_groups_are_taken_as_new_groups():
    model, rows = od.GLM(formula="amount ~ x + (1 | pair)").fit(TRAIN), TEST.drop(columns="pair")
    assert first(model.evaluate(rows))["expected"] == pytest.approx(model.predict(rows).sum())


def test_an_ordinal_model_is_measured_by_class_and_a_conditional_one_is_not():
    model = od.OrdinalRegression(order=["low", "mid", "top"], formula="kind ~ x").fit(TRAIN)
    chances = model.predict_proba(TEST)
    assert_allclose(model.evaluate(TEST)["loss"], metrics.log_loss(TEST["kind"], chances))
    assert_allclose(model.average_predictions(TEST)["estimate"], chances.mean(axis=0))
    matched = od.ConditionalLogisticRegression(formula="event ~ x")
    with pytest.raises(od.InputError, match="only within sets"):
        od.compare([matched.fit(TRAIN, groups=np.arange(700) // 4)], TEST)


@pytest.mark.parametrize("terms", ["x + group", "group"], ids=["distinct", "tied"])
def test_rows_without_weights_rank_as_with_weights_of_one(terms):
    model = od.LogisticRegression(formula=f"event ~ {terms}").fit(TRAIN)
    assert first(model.evaluate(TEST)) == pytest.approx(
        first(model.evaluate(TEST, sample_weight=1))
    )
