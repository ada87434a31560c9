import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import make_classification, make_regression
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, log_loss, mean_absolute_error, recall_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from support import bounds, evaluate

from sklearn_evalplus import (
    HoldoutSplit,
    NestedCrossValidator,
    NestedKFold,
    compare_evaluations,
    evaluate_fitted,
    evaluate_predictions,
    load_result,
    plot,
)

X, CODES = make_classification(180, n_informative=4, weights=[0.65], flip_y=0.1, random_state=0)
Y = np.array(["healthy", "ill"])[CODES]
GROUPS = np.random.default_rng(0).permutation(180) // 3
WEIGHTS = np.random.default_rng(1).uniform(0.5, 2, 180)
SCORING = ["roc_auc", "uar", "neg_log_loss", "calibration_slope"]


def passed_back(evaluation, n_folds=None, container=np.asarray, weights=None, seed=0):
    table = pd.DataFrame(evaluation.predictions).sample(frac=1, random_state=seed)
    columns = {"row": table.row, "groups": table.get("group"), "y_pred": table.y_pred}
    if n_folds:
        columns |= {"fold": "fold " + (table.split % n_folds).astype(str), "repeat": table.split // n_folds}
    if weights is not None:
        columns["sample_weight"] = weights[table.row]
    given = {name: container(list(column)) for name, column in columns.items() if column is not None}
    probabilities = table.filter(like="proba_").reset_index(drop=True)
    return evaluate_predictions(container(list(table.y_true)), y_proba=probabilities, scoring=SCORING, **given)


@pytest.mark.parametrize(
    ("cv", "n_folds", "groups", "weights", "container"),
    [
        (NestedKFold(4, n_repeats=3, random_state=0), 4, None, None, list),
        (NestedKFold(4, n_repeats=2, random_state=0), 4, GROUPS, WEIGHTS, pd.Series),
        (NestedKFold(3, n_repeats=1, random_state=0), 3, GROUPS, None, pl.Series),
        (HoldoutSplit(test_size=0.4, random_state=0), None, None, WEIGHTS, np.asarray),
        (HoldoutSplit(test_size=0.4, random_state=0), None, GROUPS, None, np.asarray),
    ],
)
def test_our_own_predictions_passed_back_give_the_same_scores_intervals_and_tests(
    cv, n_folds, groups, weights, container
):
    options = {"cv": cv, "groups": groups, "sample_weight": weights, "scoring": SCORING}
    ours = {"linear": evaluate(LogisticRegression(), X, Y, **options), "bayes": evaluate(GaussianNB(), X, Y, **options)}
    theirs = {name: passed_back(one, n_folds, container, weights, len(name)) for name, one in ours.items()}
    name = "guarded_t" if n_folds else "auto"  # a table does not show what the folds' models give on all rows
    for metric in SCORING:
        found, right = (side["bayes"].interval(metric, method=name) for side in (theirs, ours))
        assert bounds(found) == pytest.approx(bounds(right))
    (expected,) = compare_evaluations(theirs).pairs
    assert compare_evaluations(ours, test=name).pairs[0].pvalue == pytest.approx(
        compare_evaluations(theirs, test=name).pairs[0].pvalue
    )
    for mixed in (theirs, {**ours, "bayes": theirs["bayes"]}, {**theirs, "bayes": ours["bayes"]}):
        (pair,) = compare_evaluations(mixed).pairs
        assert (pair.pvalue, pair.low, pair.high) == pytest.approx((expected.pvalue, expected.low, expected.high))


PROBABILITIES = LogisticRegression().fit(X[:, :8], Y).predict_proba(X[:, :8])


def test_one_test_set_equals_scikit_learns_metrics_and_claims_nothing_unseen(tmp_path):
    scoring = ["roc_auc", "accuracy", "neg_log_loss"]
    evaluation = evaluate_predictions(Y, y_proba=PROBABILITIES[:, 1], scoring=scoring, name="net")
    assert evaluation.score() == pytest.approx(roc_auc_score(Y, PROBABILITIES[:, 1]))
    assert evaluation.score("accuracy") == accuracy_score(CODES, PROBABILITIES.argmax(axis=1))
    assert evaluation.score("neg_log_loss") == pytest.approx(-log_loss(Y, PROBABILITIES))
    text = str(evaluation) + evaluation.methods_text()
    assert not any(word in text for word in ("train", "tun", "fits", "seconds", "held-out"))
    evaluation.save(tmp_path / "result")
    for copy in (load_result(tmp_path / "result"), pickle.loads(pickle.dumps(evaluation))):
        assert str(copy) == str(evaluation)
    for display in (plot.RocDisplay, plot.ConfusionDisplay, plot.CalibrationCurveDisplay, plot.DecisionCurveDisplay):
        assert display.from_result(evaluation).ax_.get_xlabel()


def test_the_order_of_the_classes_follows_classes_or_the_headings():
    expected = evaluate_predictions(Y, y_proba=PROBABILITIES, scoring="neg_log_loss").score()
    for given in (
        {"y_proba": PROBABILITIES[:, ::-1], "classes": ["ill", "healthy"]},
        {"y_proba": PROBABILITIES[:, 0], "classes": ["ill", "healthy"]},
        {"y_proba": pd.DataFrame(PROBABILITIES[:, ::-1], columns=["ill", "healthy"])},
    ):
        assert evaluate_predictions(Y, scoring="neg_log_loss", **given).score() == pytest.approx(expected)


def test_margins_give_labels_and_a_class_may_be_absent_from_the_truth():
    margins = [[2, 0, 1], [0, 1, 3], [0, 2, 1], [0, 5, 1]]
    evaluation = evaluate_predictions([0, 1, 1, 1], y_score=margins, classes=[0, 1, 2])
    assert evaluation.score() == 0.75
    assert evaluation.predictions["y_pred"].tolist() == [0, 2, 1, 1]


def test_a_regression_by_folds_with_named_rows_survives_saving(tmp_path):
    features, values = make_regression(60, 3, noise=30, random_state=0)
    ours = evaluate(Ridge(), features, values, cv=NestedKFold(3, n_repeats=1), scoring="neg_mean_absolute_error")
    table = pd.DataFrame(ours.predictions)
    names = [f"scan {row}" for row in table.row]
    theirs = evaluate_predictions(
        table.y_true, table.y_pred, fold=table.split, row=names, scoring="neg_mean_absolute_error"
    )
    assert bounds(theirs.interval(method="guarded_t")) == pytest.approx(bounds(ours.interval(method="guarded_t")))
    theirs.save(tmp_path / "result")
    assert sorted(load_result(tmp_path / "result").predictions["row"]) == sorted(names)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "at least one of y_pred"),
        ({"y_pred": [0, 1]}, "y_true has 4 entries and y_pred has 2"),
        ({"y_proba": [0.1, np.nan, 0.2, 0.3]}, r"y_proba.*row 1"),
        ({"y_pred": [0, 1, None, 1]}, r"y_pred.*row 2"),
        ({"y_pred": [0, 1, 0, 1], "fold": ["a", None, "b", "b"]}, r"fold.*row 1"),
        ({"y_proba": [0.1, 0.2, 1.3, 0.3]}, "between 0 and 1, but row 2"),
        ({"y_proba": [[0.5, 0.5], [0.5, 0.4], [1, 0], [0, 1]]}, "sum to 1, but row 1"),
        ({"y_proba": np.full((4, 3), 1 / 3)}, "3 columns for the 2 classes"),
        ({"y_pred": [0, 1, 2, 1]}, "y_pred has 2 at row 2"),
        ({"y_pred": [0.1, 0.8, 0.2, 0.9]}, "Pass probabilities as y_proba"),
        ({"y_pred": [0, 1, 0, 1], "row": [5, 6, 5, 7]}, "row has 5 twice in one repeat, at rows 0 and 2"),
        ({"y_pred": [0, 1, 0, 1], "repeat": [0, 0, 1, 1], "fold": [0, 1, 0, 1]}, "repeat needs fold, and row"),
        (
            {"y_pred": [0, 1, 0, 1], "repeat": [0, 0, 1, 1], "fold": [0, 1, 0, 1], "row": [0, 1, 1, 0]},
            "y_true is . at row . but . at row",
        ),
        ({"y_pred": [0, 1, 0, 1], "fold": [0, 0, 1, 1], "groups": list("abbc")}, "groups has b in two folds"),
        ({"y_pred": [0, 1, 0, 1], "scoring": "neg_log_loss"}, "needs y_proba"),
        ({"y_pred": [0, 1, 0, 1], "scoring": "roc_auc"}, "needs y_proba or y_score"),
    ],
)
def test_bad_input_names_the_argument_the_row_and_the_remedy(given, message):
    with pytest.raises(ValueError, match=message):
        evaluate_predictions([0, 1, 0, 1], **given)


