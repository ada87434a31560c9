"""Notes that fire only with cause, and sentences and titles that an author can paste."""

import re

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import loguniform
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes
from sklearn.dummy import DummyRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import make_scorer
from sklearn.model_selection import RandomizedSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import codes, evaluate

import sklearn_evalplus as ev
from sklearn_evalplus import plot

rng = np.random.default_rng(0)
POINTS, FINE = rng.integers(2, size=(600, 4)), rng.normal(size=(600, 4))
RARE = 1 * (rng.random(600) < expit(FINE[:, 0] / 2 - 2.5))


@pytest.mark.parametrize("y", [RARE, 1 * (POINTS.sum(axis=1) > 2)])
def test_coarse_features_are_no_copies(y):
    assert "copies" not in str(evaluate(GaussianNB(), POINTS, y))
    assert "copies kept together" in str(evaluate(GaussianNB(), np.tile(FINE, (2, 1)), np.tile(y, 2)))


def test_a_risk_model_is_never_told_to_reweight():
    scoring = ["roc_auc", "calibration_slope", "neg_brier_score"]
    assert not codes(evaluate(LogisticRegression(), FINE, RARE, scoring=scoring)) - {"no_better_than_constant"}
    with_labels = str(evaluate(LogisticRegression(), FINE, RARE, scoring=[*scoring, "uar"]))
    assert ("never predicted" in with_labels, "class_weight" in with_labels) == (True, False)


def test_a_model_that_beats_the_mean_gets_no_note_to_the_contrary():
    X, y = load_diabetes(return_X_y=True)
    models = {"m": LinearRegression(), "mean": DummyRegressor()}
    comparison = ev.compare_estimators(models, X[:200, [3]], y[:200], scoring="neg_root_mean_squared_error")
    assert "m is better than mean" in str(comparison)
    assert not codes(comparison) | codes(comparison.evaluations["m"])
    assert "constant guess (0.000)" in evaluate(LinearRegression(), FINE, rng.normal(size=600)).notes[0].message


def test_repeated_notes_merge():
    fold = np.minimum(np.arange(600) // 30, 4)
    evaluation = ev.evaluate_predictions(
        RARE, y_proba=expit(FINE[:, 0]), fold=fold, scoring=["neg_log_loss", "neg_brier_score"]
    )
    (few,) = (note for note in evaluation.subgroups(np.arange(600) % 12).notes if note.code == "few_test_rows")
    assert "Likewise for" in few.message


def test_the_methods_text_has_every_step_and_no_repr():
    columns = make_column_transformer((SimpleImputer(strategy="median"), [0, 1]), remainder=StandardScaler())
    model, space = make_pipeline(columns, RidgeClassifier()), {"ridgeclassifier__alpha": loguniform(0.001, 1000)}
    whole = RandomizedSearchCV(model, space, n_iter=3, cv=2, random_state=0, refit=lambda results: 0)
    for evaluation in (
        evaluate(model, FINE, RARE, space, n_iter=3, scoring="roc_auc"),
        evaluate(whole, FINE, RARE, scoring="roc_auc"),
    ):
        text = evaluation.methods_text()
        facts = [
            "SimpleImputer (strategy median) for columns 0 and 1",
            "StandardScaler for the rest",
            "log-uniform from 0.001 to 1000",
        ]
        assert all(fact in text for fact in [*facts, f"{RARE.sum()} rows of class 1", "area under the ROC curve"]), text
        assert not re.search(r"\w\(", text), text


def test_a_threshold_minimises_a_cost():
    def cost(truth, predicted):
        return np.mean(5 * (truth > predicted) + (truth < predicted))

    assert (
        "minimise cost"
        in evaluate(GaussianNB(), FINE, RARE, threshold=make_scorer(cost, greater_is_better=False)).methods_text()
    )


def test_titles_are_a_journals_and_a_small_table_stays_one():
    scoring = {name: name for name in ["roc_auc", "f1_macro", "neg_brier_score", "calibration_slope"]} | {
        "my_auc": "roc_auc"
    }
    comparison = ev.compare_estimators(
        {"logistic": LogisticRegression(), "nb": GaussianNB()}, FINE, RARE, scoring=scoring, cv=3
    )
    assert all(
        title in str(comparison) for title in ["ROC AUC", "F1 (macro)", "Brier score", "calibration slope", "my_auc"]
    )
    assert comparison.to_latex().count("\\hline") == 2 * 3
    assert plot.ScoresDisplay.from_result(comparison).ax_.get_xlabel() == "ROC AUC"


def test_figures_promise_only_what_they_draw():
    groups = np.arange(600) // 200
    lone = evaluate(GaussianNB(), FINE, RARE, groups=groups, cv=3, scoring="roc_auc").subgroups(groups)
    assert [text.get_text() for text in plot.ScoresDisplay.from_result(lone).ax_.get_legend().texts] == ["estimate"]
    tuned = evaluate(Ridge(), FINE, FINE[:, 0], {"alpha": [1.866, 2.055, 4.43, 77.8]})
    assert np.diff(plot.TuningCurveDisplay.from_result(tuned).ax_.get_xticks()).min() > 5
