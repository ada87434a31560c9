"""Properties of every reader of the test rows: rows without weight, comparing, and the order and types of a table."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import trapezoid
from scipy.special import expit
from sklearn.datasets import load_diabetes
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer, r2_score, roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score
from support import evaluate

import sklearn_evalplus as ev
from sklearn_evalplus import plot

pytestmark = pytest.mark.filterwarnings("ignore")
OF_CLASSES = ["roc_auc", "f1", "uar", "neg_log_loss", "calibration_slope", "average_precision"]
OF_VALUES = ["r2", "neg_root_mean_squared_error", "pearson", "neg_median_absolute_error"]


def draw_table(seed):
    """Two models' predictions for 60 subjects of 3 rows. The seed also decides the target and the design."""
    rng, subject = np.random.default_rng(seed), np.arange(180) // 3
    truth = rng.normal(size=60)[subject]
    table = pd.DataFrame({"row": np.arange(180), "subject": subject, "site": subject % 4, "sex": subject % 3 == 0})
    table["fold"] = subject % 5 if seed % 4 < 2 else 0
    table["weight"] = rng.choice([0, 1, 2.5], 180) * (subject > 2)
    table["y"] = truth > 0.3 if seed % 2 else truth
    for name in "ab":
        table[name] = (expit if seed % 2 else np.array)(truth + rng.normal(size=180))
    return table


def evaluation_of(table, model="a"):
    is_binary = table["y"].dtype == bool
    return ev.evaluate_predictions(
        table["y"],
        **{"y_proba" if is_binary else "y_pred": table[model]},
        fold=table["fold"] if table["fold"].nunique() > 1 else None,
        row=table["row"],
        groups=table["subject"],
        sample_weight=table["weight"],
        scoring=OF_CLASSES if is_binary else OF_VALUES,
    )


def readings(evaluation, table):
    """Every number that the readers give."""
    parts = evaluation.subgroups(table["sex"])
    results = [evaluation, evaluation.by_group(), *(parts.evaluations[label] for label in (False, True))]
    intervals = [one.interval(name) for one in results for name in evaluation.scores]
    intervals.append(evaluation.by_site(table["site"]).pooled())
    numbers = [parts.pvalue, *(value for one in intervals for value in (one.estimate, one.low, one.high))]
    if table["y"].dtype == bool:
        for display in (plot.RocDisplay, plot.DecisionCurveDisplay):
            axes = display.from_result(evaluation, confidence_level=None).ax_
            numbers.append(trapezoid(*axes.lines[0].get_data()[::-1]))
    return numbers


def pvalues(first, second):
    comparison = ev.compare_evaluations({"a": first, "b": second})
    return [one.pairs[0].pvalue for one in (comparison, comparison.by_group())]


@pytest.mark.parametrize("seed", range(8))
def test_a_weight_of_zero_equals_a_dropped_row(seed):
    whole = draw_table(seed)
    kept = whole[whole["weight"] > 0]
    found, right = (
        [*readings(evaluation_of(one), one), *pvalues(evaluation_of(one), evaluation_of(one, "b"))]
        for one in (whole, kept)
    )
    assert found == pytest.approx(right, nan_ok=True)


