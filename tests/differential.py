"""Random set-ups, run by us and by ``GridSearchCV`` in a loop."""

import copy
import enum
import importlib.util
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import xgboost
from scipy import sparse, stats
from sklearn import ensemble, linear_model, metrics, neighbors, svm, tree
from sklearn.base import clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.feature_selection import RFE, SelectKBest, f_classif, f_regression
from sklearn.model_selection import GridSearchCV, ParameterGrid
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, PolynomialFeatures, StandardScaler
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from sklearn_evalplus import HoldoutSplit, NestedCrossValidator, NestedKFold

N = 54
Grade = enum.Enum("Grade", {"A1": "grade-1", "A2": "grade-2", "B": "grade-3"}, type=str)
STAGES = {"n_estimators": [5, 2, 3]}
XGB = {"booster": [None, None, "dart", "gblinear"], "subsample": [1, 0.7], "tree_method": [None, "exact"]}
LGBM = {"boosting_type": ["gbdt", "gbdt", "dart"], "min_child_samples": [2], "n_jobs": [1], "verbose": [-1]}


def has(module):
    return importlib.util.find_spec(module) is not None


def pick(rng, *options):
    return options[rng.integers(len(options))]


def options_of(rng, **choices):
    return {name: pick(rng, *values) for name, values in choices.items()}


def draw_model(rng, has_classes):
    """An estimator and its grid."""

    def kind(module, name):
        return getattr(module, name + ("Classifier" if has_classes else "Regressor"))

    ridge = linear_model.RidgeClassifier if has_classes else linear_model.Ridge
    machine = svm.SVC if has_classes else svm.SVR
    makers = [
        lambda: (ridge(**options_of(rng, fit_intercept=[True, False])), {"alpha": [0.01, 1, 30]}),
        lambda: (machine(**options_of(rng, gamma=["scale", 5], kernel=["rbf", "linear"])), {"C": [0.1, 1, 10]}),
        lambda: (kind(neighbors, "KNeighbors")(), {"n_neighbors": [1, 4, 7], "weights": ["uniform", "distance"]}),
        lambda: (kind(ensemble, pick(rng, "RandomForest", "ExtraTrees"))(random_state=0), STAGES),
        lambda: (kind(ensemble, pick(rng, "GradientBoosting", "AdaBoost"))(random_state=0), STAGES),
        lambda: (kind(ensemble, "HistGradientBoosting")(min_samples_leaf=3), {"max_iter": [3, 1]}),
        lambda: (kind(tree, "DecisionTree")(random_state=0), {"max_depth": [1, 3, 9, None]}),
        lambda: (kind(tree, "DecisionTree")(random_state=0, max_features=0.7), {"ccp_alpha": [0, 0.01, 0.05]}),
        lambda: (
            kind(ensemble, "RandomForest")(4, random_state=0),
            {"max_depth": [2, 4, None], "n_estimators": [4, 2]},
        ),
        lambda: (kind(xgboost, "XGB")(n_jobs=1, **options_of(rng, **XGB)), STAGES | {"max_depth": [2, 6]}),
        lambda: (kind(lightgbm, "LGBM")(**options_of(rng, **LGBM)), STAGES | {"num_leaves": [3, 9]}),
        lambda: (RFE(ridge(), step=pick(rng, 1, 2, 0.3)), {"n_features_to_select": [1, 2]}),
        lambda: (ridge(), {"alpha": [1, 2]}) if has_classes else (PLSRegression(), {"n_components": [2, 1]}),
        lambda: (kind(linear_model, "SGD")(random_state=0), {"alpha": [0.01, 1]}),
        lambda: (GaussianNB(), {"var_smoothing": [1e-9, 1]}) if has_classes else (ridge(), {"alpha": [1, 2]}),
    ]
    return pick(rng, *makers)()


def draw_prefix(rng, has_classes):
    branches = [
        ("a", StandardScaler(copy=pick(rng, True, False)), slice(0, 3)),
        ("b", PolynomialFeatures(), slice(1, 2)),
    ]
    return pick(
        rng,
        (None, {}),
        (None, {}),
        (MaxAbsScaler(copy=False), {}),
        (SelectKBest(f_classif if has_classes else f_regression), {"k": [2, 4]}),
        (
            RFE(
                tree.DecisionTreeRegressor(random_state=0) if not has_classes else linear_model.RidgeClassifier(),
                step=2,
            ),
            {"n_features_to_select": [2, 3]},
        ),
        (PCA(random_state=0), {"n_components": [2, 3]}),
        (ColumnTransformer(branches), {"b__degree": [1, 2]}),
    )


