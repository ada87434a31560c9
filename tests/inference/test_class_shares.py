"""Stratifying hides the chance in a sample's class shares, and a rare class can go untested."""

import numpy as np
import pytest
import scipy.stats
from sklearn import metrics as sk
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from support import FITS, Counting, codes, evaluate

from sklearn_evalplus import (
    FoldEnsembleClassifier,
    HoldoutSplit,
    bootstrap_score,
    compare_estimators,
    compare_evaluations,
    evaluate_predictions,
    make_uar_scorer,
    metrics,
)

OPPOSITES = {str(label): DummyClassifier(strategy="constant", constant=label) for label in (0, 1)}


def sample(n, n_positive, distance=1.0):
    y = (np.arange(n) < n_positive).astype(int)
    return np.random.default_rng(0).normal(size=(n, 2)) + distance * y[:, None], y


@pytest.mark.parametrize(("cv", "n_tested"), [(None, 1000), (HoldoutSplit(stratify=False), 200)])
def test_a_brier_interval_is_no_narrower_than_independent_rows_allow(cv, n_tested):
    evaluation = evaluate(LogisticRegression(), *sample(1000, 100, 0.3), cv=cv, scoring="neg_brier_score")
    losses = (evaluation.predictions["proba_1"] - evaluation.predictions["y_true"]) ** 2
    interval = evaluation.interval()
    assert 0.95 < (interval.high - interval.low) / (2 * 1.96 * losses.std() / np.sqrt(n_tested)) < 1.25


def test_the_bootstrap_test_sees_that_opposite_guesses_differ_by_chance():
    comparison = compare_estimators(OPPOSITES, *sample(500, 260), cv=HoldoutSplit(), test="bootstrap")
    pair = comparison.pairs[0]
    assert pair.difference / pair.statistic == pytest.approx(2 * np.sqrt(0.52 * 0.48 / 100), rel=0.05)


def test_the_class_shares_take_up_the_spare_half_of_the_guarded_variance():
    comparison = compare_estimators(OPPOSITES, *sample(102, 53), cv=5)
    pair, (a, b) = (
        comparison.retest("guarded_t").pairs[0],
        (one.scores["score"] for one in comparison.evaluations.values()),
    )
    spare = 0.45 * np.var(a - b, ddof=1) / 2
    assert (pair.difference / pair.statistic) ** 2 - spare == pytest.approx(4 * 53 * 49 / 102**3, rel=0.1)


def test_the_default_test_does_not_rest_on_the_samples_class_shares():
    traders = {"a": GaussianNB(priors=[0.1, 0.9]), "b": GaussianNB(priors=[0.9, 0.1])}
    default = compare_estimators(traders, *sample(500, 266, 0.5))
    by_name, turned = default.retest("guarded_t"), default.pair("b", "a")
    assert min(one.pairs[0].pvalue for one in (default, by_name)) > 0.05 > default.retest("corrected_t").pairs[0].pvalue
    assert (turned.low, turned.high) == pytest.approx((-default.pairs[0].high, -default.pairs[0].low))
    assert compare_estimators(traders, *sample(500, 400, 0.5)).pairs[0].pvalue < 0.001


@pytest.mark.parametrize(
    "scoring",
    [
        sk.make_scorer(sk.recall_score, labels=[2], average="macro"),
        make_uar_scorer(labels=np.array([2])),
        sk.make_scorer(metrics.cost_weighted_accuracy_score, class_weight={0: 1, 1: 1, 2: 999}),
    ],
)
def test_a_score_that_rests_on_one_class_is_only_as_sure_as_its_rows(scoring):
    y = np.repeat([0, 1, 2], [100, 100, 10])
    evaluation = evaluate(GaussianNB(), sample(210, 0)[0] + 20 * y[:, None], y, scoring=scoring)
    ten_rows = 10 * (scipy.stats.norm.ppf(0.975) / scipy.stats.t.ppf(0.975, 4)) ** 2
    assert evaluation.interval().low == pytest.approx(0.025 ** (1 / ten_rows))