def test_tables_of_other_rows_are_not_paired():
    first = evaluate_predictions(Y, y_proba=PROBABILITIES, row=np.arange(180))
    for other in (
        evaluate_predictions(Y, y_proba=PROBABILITIES, row=np.arange(180) + 1),
        evaluate_predictions(Y[::-1], y_proba=PROBABILITIES[::-1]),
    ):
        with pytest.raises(ValueError, match=r"rows|targets"):
            compare_evaluations({"first": first, "other": other})


class Unfittable(LogisticRegression):
    def fit(self, X, y):
        assert not hasattr(self, "coef_")
        return super().fit(X, y)


def test_a_fitted_model_is_tested_as_its_predictions_would_be():
    model = Unfittable().fit(X[:100], Y[:100])
    options = {"groups": GROUPS[100:], "sample_weight": WEIGHTS[100:], "scoring": ["roc_auc", "uar"]}
    tested = evaluate_fitted(model, X[100:], Y[100:], **options)
    expected = evaluate_predictions(Y[100:], y_score=model.decision_function(X[100:]), **options)
    assert tested.interval("uar") == expected.interval("uar")
    assert tested.score() == pytest.approx(
        roc_auc_score(Y[100:], model.decision_function(X[100:]), sample_weight=WEIGHTS[100:])
    )
    assert evaluate_fitted(model, X[100:], Y[100:], scoring=lambda model, X, y: len(model.coef_)).score() == 1
    with pytest.raises(NotFittedError):
        evaluate_fitted(LogisticRegression(), X, Y)
    with pytest.raises(ValueError, match="Encode y as it was"):
        evaluate_fitted(model, X, CODES)


