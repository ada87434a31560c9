"""The analyses that shuffle or refit, with rows of no weight, indexed targets and wrapped models."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import make_scorer, mean_squared_error
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, KFold, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import codes

import sklearn_evalplus as ev
from sklearn_evalplus._data.targets import Dataset, Target
from sklearn_evalplus._splitters._permutations import Permutations

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_evalplus.exceptions.ReliabilityWarning")
RNG = np.random.default_rng(0)
X = RNG.normal(size=(100, 3))
Y, WEIGHTS = 2 * X[:, 0] + RNG.normal(size=100), 1.0 * (np.arange(100) >= 6)
CODED = np.where(WEIGHTS[:, None] > 0, X, -999)


@pytest.mark.parametrize("y", [Y, Y > 0])
@pytest.mark.parametrize("groups", [None, np.arange(100) % 10])
def test_rows_without_weight_change_no_null_score(y, groups):
    model = Ridge() if y.dtype == float else LogisticRegression(tol=1e-10)
    options = {"groups": groups, "sample_weight": WEIGHTS, "n_permutations": 5}
    clean, coded = (ev.permutation_test(model, one, y, **options) for one in (X, CODED))
    assert coded.null_scores == pytest.approx(clean.null_scores)


@pytest.mark.parametrize(("size", "groups"), [(1, None), (2, np.arange(200) // 2), (1, np.arange(100) % 2)])
def test_a_regressions_weights_stay_near_their_rows_unless_they_follow_the_target(size, groups):
    rows = np.repeat(np.arange(100), size)
    target = Target(Y[rows], False, groups)
    for weights, stays in ((np.exp(2 * X[rows, 1]), True), (np.exp(Y[rows]), False), (1 / (1 + Y[rows] ** 2), False)):
        order = Permutations.of(Dataset.check(X[rows], Y[rows], groups, weights, False)).draw(np.random.default_rng(0))
        assert (np.abs(np.log2(target.weights_after(order, weights) / weights)).max() <= 1) == stays
        assert (rows[order] != rows).mean() > 0.5


def test_a_scorer_that_aligns_y_by_its_index_sees_the_shuffle():
    def accuracy(model, X, y):
        return (X.assign(y=y)["y"] == model.predict(X)).mean()

    results = [
        ev.permutation_test(LogisticRegression(), pd.DataFrame(X), y, scoring=accuracy, n_permutations=5)
        for y in (pd.Series(Y > 0), Y > 0)
    ]
    assert results[0].null_scores == pytest.approx(results[1].null_scores)


@pytest.mark.parametrize("model", [Ridge(), make_pipeline(StandardScaler(), Ridge(solver="svd"))])
def test_a_correlation_on_small_parts_has_null_scores(model):
    result = ev.permutation_test(model, X[:40], Y[:40], cv=KFold(10), scoring="pearson", n_permutations=19)
    assert result.pvalue == 0.05


def test_rows_without_weight_lend_no_values():
    models = [
        ev.NestedCrossValidator(Ridge(), cv=5, return_estimator=True).fit(one, Y, sample_weight=WEIGHTS)
        for one in (X, CODED)
    ]
    clean, coded = (ev.feature_importance(*pair, Y).table for pair in zip(models, (X, CODED), strict=True))
    assert coded["importance"] == pytest.approx(clean["importance"])
    assert codes(models[1].evaluation_) == codes(models[0].evaluation_)
    own = make_scorer(lambda y, p, sample_weight=None: -mean_squared_error(y, p, sample_weight=sample_weight))
    chance = [
        ev.bootstrap_score(Ridge(), CODED, Y, sample_weight=WEIGHTS, n_resamples=5, scoring=one).no_information
        for one in (own, "neg_mean_squared_error")
    ]
    assert chance[0] == pytest.approx(chance[1], rel=0.1)


def test_an_undefined_score_ranks_no_features():
    model = ev.NestedCrossValidator(Ridge(1000), cv=LeaveOneOut(), scoring="pearson", return_estimator=True)
    with pytest.raises(ValueError, match="cannot rank features, since it is undefined"):
        ev.feature_importance(model.fit(X[:30], Y[:30]), X[:30], Y[:30])


@pytest.mark.parametrize(
    "model",
    [
        FixedThresholdClassifier(LogisticRegression(), threshold=0.1),
        make_pipeline(StandardScaler(), ev.NestedCrossValidator(LogisticRegression(), threshold="uar")),
    ],
)
def test_an_ensemble_drops_no_wrapped_threshold(model):
    with pytest.raises(ValueError, match="ignore each model's threshold"):
        ev.FoldEnsembleClassifier(model).fit(X, Y > 0)
    assert ev.FoldEnsembleClassifier(model, combine="vote").fit(X, Y > 0).score(X, Y > 0) > 0.7


def test_a_learning_curve_describes_every_size():
    unmerged = ev.NestedCrossValidator(Ridge(), {"alpha": [1, 10]}, merge_validation=False)
    curve = ev.evaluate_learning_curve(unmerged, X, Y, cv=ev.HoldoutSplit(), train_sizes=[0.5, 1.0])
    assert "include the validation rows" in curve.methods_text()
    curve = ev.evaluate_learning_curve(Ridge(), X, Y, cv=5, scoring="neg_mean_absolute_error", train_sizes=[0.5, 1.0])
    assert ("where those scores are not known" in curve.methods_text(), "validation rows" in curve.methods_text()) == (
        True,
        False,
    )


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize(
    ("weigh", "is_refused"),
    [
        (lambda x, y: 1 + 4 * (x > 0) + 4 * (y > 0), True),
        (lambda x, y: 1 + 4 * ((x > 0) == (y > 0)), True),
        (lambda x, y: np.exp(x), False),
        (lambda x, y: np.exp(y), False),
        (lambda x, y: np.exp(y) * np.random.default_rng(1).exponential(size=len(y)), False),
    ],
)
def test_weights_that_follow_both_x_and_y_are_refused(weigh, is_refused, is_binary):
    x, y = np.random.default_rng(0).normal(size=(2, 600))
    y = 1 * (y > 0) if is_binary else y
    model = RidgeClassifier() if is_binary else Ridge()
    with pytest.raises(ValueError, match="follows both") if is_refused else nullcontext():
        assert ev.permutation_test(model, x[:, None], y, sample_weight=weigh(x, y), n_permutations=9).pvalue > 0.1


def test_a_search_that_would_choose_without_the_weights_is_refused(data):
    search = GridSearchCV(make_pipeline(RidgeClassifier()), {"ridgeclassifier__alpha": [1]}, refit=lambda results: 0)
    with pytest.raises(ValueError, match="unweighted scores"):
        ev.NestedCrossValidator(search).fit(*data, sample_weight=1 + data[1])
