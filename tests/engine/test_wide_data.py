"""The shortcuts for more features than rows, against ``GridSearchCV``."""

import os
import tracemalloc

import numpy as np
import pytest
from differential import Case, compare, options_of, pick
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier
from support import assert_equals_grid_search

from sklearn_evalplus import HoldoutSplit, NestedCrossValidator, NestedKFold
from sklearn_evalplus._engine.fitting.shortcuts import pairwise as kernel

pytestmark = pytest.mark.filterwarnings("ignore")
PENALTY = "alpha" if "alpha" in LogisticRegression().get_params() else "C"
PENALTIES, SHRINKAGES = {PENALTY: [0.1, 1, 10]}, {"shrinkage": [0.1, 0.9, "auto"]}
ROWS = "the space of the rows"


def wide(seed=0, n_classes=2, n_features=120):
    rng = np.random.default_rng(seed)
    y = np.arange(42) % n_classes
    return rng.normal(size=(42, n_features)) * rng.lognormal(0, 0.4, n_features) + 0.4 * y[:, None], y


def reduced(final, **options):
    return Pipeline([("pca", PCA(**options)), ("final", final)])


def served_and_declined(estimator, grid, X, y, name, scoring="neg_log_loss"):
    table = assert_equals_grid_search(estimator, grid, X, y, NestedKFold(3), scoring).evaluation_.shortcuts
    position = list(table["shortcut"]).index(name)
    return table["n_served"][position], table["declined"][position]


@pytest.mark.parametrize(
    ("estimator", "grid", "n_classes", "name"),
    [
        (LogisticRegression(), PENALTIES, 2, ROWS),
        (LogisticRegression(class_weight="balanced", fit_intercept=False), PENALTIES, 2, ROWS),
        (LDA(solver="lsqr"), SHRINKAGES, 2, ROWS),
        (LDA(solver="eigen"), SHRINKAGES, 3, ROWS),
        (reduced(LDA(), whiten=True), {"pca__n_components": [2, 5, 0.5]}, 3, "one decomposition"),
        (reduced(DecisionTreeClassifier(random_state=0)), {"pca__n_components": [2, 5]}, 2, "one decomposition"),
    ],
)
def test_it_serves_and_equals_separate_fits(estimator, grid, n_classes, name):
    assert served_and_declined(estimator, grid, *wide(0, n_classes), name)[0] > 0


@pytest.mark.parametrize(
    ("estimator", "grid", "data", "name", "reason"),
    [
        (LogisticRegression(), PENALTIES, wide(0, 3), ROWS, "two classes"),
        (LogisticRegression(), PENALTIES, wide(0, 2, 10), ROWS, "features for each row"),
        (LogisticRegression(solver="newton-cg"), PENALTIES, wide(), ROWS, "L-BFGS"),
        (LogisticRegression(max_iter=2), PENALTIES, wide(), ROWS, "not exact"),
        (LDA(solver="lsqr"), {"shrinkage": [1e-7, 1e-6]}, wide(), ROWS, "not exact"),
        (LDA(solver="lsqr", priors=[0.2, 0.8]), SHRINKAGES, wide(), ROWS, "priors"),
        (LDA(solver="lsqr"), SHRINKAGES, (np.float32(wide()[0]), wide()[1]), ROWS, "single precision"),
        (reduced(LDA(), random_state=0), {"pca__n_components": [2, 3]}, wide(0, 2, 600), "one decomposition", "random"),
    ],
)
def test_it_declines_what_it_would_not_get_exactly(estimator, grid, data, name, reason):
    n_served, declined = served_and_declined(estimator, grid, *data, name, "accuracy")
    assert (n_served, reason in declined) == (0, True), declined


@pytest.mark.parametrize(("machine", "scoring"), [(SVC(), "roc_auc"), (SVR(), "r2")])
def test_distances_serve_every_gamma(machine, scoring):
    grid = [{"C": [cost], "gamma": [gamma]} for cost, gamma in [(0.5, 1e-3), (2, 4e-3), (9, "scale"), (3, 0.02)]]
    assert served_and_declined(machine, grid, *wide(), "one kernel matrix", scoring)[0] > 0


@pytest.mark.parametrize("machine", [SVC(), SVC(kernel="linear", C=0.1)])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_scored_rows_may_come_in_blocks(machine, n_classes, monkeypatch):
    monkeypatch.setattr(kernel, "_SCORED_CELLS_AT_ONCE", 100)
    grid, scoring = {"gamma": [1e-3, 4e-3, 0.02]}, "roc_auc" if n_classes == 2 else "accuracy"
    assert served_and_declined(machine, grid, *wide(0, n_classes), "one kernel matrix", scoring)[0] > 0


def test_many_scored_rows_stay_within_the_kernels_budget(monkeypatch):
    monkeypatch.setattr(kernel, "_MOST_BYTES", 2**21)
    monkeypatch.setattr(kernel, "_SCORED_CELLS_AT_ONCE", 2**14)
    X = np.random.default_rng(0).normal(size=(10_300, 2))
    model = NestedCrossValidator(SVR(), {"C": [0.5, 1, 2]}, cv=HoldoutSplit(0.485, 0.485), refit=False)
    tracemalloc.start()
    model.set_params(merge_validation=False).fit(X, X[:, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.evaluation_.shortcuts["n_served"][0] > 0
    assert peak < 8 * 300 * 5000  # the whole kernel of one scored part


@pytest.mark.parametrize("seed", range(int(os.environ.get("CASES", 12))))
def test_random_wide_set_ups_equal_grid_search(seed, tmp_path):
    rng = np.random.default_rng(seed)
    X, y = wide(seed, pick(rng, 2, 2, 3), pick(rng, 45, 150))
    X = pick(rng, X, X, X.round(), X + 100, X * 30, X / 1000, X[rng.integers(25, size=len(X))], X * (X[0] > 0))
    logistic = options_of(rng, class_weight=[None, "balanced"], fit_intercept=[True, False], tol=[1e-4, 1e-2])
    estimator, grid = pick(
        rng,
        (LogisticRegression(**logistic), PENALTIES),
        (LDA(solver=pick(rng, "lsqr", "eigen")), SHRINKAGES),
        (
            reduced(pick(rng, LDA(), LogisticRegression()), whiten=rng.random() < 0.5),
            {"pca__n_components": [1, 4, 0.6]},
        ),
    )
    weights = rng.integers(4, size=len(y)) + 0.5 if "tol" in vars(estimator) and PENALTY in grid and seed % 2 else None
    if weights is None and rng.random() < 0.5:
        estimator = Pipeline([("scaler", StandardScaler()), ("rest", estimator)])
        grid = {f"rest__{name}": values for name, values in grid.items()}
    scoring = pick(rng, "accuracy", "neg_log_loss", "roc_auc_ovr")
    assert compare(Case(estimator, grid, X, y, scoring, NestedKFold(3), None, weights), tmp_path)


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (LogisticRegression(), {"max_iter": [100, 1e3]}),
        (LogisticRegression(), {"fit_intercept": [True, 2]}),
        (LDA(solver="lsqr", shrinkage=0.5), {"tol": [1e-4, -1]}),
        (reduced(LDA()), {"pca__whiten": [False, "x"], "pca__n_components": [2, 3]}),
    ],
)
def test_an_invalid_candidate_fails_as_it_would_alone(estimator, grid):
    runs = (NestedCrossValidator(estimator, grid, cv=3, share_work=share).fit(*wide()) for share in (True, False))
    shared, plain = (run.cv_results_["mean_test_score"] for run in runs)
    assert np.isnan(plain).any()
    np.testing.assert_allclose(shared, plain)
