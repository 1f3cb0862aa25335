import inspect
import io
import json
import os
import signal
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import typer
from numpy.testing import assert_allclose

import oddsmith as od
from oddsmith.cli import app, main, running
from oddsmith.cli.fitting import MODELS
from tests.data import PENGUINS, mixed


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs the command, and gives its exit status, its output and its errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    mixed(300).to_csv("data.csv", index=False)

    def run(line, *rest):
        monkeypatch.setattr(sys, "argv", ["oddsmith", *line.split(), *map(str, rest)])
        with warnings.catch_warnings(action="default"), pytest.raises(SystemExit) as ending:
            main()
        shown, code = capsys.readouterr(), ending.value.code
        return (
            (1, shown.out, shown.err + code)
            if isinstance(code, str)
            else (code, shown.out, shown.err)
        )

    return run


def test_the_main_job(command):
    status, summary, _ = command("fit --target species --out m.odds", PENGUINS)
    assert (status, summary.splitlines()[0]) == (0, "Softmax regression")
    assert max(map(len, summary.splitlines())) <= 80
    table = pd.read_csv(io.StringIO(command("predict m.odds", PENGUINS)[1]))
    penguins = pd.read_csv(PENGUINS)
    assert_allclose(
        table.filter(like="p_"),
        od.LogisticRegression().fit(penguins, "species").predict_proba(penguins),
    )
    assert (table["prediction"] == penguins["species"]).mean() > 0.99
    assert table.eval("lower_Adelie <= upper_Adelie").all()
    assert table.eval("lower_Adelie < p_Adelie < upper_Adelie")[
        [3, 271]
    ].all()  # the rows with no measurements


@pytest.mark.parametrize("name", MODELS)
def test_every_model_fits_saves_and_predicts(command, name):
    family = MODELS[name][1].get("family", "binomial")
    target = {"binomial": "event", "poisson": "count", "negative_binomial": "count"}.get(
        family, "amount"
    )
    line = f"fit data.csv --model {name} --out m.odds --formula {target}~x+pair"
    assert command(line + " --groups group" * (name == "conditional"))[0] == 0
    assert command("predict m.odds data.csv --out p.parquet")[0] == 0
    assert len(pd.read_parquet("p.parquet").dropna()) == 300


def test_an_order_makes_the_model_ordinal(command):
    line = "fit data.csv --formula kind~x+pair --link probit --out m.odds"
    assert "--order" in command(f"{line} --model ordinal")[2]
    assert "top|mid" in command(f"{line} --order top,mid,low")[1]
    model = od.OrdinalRegression("probit", order=["top", "mid", "low"], formula="kind ~ x + pair")
    found = pd.read_csv(io.StringIO(command("predict m.odds data.csv")[1]))
    expected = model.fit(mixed(300)).predict_proba(mixed(300))
    assert_allclose(found[["p_top", "p_mid", "p_low"]], expected, atol=1e-6)


def test_a_conditional_model_predicts_within_its_sets(command):
    line = "fit data.csv --model conditional --formula event~x+pair --out m.odds"
    assert "--groups" in command(line)[2]
    assert "Sets used" in command(f"{line} --groups group")[1]
    found = pd.read_csv(io.StringIO(command("predict m.odds data.csv --carry group")[1]))
    assert_allclose(found.groupby("group")[["p_1", "prediction"]].sum(), 1, rtol=1e-5)


def test_rows_without_the_group_column_are_of_a_new_group(command):
    penguins = pd.read_csv(PENGUINS)
    formula, new = "sex ~ body_mass_g + (1 | species)", penguins[["body_mass_g"]]
    new.dropna().to_csv("new.csv", index=False)
    assert command("fit --out m.odds --formula", formula, PENGUINS)[0] == 0
    found = pd.read_csv(io.StringIO(command("predict m.odds new.csv")[1])).filter(like="p_")
    assert_allclose(found.iloc[:, -1], od.load("m.odds").predict_proba(new.dropna())[:, 1])


def test_options_reach_the_model(command):
    line = "fit data.csv --target count --model poisson --exposure years"
    line += " --drop amount,kind,z --drop event --categorical pair"
    found = json.loads(command(f"{line} --prior none --errors hc1 --ratios --json")[1])
    model = od.GLM("poisson", prior=None, errors="HC1", formula="count ~ x + group + pair").fit(
        mixed(300), exposure="years"
    )
    assert_allclose([row["lower"] for row in found["rows"]], model.summary(ratios=True)["lower"])


def test_identifiers_are_carried_as_they_were_written_and_cannot_be_formulas(command):
    ids = ["=1+1", *(f"{n:05}" for n in range(299))]
    data = mixed(300)[["x", "event"]].assign(id=ids, zip=np.resize(["01", "001", "1"], 300))
    data.to_csv("data.csv", index=False)
    assert "note: Column 'id' is left out" in command("fit data.csv --target event --out m.odds")[2]
    data[data["zip"] == "1"].to_csv("ones.csv", index=False)
    assert command("predict m.odds ones.csv")[2] == ""
    table = pd.read_csv(io.StringIO(command("predict m.odds data.csv --carry id")[1]), dtype=str)
    assert list(table["id"]) == ["'=1+1", *ids[1:]]


