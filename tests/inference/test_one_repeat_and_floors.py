"""The training term, the floors, the bands, and the cautions that go with them."""

import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from support import codes, evaluate

import sklearn_evalplus as ev
from sklearn_evalplus import plot
from sklearn_evalplus._engine.fitting import inputs

X, Y = make_classification(200, 5, flip_y=0.2, random_state=0)


def test_a_large_table_is_predicted_in_blocks_to_the_same_interval(monkeypatch):
    whole, sizes, predict = evaluate(GaussianNB(), X, Y).interval(), [], GaussianNB.predict
    monkeypatch.setattr(inputs, "_CELLS_IN_A_BLOCK", 100)
    monkeypatch.setattr(GaussianNB, "predict", lambda model, X: sizes.append(len(X)) or predict(model, X))
    assert evaluate(GaussianNB(), X, Y).interval() == whole
    assert whole.method == "influence_beta"
    assert max(sizes) < len(X)


def test_the_rarest_class_limits_the_degrees_of_freedom():
    row = np.arange(200)
    a, b = (ev.evaluate_predictions(row < 12, one > 0, fold=row % 4, scoring="uar") for one in X.T[:2])
    assert ev.compare_evaluations({"a": a, "b": b}).pairs[0].df == 2 * (12 - 1)


def test_few_groups_are_no_surer_than_the_guarded_test():
    row = np.arange(200)
    design = {"groups": row // 20, "fold": row // 100, "scoring": "neg_mean_absolute_error"}
    a, b = (ev.evaluate_predictions(0.0 * row, one, **design) for one in (1.0 + row // 100, 0.5 + 0 * row))
    comparison = ev.compare_evaluations({"a": a, "b": b})
    assert comparison.pairs[0].statistic == pytest.approx(comparison.retest(test="guarded_t").pairs[0].statistic)


def test_the_training_term_follows_a_new_metric_a_subgroup_and_saving(tmp_path):
    evaluation = evaluate(GaussianNB(), X, Y)
    evaluation.save(tmp_path / "saved")
    again = ev.load_result(tmp_path / "saved").rescore("roc_auc")
    assert again.interval() == evaluate(GaussianNB(), X, Y, scoring="roc_auc").interval()
    assert "scores on all rows" in again.subgroups(X[:, 0] > 0).evaluations[True].methods_text()


@pytest.mark.parametrize(("scoring", "one_row"), [("uar", 1 / 16), ("accuracy", 1 / 200), ("f1", 1 / 16)])
@pytest.mark.parametrize("wrong", [[], [50]])
def test_a_difference_is_no_surer_than_one_row(scoring, one_row, wrong):
    row = np.arange(200)
    a, b = (
        ev.evaluate_predictions(1 * (row < 8), 1 * np.isin(row, one), fold=row % 4, scoring=scoring)
        for one in ([], wrong)
    )
    pair = ev.compare_evaluations({"a": a, "b": b}).pairs[0]
    assert pair.high - pair.low >= 2 * stats.t.ppf(0.975, pair.df) * one_row * (1 - 1e-9)


def test_an_f1_of_zero_is_no_surer_than_its_recall():
    y = 1 * (np.arange(300) < 24)
    result = ev.evaluate_predictions(y, 0 * y, fold=np.arange(300) % 5, scoring=["f1", "recall"])
    assert result.interval("f1").high == pytest.approx(result.interval("recall").high)


def band_at(display, x):
    points = display.ax_.collections[0].get_paths()[0].vertices
    return np.sort(points[np.isclose(points[:, 0], x), 1])[[0, -1]]


def test_the_bands_allow_for_rows_that_the_sample_lacks():
    y = 1 * (np.arange(100) < 10)
    perfect = ev.evaluate_predictions(y, y_proba=0.1 + 0.5 * y)
    assert band_at(plot.RocDisplay.from_result(perfect), 0.8) == pytest.approx([0.025 ** (1 / 10), 1])
    assert band_at(plot.DecisionCurveDisplay.from_result(perfect), 0.8) == pytest.approx([-0.04, 0.01])


def test_folds_that_are_sites_get_a_note():
    rng, site = np.random.default_rng(0), np.repeat(np.arange(6), 300)
    y = rng.integers(2, size=len(site))
    unlike, alike = (y ^ (rng.random(len(y)) > np.linspace(low, 0.95, 6)[site]) for low in (0.55, 0.95))
    assert "folds_differ" in codes(ev.evaluate_predictions(y, unlike, fold=site))
    assert "folds_differ" not in codes(ev.evaluate_predictions(y, unlike, fold=site, groups=site))
    assert "folds_differ" not in codes(ev.evaluate_predictions(y, alike, fold=site))


@pytest.mark.parametrize(("goal", "is_noted"), [("sensitivity", True), ("specificity", False)])
def test_a_threshold_on_few_rows_gets_a_note(goal, is_noted):
    evaluation = evaluate(GaussianNB(), X, 1 * (np.arange(200) < 15), threshold={goal: 0.9})
    assert ("few_rows_for_threshold" in codes(evaluation)) == is_noted


def test_the_methods_text_cites_the_published_variance_and_gives_the_corrected_test():
    comparison = ev.compare_estimators({"a": GaussianNB(), "b": LogisticRegression()}, X, Y)
    text, corrected = comparison.methods_text(), comparison.retest(test="corrected_t").pairs[0]
    assert "Bayle, Bayle, Janson and Mackey (2020)" in text
    assert f"{comparison.pairs[0].pvalue:.3f} ({corrected.pvalue:.3f})" in text
