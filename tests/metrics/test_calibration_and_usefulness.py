import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import KFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from support import evaluate

from sklearn_evalplus import NestedCrossValidator, compare_estimators, evaluate_predictions, load_result, plot
from sklearn_evalplus.metrics import (
    calibration_intercept,
    calibration_slope,
    make_net_benefit_scorer,
    net_benefit_score,
    npv_score,
)

RNG = np.random.default_rng(0)
LOGITS = RNG.normal(-1, 1.5, 1500)
Y = (RNG.random(1500) < expit(0.3 + 0.7 * LOGITS)).astype(int)
P, X = expit(LOGITS), LOGITS[:, None]


@pytest.mark.parametrize("weights", [None, RNG.uniform(0.2, 3, 1500)])
def test_slope_and_intercept_equal_statsmodels(weights):
    options = {"family": sm.families.Binomial(), "var_weights": weights}
    slope = sm.GLM(Y, sm.add_constant(LOGITS), **options).fit().params[1]
    intercept = sm.GLM(Y, np.ones(1500), offset=LOGITS, **options).fit().params[0]
    assert calibration_slope(Y, P, sample_weight=weights) == pytest.approx(slope)
    assert calibration_intercept(Y, P, sample_weight=weights) == pytest.approx(intercept)
    words = np.array(["well", "ill"])[Y]
    assert calibration_intercept(words, P, pos_label="ill", sample_weight=weights) == pytest.approx(intercept)
    assert calibration_slope(Y, np.column_stack([1 - P, P]), sample_weight=weights) == pytest.approx(slope)


def test_the_intervals_of_a_test_set_are_near_those_of_statsmodels():
    evaluation = evaluate_predictions(Y, y_proba=P, scoring=["roc_auc", "calibration_slope", "calibration_intercept"])
    slope = sm.GLM(Y, sm.add_constant(LOGITS), family=sm.families.Binomial()).fit(cov_type="HC0")
    intercept = sm.GLM(Y, np.ones(1500), offset=LOGITS, family=sm.families.Binomial()).fit(cov_type="HC0")
    for name, fit in (("calibration_slope", slope), ("calibration_intercept", intercept)):
        found = evaluation.interval(name)
        assert (found.low, found.high) == pytest.approx(fit.conf_int()[-1], abs=0.015)


def test_certain_probabilities_have_a_stated_treatment_and_a_note():
    truth, certain, treated = [0, 1, 0, 1, 1, 0], [0, 0, 0.3, 0.6, 1, 0.7], [0.001, 0.001, 0.3, 0.6, 0.999, 0.7]
    assert calibration_slope(truth, certain) == pytest.approx(calibration_slope(truth, treated))
    evaluation = evaluate_predictions(truth, y_proba=certain, scoring=["accuracy", "calibration_slope"])
    assert "certain_probabilities" in {note.code for note in evaluation.notes}


@pytest.mark.parametrize("probabilities", [[0.1, 0.2, 0.8, 0.9], [0.5] * 4, [0.1, 0.5, 0.5, 0.9]])
def test_a_slope_that_does_not_exist_is_nan(probabilities):
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(calibration_slope([0, 0, 1, 1], probabilities))


def test_net_benefit_equals_the_example_of_vickers_and_elkin():
    # Of 902 men, 87 have the condition; at a threshold of 10% there are 65 true and 225 false positives.
    truth = np.repeat([1, 1, 0, 0], [65, 22, 225, 590])
    probabilities = np.repeat([0.1, 0.05, 0.5, 0.05], [65, 22, 225, 590])
    assert round(net_benefit_score(truth, probabilities, threshold=0.1), 4) == 0.0443
    with pytest.raises(ValueError, match="threshold must be a probability"):
        make_net_benefit_scorer(20)


def test_npv_and_net_benefit_equal_scikit_learns_loop():
    (true_negatives, _), (false_negatives, _) = confusion_matrix(Y, P > 0.5)
    expected = true_negatives / (true_negatives + false_negatives)
    assert npv_score(Y, (P > 0.5).astype(int)) == pytest.approx(expected)
    assert evaluate_predictions(Y, y_proba=P, scoring="npv").score() == pytest.approx(expected)
    scorer = make_net_benefit_scorer(0.2)
    evaluation = evaluate(LogisticRegression(), X, Y, cv=KFold(4), scoring=scorer)
    assert evaluation.score() == pytest.approx(
        cross_val_score(LogisticRegression(), X, Y, cv=KFold(4), scoring=scorer).mean()
    )
    assert evaluation.interval().method == "influence_t"


def test_a_measure_without_a_better_direction_neither_tunes_nor_decides():
    with pytest.raises(ValueError, match="is best at 1"):
        NestedCrossValidator(LogisticRegression(), {"C": [1, 2]}, scoring="calibration_slope").fit(X, Y)
    models = {"linear": LogisticRegression(), "bayes": GaussianNB()}
    with pytest.raises(ValueError, match="is best at 0"):
        compare_estimators(models, X, Y, scoring="calibration_intercept")
    assert "slope" in str(compare_estimators(models, X, Y, cv=3, scoring=["roc_auc", "calibration_slope"]))


def band_height(display):
    return np.mean(
        [
            np.ptp(path.vertices[np.isclose(path.vertices[:, 0], path.vertices[40, 0]), 1])
            for path in display.ax_.collections[0].get_paths()
        ]
    )


def test_the_curves_follow_the_truth():
    evaluation = evaluate_predictions(Y, y_proba=P)
    x, y = plot.CalibrationCurveDisplay.from_result(evaluation).ax_.lines[0].get_data()
    middle = (x > 0.05) & (x < 0.8)
    assert y[middle] == pytest.approx(expit(0.3 + 0.7 * logit(x[middle])), abs=0.06)
    x, y = plot.DecisionCurveDisplay.from_result(evaluation, thresholds=[0.1, 0.4]).ax_.lines[0].get_data()
    assert y == pytest.approx([net_benefit_score(Y, P, threshold=threshold) for threshold in x])
    with pytest.raises(ValueError, match="gave no probabilities"):
        plot.DecisionCurveDisplay.from_result(evaluate_predictions(Y, y_score=LOGITS))


@pytest.mark.parametrize("display", [plot.RocDisplay, plot.CalibrationCurveDisplay, plot.DecisionCurveDisplay])
def test_bands_follow_the_level_and_count_groups_not_rows(display):
    copies = np.repeat(np.arange(200), 9)
    by_groups = evaluate_predictions(Y[copies], y_proba=P[copies], groups=copies)
    by_rows = evaluate_predictions(Y[copies], y_proba=P[copies])
    height = band_height(display.from_result(by_groups))
    assert height > 1.8 * band_height(display.from_result(by_rows))
    assert height > 1.8 * band_height(display.from_result(by_groups, confidence_level=0.5))
    assert not display.from_result(by_groups, confidence_level=None).ax_.collections


def test_a_slope_that_does_not_exist_leaves_the_other_scores(tmp_path):
    separated = {"y_true": [0, 0, 0, 1, 1, 1] * 5, "y_proba": [0.1, 0.2, 0.3, 0.7, 0.8, 0.9] * 5}
    result = evaluate_predictions(**separated, scoring=["roc_auc", "calibration_slope"])
    assert result.score() == 1
    assert np.isnan(result.score("calibration_slope"))
    assert "separating the classes" in " ".join(map(str, result.notes))
    result.save(tmp_path / "result")
    assert str(load_result(tmp_path / "result")) == str(result)
