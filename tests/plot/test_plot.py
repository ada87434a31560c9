import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import Counting, evaluate

from sklearn_evalplus import HoldoutSplit, compare_across_datasets, compare_estimators, load_result, metrics, plot

NAME = r"_cost $\bad{$"


@pytest.fixture
def comparison(data, tmp_path):
    estimators = {NAME: (LogisticRegression(), {"C": [0.001, 0.1, 10]}), "skewed": Counting(2)}
    compare_estimators(estimators, data[0], np.where(data[1], "$b^$", "$a_$"), cv=3, scoring=["uar", "roc_auc"]).save(
        tmp_path / "saved"
    )
    return load_result(tmp_path / "saved")


OF_OTHER_RESULTS = ("Splits", "CriticalDifference", "Permutation", "LearningCurve", "Importance", "PredictionError")
OF_ONE_EVALUATION = ("Confusion", "Tuning", "Chosen", "Calibration", "Decision")


@pytest.mark.parametrize("name", [name for name in plot.__all__ if not name.startswith(OF_OTHER_RESULTS)])
def test_each_draws_a_loaded_result_with_awkward_names_on_given_axes(comparison, name):
    result = comparison.evaluations[NAME] if name.startswith(OF_ONE_EVALUATION) else comparison
    plt.close("all")
    figure, ax = plt.subplots()
    display = getattr(plot, name).from_result(result, ax=ax)
    figure.canvas.draw()
    assert (display.ax_, display.figure_, len(plt.get_fignums())) == (ax, figure, 1)
    assert ax.has_data()


def test_scores_and_differences_show_the_results_numbers(comparison):
    lines = plot.ScoresDisplay.from_result(comparison, metric="uar").ax_.lines
    interval, pair = comparison.evaluations[NAME].interval(), comparison.pairs[0]
    assert lines[0].get_xdata().tolist() == [e.scores["uar"][0] for e in comparison.evaluations.values()]
    assert lines[3].get_xdata().tolist() == [interval.low, interval.high]
    assert list(plot.DifferencesDisplay.from_result(comparison).ax_.lines[1].get_xdata()) == [pair.low, pair.high]
    assert plot.ScoresDisplay.from_result(comparison, metric="roc_auc").ax_.get_xlabel() == "ROC AUC"


def test_curves_and_matrices_show_the_stored_predictions(data):
    evaluation = evaluate(LogisticRegression(), *data)
    table = evaluation.predictions
    for label in (0, 1):
        area = sk.auc(*plot.RocDisplay.from_result(evaluation, pos_label=label).ax_.lines[0].get_data())
        assert area == pytest.approx(sk.roc_auc_score(table["y_true"], table["proba_1"]))
    for kind, expected in zip(("lift", "gain"), metrics.lift_curve(table["y_true"], table["proba_1"])[1:], strict=True):
        np.testing.assert_allclose(
            plot.LiftDisplay.from_result(evaluation, kind=kind).ax_.lines[0].get_ydata()[1:], expected
        )
    for normalize in (False, True):
        image = plot.ConfusionDisplay.from_result(evaluation, normalize=normalize).ax_.images[0].get_array()
        np.testing.assert_allclose(
            image, sk.confusion_matrix(table["y_true"], table["y_pred"], normalize="true" if normalize else None)
        )


def test_tuning_curves(data):
    evaluation = evaluate(
        LogisticRegression(), *data, {"C": [10, 0.001], "tol": [1e-4]}, scoring="neg_log_loss", return_train_score=True
    )
    ax = plot.TuningCurveDisplay.from_result(evaluation, param="C").ax_
    for line, column in zip(ax.lines, ("mean_train_score", "mean_score"), strict=True):
        np.testing.assert_allclose(line.get_ydata(), -evaluation.candidates[column][::-1])
    assert ax.get_xscale() == "log"
    with pytest.raises(ValueError, match="not tuned"):
        plot.ChosenParamsDisplay.from_result(evaluate(Counting(), *data))


def test_bars_join_only_what_was_not_told_apart():
    noise = np.random.default_rng(0).normal(size=(3, 12))
    result = compare_across_datasets({"a": noise[0] + 9, "b": noise[1], "c": noise[2]})
    assert [sorted(group) for group in plot.CriticalDifferenceDisplay.from_result(result).groups] == [["b", "c"]]


def test_the_picture_of_a_splitter(data):
    assert np.bincount(plot.SplitsDisplay.from_splitter(HoldoutSplit(), *data, data[0][:, 0]).roles[0]).tolist() == [
        0,
        36,
        12,
        12,
    ]
    assert plot.SplitsDisplay.from_splitter(KFold(5), data[0], max_splits=2).roles.shape == (2, 60)


def test_a_missing_extra_is_named(comparison, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="'plot' extra"):
        plot.ScoresDisplay.from_result(comparison)


def test_curves_added_to_one_axes_stay_apart_and_inside_the_figure(data):
    figure, ax = plt.subplots()
    for model in (LogisticRegression(), GaussianNB()):
        plot.RocDisplay.from_result(evaluate(model, *data), ax=ax)
    figure.canvas.draw()
    legend = ax.get_legend()
    assert [text.get_text().split()[0] for text in legend.get_texts()] == ["LogisticRegression", "GaussianNB", "chance"]
    assert len({line.get_color() for line in legend.get_lines()}) == 3
    assert legend.get_window_extent().x1 < figure.bbox.x1


def test_a_curve_is_of_the_metrics_positive_class(data):
    evaluation = evaluate(LogisticRegression(), *data, scoring=sk.make_scorer(sk.recall_score, pos_label=0))
    assert "positive: 0" in plot.PrecisionRecallDisplay.from_result(evaluation).ax_.get_legend().get_title().get_text()


def test_two_lambdas_stay_two_candidates_when_saved(data, tmp_path):
    grid = {"functiontransformer__func": [lambda X: 0 * X, lambda X: X]}
    evaluation = evaluate(make_pipeline(FunctionTransformer(), LogisticRegression()), *data, grid)
    evaluation.save(tmp_path / "saved")
    line = plot.TuningCurveDisplay.from_result(load_result(tmp_path / "saved")).ax_.lines[0]
    np.testing.assert_allclose(line.get_ydata(), evaluation.candidates["mean_score"])


def test_a_logarithmic_grid_may_start_at_zero_and_cv_may_be_an_int(data):
    evaluation = evaluate(Counting(), *data, {"shift": [0, 0.0, 0.001, 0.1, 10]})
    assert plot.TuningCurveDisplay.from_result(evaluation).ax_.get_xscale() == "symlog"
    assert plot.SplitsDisplay.from_splitter(3, *data).roles.shape == (6, 60)
