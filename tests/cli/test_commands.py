import io
import json
import signal
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import oddsmith as od
from oddsmith.cli import main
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
    assert command(f"fit data.csv --model {name} --out m.odds --formula {target}~x+pair")[0] == 0
    assert command("predict m.odds data.csv --out p.parquet")[0] == 0
    assert len(pd.read_parquet("p.parquet").dropna()) == 300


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
        ("fit data.csv --target count", "softmax for class codes, poisson for counts"),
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