def own_accuracy(y_true, y_pred, sample_weight=None):
    return np.average(np.ravel(np.asarray(y_true, dtype=object)) == np.ravel(y_pred), weights=sample_weight)


def rank_correlation(y_true, y_pred, sample_weight=None):
    return np.nan_to_num(stats.spearmanr(np.ravel(y_true), np.ravel(y_pred)).statistic)


def live_score(model, X, y, sample_weight=None):
    return model.score(X, y, sample_weight=sample_weight)


def draw_scoring(rng, model, n_classes, is_zero_one):
    if not n_classes:
        names = ["r2", "neg_mean_squared_error", "neg_mean_absolute_error", "neg_median_absolute_error"]
        return pick(rng, None, live_score, metrics.make_scorer(rank_correlation), *names)
    names = ["accuracy", "balanced_accuracy", "f1_macro", "matthews_corrcoef"]
    if n_classes == 2:
        names += ["roc_auc", "roc_auc", *(["f1", "average_precision"] if is_zero_one else [])]
    if hasattr(model, "predict_proba"):
        names += ["neg_log_loss", "roc_auc_ovr"]
    return pick(rng, None, live_score, metrics.make_scorer(own_accuracy), *names)


class Case(NamedTuple):
    estimator: Any
    grid: Any
    X: Any
    y: Any
    scoring: Any
    cv: Any
    groups: Any = None
    weights: Any = None


def reads_enums(model, X, y):
    """Some of scikit-learn's own estimators take all members for one label, also as a step of RFE."""
    if "RidgeClassifier" in repr(model.get_params()):
        return False
    try:
        return all(isinstance(label, Grade) for label in model.fit(X.copy(), y).classes_)
    except ValueError:
        return False


