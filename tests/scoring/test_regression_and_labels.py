"""Correlations and calibration of a regression, and targets with several columns."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score, make_scorer, r2_score, roc_auc_score
from sklearn.model_selection import LeaveOneGroupOut, LeaveOneOut
from sklearn.neighbors import KNeighborsClassifier
from support import bounds, codes, evaluate

import sklearn_evalplus as ev
from sklearn_evalplus import plot
from sklearn_evalplus._scoring.ranking import FORMULAS

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 3))
Y, GUESS = np.exp(X[:, 0] / 2 + rng.normal(size=200) / 2).round(1), (1 + X[:, 0] / 2).round(1)
LABELS = pd.DataFrame(X + rng.normal(size=X.shape) > 0.5, columns=["cat", "dog", "owl"]).astype(int)
PLAIN = {
    "pearson": lambda y, p: stats.pearsonr(y, p)[0],
    "spearman": lambda y, p: stats.spearmanr(y, p)[0],
    "calibration_slope": lambda y, p: stats.linregress(p, y).slope,
    "calibration_intercept": lambda y, p: np.mean(y - p),
}


@pytest.mark.parametrize(("name", "formula"), list(zip(PLAIN, FORMULAS.values(), strict=True)))
def test_values_weights_and_influences(name, formula):
    times, plain = 1 + np.arange(200) % 3, PLAIN[name]
    assert ev.evaluate_predictions(Y, GUESS, scoring=name).score() == pytest.approx(plain(Y, GUESS))
    weighted = ev.evaluate_predictions(Y, GUESS, sample_weight=times, scoring=name)
    assert weighted.score() == pytest.approx(plain(Y.repeat(times), GUESS.repeat(times)))
    left_out = [plain(np.delete(Y, i), np.delete(GUESS, i)) for i in range(200)]
    assert formula.left_out(Y, GUESS, np.ones(200)) == pytest.approx(left_out, abs=4e-4 if name == "spearman" else 1e-9)
    folds = evaluate(Ridge(), X, Y, scoring=["r2", name])
    by_split = pd.DataFrame(folds.predictions).groupby("split")[["y_true", "y_pred"]]
    assert folds.scores[name] == pytest.approx(by_split.apply(lambda part: plain(part["y_true"], part["y_pred"])))


def test_a_high_correlation_gets_about_fishers_interval():
    guess = X[:, 0] + X[:, 1] / 3
    interval = ev.evaluate_predictions(X[:, 0], guess, scoring="pearson").interval()
    assert bounds(interval)[1:] == pytest.approx(stats.pearsonr(X[:, 0], guess).confidence_interval(), abs=0.006)


@pytest.mark.parametrize("name", ["pearson", "spearman"])
def test_a_constant_model_has_no_negative_correlation(name):
    assert evaluate(DummyRegressor(), X, Y, scoring=name).score() == 0
    assert (
        evaluate(DummyRegressor(), X, Y, groups=np.arange(200) // 5, cv=LeaveOneGroupOut(), scoring=name).score() == 0
    )
    alone = evaluate(DummyRegressor(), X[:40], Y[:40], cv=LeaveOneOut(), scoring=name)
    assert (np.isnan(alone.score()), "undefined_score" in codes(alone)) == (True, True)
    real = evaluate(Ridge(), X[:60], Y[:60], cv=LeaveOneOut(), scoring=name)
    assert real.score() == pytest.approx(PLAIN[name](real.predictions["y_true"], real.predictions["y_pred"]))


@pytest.mark.parametrize(
    ("given", "meant"), [("rmse", "neg_root_mean_squared_error"), ("MAE", "neg_mean_absolute_error")]
)
def test_a_usual_name_gets_the_right_one(given, meant):
    with pytest.raises(ValueError, match=f"Did you mean '{meant}'"):
        evaluate(Ridge(), X, Y, scoring=given)


def test_a_regressors_few_values_are_no_strata():
    assert "stratified" not in str(evaluate(Ridge(), X, Y.round().clip(0, 3)))


def test_the_figure_shows_each_row_once():
    evaluation = evaluate(Ridge(), X, Y, cv=None)
    points = plot.PredictionErrorDisplay.from_result(evaluation).ax_.collections[0].get_offsets()
    residuals = plot.PredictionErrorDisplay.from_result(evaluation, kind="residual_vs_predicted").ax_.collections[0]
    assert sorted(points[:, 1]) == sorted(Y)
    assert np.allclose(residuals.get_offsets()[:, 1], points[:, 1] - points[:, 0])
    assert len(plot.PredictionErrorDisplay.from_result(evaluation, subsample=9).ax_.collections[0].get_offsets()) == 9


def test_probabilities_of_several_labels_go_by_their_headings(tmp_path):
    risks = pd.DataFrame(stats.norm.cdf(X), columns=["p_cat", "p_dog", "p_owl"])
    evaluation = ev.evaluate_predictions(LABELS, y_proba=risks.iloc[:, ::-1], scoring=["f1_macro", "roc_auc"])
    assert evaluation.score() == pytest.approx(f1_score(LABELS, risks > 0.5, average="macro"))
    assert evaluation.score("roc_auc") == pytest.approx(roc_auc_score(LABELS, risks))
    table = pd.DataFrame(evaluation.predictions)
    assert (table["proba_owl"].tolist(), table["y_true_dog"].tolist()) == (
        risks["p_owl"].tolist(),
        LABELS["dog"].tolist(),
    )
    dog = evaluation.by_label().evaluations["dog"]
    alone = ev.evaluate_predictions(LABELS["dog"], y_proba=risks["p_dog"], scoring=["f1", "roc_auc"])
    assert [dog.interval(name) for name in dog.scores] == [alone.interval(name) for name in alone.scores]


def test_by_label_of_a_run(tmp_path):
    evaluate(Ridge(), X, np.column_stack([Y, X[:, 1]]), cv=3).save(tmp_path / "saved")
    outputs = ev.load_result(tmp_path / "saved")
    assert outputs.by_label().evaluations[0].scores["score"] == pytest.approx(
        [r2_score(Y[test], Ridge().fit(X[train], Y[train]).predict(X[test])) for train, test in outputs.splits]
    )
    assert outputs.by_label("pearson").evaluations[1].score() > 0.99
    labels = evaluate(KNeighborsClassifier(), X, LABELS.assign(yeti=0), scoring="accuracy").by_label(["roc_auc"])
    assert labels.to_frame()["roc_auc"].isna().tolist() == [False, False, False, True]
    with pytest.raises(ValueError, match="several columns"):
        evaluate(Ridge(), X, Y).by_label()


def test_what_would_mislead_for_several_labels_is_refused():
    risks = stats.norm.cdf(X)
    with pytest.raises(ValueError, match="by_label"):
        ev.evaluate_predictions(LABELS, y_proba=risks, scoring="neg_log_loss")
    with pytest.raises(ValueError, match="Pass scoring="):
        ev.evaluate_predictions(
            LABELS, y_proba=risks, scoring=make_scorer(f1_score, average="macro", labels=[0, 1])
        ).by_label()


def test_whole_numbers_can_have_a_calibration_line():
    ratings, guesses = Y.round().clip(0, 4), GUESS.round().clip(0, 4)
    assert ev.evaluate_predictions(ratings, guesses, scoring="calibration_intercept").score() == pytest.approx(
        np.mean(ratings - guesses)
    )


def test_the_bootstrap_pools_no_correlation():
    assert ev.bootstrap_score(DummyRegressor(), X[:30], Y[:30], scoring="pearson", n_resamples=20).estimate == 0
