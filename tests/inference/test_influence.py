"""The default variance on folds, and the intervals and corrections that rest on it."""

import numpy as np
import pytest
import scipy.stats
from pytest import approx  # noqa: PT013
from sklearn import metrics as sk
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import LeaveOneGroupOut, ShuffleSplit
from sklearn.naive_bayes import GaussianNB
from support import Counting, evaluate

from sklearn_evalplus import (
    HoldoutSplit,
    compare_estimators,
    compare_evaluations,
    evaluate_predictions,
    load_result,
    stats,
)
from sklearn_evalplus._data.targets import Target
from sklearn_evalplus._scoring.resolve import make_metric, name_scorers

N = 30
OF_LABELS = "accuracy neg_error_rate uar balanced_accuracy matthews_corrcoef cohen_kappa scott_pi gwet_ac1 f1_macro"
OF_LABELS += " precision_weighted recall_micro jaccard_macro neg_log_loss neg_brier_score roc_auc_ovr"
CASES = [(name, 3) for name in OF_LABELS.split()]
CASES += [(name, 2) for name in ("f1", "precision", "recall", "specificity", "roc_auc", "average_precision")]
CASES += [(f"neg_{name}_error", 0) for name in ("mean_squared", "mean_absolute", "root_mean_squared")] + [("r2", 0)]


def sample(n=200, share=0.4, seed=0):
    rng = np.random.default_rng(seed)
    y = (np.arange(n) < share * n).astype(int)
    return rng.normal(size=(n, 3)) + 0.7 * y[:, None], y


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("name", "n_classes"), CASES)
def test_each_formula_equals_a_brute_force_jackknife(name, n_classes, weighted):
    rng, rows = np.random.default_rng(1), np.arange(N)
    target = Target(rows % n_classes if n_classes else rng.normal(size=N), bool(n_classes))
    weights = rng.uniform(0.2, 3, N) if weighted else np.ones(N)
    responses = {"predict": rng.integers(n_classes, size=N) if n_classes else rng.normal(size=N)}
    if n_classes:
        responses["predict_proba"] = rng.dirichlet(np.ones(n_classes), 9)[rng.integers(9, size=N)]  # with ties
    scorer = name_scorers(name, target.classes.tolist())[name]
    metric = make_metric(name, scorer, target, {}, [])
    kept = [np.delete(rows, row) for row in rows]
    expected = [metric.replay(target, k, {m: r[k] for m, r in responses.items()}, weights[k]) for k in kept]
    assert metric.sign * metric.formula.left_out(*metric.read(target, rows, responses), weights) == approx(expected)


def test_three_folds_give_a_usable_interval():
    evaluation = evaluate(GaussianNB(), *sample(600), cv=3, scoring="roc_auc")
    assert evaluation.score() - evaluation.interval().low < 0.07
    assert evaluation.score() - evaluation.interval(method="guarded_t").low > 0.07


def test_the_variance_of_an_auc_does_not_depend_on_the_scale_of_each_model():
    X, y = sample(203)
    pairs = [
        compare_estimators([RidgeClassifier(alpha), Counting()], X, y, scoring="roc_auc").pairs[0]
        for alpha in (1e2, 1e9)
    ]
    widths = [evaluate(RidgeClassifier(alpha), X, y, cv=None, scoring="roc_auc").interval() for alpha in (1, 1e9)]
    assert widths[0].high - widths[0].low == approx(widths[1].high - widths[1].low, rel=0.25)
    assert min(pair.pvalue for pair in pairs if not np.isnan(pair.pvalue)) > 0.05


def test_a_small_group_counts_as_much_as_in_the_mean_over_folds():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(30), [2, 40] * 15)
    y = rng.normal(size=len(groups)) * np.where(groups % 2, 0.01, 10)
    evaluation = evaluate(
        Ridge(),
        y[:, None] * 0,
        y,
        cv=LeaveOneGroupOut(),
        groups=groups,
        scoring="neg_mean_absolute_error",
        aggregate="mean",
    )
    interval = evaluation.interval()
    assert interval.high - interval.low > 3.92 * scipy.stats.sem(evaluation.scores["neg_mean_absolute_error"])


def test_a_loss_gets_a_gamma_interval():
    X, _ = sample()
    evaluation = evaluate(Ridge(), X[:, 1:], X[:, 0], cv=None, scoring=["neg_mean_squared_error", "r2"])
    loss = evaluation.interval()
    assert (loss.method, evaluation.interval("r2").method) == ("influence_gamma", "influence_t")
    assert loss.estimate - loss.low > loss.high - loss.estimate > 0


@pytest.mark.parametrize(
    ("options", "lacking"),
    [
        ({"cv": ShuffleSplit(4, random_state=0)}, "folds"),
        ({"scoring": lambda model, X, y: model.shift + X.mean()}, "predictions"),
    ],
)
def test_it_is_refused_where_it_cannot_apply(data, options, lacking):
    with pytest.raises(ValueError, match=lacking):
        compare_estimators([Counting(), Counting(1)], *data, test="influence_t", **options)
    with pytest.raises(ValueError, match=lacking):
        evaluate(Counting(), *data, **options).interval(method="influence_t")


