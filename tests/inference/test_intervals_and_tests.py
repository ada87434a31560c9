import numpy as np
import pytest
import scipy.stats
from pytest import approx  # noqa: PT013
from sklearn import metrics as sk
from sklearn import model_selection as ms
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC
from support import FITS, Counting, codes, evaluate

from sklearn_evalplus import (
    HoldoutSplit,
    NestedCrossValidator,
    NestedKFold,
    compare_across_datasets,
    compare_estimators,
    compare_evaluations,
    stats,
)
from sklearn_evalplus.exceptions import ReliabilityWarning

A = [17, 16, 18, 15, 17, 16, 18, 17, 14, 18, 17, 17, 15, 19, 16]
B = [15, 16, 16, 14, 17, 15, 15, 17, 14, 16, 14, 17, 15, 17, 16]
MSE = "neg_mean_squared_error"
HOLDOUT = HoldoutSplit(0.1, 0.5)
PAIR = {"a": LogisticRegression(), "b": Counting(0.6)}


class Scripted(ClassifierMixin, BaseEstimator):
    """Gets the next of ``counts`` rows right in each split; X is the label."""

    def __init__(self, counts):
        self.counts = counts

    def fit(self, X, y):
        self.classes_, self.n_right_ = np.arange(2), self.counts[len(FITS) % len(self.counts)]
        FITS.append(len(y))
        return self

    def predict(self, X):
        return np.where(np.arange(len(X)) < self.n_right_, X[:, 0], 1 - X[:, 0])


def scripted(counts, n_repeats=3, **options):
    FITS.clear()
    y = np.arange(100) % 2
    return evaluate(Scripted(counts), y[:, None], y, cv=NestedKFold(5, n_repeats=n_repeats), **options)


def bounds(interval):
    return [interval.low, interval.high]


@pytest.fixture
def large():
    y = (np.arange(400) % 4 == 0).astype(int)
    return np.random.default_rng(0).normal(size=(400, 3)) + 0.8 * y[:, None], y


def test_interval_and_test_vectors():
    a, b = scripted(A), scripted(B)
    guarded = {"method": "guarded_t"}
    assert bounds(a.interval(**guarded)) == approx([0.711054, 0.918911], abs=1e-6)
    assert bounds(a.interval(method="corrected_t")) == approx([0.734076, 0.906954], abs=1e-6)
    assert bounds(scripted([20], 5).interval(**guarded)) == approx([0.959920, 1], abs=1e-6)
    assert bounds(a.rescore("neg_error_rate").interval(**guarded)) == approx([0.711054 - 1, 0.918911 - 1], abs=1e-6)
    assert a.interval(confidence_level=0.8).low > a.interval().low
    comparison = compare_evaluations({"a": a, "b": b}, test="guarded_t")
    pair, turned = comparison.pair("a", "b"), comparison.pair("b", "a")
    expected = [0.053333, 1.367329, 0.193075, -0.030325, 0.136992]
    assert [pair.difference, pair.statistic, pair.pvalue, *bounds(pair)] == approx(expected, abs=1e-6)
    assert [-turned.difference, -turned.statistic, turned.pvalue, -turned.high, -turned.low] == approx(
        expected, abs=1e-6
    )
    corrected = comparison.retest(test="corrected_t")
    assert corrected.pairs[0].pvalue == approx(0.125394, abs=1e-6)
    assert corrected.bayesian("a", "b", rope=0.01).p_better == approx(0.896699, abs=1e-6)
    assert comparison.bayesian("b", "a", rope=0).p_better == approx(0.193075 / 2, abs=1e-6)


def test_accuracy_near_one_stays_inside_its_range():
    FITS.clear()
    y = np.arange(60) % 2
    interval = evaluate(Scripted([20, 20, 17]), y[:, None], y, cv=3).interval()
    assert 0 < interval.low < interval.estimate < interval.high <= 1


