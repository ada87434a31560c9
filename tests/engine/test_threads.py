"""Small fits run on one thread, unless the user has chosen a number."""

import lightgbm
import numpy as np
import pytest
from joblib import cpu_count, parallel_config
from sklearn.ensemble import VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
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


def test_the_final_fit_keeps_to_the_limit_too(monkeypatch):
    fit = lightgbm.LGBMClassifier.fit
    monkeypatch.setattr(lightgbm.LGBMClassifier, "fit", lambda self, X, y: SEEN.append(self.n_jobs) or fit(self, X, y))
    SEEN.clear()
    vote = VotingClassifier([("a", lightgbm.LGBMClassifier(n_estimators=2, verbose=-1))])
    model = NestedCrossValidator(vote, cv=2, return_estimator=True).fit(X, y)
    assert SEEN == [0, 0, 0]
    assert {one.estimators_[0].n_jobs for one in (model.best_estimator_, *model.estimators_)} == {None}


def test_catboost_follows_the_limit_and_ships_without_it():
    catboost = pytest.importorskip("catboost")
    learner = catboost.CatBoostClassifier(iterations=2, verbose=0, allow_writing_files=False)
    model = NestedCrossValidator(learner, scoring=lambda model, X, y: model.get_params()["thread_count"], cv=2)
    assert model.fit(X, y).evaluation_.score() == 1
    assert model.best_estimator_.get_params() == learner.get_params()


def test_a_frozen_booster_is_not_changed():
    learner = lightgbm.LGBMClassifier(n_estimators=2, verbose=-1).fit(X, y)
    evaluate(FrozenEstimator(learner), X, y, scoring="accuracy")
    assert (learner.n_jobs, learner.random_state) == (None, None)


def test_threads_leave_the_blas_limit_as_it_was():
    with threadpool_limits(2, "blas"), parallel_config(backend="threading"):
        before = threadpool_info()
        for _ in range(10):
            evaluate(Ridge(), X, X[:, 0], {"alpha": [0.1, 1, 10]}, n_jobs=2)
            assert threadpool_info() == before
