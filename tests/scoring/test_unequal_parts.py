"""Test parts of very unequal size count by their rows, and a slope is not pooled across models of different levels."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from sklearn import metrics as sk
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, LeaveOneOut, cross_val_score
from support import codes, evaluate

import sklearn_evalplus as ev
from sklearn_evalplus import plot

SIZES = [600, 600, 60, 60, 60]
CENTRE = np.repeat(np.arange(5), SIZES)
RNG = np.random.default_rng(0)
X = RNG.normal(size=(len(CENTRE), 1))
Y = 1 * (RNG.random(len(X)) < expit(X[:, 0] + np.array([-3, -1.5, -1, 0, -1])[CENTRE]))
BY_CENTRE = {"cv": LeaveOneGroupOut(), "groups": CENTRE}


def test_a_loss_is_that_of_all_rows_and_a_note_gives_the_plain_mean():
    evaluation = evaluate(LogisticRegression(), X, Y, scoring="neg_brier_score", **BY_CENTRE)
    table, plain = (
        evaluation.predictions,
        cross_val_score(LogisticRegression(), X, Y, scoring="neg_brier_score", **BY_CENTRE),
    )
    assert -evaluation.score() == pytest.approx(sk.brier_score_loss(table["y_true"], table["proba_1"]))
    (note,) = (note for note in evaluation.notes if note.code == "unequal_parts")
    assert f"{-plain.mean():.3f}" in note.message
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
