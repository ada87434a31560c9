"""Each shortcut against separate fits, over its estimator's other parameters and over awkward data."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import ensemble, feature_selection, linear_model, neighbors, svm
from sklearn.base import clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import check_is_fitted
from support import TRANSFORMER_FITS, CountingTransformer, assert_same_run, evaluate, texts

from sklearn_evalplus import NestedCrossValidator, NestedKFold
from sklearn_evalplus._engine.fitting.shortcuts import pairwise as kernel
from sklearn_evalplus._engine.fitting.shortcuts import shortcut_for

pytestmark = pytest.mark.filterwarnings("ignore")
CV = NestedKFold(3, inner="single")
one_of = st.sampled_from
FOREST = {
    "max_depth": [2, None],
    "max_features": ["sqrt", None],
    "bootstrap": [True, False],
    "random_state": [0, np.random.RandomState(1)],
}
BOOSTING = {
    "subsample": [1.0, 0.7],
    "max_features": [None, 1],
    "n_iter_no_change": [None, None, 1],
    "random_state": [0],
}
HISTOGRAM = {
    "min_samples_leaf": [3],
    "max_features": [1.0, 0.5],
    "early_stopping": ["auto", False],
    "random_state": [0],
}
NEIGHBOURS = {"algorithm": ["auto", "brute", "ball_tree"], "metric": ["minkowski", "manhattan", "chebyshev"]}
RIDGE = {"fit_intercept": [True, False], "solver": ["auto", "cholesky", "lsqr"], "copy_X": [True, False]}
STAGES, KS, ALPHAS = (
    {"n_estimators": [4, 1, 2]},
    {"n_neighbors": [1, 2, 5, 12], "weights": ["uniform", "distance"]},
    {"alpha": [1e-9, 0.1, 50]},
)
CASES = [
    (ensemble.RandomForestClassifier, STAGES, FOREST | {"class_weight": [None, "balanced_subsample"]}),
    (ensemble.RandomForestRegressor, STAGES, FOREST),
    (ensemble.ExtraTreesClassifier, STAGES, FOREST),
    (ensemble.ExtraTreesRegressor, STAGES, FOREST),
    (ensemble.GradientBoostingClassifier, STAGES, BOOSTING),
    (ensemble.GradientBoostingRegressor, STAGES, BOOSTING | {"loss": ["squared_error", "huber"]}),
    (ensemble.AdaBoostClassifier, STAGES, {"estimator": [None, DecisionTreeClassifier()], "random_state": [0]}),
    (ensemble.AdaBoostRegressor, STAGES, {"loss": ["linear", "square"], "random_state": [0]}),
    (ensemble.HistGradientBoostingClassifier, {"max_iter": [3, 1]}, HISTOGRAM),
    (ensemble.HistGradientBoostingRegressor, {"max_iter": [3, 1]}, HISTOGRAM | {"loss": ["squared_error", "poisson"]}),
    (neighbors.KNeighborsClassifier, KS, NEIGHBOURS),
    (neighbors.KNeighborsRegressor, KS, NEIGHBOURS),
    (linear_model.Ridge, ALPHAS, RIDGE),
    (linear_model.RidgeClassifier, ALPHAS, RIDGE | {"class_weight": [None, "balanced"]}),
]


def draw_data(draw, for_classifier):
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    y = np.arange(48) % draw(one_of([2, 3]))
    X = np.abs(rng.normal(size=(48, draw(one_of([4, 40])))) + 0.5 * y[:, None])
    if draw(st.booleans()):
        X = X.round()  # ties
    if draw(st.booleans()):
        y[0] = -1  # a class that some training sets lack
    container = draw(one_of([np.array, np.array, sparse.csr_matrix, pd.DataFrame, np.float32]))
    target = draw(one_of([y, y.astype(str)])) if for_classifier else np.abs(y + X[:, 0])
    return container(X), target, draw(one_of([None, rng.integers(0, 4, 48) / 2]))


def assert_same_as_separate_fits(learner, grid, X, y, weights=None):
    scoring = ["neg_mean_squared_error"]
    if is_classifier(learner):
        scoring = ["accuracy", "neg_brier_score" if hasattr(learner, "predict_proba") and len(set(y)) > 2 else "uar"]
    runs = []
    for share_work in (True, False):
        try:
            model = NestedCrossValidator(learner, grid, cv=CV, scoring=scoring, share_work=share_work)
            runs.append(model.fit(X, y, sample_weight=weights))
        except ValueError as error:
            runs.append(str(error))
    if isinstance(runs[0], str) or isinstance(runs[1], str):
        assert runs[0] == runs[1]
    else:
        assert_same_run(*runs, tolerance=1e-9)


@pytest.mark.parametrize(("kind", "grid", "others"), CASES, ids=lambda value: getattr(value, "__name__", ""))
@settings(max_examples=settings().max_examples // 3)
@given(st.data())
def test_final_steps(kind, grid, others, drawn):
    learner = kind(**{name: drawn.draw(one_of(values)) for name, values in others.items()})
    X, y, weights = draw_data(drawn.draw, is_classifier(learner))
    assert_same_as_separate_fits(learner, grid, X, y, None if grid is KS else weights)


@settings(max_examples=settings().max_examples // 3)
@given(st.data(), one_of([feature_selection.f_classif, feature_selection.chi2]), st.booleans(), st.booleans())
def test_univariate_selection(drawn, score, by_count, as_frame):
    X, y, weights = draw_data(drawn.draw, True)
    selector = (feature_selection.SelectKBest if by_count else feature_selection.SelectPercentile)(score)
    if as_frame and not sparse.issparse(X):
        selector.set_output(transform="pandas")
    grid = {"pick__k": [1, 3, "all", 99, 0, -1]} if by_count else {"pick__percentile": [30, 60, 100]}
    assert_same_as_separate_fits(
        Pipeline([("pick", selector), ("model", linear_model.RidgeClassifier())]), grid, X, y, weights
    )


VECTORIZER = {
    "ngram_range": [(1, 1), (1, 2)],
    "analyzer": ["word", "word", "char_wb", str.split],
    "lowercase": [True, False],
    "binary": [False, True],
    "stop_words": [None, ["a1", "c0"]],
    "max_df": [1.0, 0.5, 9],
    "max_features": [None, 7],
}
WEIGHTING = {
    "norm": ["l2", "l1", None],
    "use_idf": [True, False],
    "sublinear_tf": [False, True],
    "dtype": [np.float64, np.float32],
}


@settings(max_examples=settings().max_examples // 2)
@given(st.data(), st.booleans(), one_of([list, pd.Series, np.array]))
def test_vectorizers_give_the_very_same_matrices(drawn, is_tfidf, container):
    options = {
        name: drawn.draw(one_of(values)) for name, values in (VECTORIZER | (WEIGHTING if is_tfidf else {})).items()
    }
    vectorizer = (TfidfVectorizer if is_tfidf else CountVectorizer)(**options)
    documents, y = texts(seed=drawn.draw(st.integers(0, 99)))
    seen = []

    class Recorder(linear_model.RidgeClassifier):
        def fit(self, X, y):
            seen[-1].add((type(X), X.shape, X.dtype, X.data.tobytes(), tuple(X.indices), tuple(X.indptr)))
            return super().fit(X, y)

    model = NestedCrossValidator(
        Pipeline([("words", vectorizer), ("model", Recorder())]), {"words__min_df": [1, 2, 0.1, 99]}, cv=CV
    )
    runs = []
    for share_work in (True, False):
        seen.append(set())
        runs.append(clone(model).set_params(share_work=share_work).fit(container(documents), y))
    assert seen[0] == seen[1]
    assert_same_run(*runs)


@pytest.mark.parametrize("kind", [svm.SVC, svm.SVR])
@settings(max_examples=settings().max_examples // 2)
@given(st.data(), one_of(["scale", "auto", 0.01, 9]), st.booleans())
def test_a_shared_kernel(kind, drawn, gamma, shrinking):
    learner = kind(gamma=gamma, shrinking=shrinking)
    X, y, weights = draw_data(drawn.draw, kind is svm.SVC)
    assert_same_as_separate_fits(learner, {"C": [0.01, 1, 1000, -1]}, X, y, weights)


@pytest.mark.parametrize("offset", [0, 30, 300])
def test_the_solver_cannot_tell_the_shared_kernel_from_its_own(offset):
    """Far from the origin the squared norms cancel, so that many values have to be recomputed."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 5)) + offset, rng.integers(2, size=300)
    kernels = kernel._Kernels(SimpleNamespace(inputs=SimpleNamespace(train=lambda: X)), True, spare_bytes=0)
    shared = svm.SVC(C=100, kernel="precomputed").fit(kernels.of_training(0.05), y)
    assert shared.dual_coef_.tolist() == svm.SVC(C=100, gamma=0.05).fit(X, y).dual_coef_.tolist()