@pytest.mark.parametrize("cv", [HoldoutSplit(), TimeSeriesSplit()])
def test_a_class_wise_score_of_one_class_is_refused_before_any_fit(cv):
    FITS.clear()
    with pytest.raises(ValueError, match="none of class 1"):
        evaluate(Counting(), *sample(100, 2), cv=cv, scoring="uar")
    assert not FITS
    with pytest.raises(ValueError, match="none of class 1"):
        evaluate(DummyClassifier(), *sample(100, 2), cv=cv).rescore("uar")


def test_an_untested_class_is_noted():
    X, y = sample(100, 50)
    y[0] = 2
    assert "class_not_tested" in codes(evaluate(DummyClassifier(), X, y, cv=HoldoutSplit(), scoring="uar"))
    assert "class_not_tested" not in codes(evaluate(DummyClassifier(), X, y, scoring="uar"))


def test_resampling_does_not_reward_a_part_that_lacks_a_class():
    X, y = sample(200, 3)
    balanced = sk.make_scorer(metrics.cost_weighted_accuracy_score, class_weight="balanced")
    result = bootstrap_score(DummyClassifier(), X, y, method="oob", n_resamples=30, scoring=balanced)
    assert result.estimate == pytest.approx(0.5)
    ensemble = FoldEnsembleClassifier(DummyClassifier(), combine="best", scoring="uar").fit(X, y)
    assert (ensemble.scores_[ensemble.best_index_], np.isnan(ensemble.scores_).sum()) == (0.5, 2)


@pytest.mark.filterwarnings("ignore:Precision is ill-defined")
def test_a_precision_that_is_undefined_on_some_parts_is_pooled():
    X, y = sample(300, 30, 0.8)
    evaluation = evaluate(LogisticRegression(), X, y, scoring="precision")
    assert evaluation.score() == pytest.approx(evaluation.confusion_matrix().precision[1])
    assert "is pooled over the splits, because it is 0/0" in str(evaluation)
    chosen = evaluate(
        LogisticRegression(), X, y, scoring=sk.make_scorer(sk.precision_score, zero_division=0), aggregate="mean"
    )
    assert chosen.score() == pytest.approx(evaluation.scores["precision"].mean())


@pytest.mark.filterwarnings("ignore:Precision is ill-defined")
def test_optimism_compares_averaged_precisions():
    evaluation = evaluate(LogisticRegression(), *sample(300, 30, 0.8), {"C": [1]}, scoring="precision")
    inner = evaluation.candidates["mean_score"][0]
    assert evaluation.optimism == pytest.approx(inner - evaluation.scores["precision"].mean())


def test_a_fold_need_not_hold_a_class_that_the_metric_leaves_out():
    X, y = sample(100, 50)
    y[:2] = 2
    scoring = sk.make_scorer(sk.recall_score, labels=[0, 1], average="macro")
    assert np.isfinite(FoldEnsembleClassifier(DummyClassifier(), scoring=scoring).fit(X, y).scores_).all()


@pytest.mark.parametrize("labels", [[1], np.array([1])])
def test_the_recall_of_one_class_is_not_compared_with_a_constant_guess(labels):
    scoring = sk.make_scorer(sk.recall_score, labels=labels, average="macro")
    assert "no_better_than_constant" not in codes(evaluate(GaussianNB(), *sample(100, 50, 20), scoring=scoring))


def test_a_bootstrap_over_few_groups_is_unbiased():
    errors, design = np.array([0.0, 1, 3, 4]), {"groups": np.arange(20) // 5, "scoring": "neg_mean_absolute_error"}
    a, b = (evaluate_predictions(np.zeros(20), one, **design) for one in (np.repeat(errors, 5), np.zeros(20)))
    pair = compare_evaluations({"a": a, "b": b}, test="bootstrap").pairs[0]
    assert abs(pair.statistic) == pytest.approx(errors.mean() / scipy.stats.sem(errors), rel=0.04)