def draw_case(seed):
    rng = np.random.default_rng(seed)
    n_classes = pick(rng, 0, 2, 2, 3)
    codes = rng.permutation(N) % (n_classes or 2)
    X = rng.normal(size=(N, pick(rng, 5, 5, 30))) + 0.7 * codes[:, None]
    X = pick(rng, X, X, X.round(), X[rng.integers(15, size=N)])  # ties, and copies of rows
    y = X[:, 0] + rng.normal(size=N)
    if n_classes:
        y = pick(
            rng, codes, codes, 2 * codes - 1, np.array(list("bca"))[codes], np.array(list(Grade), dtype=object)[codes]
        )
    is_zero_one, is_plain = n_classes == 2 and y is codes, y.dtype != object
    index = rng.permutation(N) // 2
    containers = [np.array, lambda v: pd.Series(v, index=index, dtype=None if is_plain else object)]
    if is_plain:
        containers += [np.array, np.ndarray.tolist, pl.Series, lambda v: v[:, None], lambda v: pd.DataFrame({"y": v})]
    (model, grid), (prefix, prefix_grid) = draw_model(rng, bool(n_classes)), draw_prefix(rng, bool(n_classes))
    scoring = draw_scoring(rng, model, n_classes, is_zero_one)
    weights = rng.integers(1, 5, N) / 2 if has_fit_parameter(model, "sample_weight") and rng.random() < 0.3 else None
    if prefix is not None and weights is None:  # scikit-learn cannot weight both a pipeline and its scorer
        steps = [("pre", prefix), ("model", model)]
        model = Pipeline(steps)
        if n_classes and rng.random() < 0.3 and has("imblearn"):
            from imblearn import over_sampling, pipeline

            model = pipeline.Pipeline([("sampler", over_sampling.RandomOverSampler(random_state=0)), *steps])
        grid = {f"model__{k}": v for k, v in grid.items()} | {f"pre__{k}": v for k, v in prefix_grid.items()}
    if not is_plain and not reads_enums(clone(model), X, y):
        y = np.array([grade.value for grade in y])
    tables = [np.array, np.array, np.asfortranarray, np.float32, sparse.csr_matrix, lambda X: pd.DataFrame(X, index)]
    return Case(
        model,
        grid,
        pick(rng, *tables)(X),
        pick(rng, *containers)(y),
        scoring,
        pick(rng, NestedKFold(3), NestedKFold(3, inner="single"), NestedKFold(2, inner=2), HoldoutSplit(0.3, 0.3)),
        pick(rng, None, None, np.arange(N) // 2),
        weights,
    )


def by_scikit_learn(case):
    """The outer scores, the choices, and the candidates' inner scores."""
    if isinstance(np.asarray(case.y).flat[0], Grade):  # several of its metrics take all members for one label
        case = case._replace(y=np.array([grade.value for grade in case.y]))
    scores, choices, means = [], [], []
    for split in case.cv.split_nested(case.X, case.y, case.groups):
        X, y = (_safe_indexing(values, split.train) for values in (case.X, case.y))
        inner = [tuple(split.train.searchsorted(rows) for rows in pair) for pair in split.inner]
        weighted = [
            {} if case.weights is None else {"sample_weight": case.weights[rows]} for rows in (split.train, split.test)
        ]
        search = GridSearchCV(case.estimator, case.grid, cv=inner, scoring=case.scoring, error_score="raise")
        search.fit(copy.deepcopy(X), y, **weighted[0])
        X, y = (_safe_indexing(values, split.test) for values in (case.X, case.y))
        scores.append(search.scorer_(search.best_estimator_, X, y, **weighted[1]))
        choices.append(search.best_params_)
        means.append(search.cv_results_["mean_test_score"])
    if not np.isfinite([*scores, *np.ravel(means)]).all():
        raise ValueError("a score is undefined")
    return np.array(scores), choices, np.array(means)


def by_us(case, **options):
    model = NestedCrossValidator(
        case.estimator, case.grid, scoring=case.scoring, cv=case.cv, aggregate="mean", **options
    )
    return model.fit(case.X, case.y, groups=case.groups, sample_weight=case.weights).evaluation_


def compare(case, folder):
    """Return whether scikit-learn could run the case. If it can, we have to, with the same numbers."""
    try:
        scores, choices, means = by_scikit_learn(case)
    except Exception as error:
        assert_fails_alike(case, error)
        return False
    evaluation = by_us(case, error_score="raise")
    ours = evaluation.inner_results["mean_score"].reshape(means.shape)
    np.testing.assert_allclose(ours, means, rtol=1e-9, atol=1e-9)
    for split, (mine, theirs) in enumerate(zip(evaluation.best_params, choices, strict=True)):
        if mine == theirs:
            np.testing.assert_allclose(next(iter(evaluation.scores.values()))[split], scores[split], 1e-9, 1e-9)
        else:  # only rounding may decide otherwise, and not between scores that are equal to the last bit
            assert not np.array_equal(ours[split], means[split])
            assert means[split].max() - means[split][list(ParameterGrid(case.grid)).index(mine)] < 1e-12
    assert str(evaluation)
    evaluation.save(folder / "result.zip")
    return True


def assert_fails_alike(case, error):
    """A fit that scikit-learn cannot make must fail for us too, and for the same reason."""
    try:
        clone(case.estimator).set_params(**ParameterGrid(case.grid)[0]).fit(copy.deepcopy(case.X), case.y)
    except Exception as first:
        expected = type(first)
    else:
        return  # it was a score or a part of the rows, for which we may have an answer
    try:
        by_us(case, error_score="raise")
    except Exception as ours:
        assert isinstance(ours, expected | type(error)), ours  # noqa: PT017
    else:
        raise AssertionError(f"scikit-learn raised {error!r}, and we gave a number")


def plain_case(estimator, grid=None):
    """Small data that nearly every classifier or regressor takes."""
    rng = np.random.default_rng(0)
    y = np.arange(N) % 2
    X = np.abs(rng.normal(size=(N, 4)) + y[:, None]).round(2)
    target = y if is_classifier(estimator) else 1 + X[:, 0] + rng.random(N)
    if estimator.__sklearn_tags__().target_tags.single_output is False:
        target = np.column_stack([target, target[::-1]])
    return Case(estimator, grid or {}, X, target, None, NestedKFold(2, inner=2))