def test_class_sizes_groups_and_weights_limit_the_information():
    y = (np.arange(100) < 20).astype(int)

    def implied_rows(scoring, **options):
        FITS.clear()
        interval = evaluate(Scripted([99]), y[:, None], y, scoring=scoring, **options).interval(method="guarded_t")
        return np.log(0.025) / np.log(interval.low) * (scipy.stats.t.ppf(0.975, 4) / scipy.stats.norm.ppf(0.975)) ** 2

    assert [implied_rows(m) for m in ("accuracy", "uar", "recall", "specificity", "precision")] == approx(
        [100, 40, 20, 80, 20]
    )
    assert implied_rows("accuracy", groups=np.arange(100) // 4) == approx(25)
    weights = 1 + 3 * y
    interval = evaluate(SVC(), y[:, None], y, sample_weight=weights).interval(method="guarded_t")
    shrinking = (scipy.stats.norm.ppf(0.975) / scipy.stats.t.ppf(0.975, 4)) ** 2
    assert interval.low == approx(0.025 ** (1 / 64 / shrinking))  # Kish's size


def test_few_groups_cap_the_degrees_of_freedom(data):
    assert compare_estimators(PAIR, *data, groups=np.arange(60) // 6).pairs[0].df == 9


def test_intervals_of_unbounded_metrics(data):
    X, y = data[0][:, 1:], data[0][:, 0]
    scoring = {MSE: MSE, "r2": "r2", "own": sk.make_scorer(lambda a, b: np.mean(abs(a - b) < 1))}
    evaluation = evaluate(Ridge(), X, y, scoring=scoring, aggregate="mean")
    margins = {
        name: scipy.stats.t.ppf(0.975, 4) * np.sqrt(0.45 * s.var(ddof=1)) for name, s in evaluation.scores.items()
    }
    loss = -evaluation.score(MSE)
    assert bounds(evaluation.interval(MSE, method="guarded_t")) == approx(
        -loss * np.exp(np.array([1, -1]) * margins[MSE] / loss)
    )
    for name in ("r2", "own"):
        assert bounds(evaluation.interval(name, method="guarded_t")) == approx(
            evaluation.score(name) + np.array([-1, 1]) * margins[name]
        )
    assert evaluation.interval("own", score_range=(0, 1)).method == "influence_beta"
    with pytest.warns(ReliabilityWarning, match="too narrow"):
        naive = evaluation.interval("r2", method="naive_t")
    assert bounds(naive) == approx(scipy.stats.ttest_1samp(evaluation.scores["r2"], 0).confidence_interval())


def test_constant_scores_never_give_a_zero_width():
    evaluation = scripted([20], scoring="matthews_corrcoef")
    with pytest.warns(ReliabilityWarning, match="do not vary"):
        assert np.isnan(bounds(evaluation.interval(method="guarded_t"))).all()
    assert evaluation.interval().low < 0.95
    assert "undefined_interval" in codes(evaluation.rescore(sk.make_scorer(lambda a, b: 1.0)))


def test_degenerate_pairs():
    same = compare_evaluations([scripted(A), scripted(A)])
    assert (same.pairs[0].pvalue, same.pairs[0].statistic, np.isnan(same.pairs[0].low)) == (1, 0, True)
    assert "identical_scores" in codes(same)
    with pytest.warns(ReliabilityWarning, match="McNemar"):
        shifted = compare_evaluations([scripted(A), scripted([count - 1 for count in A])], test="corrected_t")
    assert np.isnan(shifted.pairs[0].adjusted_pvalue)
    assert "undefined_test" in codes(shifted)
    assert "No difference detected" not in str(shifted)


def test_pooled_scores_are_tested_through_jackknife_values(data):
    comparison = compare_estimators(PAIR, *data, cv=5, scoring="f1", aggregate="pooled", test="guarded_t")
    values = []
    for evaluation in comparison.evaluations.values():
        table = evaluation.predictions
        rest = [sk.f1_score(*(table[c][table["split"] != j] for c in ("y_true", "y_pred"))) for j in range(5)]
        values.append(5 * evaluation.score() - 4 * np.array(rest))
    error = stats.guarded_t_test(*values, n_train=48, n_test=12).standard_error
    difference = comparison.evaluations["a"].score() - comparison.evaluations["b"].score()
    assert comparison.pairs[0].statistic == approx(difference / error)
    mixed = compare_evaluations(
        {"a": comparison.evaluations["a"], "b": evaluate(PAIR["b"], *data, scoring="f1")}, test="guarded_t"
    )
    assert mixed.pairs == comparison.pairs


def test_holdout_intervals(large):
    evaluation = evaluate(LogisticRegression(), *large, cv=HOLDOUT, scoring=["accuracy", "recall", "roc_auc", "uar"])
    table = evaluation.predictions
    right = table["y_true"] == table["y_pred"]
    assert evaluation.interval() == stats.proportion_interval(right.sum(), 200)
    assert evaluation.interval(method="wald") == stats.proportion_interval(right.sum(), 200, method="wald")
    assert (
        evaluation.interval("recall")
        == evaluation.recall_intervals()[1]
        == stats.proportion_interval(right[table["y_true"] == 1].sum(), 50)
    )
    error = stats.delong_test(table["y_true"], table["decision_1"], np.zeros(200)).standard_error
    delong = evaluation.interval("roc_auc", method="delong")
    assert bounds(delong) == approx(delong.estimate + np.array([-1, 1]) * 1.959964 * error)
    assert bounds(evaluation.interval("roc_auc", method="bootstrap")) == approx(bounds(delong), abs=0.012)
    by_class = [right[table["y_true"] == label] for label in (0, 1)]
    expected = scipy.stats.bootstrap(
        by_class, lambda a, b, axis: (a.mean(axis) + b.mean(axis)) / 2, method="percentile", random_state=0
    )
    assert bounds(evaluation.interval("uar", method="bootstrap")) == approx(expected.confidence_interval, abs=0.01)
    assert [evaluation.interval(m).method for m in ("roc_auc", "uar")] == ["delong_beta", "influence_beta"]
    for metric, method in (("uar", "wilson"), ("uar", "delong"), ("uar", "guarded_t")):
        with pytest.raises(ValueError, match="Use 'auto'"):
            evaluation.interval(metric, method=method)


@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc", sk.make_scorer(lambda a, b: np.mean(a == b))])
def test_the_bootstrap_resamples_whole_groups(large, scoring):
    X, y = (np.repeat(part, 4, axis=0) for part in large)
    cv = [(np.arange(800), np.arange(800, 1600))]
    widths = [
        np.ptp(bounds(evaluate(GaussianNB(), X, y, cv=cv, scoring=scoring, groups=groups).interval(method="bootstrap")))
        for groups in (np.arange(1600) // 4, np.arange(1600))
    ]
    assert 1.7 < widths[0] / widths[1] < 3


def test_undefined_resamples_are_counted(large):
    groups = np.arange(400) // 20
    evaluation = evaluate(GaussianNB(), large[0], groups % 5 == 0, cv=HOLDOUT, scoring="roc_auc", groups=groups)
    with pytest.warns(ReliabilityWarning, match=r"undefined in \d+ of 2000"):
        evaluation.interval(method="bootstrap_t")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"cv": 3}, "influence_t"),
        ({"cv": None}, "influence_t"),
        ({"cv": ms.ShuffleSplit(6, random_state=0)}, "guarded_t"),
        ({"cv": ms.LeaveOneGroupOut(), "groups": np.arange(400) // 80}, "influence_t"),
        ({"cv": ms.TimeSeriesSplit(3)}, "diebold_mariano"),
        ({"cv": ms.TimeSeriesSplit(3), "scoring": "uar"}, "diebold_mariano"),
        ({"cv": HOLDOUT}, "mcnemar"),
        ({"cv": HOLDOUT, "scoring": "roc_auc"}, "delong"),
        ({"cv": HOLDOUT, "scoring": "uar"}, "influence_t"),
        ({"cv": HOLDOUT, "scoring": lambda model, X, y: np.mean(model.predict(X) == y)}, "influence_t"),
        ({"cv": HOLDOUT, "groups": np.arange(400) // 4}, "influence_t"),
        ({"cv": HOLDOUT, "scoring": "roc_auc", "sample_weight": np.arange(400)}, "influence_t"),
    ],
)
def test_the_default_test_suits_the_design(large, options, expected):
    comparison = compare_estimators(PAIR, *large, **options)
    swapped = compare_evaluations(dict(reversed(comparison.evaluations.items()))).pairs[0]
    pair = comparison.pairs[0]
    assert pair.method == expected
    assert pair.low < pair.difference < pair.high
    assert (swapped.difference, swapped.pvalue) == approx((-pair.difference, pair.pvalue))
    assert "liberal_test" not in codes(comparison)
    subject = "forecasts" if expected == "diebold_mariano" else "procedures"
    assert ("fitted models" if options["cv"] is HOLDOUT else subject) in str(comparison)


def test_tests_on_predictions_equal_the_functions(large):
    comparison = compare_estimators(PAIR, *large, cv=HOLDOUT)
    a, b = (evaluation.predictions for evaluation in comparison.evaluations.values())
    assert comparison.pairs[0].pvalue == stats.mcnemar_test(a["y_true"], a["y_pred"], b["y_pred"]).pvalue
    delong = stats.delong_test(a["y_true"], a["decision_1"], b["decision_1"])
    assert comparison.retest(metric="roc_auc").pairs[0].pvalue == delong.pvalue
    assert comparison.retest("bootstrap", "roc_auc").pairs[0].statistic == approx(delong.statistic, rel=0.15)


@pytest.mark.parametrize(
    ("scoring", "loss"),
    [(MSE, lambda y, p: (y - p) ** 2), ("neg_mean_absolute_percentage_error", lambda y, p: abs(1 - p / y))],
)
def test_diebold_mariano_on_forecasts(large, scoring, loss):
    comparison = compare_estimators(
        [Ridge(), Ridge(999)], large[0], large[1] + 1.0, cv=ms.TimeSeriesSplit(3), scoring=scoring
    )
    losses = [loss(e.predictions["y_true"], e.predictions["y_pred"]) for e in comparison.evaluations.values()]
    # Ours takes fewer cosines where the errors seem to persist.
    published = -stats.diebold_mariano_test(*losses).statistic
    assert comparison.pair("Ridge-1", "Ridge-2").statistic == approx(published, rel=0.2)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("test", "function"),
    [
        ("paired_t", stats.paired_t_test),
        ("wilcoxon", stats.wilcoxon_test),
        ("sign", stats.sign_test),
        ("randomization", stats.randomization_test),
        ("5x2cv_t", stats.five_by_two_t_test),
        ("5x2cv_f", stats.five_by_two_f_test),
    ],
)
def test_named_tests_on_scores(data, test, function):
    comparison = compare_estimators(PAIR, *data, cv=NestedKFold(2, n_repeats=5), test=test)
    assert comparison.pairs[0].pvalue == function(*(e.scores["score"] for e in comparison.evaluations.values())).pvalue
    assert ("liberal_test" in codes(comparison)) == (not test.startswith("5x2"))
    assert f"{comparison.pairs[0].pvalue:.3f}" in str(comparison)


def test_mcnemar_on_folds_or_groups_runs_with_a_note(data):
    for options in ({"cv": 3}, {"cv": HOLDOUT, "groups": np.arange(60) // 2}):
        assert "liberal_test" in codes(compare_estimators(PAIR, *data, test="mcnemar", **options))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": "mcnemar"}, "one prediction for each row"),
        ({"test": "mcnemar", "cv": HOLDOUT, "scoring": "uar"}, "accuracy"),
        ({"test": "delong", "cv": HOLDOUT}, "ROC AUC"),
        ({"test": "guarded_t", "cv": HOLDOUT}, "several splits"),
        ({"test": "5x2cv_f"}, "five repeats of two"),
        ({"test": "diebold_mariano", "cv": 3}, "time order"),
        ({"cv": HOLDOUT, "scoring": lambda model, X, y: model.shift}, "needs a fitted model"),
        ({"test": "wilcoxen"}, "Did you mean 'wilcoxon'"),
        ({"baseline": "c"}, "Unknown baseline"),
        ({"correction": "bh"}, "correction"),
        ({"confidence_level": 95}, "confidence_level"),
        ({"estimators": [Counting()]}, "at least two"),
        ({"estimators": [Counting(), Ridge()]}, "Classifiers and regressors"),
        ({"estimators": [PoissonRegressor(), Ridge()]}, "different things"),
    ],
)
def test_refused_before_any_fit(data, options, message):
    FITS.clear()
    with pytest.raises(ValueError, match=message):
        compare_estimators(**{"estimators": [Counting(), Counting(1)], **options}, X=data[0], y=data[1])
    assert not FITS


def test_baseline_correction_and_level(large):
    evaluations = compare_estimators({f"s{s}": Counting(s) for s in (0, 1, -1)}, *large, cv=5).evaluations
    raw = np.array([pair.pvalue for pair in compare_evaluations(evaluations).pairs])
    for correction, expected in (
        (None, raw),
        ("bonferroni", np.minimum(3 * raw, 1)),
        ("fdr_bh", scipy.stats.false_discovery_control(raw)),
    ):
        assert [p.adjusted_pvalue for p in compare_evaluations(evaluations, correction=correction).pairs] == approx(
            expected
        )
    against = compare_evaluations(evaluations, baseline="s0", confidence_level=0.5)
    assert [(pair.a, pair.b) for pair in against.pairs] == [("s1", "s0"), ("s-1", "s0")]
    assert min(pair.adjusted_pvalue for pair in against.pairs) == approx(2 * raw[:2].min())
    assert against.pair("s0", "s1").low > compare_evaluations(evaluations).pair("s0", "s1").low
    with pytest.raises(ValueError, match="not tested"):
        against.pair("s1", "s-1")


def test_every_way_of_giving_an_estimator(data):
    grid = {"C": [0.01, 1]}
    given = [(SVC(), grid), ms.GridSearchCV(SVC(), grid, cv=3), NestedCrossValidator(SVC(), grid)]
    comparison = compare_estimators(given, *data, cv=4, inner_cv=3, refit=True, scoring="roc_auc")
    alone = NestedCrossValidator(SVC(), grid, cv=4, inner_cv=3, scoring="roc_auc").fit(*data)
    assert list(comparison.evaluations) == ["SVC-1", "SVC-2", "SVC-3"]
    assert {evaluation.score() for evaluation in comparison.evaluations.values()} == {alone.evaluation_.score()}
    assert {model.C for model in comparison.estimators.values()} == {alone.best_params_["C"]}


def test_params_reach_the_fits(data):
    weights = 1 + 99 * data[1]
    pipelines = [Pipeline([("model", estimator)]) for estimator in (LogisticRegression(), SVC())]
    comparison = compare_estimators(pipelines, *data, cv=3, scoring="recall", params={"model__sample_weight": weights})
    assert comparison.evaluations["LogisticRegression"].score() == 1


@pytest.mark.parametrize(
    ("change", "aspect"),
    [
        ({"random_state": 1}, "splits"),
        ({"sample_weight": np.arange(60)}, "weights"),
        ({"scoring": sk.make_scorer(sk.f1_score)}, "definitions"),
    ],
)
def test_unmatched_evaluations_are_refused(data, change, aspect):
    with pytest.raises(ValueError, match=aspect):
        compare_evaluations([evaluate(SVC(), *data), evaluate(SVC(), *data, **change)])
    with pytest.raises(ValueError, match="targets"):
        compare_evaluations([evaluate(SVC(), *data), evaluate(SVC(), data[0], 1 - data[1])])


def test_across_datasets(data):
    datasets = {f"d{i}": (data[0] + np.random.default_rng(i).normal(size=(60, 3)), data[1]) for i in range(7)}
    datasets["grouped"] = (*data, np.arange(60) // 3)
    result = compare_across_datasets({"fair": Counting(), "skewed": Counting(9)}, datasets, cv=3, scoring="uar")
    assert (
        result.scores[-1, 0] == evaluate(Counting(), *data, groups=datasets["grouped"][2], cv=3, scoring="uar").score()
    )
    assert result.friedman == stats.friedman_test(result.scores)
    assert result.pair("skewed", "fair").pvalue == stats.wilcoxon_test(*result.scores.T).pvalue
    assert "fair is better than skewed" in str(result)
    from_table = compare_across_datasets(1 - result.to_frame(), greater_is_better=False)
    assert (from_table.mean_ranks, from_table.dataset_names) == (result.mean_ranks, result.dataset_names)
    assert "few_datasets" in codes(compare_across_datasets(result.scores[:4])) - codes(result)
    by_name = compare_across_datasets({"a": {"x": 1, "y": 5}, "b": {"y": 4, "x": 0}})
    assert by_name.mean_ranks == {"a": 1, "b": 2}
    FITS.clear()
    with pytest.raises(ValueError, match="Data set 'bad'"):
        compare_across_datasets([Counting(), Counting(1)], {**datasets, "bad": (data[0], data[1][1:])})
    assert not FITS


def test_one_large_data_set_does_not_turn_the_others_into_ties():
    a = np.array([4e10, 0.021, 0.034, 0.012, 0.051, 0.008, 0.027, 0.016, 0.044])
    b = a + np.array([1e9, 0.002, 0.004, 0.001, 0.006, 0.003, 0.005, 0.007, 0.008])
    assert compare_across_datasets({"a": a, "b": b}).pairs[0].pvalue == approx(scipy.stats.wilcoxon(a, b).pvalue)


def test_tied_data_sets_do_not_count_as_evidence():
    a = np.arange(10.0)
    assert "few_datasets" in codes(compare_across_datasets({"a": a, "b": a + (a < 5)}))
    assert "few_datasets" not in codes(compare_across_datasets({"a": a, "b": a + (a < 6), "c": a - 1}))


def test_rounding_in_single_precision_is_no_difference():
    a = np.float32([0.85, 0.9, 0.8, 0.75, 0.95, 0.7])
    assert stats.sign_test(a, np.nextafter(a, np.float32(1))).pvalue == 1
    assert stats.friedman_test(np.column_stack([a, np.nextafter(a, np.float32(1))])).pvalue == 1
    with pytest.warns(ReliabilityWarning):
        assert np.isnan(stats.guarded_t_test(a, a - np.float32(0.05), n_train=80, n_test=20).pvalue)


@pytest.mark.parametrize("aggregate", ["mean", "pooled"])
def test_a_forecast_test_is_of_the_reported_scores(large, aggregate):
    X, y = large[0], large[0][:, 0] * np.linspace(2, -1, 400)
    options = {"cv": ms.TimeSeriesSplit(), "scoring": MSE, "sample_weight": 1.03 ** np.arange(400)}
    comparison = compare_estimators({"a": Ridge(), "b": Ridge(1e9)}, X, y, aggregate=aggregate, **options)
    a, b = (evaluation.score() for evaluation in comparison.evaluations.values())
    assert comparison.pair("a", "b").difference == approx(a - b)


@pytest.mark.parametrize("greater_is_better", [True, False])
@pytest.mark.parametrize("function", [sk.zero_one_loss, sk.accuracy_score])
def test_mcnemars_difference_follows_the_scorers_direction(large, function, greater_is_better):
    scoring = sk.make_scorer(function, greater_is_better=greater_is_better)
    comparison = compare_estimators(PAIR, *large, cv=HOLDOUT, scoring=scoring, test="mcnemar")
    a, b = (evaluation.score() for evaluation in comparison.evaluations.values())
    assert comparison.pair("a", "b").difference == approx(a - b)


def test_the_verdict_of_a_sign_test_follows_the_signs():
    comparison = compare_evaluations({"often": scripted([19] * 14 + [0]), "steady": scripted([18])}, test="sign")
    assert comparison.pairs[0].difference < 0
    assert "often is better than steady" in str(comparison)


def test_retesting_by_another_scorer_leaves_no_false_optimism(data):
    comparison = compare_estimators({"a": (Counting(), {"shift": [0, 1]}), "b": Counting(1)}, *data, cv=3)
    assert np.isnan(comparison.retest(metric=sk.make_scorer(sk.matthews_corrcoef)).evaluations["a"].optimism)


def test_a_recall_without_an_interval_warns(data):
    y = np.where(np.arange(60) < 6, 2, data[1])
    evaluation = evaluate(GaussianNB(), data[0], y, groups=np.arange(60) // 6)
    with pytest.warns(ReliabilityWarning, match="Class 2"):
        assert np.isnan(evaluation.recall_intervals()[2].low)