@pytest.mark.parametrize("seed", range(8))
def test_the_order_of_lines_and_the_type_of_ids_change_nothing_before_or_after_a_comparison(seed):
    table = draw_table(seed)
    other = table.sample(frac=1, random_state=seed).astype({"row": [str, float][seed // 4], "subject": str})
    first, second, right = evaluation_of(table, "b"), evaluation_of(other), readings(evaluation_of(table), table)
    assert readings(second, other) == pytest.approx(right, nan_ok=True)
    assert pvalues(first, second) == pytest.approx(pvalues(first, evaluation_of(table)))
    compared = ev.compare_evaluations({"b": first, "a": second, "twin": evaluation_of(table)}).evaluations
    assert readings(compared["a"], other) == pytest.approx(readings(compared["twin"], table), nan_ok=True)
    assert readings(second, other) == pytest.approx(right, nan_ok=True)


def test_groups_with_other_names_are_paired_by_their_rows_but_not_as_groups():
    table = draw_table(0)
    first, second = evaluation_of(table), evaluation_of(table.assign(subject=59 - table["subject"]), "b")
    comparison = ev.compare_evaluations({"a": first, "b": second})
    assert comparison.pairs[0].pvalue == pytest.approx(pvalues(first, evaluation_of(table, "b"))[0])
    with pytest.raises(ValueError, match="Name their groups alike"):
        comparison.by_group()


def test_lines_without_names_are_paired_in_order_unless_the_same_groups_lie_elsewhere():
    table = draw_table(0)
    a, b, shifted, turned = (
        ev.evaluate_scores(table[model], groups=groups)
        for model, groups in zip(
            "abbb", [table["subject"] + i for i in (0, 0, 1)] + [59 - table["subject"]], strict=True
        )
    )
    assert ev.compare_evaluations([a, shifted]).pairs[0].pvalue == ev.compare_evaluations([a, b]).pairs[0].pvalue
    with pytest.raises(ValueError, match="orders or codes of their groups"):
        ev.compare_evaluations([a, turned])


def test_ids_that_differ_only_in_type_are_one_and_close_ones_stay_apart():
    ids = [7, "7", 7.0, 20240101.01, 20240101.02, "20240101.02", "unknown", 2**60, 2**60 + 1]
    evaluation = ev.evaluate_scores(np.arange(9.0), groups=ids)
    assert "6 groups" in str(evaluation)
    assert set(ev.evaluate_scores(np.arange(9.0)).subgroups([1, "1", "3+"] * 3).evaluations) == {1, "3+"}


@pytest.mark.parametrize("labels", [[0, 1, 2], ["0", "1", "2"], ["label_0", "label_1", "label_2"], ["a", "b", "c"]])
@pytest.mark.parametrize("is_named", [False, True])
def test_reordering_the_headings_of_several_labels_changes_nothing_or_is_refused(labels, is_named):
    rng = np.random.default_rng(0)
    margins = rng.normal(size=(80, 3))
    truth = pd.DataFrame(1 * (margins + rng.normal(size=(80, 3)) > 0), columns=labels)
    risks, order = pd.DataFrame(expit(margins), columns=labels if is_named else None), [2, 0, 1]
    if is_named and labels[0] != 0:
        found = ev.evaluate_predictions(truth.iloc[:, order], y_proba=risks, scoring="roc_auc")
        assert found.score() == pytest.approx(roc_auc_score(truth, risks))
    elif labels[0] != "a":  # nothing tells that letters were reordered against plain positions
        with pytest.raises(ValueError, match="Name them alike"):
            ev.evaluate_predictions(truth.iloc[:, order], y_proba=risks)


def test_r2_is_pooled_on_few_rows_and_is_the_mean_on_many_also_beside_a_dummy():
    X, y = load_diabetes(return_X_y=True)
    cv, model = KFold(5, shuffle=True, random_state=0), Ridge(0.1)
    few = evaluate(model, X[25:50], y[25:50], cv=cv, scoring="r2")
    assert few.score() == pytest.approx(r2_score(y[25:50], cross_val_predict(model, X[25:50], y[25:50], cv=cv)))
    assert "The plain mean is" in " ".join(str(few).split())
    scoring = ["r2", "neg_max_error"]
    many = ev.compare_estimators({"a": model, "b": DummyRegressor()}, X, y, cv=cv, scoring=scoring).evaluations["a"]
    for name in scoring:
        assert many.score(name) == pytest.approx(cross_val_score(model, X, y, cv=cv, scoring=name).mean(), rel=1e-12)


def test_loaded_results_that_need_their_scorer_to_be_pooled_alike_ask_for_it(tmp_path):
    X, y = load_diabetes(return_X_y=True)
    scorer, cv = make_scorer(lambda a, b: 1 - ((a - b) ** 2).mean() / a.var()), KFold(5, shuffle=True, random_state=0)
    live = [evaluate(Ridge(alpha), X[:25], y[:25], cv=cv, scoring=scorer) for alpha in (0.1, 5)]
    for position, one in enumerate(live):
        one.save(tmp_path / str(position))
    loaded = [ev.load_result(tmp_path / name) for name in "01"]
    with pytest.raises(ValueError, match="Pass it again as metric="):
        ev.compare_evaluations(loaded)
    assert ev.compare_evaluations(loaded, metric=scorer).pairs == ev.compare_evaluations(live).pairs
