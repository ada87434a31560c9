"""Every shortcut that serves is compared with a plain fit, and is given up if they differ."""

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import RFE, SelectKBest
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from support import assert_equals_grid_search, evaluate

from sklearn_evalplus import NestedKFold
from sklearn_evalplus._engine.fitting.shortcuts import Declined, RidgePath, Univariate

CV = NestedKFold(3)
ALPHAS = {"alpha": [1, 20, 300]}


def spoil(monkeypatch, shortcut, declines=lambda work: False):
    serve = shortcut.serve

    def serve_wrongly(self, members, work):
        if declines(work):
            raise Declined("not here")
        for fitted in serve(self, members, work):
            fitted.respond = lambda method, rows, respond=fitted.respond: respond(method, rows) + 0.01
            yield fitted

    monkeypatch.setattr(shortcut, "serve", serve_wrongly)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_wrong_shortcut_reaches_neither_the_result_nor_the_checkpoint(data, monkeypatch, tmp_path, n_jobs):
    spoil(monkeypatch, RidgePath)
    with parallel_config("threading"), pytest.warns(UserWarning, match="other predictions than a plain fit of Ridge"):
        model = assert_equals_grid_search(Ridge(), ALPHAS, *data, CV, n_jobs=n_jobs, checkpoint=tmp_path / "run")
    assert model.evaluation_.shortcuts["n_served"] == [0]
    assert "failed its trial" in model.evaluation_.shortcuts["declined"][0]
    assert_equals_grid_search(Ridge(), ALPHAS, *data, CV, checkpoint=tmp_path / "run")


def test_a_shortcut_that_declines_at_first_is_tried_where_it_serves(data, monkeypatch):
    calls = []
    spoil(monkeypatch, RidgePath, declines=lambda work: calls.append(work) or len(calls) == 1)
    with pytest.warns(UserWarning, match="plain fit"):
        assert_equals_grid_search(Ridge(), ALPHAS, *data, CV)


def test_a_transformers_shortcut_is_tried_too(data, monkeypatch):
    spoil(monkeypatch, Univariate)
    with pytest.warns(UserWarning, match="plain fit of SelectKBest"):
        assert_equals_grid_search(
            make_pipeline(SelectKBest(), GaussianNB()), {"selectkbest__k": [1, 2]}, *data, CV, "neg_log_loss"
        )


@pytest.mark.filterwarnings("error")
def test_an_estimator_that_draws_at_random_passes(data):
    forest = evaluate(RandomForestClassifier(), *data, {"n_estimators": [2, 4]}, cv=CV)
    noisy = make_pipeline(SelectKBest(lambda X, y: np.random.default_rng().random(60)), GaussianNB())
    for result in (forest, evaluate(noisy, np.tile(data[0], 20), data[1], {"selectkbest__k": [20, 30]}, cv=CV)):
        assert result.shortcuts["declined"] == [""]


@pytest.mark.filterwarnings("error::UserWarning")
def test_elimination_on_a_table_with_categories(data):
    table = pd.DataFrame(data[0], columns=list("abc")).assign(site=pd.Categorical(np.arange(60) % 6))
    model = RFE(pytest.importorskip("xgboost").XGBClassifier(n_estimators=3, enable_categorical=True, n_jobs=1))
    for X in (table, table.astype({"site": int})):
        assert_equals_grid_search(model, {"n_features_to_select": [1, 2, 3]}, X, data[1], CV, "roc_auc")


@pytest.mark.filterwarnings("error:The shortcut")
@pytest.mark.parametrize(
    "settings", [{"subsample": 0.7, "subsample_freq": 1}, {"colsample_bytree": 0.3, "min_split_gain": 1.0}]
)
def test_lightgbm_rounds_that_add_no_tree(settings):
    y = np.arange(150) % 2
    X = np.random.default_rng(0).normal(size=(150, 4)) + 0.5 * y[:, None]
    model = pytest.importorskip("lightgbm").LGBMClassifier(verbose=-1, n_jobs=1, random_state=0, **settings)
    assert_equals_grid_search(model, {"n_estimators": [5, 20, 60]}, X, y, CV, "neg_log_loss")
