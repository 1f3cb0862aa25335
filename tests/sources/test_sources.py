"""Files, lazy frames, Dask and other array libraries give the answers of a fit in memory."""

import itertools
import os
import signal
import tempfile

import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.base import clone

import oddsmith as od
from oddsmith.sources import cluster, data_source
from tests.data import classes, mixed

DATA = mixed(30_000, 70).sort_values(["event", "group"], ignore_index=True)
DATA.loc[::50, "z"] = np.nan
CUTS = [0, 0, 40, 9000, 9000, 22_000, 30_000]
PARTS = [DATA[a:b] for a, b in itertools.pairwise(CUTS)]
MODELS = {
    "laplace": (
        od.LogisticRegression(
            od.Normal(), posterior="laplace", formula="event ~ spline(x) + z + group"
        ),
        {},
    ),
    "auto": (od.LogisticRegression(posterior="laplace", formula="event ~ x + pair + group"), {}),
    "softmax": (
        od.LogisticRegression(formula="kind ~ poly(x, 2) + pair"),
        {"sample_weight": "count"},
    ),
    "clustered": (
        od.GLM("poisson", prior=None, formula="count ~ x + z + pair"),
        {"exposure": "years", "groups": "group"},
    ),
    "robust": (od.GLM("gamma", "log", prior=None, errors="HC3", formula="amount ~ x + pair"), {}),
    "fisher": (od.FisherDiscriminant(formula="kind ~ x + z + group"), {}),
    "qda": (od.GaussianClassifier("per_class", formula="event ~ x + z"), {}),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    for number, part in enumerate(PARTS):
        part.to_parquet(folder / f"{number}.parquet")
        part.to_csv(folder / f"{number}.csv", index=False)
    return folder


@pytest.fixture(autouse=True)
def short_chunks(monkeypatch):
    monkeypatch.setattr(data_source, "STREAM_CELLS", 6_000)


def assert_same(model, expected):
    if hasattr(model, "posterior_"):
        assert (
            np.abs(
                (model.posterior_.mean - expected.posterior_.mean) / expected.posterior_.std
            ).max()
            < 1e-4
        )
        assert_allclose(model.posterior_.std, expected.posterior_.std, rtol=1e-4)
    else:
        assert_allclose(model.decision_function(DATA), expected.decision_function(DATA), atol=1e-8)


@pytest.mark.filterwarnings("ignore:Values are missing")
@pytest.mark.parametrize("source", ["parquet", "csv", "lazy", "dask"])
@pytest.mark.parametrize("name", MODELS)
def test_each_source_gives_the_fit_in_memory(name, source, folder):
    model, roles = MODELS[name]
    rows = {
        "lazy": pl.scan_parquet(folder / "*.parquet"),
        "dask": dd.from_map(lambda number: PARTS[number], range(len(PARTS))),
    }.get(source, folder / f"*.{source}")
    expected, model = clone(model).fit(DATA, **roles), clone(model).fit(rows, **roles)
    assert_same(model, expected)
    assert model.n_passes_ > 1
    method = "predict" if isinstance(model, od.GLM) else "predict_proba"
    found = getattr(model, method)(rows)
    assert isinstance(found, da.Array) == (source == "dask")
    assert_allclose(
        found.compute() if source == "dask" else found, getattr(model, method)(DATA), rtol=1e-9
    )


@pytest.mark.parametrize("count", [2, 3])
def test_dask_arrays_of_unknown_length(count):
    X, y = classes(20_000, count=count)
    lazy_X, lazy_y = da.from_array(X, (3000, 2)), da.from_array(y, 3000)
    model = od.LogisticRegression(od.Normal(), posterior="laplace")
    assert_same(clone(model).fit(lazy_X, y), clone(model).fit(X, y))
    keep = da.arange(20_000, chunks=3000) > 4000
    assert_same(clone(model).fit(lazy_X[keep], lazy_y[keep]), model.fit(X[4001:], y[4001:]))
    assert (model.predict(lazy_X[keep]).compute() == model.predict(X[4001:])).all()


@pytest.mark.filterwarnings("ignore")
def test_a_worker_that_dies_in_mid_fit_changes_nothing(monkeypatch):
    X, y = classes(100_000, 8)
    model, rounds, plain = (
        od.LogisticRegression(od.Normal(), posterior="laplace"),
        [],
        cluster.Partitions.sum,
    )
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        LocalCluster(**options, scheduler_kwargs={"dashboard": False}) as workers,
        Client(workers) as client,
    ):
        victim = next(iter(client.run(os.getpid).values()))

        def interrupted(*arguments):
            rounds.append(None)
            if len(rounds) == 4:
                os.kill(victim, signal.SIGKILL)
            return plain(*arguments)

        monkeypatch.setattr(cluster.Partitions, "sum", interrupted)
        found = clone(model).fit(da.from_array(X, 9000), da.from_array(y, 9000))
    assert 4 < found.n_passes_ <= 8
    assert_same(found, model.fit(X, y))


def test_a_truncated_file_is_named_and_nothing_is_left(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    whole = (folder / "2.parquet").read_bytes()
    (tmp_path / "a.parquet").write_bytes(whole)
    (tmp_path / "b.parquet").write_bytes(whole[:-100])
    with pytest.raises(od.InputError, match=r"b\.parquet"):
        od.LogisticRegression().fit(tmp_path / "*.parquet", "event")
    with pytest.raises(od.InputError, match="must be positive"):
        od.GLM("gamma").fit(folder / "*.csv", "count")
    assert len(list(tmp_path.iterdir())) == 2


def test_progress_goes_to_standard_error(folder, capsys):
    od.GLM(formula="amount ~ x + z", verbose=True).fit(folder / "*.parquet")
    shown = capsys.readouterr()
    assert "Pass 2" in shown.err
    assert not shown.out