def test_a_fitted_search_brings_its_metric_and_its_threshold():
    search = GridSearchCV(Ridge(), {"alpha": [1, 9]}, scoring="neg_mean_absolute_error").fit(X[:90, 1:], X[:90, 0])
    error = mean_absolute_error(X[90:, 0], search.predict(X[90:, 1:]))
    assert evaluate_fitted(search, X[90:, 1:], X[90:, 0]).score() == pytest.approx(-error)
    model = NestedCrossValidator(LogisticRegression(), threshold={"sensitivity": 0.95}, cv=3).fit(X[:100], CODES[:100])
    tested = evaluate_fitted(model, X[100:], CODES[100:], scoring="recall")
    assert tested.score() == recall_score(CODES[100:], model.predict(X[100:]))
    assert tested.thresholds == pytest.approx([model.best_threshold_])


def test_a_fitted_search_is_judged_first_by_the_metric_that_chose_it():
    X, y = make_classification(120, random_state=0)
    search = GridSearchCV(GaussianNB(), {"var_smoothing": [1e-9, 1]}, scoring=["accuracy", "roc_auc"], refit="roc_auc")
    ours = NestedCrossValidator(GaussianNB(), scoring=["accuracy", "roc_auc"], refit="roc_auc", cv=3)
    for model in (search, ours, NestedCrossValidator(search, cv=3)):
        model.fit(X[:80], y[:80])
        assert evaluate_fitted(model, X[80:], y[80:]).score() == roc_auc_score(
            y[80:], model.predict_proba(X[80:])[:, 1]
        )


def test_predictions_on_other_folds_are_not_paired():
    row = np.arange(60)
    a, b = (evaluate_predictions(row % 2, row // 7 % 2, fold=fold) for fold in (row % 3, row // 20))
    with pytest.raises(ValueError, match="have different splits"):
        compare_evaluations({"a": a, "b": b})