def test_report_and_export(command, tmp_path):
    command("fit data.csv --formula event~x+pair --out m.odds")
    assert command("report m.odds data.csv --out r.html")[0] == 0
    assert "leave-one-out" in (tmp_path / "r.html").read_text().lower()
    assert "plug-in" in command("export m.odds --to sql")[1]
    assert command("export m.odds --to onnx")[0] == 0
    assert (tmp_path / "m.onnx").stat().st_size


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fit data.csv --target evnt", "Did you mean 'event'"),
        ("fit data.csv --target count", "ordinal for grades, poisson for counts"),
        ("fit data.csv", "--target"),
        ("fit absent.csv --target y", "no file absent.csv"),
        ("fit data.csv --target event --model lda --prior none", "--prior has no effect"),
        ("fit data.csv --target event --prior normal:x", "needs a number"),
        ("fit data.csv --target event --out data.csv", "would be overwritten"),
        ("fit data.csv --target event --out nowhere/m.odds", "does not exist"),
        ("predict data.csv data.csv", "not an oddsmith model"),
        ("predict absent.odds data.csv", "absent.odds: No such file"),
    ],
)
def test_a_mistake_gets_a_plain_line(command, line, words):
    status, out, err = command(line)
    assert (status, out, len(err.splitlines())) == (1, "", 1)
    assert words in err


def test_help_imports_nothing_heavy_and_a_small_fit_needs_no_compiler():
    script = "import sys, atexit; atexit.register(lambda: print(*sys.modules));"
    script += "from oddsmith.cli import main; main()"
    for arguments, unwanted in (
        (["--help"], "numpy"),
        (["fit", PENGUINS, "--target", "sex"], "numba"),
    ):
        done = subprocess.run(
            [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
        )
        assert unwanted not in done.stdout.split()


def test_messages_name_flags_and_not_python_options(command):
    pd.DataFrame({"x": range(30), "y": [0] * 15 + [1] * 15}).to_csv("apart.csv", index=False)
    status, _, said = command("fit apart.csv --formula y~x --prior none")
    assert status == 1
    assert "--prior jeffreys" in said
    assert "prior=" not in said


@pytest.mark.parametrize(
    ("options", "columns"),
    [("event~x", "prediction,p_0,p_1"), ("count~x --model poisson", "prediction")],
)
def test_a_point_estimate_has_no_interval_columns(command, options, columns):
    command(f"fit data.csv --posterior mode --out m.odds --formula {options}")
    assert command("predict m.odds data.csv")[1].splitlines()[0].replace('"', "") == columns


@pytest.mark.parametrize("data", ["*.csv", "./d*.csv", "parts"])
def test_no_input_is_overwritten(command, tmp_path, data):
    mixed(50).to_parquet("parts", partition_cols=["pair"])
    victim = next(tmp_path.glob("parts/*/*") if data == "parts" else tmp_path.glob("*.csv"))
    before = victim.read_bytes()
    command("fit data.csv --formula event~x --out m.odds")
    for line in (f"predict m.odds {data} --out", f"fit {data} --formula event~x --out"):
        assert "would be overwritten" in command(line, victim)[2]
    assert victim.read_bytes() == before


def test_every_row_gets_a_prediction(command, tmp_path):
    command("fit data.csv --formula event~x+z --out m.odds")
    (tmp_path / "new.csv").write_text("x,z\n-3,1\n,\n3,1\n")
    chances = pd.read_csv(io.StringIO(command("predict m.odds new.csv")[1]))["p_1"]
    assert chances[0] < chances[1] < chances[2]


def test_options_for_reading(command, tmp_path):
    table = mixed(300)[["x", "pair", "event"]].replace("yes", "sí")
    table.to_csv("t.txt", sep="^", header=False, index=False, encoding="cp850")
    reading = "t.txt --no-header --separator ^ --encoding cp850"
    assert "--no-header" in command("fit t.txt --separator ^ --encoding cp850 --target 1")[2]
    assert "column 2[sí]" in command(f"fit {reading} --out m.odds --target", "column 3")[1]
    assert len(command(f"predict m.odds {reading}")[1].splitlines()) == 301


def test_counts_and_transformed_targets(command):
    assert (
        "cbind(count, event)"
        in command("fit data.csv --out m.odds --formula cbind(count,event)~x")[1]
    )
    assert "--model" in command("fit data.csv --formula log(amount)~x")[2]
    command("fit data.csv --formula log(amount)~x --model gaussian --out m.odds")
    assert command("report m.odds data.csv")[0] == 0


def test_pipes_carry_utf8_both_ways(tmp_path):
    def piped(line, data=b""):
        program, page = [sys.executable, "-m", "oddsmith"], {"PYTHONIOENCODING": "cp1252"}
        options = {"capture_output": True, "check": True, "cwd": tmp_path, "env": os.environ | page}
        return subprocess.run([*program, *line.split()], input=data, **options).stdout.decode()

    rows = mixed(99)[["pair", "event"]].replace("yes", "Łódź").to_csv(index=False).encode()
    assert "Łódź" in piped("fit - --target event --out m.odds", rows)
    assert "'Łódź'" in piped("export m.odds --to sql")


def test_a_glob_is_not_expanded_as_on_windows(monkeypatch):
    seen = {}
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    with warnings.catch_warnings():
        running.run(lambda **options: seen.update(options))
    assert seen["windows_expand_args"] is False
    assert "windows_expand_args" in inspect.signature(typer.main.get_command(app).main).parameters
