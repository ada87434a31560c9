import pickle
import sys

import numpy as np
import pytest
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from support import FITS, Counting, evaluate

from sklearn_evalplus import HoldoutSplit, NestedKFold, compare_estimators

HOSTILE = "a_1 & 50% <b>|$x$"


def test_predictions_are_those_of_cross_val_predict(data):
    table = evaluate(LogisticRegression(), *data).predictions
    assert list(table) == ["row", "split", "y_true", "y_pred", "proba_0", "proba_1", "decision_1"]
    expected = cross_val_predict(LogisticRegression(), *data, cv=NestedKFold(), method="predict_proba")
    np.testing.assert_allclose(table["proba_1"], expected[table["row"], 1])


@pytest.mark.parametrize(
    "scoring", [["uar", "roc_auc", "neg_log_loss", "adjusted_rand_score"], lambda m, X, y: np.mean(m.predict(X) == y)]
)
def test_rescoring_equals_scoring_with_the_live_model(data, scoring):
    rescored = evaluate(LogisticRegression(), *data).rescore(scoring)
    for name, scores in evaluate(LogisticRegression(), *data, scoring=scoring).scores.items():
        np.testing.assert_allclose(rescored.scores[name], scores)


@pytest.mark.parametrize(
    ("scoring", "message"),
    [
        (None, "Name a metric"),
        (lambda m, X, y: X.sum(), "reads X"),
        (lambda m, X, y: getattr(m, "n_iter_", 0), "n_iter_"),
        ("neg_log_loss", "needs predict_proba"),
    ],
)
def test_rescoring_refuses_what_was_not_stored(data, scoring, message):
    with pytest.raises(ValueError, match=message):
        evaluate(SVC(), *data).rescore(scoring)


def test_rescore_and_retest_do_not_fit(data):
    comparison = compare_estimators([Counting(), Counting(1)], *data, cv=3)
    FITS.clear()
    assert "f1" in comparison.retest("corrected_t", "f1").evaluations["Counting-1"].scores
    assert "f1" not in comparison.evaluations["Counting-1"].scores
    assert not FITS


def test_repeats_do_not_inflate_the_confusion_matrix(data):
    evaluation = evaluate(Counting(), *data, cv=None)
    table, matrix = evaluation.predictions, evaluation.confusion_matrix()
    np.testing.assert_allclose(matrix.counts, sk.confusion_matrix(table["y_true"], table["y_pred"]) / 5)
    recalls = evaluation.recall_intervals()
    assert [interval.estimate for interval in recalls.values()] == pytest.approx(matrix.recall)
    assert recalls[1].low == pytest.approx(evaluation.rescore("recall").interval().low)
    assert evaluation.recall_intervals(confidence_level=0.5)[1].low > recalls[1].low


def test_results_cannot_be_changed_and_hold_no_x(data):
    evaluation = evaluate(Counting(), *data, {"shift": [0, 1]})
    with pytest.raises(AttributeError):
        evaluation.scores = {}
    with pytest.raises(ValueError, match="read-only"):
        evaluation.scores["score"][0] = 9
    evaluation.best_params[0]["shift"] = data[1][0] = evaluation.splits[0][1][0] = 9
    assert 9 not in (evaluation.best_params[0]["shift"], *evaluation.predictions["y_true"], evaluation.splits[0][1][0])
    assert data[0][0, 0].tobytes() not in pickle.dumps(evaluation)


def test_lambdas_do_not_keep_a_result_from_pickling(data):
    tuned = make_pipeline(FunctionTransformer(), Counting()), {"functiontransformer__func": [lambda X: X]}
    scorer = sk.make_scorer(lambda a, b: np.mean(a == b))
    comparison = compare_estimators({"a": tuned, "b": Counting(1)}, *data, cv=HoldoutSplit(), scoring=scorer)
    again = pickle.loads(pickle.dumps(comparison))
    assert str(again) == str(comparison)
    assert again.retest().pairs == comparison.pairs


def test_the_printed_comparison(data):
    X, y = data[0], np.where(data[1], "ill", "well")
    comparison = compare_estimators(
        {"skewed": Counting(-1.5), "fair": Counting()}, X, y, scoring="uar", groups=np.arange(60) // 2
    )
    lines = str(comparison).splitlines()
    assert (
        lines[0] == "Cross-validation, 5 folds x 5 repeats, stratified, grouped: 60 rows, 30 groups, 50.0% in class ill"
    )
    interval, pair = comparison.evaluations["fair"].interval(), comparison.pair("fair", "skewed")
    assert lines[3] == f"fair     {interval.estimate:.3f} [{interval.low:.3f}, {interval.high:.3f}]"
    assert lines[6:8] == [
        "UAR, influence t-test   difference [95% CI]       p",
        f"fair - skewed           {pair.difference:+.3f} [{pair.low:+.3f}, {pair.high:+.3f}]   {pair.pvalue:.3f}",
    ]


