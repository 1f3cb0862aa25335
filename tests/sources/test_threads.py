import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info

import oddsmith as od
from oddsmith.sources.threads import ThreadBudget, claim_threads, share
from tests.data import classes

X, Y = classes(60_000, 20)


def test_overlapping_fits_agree_and_leave_no_setting_changed():
    def fit(_):
        return od.LogisticRegression(od.Normal(), n_jobs=2).fit(X, Y).predict_proba(X)

    expected = fit(None)
    before = threadpool_info(), np.geterr()
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(fit, range(8)):
            assert_allclose(found, expected, rtol=1e-8)
    assert (threadpool_info(), np.geterr()) == before


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    "method", [m for m in ("fork", "spawn") if m in multiprocessing.get_all_start_methods()]
)
def test_fitting_in_a_child_process(method):
    model = od.LogisticRegression(od.Normal(), n_jobs=2)
    with ThreadBudget(), ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        claim_threads()  # the child starts while BLAS is held
        assert_allclose(pool.submit(model.fit, X, Y).result().coef_, model.fit(X, Y).coef_)


def test_a_joblib_worker_takes_only_its_share():
    def budget():
        with ThreadBudget():
            return claim_threads()

    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)(joblib.delayed(budget)() for _ in range(2)) == [1, 1]


def test_an_interruption_stops_the_other_threads():
    done = []

    def work(items):
        for item in items:
            if item == 0:
                raise KeyboardInterrupt
            done.append(np.sort(X[:, 0]))

    with pytest.raises(KeyboardInterrupt), ThreadBudget(2):
        share(work, range(2000))
    assert len(done) < 500


def test_shared_work_that_shares_again_stays_on_its_thread():
    def inner(items):
        return [threading.get_ident() for _ in items]

    def outer(items):
        return share(inner, range(4)) == [[threading.get_ident()] * 4]

    with ThreadBudget(2):
        assert share(outer, range(2)) == [True, True]