@pytest.mark.parametrize("in_columns", [False, True])
def test_each_text_is_tokenised_once_before_the_refit(in_columns):
    calls = []
    (documents, y), vectorizer = texts(), TfidfVectorizer(analyzer=lambda text: calls.append(text) or text.split())
    first = ColumnTransformer([("words", vectorizer, "text")]) if in_columns else vectorizer
    X = pd.DataFrame({"text": documents}) if in_columns else documents
    grid = {"first__words__min_df" if in_columns else "first__min_df": [1, 2]}
    evaluate(Pipeline([("first", first), ("model", linear_model.RidgeClassifier())]), X, y, grid)
    assert set(calls) == set(documents)
    assert len(calls) == len(set(documents)) + 48  # the trial's plain fit reads four of the five folds


def test_unchanged_branches_of_a_column_transformer_are_fitted_once(data):
    X, y = pd.DataFrame(data[0], columns=list("abc")).assign(text=texts()[0]), data[1]
    branches = [
        ("same", CountingTransformer(), ["a"]),
        ("varied", StandardScaler(), ["b"]),
        ("words", TfidfVectorizer(), "text"),
    ]
    pipeline = Pipeline(
        [("pre", ColumnTransformer(branches, remainder="passthrough")), ("model", linear_model.LogisticRegression())]
    )
    grid = {
        "pre__varied__with_std": [True, False],
        "pre__words__min_df": [1, 3],
        "pre__transformer_weights": [None, {"same": 9}],
    }
    TRANSFORMER_FITS.clear()
    evaluate(pipeline, X, y, grid, cv=3)
    assert len(TRANSFORMER_FITS) == 3 + 3 + 1  # one for the trial
    assert_same_as_separate_fits(pipeline, grid, X, y)


