"""Labels, scores and weights that mean something else than a metric takes them for."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics as sk
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import LeaveOneOut
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier
from support import FITS, Counting, evaluate

import sklearn_evalplus as ev

RNG = np.random.default_rng(0)
Y = (np.arange(120) % 4 == 0).astype(int)
X = RNG.normal(size=(120, 2)) + 2 * Y[:, None]
PARTLY = np.where(RNG.random(120) < 0.5, -1, Y)
SPREADING = LabelSpreading(gamma=1)


@pytest.mark.parametrize("cv", [3, None, ev.HoldoutSplit()])
def test_only_labelled_rows_are_scored(cv, tmp_path):
    options = {"cv": cv, "scoring": ["roc_auc", "accuracy"], "return_train_score": True}
    evaluation = evaluate(SPREADING, X, PARTLY, {"alpha": [0.2]}, **options)
    for position, (train, test) in enumerate(evaluation.splits):
        assert -1 in PARTLY[train]
        model, known = LabelSpreading(gamma=1).fit(X[train], PARTLY[train]), train[PARTLY[train] >= 0]
        assert evaluation.scores["accuracy"][position] == model.score(X[test], PARTLY[test])
        assert evaluation.train_scores["accuracy"][position] == model.score(X[known], Y[known])
    evaluation.save(tmp_path / "saved")
    assert str(ev.load_result(tmp_path / "saved")) == str(evaluation)
    assert f"{(PARTLY < 0).sum()} more unlabelled" in str(evaluation)
    assert evaluation.confusion_matrix().counts.shape == (2, 2)


@pytest.mark.filterwarnings("ignore")
def test_unlabelled_rows_in_the_other_analyses():
    assert (
        len(evaluate(SPREADING, X, PARTLY, cv=LeaveOneOut(), scoring="uar", threshold="uar", inner_cv=2).splits)
        == (PARTLY >= 0).sum()
    )
    assert ev.permutation_test(SPREADING, X, PARTLY, scoring="uar", n_permutations=19, cv=3).pvalue == 0.05
    assert ev.evaluate_learning_curve(SPREADING, X, PARTLY, train_sizes=[0.5, 1.0], cv=3).evaluations[0].score() > 0.8
    with pytest.raises(ValueError, match="unlabelled"):
        ev.bootstrap_score(SPREADING, X, PARTLY)
    with pytest.raises(ValueError, match="max_iter=0"):
        ev.compare_estimators([SPREADING, GaussianNB()], X, PARTLY)
    supervised = ev.compare_estimators(
        [SPREADING, SelfTrainingClassifier(GaussianNB(), max_iter=0)], X, PARTLY, scoring="accuracy", cv=3
    )
    assert min(one.score() for one in supervised.evaluations.values()) > 0.8


@pytest.mark.parametrize("scoring", ["accuracy", "f1", "roc_auc"])
def test_a_detector_needs_its_own_labels(scoring):
    detector = make_pipeline(StandardScaler(), IsolationForest(n_estimators=20, random_state=0))
    for call in (
        lambda: evaluate(detector, X, Y, scoring=scoring),
        lambda: ev.evaluate_fitted(detector.fit(X), X, Y, scoring=scoring),
    ):
        with pytest.raises(ValueError, match=r"np.where\(is_outlier, -1, 1\)"):
            call()
    assert evaluate(detector, X, np.where(Y, -1, 1), scoring=scoring, cv=2).score() > 0.6


@pytest.mark.parametrize("function", [sk.roc_auc_score, sk.average_precision_score, sk.log_loss, sk.brier_score_loss])
def test_a_metric_of_scores_is_not_computed_from_labels(function):
    FITS.clear()
    for call in (
        lambda: evaluate(Counting(), X, Y, scoring=sk.make_scorer(function)),
        lambda: ev.evaluate_predictions(Y, Y[::-1], scoring=sk.make_scorer(function)),
    ):
        with pytest.raises(ValueError, match="hard labels"):
            call()
    assert not FITS


def test_a_regressors_predictions_may_be_ranked():
    assert evaluate(Ridge(), X, Y, scoring=sk.make_scorer(sk.roc_auc_score)).score() > 0.9


@pytest.mark.parametrize("scores", [expit(X[:, 0]), np.log(expit(X[:, 0]))], ids=["risks", "their logarithms"])
def test_scores_on_one_side_of_zero_give_no_labels(scores, tmp_path):
    ev.evaluate_predictions(Y, y_score=scores, scoring="roc_auc").save(tmp_path / "saved")
    ranked = ev.load_result(tmp_path / "saved")
    assert ranked.score() == pytest.approx(sk.roc_auc_score(Y, scores))
    assert "y_pred" not in ranked.predictions
    for call in (
        lambda: ev.evaluate_predictions(Y, y_score=scores),
        lambda: ranked.rescore("f1"),
        ranked.confusion_matrix,
    ):
        with pytest.raises(ValueError, match="y_pred"):
            call()


def test_by_group_goes_by_labels_from_a_threshold_of_ones_own():
    groups, risks = np.arange(120) % 40, expit(X[:, 0] - 4)
    labels = (risks > 0.05).astype(int)
    combined = ev.evaluate_predictions(Y, labels, y_proba=risks, groups=groups).by_group().predictions
    by_group = pd.DataFrame({"label": labels, "risk": risks}).groupby(groups).mean()
    np.testing.assert_array_equal(combined["y_pred"], by_group["label"] > 0.5)
    np.testing.assert_allclose(combined["proba_1"], by_group["risk"])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tiny_probabilities_of_the_first_class_keep_their_order(dtype):
    risks, labels = expit(3 * X[:, 0] - 45).astype(dtype), np.where(Y, "cancer", "healthy")
    found = ev.evaluate_predictions(labels, y_proba=risks, classes=["healthy", "cancer"], scoring="roc_auc")
    assert found.score() == pytest.approx(sk.roc_auc_score(Y, risks))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: ev.evaluate_predictions([0, 1], y_proba=pd.DataFrame({"p_0": [0.5, 0.2], "p_1": ["0.5", "?"]})),
            r"row 1, .* 'p_1', has '\?'",
        ),
        (
            lambda: ev.evaluate_predictions([0, 1], y_proba=pd.DataFrame({"p_0": [0.5, None], "p_1": [0.5, 0.2]})),
            "row 1, .* 'p_0'",
        ),
        (lambda: ev.evaluate_predictions(["1.5", "2", "n/a"], [1.0, 2.5, 3.0]), "y_true .* row 2, .* 'n/a'"),
        (
            lambda: ev.compare_across_datasets({"a": {"iris": 1, "wine": 2}, "b": {"iris": 1}}),
            "'b' on the data set 'wine'",
        ),
        (
            lambda: ev.compare_across_datasets(pd.DataFrame({"a": [1, 2], "b": [1, "-"]}, ["x", "y"])),
            "'b' on the data set 'y'",
        ),
        (
            lambda: evaluate(Ridge(), X, np.arange(120.0) - 7, scoring="neg_mean_absolute_percentage_error"),
            "zero at row 7",
        ),
    ],
)
def test_a_cell_that_cannot_be_scored_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_validation_rows_must_be_other_rows_than_those_of_x():
    class Stopping(LogisticRegression):
        def fit(self, X, y, eval_set=None):
            return super().fit(X, y)

    model = ev.NestedCrossValidator(Stopping(), cv=3)
    assert model.fit(X, Y, eval_set=[(X[:30] + 0.1, Y[:30])]).evaluation_.score() > 0.8
    for seen in (X[:30], X[:30].astype(np.float32), pd.DataFrame(np.vstack([X[:5], X + 1]))):
        with pytest.raises(ValueError, match="eval_set holds rows of X"):
            model.fit(X, Y, eval_set=[(seen, Y[: len(seen)])])
    with pytest.raises(ValueError, match="has been transformed"):
        ev.NestedCrossValidator(make_pipeline(StandardScaler(), Stopping())).fit(X, Y, stopping__eval_set=[(X + 1, Y)])
