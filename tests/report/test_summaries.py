"""What a reader sees: summaries within 100 columns, methods in paragraphs, and results in a notebook."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

import sklearn_evalplus as ev

X, y = load_breast_cancer(return_X_y=True)
METRICS = ["uar", "roc_auc", "neg_log_loss", "neg_brier_score", "average_precision"]


@pytest.fixture(scope="module", params=["nb", "a naive Bayes model with the features that the cardiologists chose" * 2])
def comparison(request):
    models = {request.param: GaussianNB(), "lda": (LinearDiscriminantAnalysis(), {"tol": [1e-4, 0.5]})}
    return ev.compare_estimators(models, X, y, scoring=METRICS, cv=3)


def test_a_summary_fits_100_columns_and_loses_no_cell(comparison):
    evaluation = next(iter(comparison.evaluations.values()))
    for result in (
        comparison,
        evaluation,
        evaluation.subgroups(np.arange(569) % 2),
        evaluation.by_site(np.arange(569) % 3),
    ):
        assert max(map(len, str(result).splitlines())) <= 100
    for one in comparison.evaluations.values():
        assert all(f"{abs(one.score(metric)):.3f} [" in str(comparison) for metric in METRICS)


def test_a_summary_says_what_an_interval_is_about_and_the_methods_how_it_was_made(comparison):
    for result in (comparison, comparison.evaluations["lda"]):
        assert "procedure, tuning included: its true score" in str(result)
        assert "variance" not in str(result)
        paragraphs = result.methods_text().split("\n\n")
        assert len(paragraphs) >= 3
        assert all(text == text.strip() and text.endswith(".") and "  " not in text for text in paragraphs)
        assert sum("influence variance" in text for text in paragraphs) == 1


def test_a_notebook_shows_the_score_and_its_interval_by_the_name_of_the_metric():
    model = ev.NestedCrossValidator(GaussianNB(), cv=3)
    assert "accuracy" not in model._repr_mimebundle_()["text/html"]
    interval = model.fit(X, y).evaluation_.interval()
    comparison = ev.compare_evaluations([model, ev.NestedCrossValidator(LinearDiscriminantAnalysis(), cv=3).fit(X, y)])
    results = model.evaluation_, comparison
    for text in (model._repr_mimebundle_()["text/html"], *(one._repr_html_() for one in results), *map(repr, results)):
        assert "accuracy" in text
        assert f"{interval.estimate:.3f} [{interval.low:.3f}, {interval.high:.3f}]" in text


def test_wide_characters_stay_aligned_and_a_long_name_gains_no_space():
    names = ["勾配ブースティング決定木" * 5, "Boosting_depth3_lr0.1_balanced_all_features_" + "x" * 70]
    text = str(ev.compare_evaluations({name: ev.evaluate_scores(y * i) for i, name in enumerate(names)}))
    lines = [
        line.encode("shift_jis", errors="replace") for line in text.split("\n\n")[1].splitlines()
    ]  # two bytes each
    assert max(map(len, lines)) <= 100
    assert len({line.index(b"0.") for line in lines if b"[0." in line and b"lr0" not in line}) == 1
    assert "_ " not in text.replace("_  ", "")


def test_the_methods_text_names_the_guarded_floor():
    result = ev.evaluate_predictions(X[:, 0], X[:, 0] + X[:, 1] / 9 - 2, fold=np.arange(569) % 5, scoring="r2")
    assert "For R², it was at least the guarded variance." in result.methods_text()
