"""A scorer with no formula gets influences, and so the inference of a named metric."""

import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sk
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from support import bounds, evaluate

import sklearn_evalplus as ev

X, Y = make_classification(200, weights=[0.7], flip_y=0.15, random_state=0)
PAIR = {"nb": GaussianNB(), "lr": LogisticRegression()}
CALLS = []


def own_f1(truth, guess, sample_weight=None):
    CALLS.append(1)
    weights = np.ones(len(truth)) if sample_weight is None else sample_weight
    return 2 * weights @ (truth * guess) / (weights @ (truth + guess))


def own_auc(truth, scores, sample_weight=None):
    return (stats.rankdata(scores)[truth == 1].mean() - (truth.sum() + 1) / 2) / (truth == 0).sum()


def width(found):
    return found.high - found.low


@pytest.mark.parametrize(
    "options",
    [
        {"cv": None},
        {"cv": 5},
        {"cv": ev.HoldoutSplit(0.2, 0.5)},
        {"cv": None, "aggregate": "pooled"},
        {"cv": None, "sample_weight": 1.0 + np.arange(200) % 3},
    ],
)
def test_a_wrapped_metric_is_judged_like_the_named_one(options):
    own, named = (ev.compare_estimators(PAIR, X, Y, scoring=one, **options) for one in (sk.make_scorer(own_f1), "f1"))
    assert own.pairs[0].method == "influence_t"
    assert width(own.pairs[0]) == pytest.approx(width(named.pairs[0]), rel=0.15)
    assert width(own.evaluations["lr"].interval()) == pytest.approx(width(named.evaluations["lr"].interval()), rel=0.2)


def test_a_wrapped_ranking_is_judged_like_the_named_one():
    scoring = {"own": sk.make_scorer(own_auc, response_method="predict_proba"), "named": "roc_auc"}
    evaluation = evaluate(GaussianNB(), X, Y, scoring=scoring, cv=None)
    assert width(evaluation.interval("own")) == pytest.approx(width(evaluation.interval("named")), rel=0.2)


@pytest.mark.parametrize("n", [400, 5000])
def test_the_calls_do_not_grow_with_the_rows(n):
    data = make_classification(n, random_state=0, flip_y=0.3)
    evaluation = evaluate(GaussianNB(), *data, scoring={"own": sk.make_scorer(own_f1), "f1": "f1"}, cv=None)
    CALLS.clear()
    str(evaluation)
    assert len(CALLS) < 2250
    assert width(evaluation.interval("own")) == pytest.approx(width(evaluation.interval("f1")), rel=0.2)


def test_the_influence_on_a_mean_is_exact_and_a_sum_is_noticed():
    errors = np.random.default_rng(0).normal(size=150)
    scoring = {
        name: sk.make_scorer(lambda a, b, f=f: f(np.abs(a - b))) for name, f in {"mean": np.mean, "sum": np.sum}.items()
    }
    result = ev.evaluate_predictions(errors, 0 * errors, scoring=scoring)
    margin = stats.t.ppf(0.975, 149) * stats.sem(np.abs(errors))
    assert width(result.interval("mean")) == pytest.approx(2 * margin, rel=0.02)
    assert width(result.interval("sum")) == pytest.approx(150 * 2 * margin, rel=0.02)


@pytest.mark.parametrize("scoring", ["neg_max_error", sk.make_scorer(lambda a, b: np.abs(np.diff(a - b)).mean())])
def test_a_scorer_that_repeated_rows_do_not_describe_keeps_the_guarded_variance(scoring):
    evaluation = evaluate(Ridge(), *make_regression(100, 3, noise=9, random_state=0), scoring=scoring)
    assert evaluation.interval().method.startswith("guarded")


@pytest.mark.parametrize("cv", [None, 5])
def test_the_influences_outlive_the_scorer(cv, tmp_path):
    scorer = sk.make_scorer(lambda truth, guess: own_f1(truth, guess))
    comparison = ev.compare_estimators(PAIR, X, Y, scoring=scorer, cv=cv)
    comparison.save(tmp_path / "saved")
    for stored in (ev.load_result(tmp_path / "saved"), pickle.loads(pickle.dumps(comparison))):
        assert ev.compare_evaluations(stored.evaluations).pairs == comparison.pairs
        assert bounds(stored.evaluations["nb"].interval()) == bounds(comparison.evaluations["nb"].interval())


def test_a_cost_for_each_row_is_a_loss_for_diebold_mariano():
    costs, cv = np.array([[0, 1], [5, 0]]), TimeSeriesSplit(3)
    own = ev.compare_estimators(
        PAIR, X, Y, cv=cv, scoring=sk.make_scorer(lambda a, b: costs[a, b].mean(), greater_is_better=False)
    )
    tables = [own.evaluations[name].predictions for name in PAIR]
    losses = [costs[table["y_true"], table["y_pred"]] for table in tables]
    assert own.pairs[0].pvalue == pytest.approx(ev.stats.diebold_mariano_test(*losses).pvalue, rel=0.02)
    ours = own.retest(metric=sk.make_scorer(ev.metrics.cost_weighted_accuracy_score, cost_matrix=costs))
    worst = np.repeat(costs.max(axis=1)[tables[0]["y_true"]].reshape(3, -1).mean(axis=1), 50)
    expected = ev.stats.diebold_mariano_test(*(1 - one / worst for one in losses))
    assert (ours.pairs[0].difference, ours.pairs[0].pvalue) == pytest.approx(
        (expected.difference, expected.pvalue), rel=0.1
    )