@pytest.mark.parametrize(("kind", "grid", "others"), CASES, ids=lambda value: getattr(value, "__name__", ""))
def test_a_shortcut_is_taken_in_a_pipeline_and_the_final_model_is_real(data, kind, grid, others):
    grid = {f"model__{name}": values for name, values in grid.items()} | {"pre__with_std": [True, False]}
    if "model__n_neighbors" in grid:
        grid["model__n_neighbors"] = [1, 3, 5]
    model = NestedCrossValidator(Pipeline([("pre", StandardScaler()), ("model", kind())]), grid, cv=3).fit(*data)
    assert model.evaluation_.n_fits == 2 * 6 + 1
    assert type(model.best_estimator_[-1]) is kind
    assert model.best_params_.items() <= model.best_estimator_.get_params().items()
    check_is_fitted(model.best_estimator_)


class OwnRidge(linear_model.Ridge):
    pass


@pytest.mark.parametrize(
    ("learner", "grid", "options"),
    [
        (OwnRidge(), {"alpha": [1, 2]}, {}),
        (linear_model.Ridge(solver="sag"), {"alpha": [1, 2]}, {}),
        (linear_model.Ridge(), {"alpha": [1e-13, 1e-12]}, {}),
        (linear_model.Ridge(), {"alpha": [1, 2]}, {"scoring": lambda model, X, y: -model.alpha}),
        (ensemble.GradientBoostingClassifier(n_iter_no_change=1), {"n_estimators": [1, 2]}, {}),
        (ensemble.HistGradientBoostingRegressor(early_stopping=True), {"max_iter": [1, 2]}, {}),
        (
            make_pipeline(CountingTransformer(0), neighbors.KNeighborsClassifier()),
            {"kneighborsclassifier__n_neighbors": [1, 3]},
            {},
        ),
    ],
)
def test_it_declines_where_it_cannot_be_sure(data, learner, grid, options):
    X = data[0][:, [0, 1, 1]]  # collinear
    assert evaluate(learner, X, data[1], grid, cv=3, **options).n_fits == 2 * 3 + 3


def test_a_parameter_that_a_later_version_adds_is_declined(monkeypatch):
    assert shortcut_for(linear_model.Ridge(), {}) is not None
    assert shortcut_for(linear_model.Ridge(), {"other": "metadata"}) is None
    known = linear_model.Ridge().get_params()
    monkeypatch.setattr(linear_model.Ridge, "get_params", lambda self, deep=True: {**known, "novel": 1})
    assert shortcut_for(linear_model.Ridge(), {}) is None


@pytest.mark.parametrize(
    ("learner", "grid"),
    [
        (ensemble.RandomForestClassifier(random_state=0), {"n_estimators": [0, 2, 3, 2.5]}),
        (neighbors.KNeighborsClassifier(), {"n_neighbors": [0, 1, 3, 30], "weights": ["uniform", "other"]}),
        (linear_model.Ridge(), {"alpha": [-1, 0, 1, 2]}),
    ],
)
def test_invalid_values_fail_as_they_would_alone(data, learner, grid):
    assert_same_as_separate_fits(learner, grid, *data)


@pytest.mark.parametrize("kind", [ensemble.RandomForestRegressor, neighbors.KNeighborsRegressor, linear_model.Ridge])
def test_several_outputs(data, kind):
    grid = next(grid for case, grid, _ in CASES if case is kind)
    learner = kind(random_state=0) if kind is ensemble.RandomForestRegressor else kind()
    assert_same_as_separate_fits(learner, grid, data[0], data[0][:, :2] ** 2)
