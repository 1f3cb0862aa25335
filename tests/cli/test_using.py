import io
import json

import duckdb
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import oddsmith as od
from tests.cli.test_commands import command  # noqa: F401
from tests.export.engines import run_duckdb


@pytest.fixture
def run(command):  # noqa: F811
    """Gives the output of a command that must work. Two models are saved."""

    def output(*line):
        status, shown, errors = command(*line)
        assert not status, errors
        return shown

    output(
        "fit data.csv --model poisson --exposure years --out counts --formula",
        "count ~ bin(z) + group",
    )
    output(
        "fit data.csv --class-weight 1=2 --out events --formula", "event ~ bin(x, bins=3) + pair"
    )
    return output


def test_summary_and_evaluate(run):
    model, data = od.load("counts"), pd.read_csv("data.csv")
    assert run("summary counts --ratios") == f"{model.summary(ratios=True)}\n"
    assert "0 1, 1 2" in run("summary events")
    for by in ("kind", "prediction"):
        found = pd.DataFrame(json.loads(run(f"evaluate counts data.csv --json --by {by}"))["rows"])
        pd.testing.assert_frame_equal(found, model.evaluate(data, by=by).to_frame())
    run("evaluate counts data.csv --plug-in --out figures.csv")
    assert_allclose(
        pd.read_csv("figures.csv")["expected"], model.predict(data, method="plug_in").sum()
    )


def test_predict_with_reasons_exposures_and_outcomes(run):
    model, data = od.load("counts"), pd.read_csv("data.csv")
    data.rename(columns={"years": "term"}).to_csv("new.csv", index=False)
    found = pd.read_csv(io.StringIO(run("predict counts new.csv --exposure 2 --reasons 1")))
    assert_allclose(found["prediction"], model.predict(data, exposure=2))
    assert found["reason_1"].fillna("").tolist() == model.reasons(data, 1)["reason_1"].tolist()
    found = pd.read_csv(
        io.StringIO(run("predict counts new.csv --exposure term --interval outcome"))
    )
    assert_allclose(found["upper"], model.predict_interval(data, kind="outcome")[1])


def test_tables_and_their_sql(run):
    counts, events, data = od.load("counts"), od.load("events"), pd.read_csv("data.csv")
    run("export counts --to rate-table --data data.csv --base group=g1 --out rates.csv")
    expected = counts.rate_table(data, base={"group": "g1"})
    assert_allclose(pd.read_csv("rates.csv")["relativity"], expected["relativity"])
    assert (
        run("export events --to scorecard --data data.csv --pdo 40")
        == f"{events.scorecard(data, pdo=40)}\n"
    )
    run("export events --to scorecard --data data.csv --out card.xlsx")
    run("export events --to scorecard --data data.csv --out card.sql")
    with open("card.sql") as sql:
        assert_allclose(run_duckdb(sql.read(), data)[:, 0], events.scorecard(data).apply(data))
    rates = run_duckdb(run("export counts --to sql --exposure 1"), data)[:, 0]
    assert_allclose(rates, expected.apply(data))
    parts = run_duckdb(run("export counts --to contributions"), data)
    assert_allclose(parts, counts.contributions(data).to_frame(), atol=1e-12)
    found = duckdb.sql(run("export events --to reasons --table data --top 1 --carry x")).df()
    assert found["reason_1"].fillna("").tolist() == events.reasons(data, 1)["reason_1"].tolist()


def test_strata_and_no_intercept(run):
    line = "fit data.csv --prior none --weights years --strata group --groups kind --no-intercept"
    found = json.loads(run(f"{line} --json --formula", "event ~ x"))
    assert found["head"]["Design df"] == 5 * 3 - 5
    assert [row["term"] for row in found["rows"]] == ["x"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("export counts --to rate-table", "needs --data"),
        ("export counts --to sql --pdo 20", "--pdo has no effect"),
        ("export counts --to scorecard --data data.csv", "logistic regression"),
        ("export counts --to rate-table --data data.csv --base g1", "TERM=LEVEL"),
        ("export counts --to rate-table --data data.csv --out data.csv", "would be overwritten"),
        ("predict events data.csv --exposure 1", "no effect"),
        ("predict events data.csv --interval outcome", "no interval"),
        ("evaluate events data.csv --by grop", "Did you mean 'group'"),
    ],
)
def test_mistakes(run, command, line, message):  # noqa: F811
    status, _, errors = command(line)
    assert status
    assert message in errors
