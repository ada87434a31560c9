import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from support import Counting, codes, evaluate

from sklearn_evalplus import HoldoutSplit, compare_estimators

RNG = np.random.default_rng(0)
Y = np.arange(200) % 2
RARE = (np.arange(200) % 10 == 0).astype(int)
NOISE = RNG.normal(size=(200, 3))
X, X_RARE = NOISE + Y[:, None], NOISE + 2 * RARE[:, None]
LOSS = {"scoring": "neg_log_loss"}


@pytest.mark.parametrize(
    ("code", "firing", "silent"),
    [
        ("class_never_predicted", lambda: evaluate(Counting(99), X, Y), lambda: evaluate(Counting(), X, Y)),
        (
            "accuracy_on_imbalanced",
            lambda: evaluate(Counting(), X_RARE, RARE),
            lambda: evaluate(Counting(), X_RARE, RARE, scoring="uar"),
        ),
        ("no_better_than_constant", lambda: evaluate(Counting(), NOISE, Y), lambda: evaluate(Counting(), X, Y)),
        (
            "no_better_than_constant",
            lambda: evaluate(DummyClassifier(), X, Y, **LOSS),
            lambda: evaluate(GaussianNB(), X, Y, **LOSS),
        ),
        ("no_better_than_constant", lambda: evaluate(DummyRegressor(), X, Y), lambda: evaluate(Ridge(), X, Y)),
        (
            "overfitting",
            lambda: evaluate(DecisionTreeClassifier(), NOISE, Y, return_train_score=True),
            lambda: evaluate(Counting(), X, Y, return_train_score=True),
        ),
        (
            "grid_edge",
            lambda: evaluate(LogisticRegression(), X, Y, {"C": [1e-4, 1e-3, 1e-2]}, **LOSS),
            lambda: evaluate(Counting(), X, Y, {"shift": [-2, 0, 2]}),
        ),
        (
            "grid_edge",
            lambda: evaluate(Counting(), X, Y, {"shift": [0.1, 3, 4]}),
            lambda: evaluate(Counting(), X, Y, {"shift": [97, 98, 99]}),
        ),
        (
            "grid_edge",
            lambda: evaluate(
                KNeighborsClassifier(), X, Y, {"n_neighbors": [5, 119, 120]}, **LOSS | {"scoring": "roc_auc"}
            ),
            lambda: evaluate(KNeighborsClassifier(), X, Y, {"n_neighbors": [1, 119, 120]}, scoring="roc_auc"),
        ),
        (
            "few_test_rows",
            lambda: evaluate(Counting(), X_RARE, RARE, cv=HoldoutSplit()),
            lambda: evaluate(Counting(), X_RARE, RARE),
        ),
        (
            "not_pooled",
            lambda: evaluate(Counting(), X_RARE, RARE, cv=25, scoring="uar", aggregate="mean"),
            lambda: evaluate(Counting(), X_RARE, RARE, cv=25, aggregate="mean"),
        ),
    ],
)
def test_when_a_note_fires(code, firing, silent):
    result = firing()
    (message,) = (note.message for note in result.notes if note.code == code)
    assert message in " ".join(str(result).split())
    assert code not in codes(silent())


def test_ordinary_runs_get_no_note():
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    grid = {"logisticregression__C": [0.01, 1, 100]}
    assert not evaluate(pipeline, *load_breast_cancer(return_X_y=True), grid, return_train_score=True).notes
    assert not evaluate(GaussianNB(), *load_iris(return_X_y=True), cv=HoldoutSplit()).notes
    assert not evaluate(Ridge(0.1), *load_diabetes(return_X_y=True), return_train_score=True).notes


def test_a_comparison_says_whom_a_note_concerns():
    messages = {
        note.code: note.message
        for note in compare_estimators({"a": Counting(), "b": Counting(99)}, X_RARE, RARE, cv=3).notes
    }
    assert messages["class_never_predicted"].startswith("b: ")
    assert messages["accuracy_on_imbalanced"].startswith("Accuracy")


def test_few_tested_groups_in_a_regression_and_few_rows_with_weight():
    assert "few_test_rows" in codes(evaluate(Ridge(), X, X[:, 0], cv=HoldoutSplit(), groups=np.arange(200) // 4))
    assert "few_test_rows" not in codes(evaluate(Ridge(), X, X[:, 0], cv=HoldoutSplit()))
    assert "few_test_rows" in codes(evaluate(GaussianNB(), X, Y, sample_weight=(Y == 0) | (np.arange(200) < 16)))
