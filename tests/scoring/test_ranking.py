"""Ranking metrics must not compare the scores of different models."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from sklearn import metrics as sk
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import LeaveOneGroupOut, LeaveOneOut, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from support import codes, evaluate

from sklearn_evalplus import NestedCrossValidator, compare_estimators, compare_evaluations, load_result, plot
from sklearn_evalplus.exceptions import ReliabilityWarning

OWN_AUC = sk.make_scorer(lambda y, scores: sk.roc_auc_score(y, scores), response_method="predict_proba")
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")


def sample(n=30, n_positive=12, shift=1.5):
    y = (np.random.default_rng(1).permutation(n) < n_positive).astype(int)
    return np.random.default_rng(0).normal(size=(n, 3)) + shift * y[:, None], y


def area(result):
    return sk.auc(*plot.RocDisplay.from_result(result).ax_.lines[0].get_data())


@pytest.mark.parametrize(
    ("scoring", "chance"), [("roc_auc", 0.5), (OWN_AUC, 0.5), ("average_precision", 0.4), ("lift", 1)]
)
def test_a_model_without_features_scores_chance_under_leave_one_out(scoring, chance):
    assert evaluate(DummyClassifier(), *sample(), cv=LeaveOneOut(), scoring=scoring).score() == approx(chance)


def test_leave_one_subject_out_with_unequal_subjects_and_three_classes():
    subject = np.repeat(np.arange(12), np.arange(12) % 4 + 2)
    X = np.zeros((len(subject), 1))
    evaluation = evaluate(
        DummyClassifier(), X, subject % 3, cv=LeaveOneGroupOut(), groups=subject, scoring="roc_auc_ovr"
    )
    assert evaluation.score() == approx(0.5)


def test_other_metrics_keep_the_users_splits_and_all_of_it_is_saved(tmp_path):
    X, y = sample()
    both = evaluate(RidgeClassifier(1e5), X, y, cv=LeaveOneOut(), scoring=["roc_auc", "accuracy"])
    alone = evaluate(RidgeClassifier(1e5), X, y, cv=LeaveOneOut(), scoring="accuracy")
    np.testing.assert_array_equal(both.predictions["decision_1"], alone.predictions["decision_1"])
    assert both.score("accuracy") == alone.score()
    assert both.score() == approx(area(both))
    assert both.score() > 0.9
    assert "equal class counts" in both.methods_text()
    both.save(tmp_path / "saved")
    assert load_result(tmp_path / "saved").rescore("roc_auc").interval() == both.interval()


def test_without_rebalanced_fits_the_score_is_nan_with_the_reason(tmp_path):
    first, second = (evaluate(model, *sample(), cv=LeaveOneOut()) for model in (GaussianNB(), DummyClassifier()))
    with pytest.warns(ReliabilityWarning, match="no test part holds every class"):
        again = first.rescore("roc_auc")
    assert np.isnan(again.score())
    assert "undefined_score" in codes(again)
    again.save(tmp_path / "saved")
    assert str(load_result(tmp_path / "saved")) == str(again)
    with pytest.warns(ReliabilityWarning):
        assert "No test was possible" in str(compare_evaluations([first, second], metric="roc_auc"))
    with pytest.raises(ValueError, match="has no curve"):
        area(first)


@pytest.mark.parametrize("cv", [5, TimeSeriesSplit(6)])
def test_rows_are_compared_within_the_parts_that_hold_both_classes(cv):
    X, y = sample(70, 4, 0.5)
    y[0] = cv != 5
    evaluation = evaluate(RidgeClassifier(1e5), X, y, cv=cv, scoring="roc_auc")
    table, wins, n_pairs = evaluation.predictions, 0, 0
    for split in np.unique(table["split"]):
        truth, scores = (table[name][table["split"] == split] for name in ("y_true", "decision_1"))
        wins += (scores[truth == 1, None] > scores[truth == 0]).sum()
        n_pairs += truth.sum() * (1 - truth).sum()
    assert "within the parts that hold every class" in str(evaluation)
    assert evaluation.score() == approx(wins / n_pairs)
    assert area(evaluation) == approx(wins / n_pairs, abs=0.05)


def test_parts_that_hold_the_rare_class_do_not_flatter_average_precision():
    assert evaluate(DummyClassifier(), *sample(100, 3), cv=10, scoring="average_precision").score() == approx(0.03)


def test_tuning_does_not_punish_a_shrunk_model():
    model = NestedCrossValidator(
        RidgeClassifier(), {"alpha": [1, 1e5]}, cv=LeaveOneOut(), scoring=["roc_auc", "accuracy"]
    )
    model.fit(*sample(14, 6, 2))
    assert model.evaluation_.inner_results["mean_score"].min() > 0.8
    assert model.cv_results_["mean_test_roc_auc"].min() > 0.8


def test_pooling_on_request_gives_no_verdict():
    models, options = (
        [DummyClassifier(), GaussianNB()],
        {"cv": LeaveOneOut(), "scoring": "roc_auc", "aggregate": "pooled"},
    )
    with pytest.warns(ReliabilityWarning, match="different models"):
        comparison = compare_estimators(models, *sample(shift=0), **options)
    assert comparison.evaluations["DummyClassifier"].score() == 0
    for one in (comparison, comparison.retest("guarded_t")):
        assert "No verdict" in str(one)
        assert "is better than" not in str(one)