def test_a_loss_prints_as_what_it_is(data):
    X, y = data[0], data[0].sum(axis=1) + data[1]
    comparison = compare_estimators({"stiff": Ridge(999), "free": Ridge()}, X, y, scoring="neg_mean_absolute_error")
    text, pair = str(comparison), comparison.pair("free", "stiff")
    assert "MAE (lower is better)" in text
    assert "neg_" not in text
    assert f"free    {-comparison.evaluations['free'].score():.3f} [0." in text
    assert f"{-pair.difference:+.3f} [{-pair.high:+.3f}, {-pair.low:+.3f}]" in text
    assert "free is better than stiff" in text


def test_names_are_escaped_in_every_form(data):
    comparison = compare_estimators({HOSTILE: Counting(), "[b]": Counting(1)}, *data, cv=3)
    assert r"a\_1 \& 50\% \textless{}b\textgreater{}\textbar{}\$x\$" in comparison.to_latex()
    assert "\n{}[b] &" in comparison.to_latex()
    assert r"| a\_1 &amp; 50% &lt;b&gt;\|\$x\$ |" in comparison.to_markdown()
    assert "&lt;b&gt;" in comparison._repr_html_()
    assert "<b>" not in comparison._repr_html_()


def test_the_methods_text_says_what_was_run(data):
    estimators = {"svm": (SVC(), {"C": [1, 2]}), "a": Counting(), "b": Counting(1)}
    comparison = compare_estimators(
        estimators, *data, groups=np.arange(60) // 3, scoring="uar", cv=NestedKFold(3, n_repeats=2)
    )
    facts = [
        "60 rows in 20 groups",
        "3-fold cross-validation repeated 2 times",
        "stratified",
        "2 settings of C (1, 2)",
        "(UAR; averaged over the splits)",
        "95%",
        "scikit-learn 1.",
    ]
    assert all(fact in comparison.evaluations["svm"].methods_text() for fact in facts)
    facts += ["a was given no parameter grid", "influence t-test", "Tukey"]
    assert all(fact in comparison.methods_text() for fact in facts)


def test_frames(data, monkeypatch):
    comparison = compare_estimators(
        {"a": (Counting(), {"shift": [0, 1]}), "b": Counting(1)}, *data, cv=3, scoring="uar"
    )
    frame, evaluation = comparison.to_frame().set_index("estimator"), comparison.evaluations["a"]
    assert frame.loc["a", ["uar", "uar_low"]].tolist() == [evaluation.score(), evaluation.interval().low]
    assert list(evaluation.to_frame()) == [
        "split",
        "n_train",
        "n_test",
        "uar",
        "fit_time",
        "predict_time",
        "param_shift",
    ]
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="'pandas' extra"):
        comparison.to_frame()


def test_a_large_latex_table_is_cut_to_fit_the_page(data):
    estimators = {f"{'VeryLongName' * 5}{i}": Counting(i / 9) for i in range(20)}
    latex = compare_estimators(
        estimators, *data, cv=3, scoring=["uar", "f1", "accuracy"], baseline=min(estimators)
    ).to_latex()
    tables = [part for part in latex.split("\\noindent") if "\\hline" in part]
    assert len(tables) > 3
    heights = [
        sum(1 + max(cell.count("\\\\") for cell in row[:-2].split(" & ")) for row in table.splitlines() if " & " in row)
        for table in tables
    ]
    assert max(heights) <= 40
    assert "VeryLongName" * 5 not in "".join(tables)


def test_warnings_from_fits_point_at_the_callers_line(data):
    with pytest.warns(UserWarning, match="converge") as caught:
        compare_estimators([LogisticRegression(max_iter=1), Counting()], *data, cv=3)
    assert caught[0].filename == __file__


def test_lambdas_inside_a_grid_value_stay_apart_and_pickle(data):
    pipeline = make_pipeline(FunctionTransformer(lambda X, f: f(X)), Counting())
    grid = {"functiontransformer__kw_args": [{"f": lambda X: X}, {"f": lambda X: -X}]}
    settings = pickle.loads(pickle.dumps(evaluate(pipeline, *data, grid))).candidates["params"]
    assert settings[0] != settings[1]
