"""Test parts of very unequal size count by their rows, and a slope is not pooled across models of different levels."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from sklearn import metrics as sk
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, LeaveOneOut, cross_val_score
from support import codes, evaluate

import sklearn_evalplus as ev
from sklearn_evalplus import evaluate_predictions, plot
from sklearn_evalplus.metrics import make_net_benefit_scorer

SIZES = [600, 600, 60, 60, 60]
CENTRE = np.repeat(np.arange(5), SIZES)
RNG = np.random.default_rng(0)
X = RNG.normal(size=(len(CENTRE), 1))
Y = 1 * (RNG.random(len(X)) < expit(X[:, 0] + np.array([-3, -1.5, -1, 0, -1])[CENTRE]))
BY_CENTRE = {"cv": LeaveOneGroupOut(), "groups": CENTRE}


def test_a_loss_is_that_of_all_rows_and_the_summary_gives_the_plain_mean():
    evaluation = evaluate(LogisticRegression(), X, Y, scoring="neg_brier_score", **BY_CENTRE)
    table, plain = (
        evaluation.predictions,
        cross_val_score(LogisticRegression(), X, Y, scoring="neg_brier_score", **BY_CENTRE),
    )
    assert -evaluation.score() == pytest.approx(sk.brier_score_loss(table["y_true"], table["proba_1"]))
    assert f"The plain mean is {-plain.mean():.3f}" in " ".join(str(evaluation).split())
    asked = evaluate(LogisticRegression(), X, Y, scoring="neg_brier_score", aggregate="mean", **BY_CENTRE)
    assert asked.score() == pytest.approx(plain.mean())
    halves = evaluation.subgroups(np.arange(len(Y)) % 2).evaluations.values()
    assert np.mean([half.score() for half in halves]) == pytest.approx(evaluation.score())


@pytest.mark.parametrize("scoring", ["roc_auc", lambda model, X, y: sk.roc_auc_score(y, X @ model.coef_[0])])
def test_a_ranking_and_a_scorer_of_the_model_are_averaged_by_rows(scoring):
    evaluation = evaluate(LogisticRegression(), X, Y, scoring=scoring, **BY_CENTRE)
    expected = np.average(cross_val_score(LogisticRegression(), X, Y, scoring="roc_auc", **BY_CENTRE), weights=SIZES)
    assert evaluation.score() == pytest.approx(expected)
    assert evaluation.interval().low < expected < evaluation.interval().high


def test_tuning_stays_scikit_learns():
    grid, options = {"fit_intercept": [True, False]}, {"scoring": "neg_log_loss", "cv": LeaveOneGroupOut()}
    ours, theirs = (
        kind(LogisticRegression(), grid, **options).fit(X, Y, groups=CENTRE)
        for kind in (ev.NestedCrossValidator, GridSearchCV)
    )
    assert ours.best_score_ == pytest.approx(theirs.best_score_)


@pytest.mark.parametrize("aggregate", ["auto", "mean"])
def test_figures_agree_with_the_table(aggregate):
    scoring = {"benefit": ev.metrics.make_net_benefit_scorer(0.1), "roc_auc": "roc_auc"}
    evaluation = evaluate(LogisticRegression(), X, Y, scoring=scoring, aggregate=aggregate, **BY_CENTRE)
    drawn = np.interp(0.1, *plot.DecisionCurveDisplay.from_result(evaluation).ax_.lines[0].get_data())
    assert drawn == pytest.approx(evaluation.score("benefit"))
    legend = plot.RocDisplay.from_result(evaluation).ax_.get_legend().texts[0].get_text()
    assert f"AUC {evaluation.score('roc_auc'):.2f}" in legend


def test_rmse_over_mostly_single_rows():
    y, groups = X[:60, 0] + RNG.normal(size=60), np.r_[0, np.arange(59)]
    evaluation = evaluate(
        LinearRegression(), X[:60], y, cv=LeaveOneGroupOut(), groups=groups, scoring="neg_root_mean_squared_error"
    )
    assert -evaluation.score() == pytest.approx(sk.root_mean_squared_error(y, evaluation.predictions["y_pred"]))


def test_the_slope_gets_an_intercept_for_each_part_if_the_models_differ_in_level():
    evaluation = evaluate(LogisticRegression(), X, Y, scoring="calibration_slope", **BY_CENTRE)
    design = np.column_stack([logit(evaluation.predictions["proba_1"]), np.eye(5)[CENTRE]])
    assert evaluation.score() == pytest.approx(sm.Logit(Y, design).fit(disp=0).params[0])
    for method in ("auto", "guarded_t"):
        assert evaluation.interval(method=method).low < 1 < evaluation.interval(method=method).high


def test_leaving_one_out_pools_a_slope_only_where_that_hardly_biases_it():
    rows = slice(600, 800)
    sound = evaluate(LogisticRegression(), X[rows], Y[rows], cv=LeaveOneOut(), scoring="calibration_slope")
    assert sound.score() == pytest.approx(ev.metrics.calibration_slope(Y[rows], sound.predictions["proba_1"]))
    flat = evaluate(LogisticRegression(C=1e-3), X[rows], Y[rows], cv=LeaveOneOut(), scoring="calibration_slope")
    assert np.isnan(flat.score())
    assert "undefined_score" in codes(flat)


def test_a_small_part_that_lacks_a_class_does_not_move_the_auc():
    fold, y = np.repeat(np.arange(7), [300] + [30] * 6), np.arange(480) % 2
    scores = np.random.default_rng(0).normal(size=480) + 2.5 * y * (fold == 0)
    lacking = evaluate_predictions(y * (fold < 6), y_score=scores, fold=fold, scoring="roc_auc")
    by_rows = evaluate_predictions(y[:450], y_score=scores[:450], fold=fold[:450], scoring="roc_auc")
    assert lacking.score() == pytest.approx(by_rows.score())


def test_the_decision_curve_has_the_tables_value_under_weights():
    rng, fold = np.random.default_rng(0), np.arange(400) // 100
    risk = rng.random(400) * np.where(fold < 2, 0.9, 0.4)
    options = {"fold": fold, "sample_weight": 1 + 9 * (fold > 1), "scoring": make_net_benefit_scorer(0.3)}
    result = evaluate_predictions(rng.random(400) < risk, y_proba=risk, **options)
    curve = plot.DecisionCurveDisplay.from_result(result, thresholds=[0.3, 0.4]).ax_.lines[0]
    assert curve.get_ydata()[0] == pytest.approx(result.score())


def test_an_own_slope_or_sum_keeps_its_meaning():
    rng, fold = np.random.default_rng(0), np.repeat(np.arange(3), [30, 60, 200])
    x, level = rng.normal(size=290), np.array([4, -4, 1])[fold]
    scoring = {
        "slope": make_scorer(lambda truth, predicted: np.polyfit(predicted, truth, 1)[0]),
        "sum": make_scorer(lambda truth, predicted: np.abs(truth - predicted).sum()),
    }
    result = evaluate_predictions(x + level, x - level, fold=fold, scoring=scoring)
    assert (result.score("slope"), result.score("sum")) == pytest.approx((1, result.scores["sum"].mean()))
    correlation = make_scorer(lambda truth, predicted: np.corrcoef(truth, predicted)[0, 1])
    assert np.isnan(evaluate_predictions(x, (x.sum() - x) / 289, fold=np.arange(290), scoring=correlation).score())
