"""Subgroups, sites and labels that the folds cut into small pieces."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score, f1_score, make_scorer, r2_score, roc_auc_score
from support import codes

import sklearn_evalplus as ev

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_evalplus.exceptions.ReliabilityWarning")
RNG = np.random.default_rng(0)
X = RNG.normal(size=2000)
VALUES, CLASSES = X + RNG.normal(size=2000), 1 * (RNG.random(2000) < expit(X - 0.5))
SITE, FOLD = np.arange(2000) // 100, np.arange(2000) % 10


def by_fold(function, y, predicted, rows):
    return np.mean([function(y[rows & (k == FOLD)], predicted[rows & (k == FOLD)]) for k in range(10)])


@pytest.mark.parametrize(
    ("scoring", "function", "y", "argument", "predicted"),
    [
        ("r2", r2_score, VALUES, "y_pred", X),
        ("f1", f1_score, CLASSES, "y_pred", 1 * (X > 0)),
        ("average_precision", average_precision_score, CLASSES, "y_score", X),
        (make_scorer(lambda y, predicted: r2_score(y, predicted)), r2_score, VALUES, "y_pred", X),
    ],
)
def test_a_site_is_scored_whole(scoring, function, y, argument, predicted, tmp_path):
    sites = ev.evaluate_predictions(y, **{argument: predicted}, fold=FOLD, scoring=scoring).by_site(SITE)
    expected = [function(y[k == SITE], predicted[k == SITE]) for k in range(20)]
    assert [one.score() for one in sites.evaluations.values()] == pytest.approx(expected)
    assert sites.pooled().low < function(y, predicted) < sites.pooled().high
    assert not {"pooled", "not_pooled"} & (codes(sites) | codes(sites.evaluations[0]))
    sites.save(tmp_path / "sites.zip")
    assert ev.load_result(tmp_path / "sites.zip").pooled() == sites.pooled()


def test_models_of_different_scales_are_not_ranked_together():
    alike, shifted = (
        ev.evaluate_predictions(CLASSES, y_score=X + shift * FOLD, fold=FOLD, scoring="average_precision")
        for shift in (0, 10)
    )
    first, second = (one.subgroups(SITE < 10).evaluations[True] for one in (alike, shifted))
    assert second.score() == pytest.approx(by_fold(average_precision_score, CLASSES, X, SITE < 10))
    assert "not_pooled" in codes(shifted.by_site(SITE))
    assert ev.compare_evaluations({"a": first, "b": second}).pairs[0].difference == pytest.approx(0)


def test_the_whole_run_decides_whether_subgroups_are_ranked_together(tmp_path):
    scores, is_small = X + 3 * FOLD * (np.arange(2000) < 30), np.arange(2000) < 30  # alone, these would share no scale
    whole = ev.evaluate_predictions(CLASSES, y_score=scores, fold=FOLD, scoring="average_precision")
    whole.subgroups(is_small).evaluations[True].save(tmp_path / "small.zip")
    again = ev.load_result(tmp_path / "small.zip").rescore("average_precision")
    assert again.score() == pytest.approx(average_precision_score(CLASSES[:30], scores[:30]))


def test_a_report_leaves_out_a_subgroup_without_weight(tmp_path):
    ev.write_report(
        tmp_path / "report.html", ev.evaluate_predictions(VALUES, X, sample_weight=SITE % 2).subgroups(SITE % 2)
    )
    assert "nan" not in (tmp_path / "report.html").read_text(encoding="utf-8").lower().split()


def test_a_subgroup_is_pooled_also_over_folds_that_are_sites():
    y, predicted = VALUES + 5 * FOLD, X + 5 * FOLD
    half = ev.evaluate_predictions(y, predicted, fold=FOLD, groups=FOLD).subgroups(SITE < 10).evaluations[True]
    assert half.score() == pytest.approx(r2_score(y[SITE < 10], predicted[SITE < 10]))


def test_several_labels_are_ranked_together_only_on_one_scale():
    y = np.column_stack([CLASSES, (X > 1.5) & (FOLD > 0)])
    scores = np.column_stack([X, X + VALUES])
    alike, shifted = (
        ev.evaluate_predictions(y, y_score=scores + shift * FOLD[:, None], fold=FOLD, scoring="roc_auc")
        for shift in (0, 10)
    )
    assert alike.score() == pytest.approx(roc_auc_score(y, scores))
    assert np.isnan(shifted.score())
    assert "by_label" in next(note.message for note in shifted.notes if note.code == "undefined_score")


def test_the_test_of_subgroups_does_not_depend_on_the_units():
    predicted, mse = VALUES + X * (1 + 0.1 * (SITE < 10)), "neg_mean_squared_error"
    results = [ev.evaluate_predictions(VALUES * u, predicted * u, scoring=mse).subgroups(SITE < 10) for u in (1, 1e-9)]
    assert results[1].pvalue == pytest.approx(results[0].pvalue)


def test_a_subgroup_inside_one_fold_claims_no_enlarged_variance():
    seed, row = np.indices((3, 2000)).reshape(2, -1)
    result = ev.evaluate_predictions(VALUES[row], X[row] + 0.1 * seed, row=row, seed=seed, fold=FOLD[row])
    assert "about doubled" in result.methods_text()
    assert "about doubled" not in result.subgroups(FOLD[row]).evaluations[0].methods_text()
