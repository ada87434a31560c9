"""Thresholds, calibration and early stopping, where they meet other features and other libraries."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import RidgeClassifier, SGDClassifier, SGDRegressor
from sklearn.metrics import balanced_accuracy_score, log_loss, make_scorer, roc_auc_score
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut, StratifiedKFold, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from sklearn.utils.class_weight import compute_sample_weight
from support import FITS, Counting, codes, evaluate

import sklearn_evalplus as ev
from sklearn_evalplus import EarlyStopping, NestedCrossValidator, permutation_test
from sklearn_evalplus.exceptions import EvaluationError

X, y = make_classification(400, 8, n_informative=4, weights=[0.85], flip_y=0.05, random_state=1)


class Backwards(Counting):
    def decision_function(self, X):
        return -super().decision_function(X)


def test_a_calibrator_never_reverses_the_order(data):
    model = NestedCrossValidator(Backwards(), calibration="sigmoid", cv=3, scoring="roc_auc").fit(*data)
    raw, calibrated = model.best_estimator_.estimator_.decision_function(data[0]), model.predict_proba(data[0])[:, 1]
    np.testing.assert_array_equal(raw.argsort(), calibrated.argsort())
    assert np.ptp(calibrated) < 0.01
    assert model.evaluation_.score() == pytest.approx(evaluate(Backwards(), *data, cv=3, scoring="roc_auc").score())


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
def test_calibration_reads_the_response_that_scikit_learn_reads(method):
    A, b = make_classification(200, n_informative=5, n_classes=3, random_state=0)
    learner, cv = HistGradientBoostingClassifier(max_iter=5), StratifiedKFold(2)
    ours = NestedCrossValidator(learner, calibration=method, cv=cv).fit(A, b)
    theirs = CalibratedClassifierCV(learner, method=method, cv=cv, ensemble=False).fit(A, b)
    np.testing.assert_allclose(ours.predict_proba(A), theirs.predict_proba(A), atol=1e-6)


def test_every_model_of_a_run_by_subject_has_the_same_class_counts():
    groups = np.repeat(np.arange(8), 5)
    FITS.clear()
    model = NestedCrossValidator(Counting(), cv=LeaveOneGroupOut(), calibration="sigmoid", scoring="roc_auc")
    model.fit(X[:40], groups % 2, groups=groups)
    assert set(FITS) == {20, 30}  # two subjects of each class inside a split, and three for the final model
    assert "rebalanced_training" in codes(model.evaluation_)
    stored = model.evaluation_.predictions
    assert model.evaluation_.score() == pytest.approx(roc_auc_score(stored["y_true"], stored["proba_1"]))


def test_refitting_learns_the_decision_again(data):
    scorer = make_scorer(lambda truth, guess: balanced_accuracy_score(truth, guess))
    shipped = (
        NestedCrossValidator(GaussianNB(), threshold=scorer, calibration="isotonic", cv=3).fit(*data).best_estimator_
    )
    direct = NestedCrossValidator(GaussianNB(), threshold="uar", calibration="isotonic", cv=3).fit(X, y)
    np.testing.assert_array_equal(clone(shipped).fit(X, y).predict(X), direct.predict(X))
    stored = pickle.loads(pickle.dumps(shipped))
    np.testing.assert_array_equal(stored.predict(data[0]), shipped.predict(data[0]))
    with pytest.raises(ValueError, match="was not stored"):
        stored.fit(X, y)


def test_a_class_that_one_subject_holds_is_named_before_any_fit():
    labels = np.where(np.arange(400) < 5, "rare", y.astype(str))
    FITS.clear()
    with pytest.raises(EvaluationError, match=r"class 'rare'.*merge"):
        NestedCrossValidator(Counting(), calibration="sigmoid", cv=3).fit(X, labels, groups=np.arange(400) // 5)
    assert not FITS


@pytest.mark.parametrize(
    ("threshold", "words"), [("recall", "nearly all"), ({"specificity": 1}, "almost no"), ("uar", "")]
)
def test_a_threshold_that_flags_nearly_all_rows_or_none_says_so(threshold, words):
    notes = evaluate(GaussianNB(), X[:, :2], y, threshold=threshold, cv=3).notes
    assert [words in note.message for note in notes if note.code == "extreme_threshold"] == [True] * bool(words)


def test_permutations_inherit_no_pooling_from_the_true_labels():
    groups = np.repeat(np.arange(12), 6)

    def own(model, X, y):
        return balanced_accuracy_score(y, model.predict(X))

    named, called = (
        permutation_test(
            GaussianNB(), X[:72], groups % 3 == 0, groups=groups, cv=GroupKFold(4), scoring=one, n_permutations=5
        )
        for one in ("balanced_accuracy", own)
    )
    np.testing.assert_allclose(called.null_scores, named.null_scores)


def test_an_unlucky_permutation_counts_against_the_model():
    groups = np.repeat(np.arange(6), 6)
    result = permutation_test(SVC(), X[:36], groups < 2, groups=groups, cv=GroupKFold(3), n_permutations=19)
    assert 0 < np.isnan(result.null_scores).sum() < 19
    assert result.pvalue > np.isnan(result.null_scores).mean()
    assert any("missing from the training set" in note.message for note in result.notes)


def test_xgboost_stops_in_the_direction_of_its_own_metric():
    xgboost = pytest.importorskip("xgboost")
    rounds = [
        EarlyStopping(xgboost.XGBClassifier(eval_metric=metric, max_depth=1, n_jobs=1)).fit(X, y).best_iteration_
        for metric in ("auc", roc_auc_score, "logloss", log_loss)
    ]
    assert rounds[0] == rounds[1] > 1
    assert rounds[2] == rounds[3] > 1


def weighted_learners():
    ratio, lightgbm = (y == 0).sum() / y.sum(), pytest.importorskip("lightgbm").LGBMClassifier
    yield HistGradientBoostingClassifier(min_samples_leaf=1), {"class_weight": {0: 1, 1: ratio}}, ratio
    yield pytest.importorskip("xgboost").XGBClassifier(n_jobs=1, base_score=0.5), {"scale_pos_weight": ratio}, ratio
    yield lightgbm(verbose=-1, n_jobs=1, boost_from_average=False), {"scale_pos_weight": ratio}, ratio
    yield SGDClassifier(random_state=0), {"class_weight": {0: 1, 1: 4}}, 4


def test_class_weights_stop_as_the_same_row_weights_do():
    for learner, settings, ratio in weighted_learners():
        by_row = EarlyStopping(learner).fit(X, y, sample_weight=compute_sample_weight({0: 1, 1: ratio}, y))
        assert EarlyStopping(clone(learner).set_params(**settings)).fit(X, y).best_iteration_ == by_row.best_iteration_


def test_earlier_steps_see_the_users_labels():
    seen = set()

    class Reading(FunctionTransformer):
        def fit(self, X, y):
            seen.update(y.tolist())
            return super().fit(X)

    booster = pytest.importorskip("xgboost").XGBClassifier(n_jobs=1)
    assert (
        set(EarlyStopping(make_pipeline(Reading(), booster), max_epochs=9).fit(X, y + 1).predict(X)) == seen == {1, 2}
    )


def test_the_learners_own_limits_are_honoured_or_refused():
    learner = HistGradientBoostingClassifier(max_iter=3, learning_rate=0.01)
    assert [EarlyStopping(learner, max_epochs=most).fit(X, y).best_iteration_ for most in (2, 50)] == [2, 3]
    with pytest.raises(ValueError, match="n_iter_no_change=2"):
        EarlyStopping(SGDClassifier(n_iter_no_change=2), patience=4).fit(X, y)
    assert "patience of 2" in evaluate(EarlyStopping(SGDClassifier(n_iter_no_change=2)), X, y, cv=2).methods_text()
    with pytest.raises(ValueError, match="validation_fraction"):
        EarlyStopping(HistGradientBoostingClassifier(validation_fraction=0.3)).fit(X, y)
    with pytest.raises(ValueError, match="Vary its max_epochs"):
        evaluate(EarlyStopping(learner), X, y, {"estimator__max_iter": [5, 100]})


@pytest.mark.parametrize("alias", ["iterations", "num_trees"])
def test_catboost(alias, tmp_path):
    catboost = pytest.importorskip("catboost")
    quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False, "depth": 3}
    assert (
        EarlyStopping(catboost.CatBoostClassifier(learning_rate=0.01, **quiet, **{alias: 7})).fit(X, y).best_iteration_
        == 7
    )
    stopping = EarlyStopping(catboost.CatBoostClassifier(learning_rate=0.5, **quiet), max_epochs=100)
    model = NestedCrossValidator(stopping, scoring="roc_auc", cv=2, checkpoint=tmp_path / "run").fit(X, y)
    assert model.evaluation_.score() > 0.75
    assert model.best_estimator_.best_iteration_ < 100
    assert clone(model).fit(X, y).evaluation_.to_frame()["fit_time"].equals(model.evaluation_.to_frame()["fit_time"])


@pytest.mark.parametrize("groups", [None, np.arange(400) // 30])
def test_without_shuffling_the_last_rows_validate(groups):
    seen = []

    class Reading(SGDRegressor):
        def score(self, X, y):
            seen.append(y)
            return 0.0

    times = np.arange(400.0)
    EarlyStopping(Reading(), shuffle=False, max_epochs=1).fit(X, times, groups=groups)
    np.testing.assert_array_equal(seen[0], times[320 if groups is None else 330 :])
    evaluate(EarlyStopping(Reading(), max_epochs=1), X, times, cv=TimeSeriesSplit(3))
    np.testing.assert_array_equal(seen[-2], times[240:300])  # the last is the test


def test_weights_that_balance_the_classes_move_with_the_labels():
    y = (np.arange(60) % 5 == 0).astype(int)
    X, weights = np.random.default_rng(0).normal(size=(60, 3)), np.where(y, 4.0, 1.0)
    weighted = ev.permutation_test(
        RidgeClassifier(), X, y, sample_weight=weights / 1.6, n_permutations=19, cv=3, scoring="accuracy"
    )
    balanced = ev.permutation_test(
        RidgeClassifier(class_weight="balanced"), X, y, n_permutations=19, cv=3, scoring="uar"
    )
    np.testing.assert_allclose(weighted.null_scores, balanced.null_scores)


def test_histogram_boosting_stops_alike_under_any_labels(data):
    model = ev.EarlyStopping(
        HistGradientBoostingClassifier(class_weight={0: 1, 1: 5}, min_samples_leaf=3), max_epochs=30
    )
    assert clone(model).fit(data[0], np.array(["a", "b"])[data[1]]).best_iteration_ == model.fit(*data).best_iteration_


def test_refitting_names_what_its_splits_need(data):
    model = ev.NestedCrossValidator(GaussianNB(), threshold="uar", cv=GroupKFold(3)).fit(
        *data, groups=np.arange(60) // 4
    )
    with pytest.raises(ValueError, match="Pass groups= to fit"):
        clone(model.best_estimator_).fit(*data)