def test_a_large_holdout_is_not_resampled():
    X, y = sample(30_000)
    comparison = compare_estimators([GaussianNB(), Counting(0.2)], X, y, cv=HoldoutSplit(0.1, 0.5), scoring="uar")
    assert comparison.pairs[0].method == "influence_t"
    assert comparison.pairs[0].statistic == approx(comparison.retest("bootstrap").pairs[0].statistic, rel=0.05)
    assert "these fitted models" in str(comparison)


@pytest.fixture(scope="module")
def four():
    return compare_estimators({str(shift): Counting(shift) for shift in (0, 0.5, 0.9, 1.3)}, *sample(300)).evaluations


def test_all_pairs_get_tukeys_range(four):
    comparison = compare_evaluations(four)
    assert "Tukey" in str(comparison)
    for pair in comparison.pairs:
        expected = scipy.stats.studentized_range.sf(abs(pair.statistic) * 2**0.5, 4, pair.df)
        assert pair.adjusted_pvalue == approx(expected, abs=1e-8)
        alone = compare_evaluations({name: four[name] for name in (pair.a, pair.b)}, confidence_level=0.5).pairs[0]
        assert (alone.pvalue, alone.adjusted_low) == (pair.pvalue, alone.low)
    assert "Holm" in str(compare_evaluations(four, baseline="0"))
    assert "Holm" in str(comparison.retest("corrected_t"))


@pytest.mark.parametrize("correction", ["auto", "holm", "bonferroni", "fdr_bh", None])
@pytest.mark.parametrize("level", [0.5, 0.8, 0.95, 0.995])
def test_an_interval_excludes_zero_exactly_when_its_p_is_significant(four, correction, level):
    comparison = compare_evaluations(four, correction=correction, confidence_level=level)
    for pair in comparison.pairs:
        assert (pair.adjusted_low > 0 or pair.adjusted_high < 0) == (pair.adjusted_pvalue < 1 - level)
        assert pair.adjusted_low <= pair.low + 1e-12
        assert comparison.pair(pair.b, pair.a).adjusted_high == -pair.adjusted_low


def test_a_sentence_says_why_mcnemars_interval_disagrees():
    X, y = sample(300)
    evaluations = compare_estimators([Counting(), Counting(0.9)], X, y, cv=HoldoutSplit(0.1, 0.5)).evaluations
    pvalue = compare_evaluations(evaluations).pairs[0].pvalue
    assert "go by p" in str(compare_evaluations(evaluations, confidence_level=1 - 0.95 * pvalue))
    assert "go by p" not in str(compare_evaluations(evaluations, confidence_level=1 - pvalue / 100))


@pytest.mark.parametrize(("cv", "n_tested"), [(None, 500), (HoldoutSplit(), 100)])
def test_an_own_scorer_sees_the_class_shares_also_after_saving(cv, n_tested, tmp_path):
    share = sk.make_scorer(lambda truth, predicted: np.mean(truth) + 0.01 * np.mean(truth == predicted))
    evaluation = evaluate(GaussianNB(), *sample(500, 0.5), cv=cv, scoring=share)
    interval = evaluation.interval()
    assert interval.high - interval.low == approx(3.92 * 0.5 / n_tested**0.5 * (1 if cv else 1.25**0.5), rel=0.05)
    evaluation.save(tmp_path / "saved")
    assert load_result(tmp_path / "saved").interval() == interval


def test_diebold_mariano_keeps_its_level_on_short_series():
    losses = np.random.default_rng(0).normal(size=(1000, 2, 12)) ** 2
    assert np.mean([stats.diebold_mariano_test(a, b).pvalue < 0.05 for a, b in losses]) < 0.06
    d, times = losses[0, 0] - losses[0, 1], np.arange(12) + 0.5
    cosines = [np.sqrt(2 / 12) * d @ np.cos(np.pi * j * times / 12) for j in (1, 2)]
    result = stats.diebold_mariano_test(*losses[0])
    assert (result.df, result.statistic) == (2, approx(d.mean() / np.sqrt(np.mean(np.square(cosines)) / 12)))


def test_the_gamma_interval_allows_for_one_more_row_like_the_worst():
    errors = np.random.default_rng(0).exponential(size=200)
    result = evaluate_predictions(np.full(200, 0.5), 0.5 + errors, scoring="neg_mean_absolute_error")
    variance = (scipy.stats.sem(errors) * 200 / 199) ** 2 * (
        scipy.stats.t.ppf(0.975, 199) / scipy.stats.norm.ppf(0.975)
    ) ** 2
    worst = (errors.max() - errors.mean()) / 199
    mean, variance = errors.mean() + worst, variance + worst**2
    expected = scipy.stats.gamma.ppf(0.975, mean**2 / variance, scale=variance / mean)
    assert -result.interval(method="influence_t").low == approx(expected)
