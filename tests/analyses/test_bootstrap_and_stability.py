import tracemalloc

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from sklearn import metrics as sk
from sklearn import model_selection as ms
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from support import FITS, Counting, Spy, codes

from sklearn_evalplus import BootstrapSplit, FoldEnsembleClassifier, NestedKFold, bootstrap_score, resampling_stability
from sklearn_evalplus.exceptions import ReliabilityWarning

GRID = {"shift": [0, 1]}


def test_one_neighbour_on_noise():
    X, y = np.random.default_rng(0).normal(size=(600, 4)), np.arange(600) % 2
    found = [
        bootstrap_score(KNeighborsClassifier(1), X, y, method=m, n_resamples=30).estimate
        for m in ("oob", ".632", ".632+")
    ]
    assert found == approx([0.5, 0.68, 0.5], abs=0.06)


def test_memory_is_linear():
    X, y = np.random.default_rng(0).normal(size=(20_000, 2)), np.arange(20_000) % 2
    tracemalloc.start()
    bootstrap_score(Counting(), X, y, n_resamples=30)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000**2 / 8


@pytest.mark.parametrize(
    ("learner", "scoring", "loss", "offset"),
    [
        (KNeighborsClassifier(3), "accuracy", np.not_equal, 1),
        (Ridge(), "neg_mean_squared_error", lambda a, b: (a - b) ** 2, 0),
        (Ridge(), "neg_mean_absolute_error", lambda a, b: abs(a - b), 0),
    ],
)
def test_the_formulas_of_efron_and_tibshirani(data, learner, scoring, loss, offset):
    X, y = data
    losses = np.full((30, 60), np.nan)
    for row, (drawn, rest) in zip(
        losses, BootstrapSplit(30, stratify=bool(offset), random_state=3).split(X, y), strict=True
    ):
        row[rest] = loss(y[rest], learner.fit(X[drawn], y[drawn]).predict(X[rest]))
    fitted = learner.fit(X, y).predict(X)
    e, a, gamma = np.nanmean(losses, axis=0).mean(), loss(y, fitted).mean(), loss(y[:, None], fitted).mean()
    w = 0.632 / (1 - 0.368 * (e - a) / (gamma - a))
    for method, expected in (("oob", e), (".632", 0.368 * a + 0.632 * e), (".632+", (1 - w) * a + w * e)):
        result = bootstrap_score(learner, X, y, method=method, n_resamples=30, scoring=scoring, random_state=3)
        assert result.estimate == approx(offset - expected)
        assert method in str(result)


@pytest.mark.parametrize(
    ("scoring", "chance"), [("roc_auc", 0.5), ("uar", 0.5), (sk.make_scorer(lambda a, b: np.mean(a == b)), 0.5)]
)
def test_other_metrics(data, scoring, chance):
    result = bootstrap_score(Counting(), *data, n_resamples=30, scoring=scoring, n_jobs=2)
    assert result.no_information == approx(chance, abs=0.02)
    assert min(result.out_of_bag, result.apparent) <= result.estimate <= max(result.out_of_bag, result.apparent)


@pytest.mark.parametrize(
    "learner",
    [
        (Spy(), GRID),
        ms.GridSearchCV(Spy(), GRID, cv=3),
        ms.GridSearchCV(Spy(), GRID, error_score="raise", refit=lambda results: 0),
    ],
)
@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.filterwarnings("error::sklearn.exceptions.FitFailedWarning", "ignore:.*never tested")
def test_copies_and_groups_stay_together_while_tuning(data, learner, size):
    identity = np.arange(60) // size
    X, groups = np.column_stack([identity, data[0]]), identity if size > 1 else None
    assert bootstrap_score(learner, X, data[1], method="oob", n_resamples=4, groups=groups).estimate > 0.5
    assert resampling_stability(learner, X, data[1], n_resamples=3, groups=groups).mean > 0.4


def test_rows_that_were_never_tested_are_reported(data):
    with pytest.warns(ReliabilityWarning, match="never tested"):
        bootstrap_score(Counting(), *data, n_resamples=2)


@pytest.mark.parametrize(
    ("method", "size"), [("bootstrap", 40), ("subsample", 32), ("downsample", 20), ("upsample", 60)]
)
def test_stability_draws_training_sets_and_leaves_the_test_part(data, method, size):
    y = (np.arange(60) % 4 == 1).astype(int)
    FITS.clear()
    result = resampling_stability(
        Spy(),
        np.column_stack([np.arange(60), data[0]]),
        y,
        method=method,
        n_resamples=8,
        test_size=20,
        scoring="roc_auc",
    )
    assert [size] * 8 == FITS
    assert (len(result.test_rows), y[result.test_rows].sum()) == (20, 5)
    assert (result.mean, result.std) == approx((result.scores.mean(), result.scores.std(ddof=1)))
    assert result.std > 0
    assert "not_a_standard_error" in codes(result)
    assert "standard deviation" in str(result)


def test_stability_follows_its_seed(data):
    runs = [
        resampling_stability(Counting(), *data, n_resamples=3, random_state=seed).test_rows.tolist()
        for seed in (1, 1, 2)
    ]
    assert runs[0] == runs[1] != runs[2]


def test_fold_ensembles(data):
    X, y = data[0], np.where(data[1], "b", "a")
    folds = ms.cross_validate(LogisticRegression(), X, y, cv=NestedKFold(3), scoring="roc_auc", return_estimator=True)
    models = folds["estimator"]
    average, vote, best = (
        FoldEnsembleClassifier(LogisticRegression(), cv=3, combine=c, scoring="roc_auc").fit(X, y)
        for c in ("average", "vote", "best")
    )
    np.testing.assert_allclose(average.predict_proba(X), np.mean([model.predict_proba(X) for model in models], axis=0))
    assert (vote.predict(X) == np.sort([model.predict(X) for model in models], axis=0)[1]).all()
    np.testing.assert_allclose(best.scores_, folds["test_score"])
    np.testing.assert_allclose(best.decision_function(X), models[folds["test_score"].argmax()].decision_function(X))


def test_an_ensemble_of_margins_with_a_class_that_one_fold_lacks(data):
    X, y = data
    y[0], X[0] = 2, [9, -9, 9]
    ensemble = FoldEnsembleClassifier(LinearSVC(), cv=3).fit(X, y)
    informed = [model.decision_function(X)[:, 2] for model in ensemble.estimators_ if 2 in model.classes_]
    assert len(informed) == 2
    np.testing.assert_allclose(ensemble.decision_function(X)[:, 2], np.mean(informed, axis=0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: bootstrap_score(Counting(), X, y, method="632"), "Did you mean '.632'"),
        (lambda X, y: bootstrap_score(Counting(), X, y, scoring=["uar", "f1"]), "one metric"),
        (lambda X, y: bootstrap_score(Counting(), X, y, scoring=lambda m, X, y: m.shift), "predictions alone"),
        (lambda X, y: resampling_stability(Ridge(), X, y, method="upsample"), "needs a classifier"),
        (lambda X, y: FoldEnsembleClassifier(Ridge()).fit(X, y), "needs a classifier"),
        (lambda X, y: FoldEnsembleClassifier(VotingClassifier([("a", Counting())])).fit(X, y), "needs predict_proba"),
    ],
)
def test_refusals(data, call, message):
    FITS.clear()
    with pytest.raises(ValueError, match=message):
        call(*data)
    assert not FITS
