"""Small fits run on one thread, unless the user has chosen a number."""

import lightgbm
import numpy as np
import pytest
from joblib import cpu_count
from support import Counting, Log, evaluate
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_evalplus import NestedCrossValidator

SEEN = Log()
X, y = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) % 2


class Watching(Counting):
    def fit(self, X, y):
        SEEN.extend(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "openmp")
        return super().fit(X, y)


@pytest.mark.parametrize("is_set", [False, True])
def test_small_fits_take_one_thread_unless_the_environment_says_otherwise(is_set, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", str(cpu_count()))
    if not is_set:
        monkeypatch.delenv("OMP_NUM_THREADS")
    SEEN.clear()
    with threadpool_limits(cpu_count(), "openmp"):
        evaluate(Watching(), X, y)
    assert set(SEEN) == {cpu_count() if is_set else 1}


@pytest.mark.parametrize(("given", "used"), [(None, 0), (2, 2)])
def test_lightgbm_follows_the_limit_and_ships_with_the_users_setting(given, used):
    def n_jobs(model, X, y):
        return model.n_jobs

    model = NestedCrossValidator(
        lightgbm.LGBMClassifier(n_estimators=2, n_jobs=given, verbose=-1), scoring=n_jobs, cv=2
    )
    assert model.fit(X, y).evaluation_.score() == used
    assert model.best_estimator_.n_jobs == given
