"""The shortcuts for trees, boosters, PLS, RFE, linear kernels and samplers, and the approximate ones."""

import gc

import numpy as np
import pytest
from differential import Case, compare
from sklearn import ensemble, linear_model, svm, tree
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.datasets import make_classification
from sklearn.feature_selection import RFE
from sklearn.model_selection import GridSearchCV, ParameterGrid
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from support import TRANSFORMER_FITS, CountingTransformer, evaluate

from sklearn_evalplus import NestedCrossValidator, NestedKFold, load_result

xgboost, lightgbm = pytest.importorskip("xgboost"), pytest.importorskip("lightgbm")
pytestmark = pytest.mark.filterwarnings("ignore")
X, Y = make_classification(90, 9, n_informative=5, flip_y=0.1, random_state=0)
THREE, VALUES = Y + (X[:, 0] > 1), X[:, 0] + Y + X[:, 1] ** 2
ROUNDS, DEPTHS = {"n_estimators": [2, 6, 4]}, {"max_depth": [2, 30, 40]}
COSTS = {"C": [0.01, 1, 5]}
PENALTY = "alpha" if "alpha" in linear_model.LogisticRegression().get_params() else "C"


def xgb(kind=xgboost.XGBClassifier, **options):
    return kind(n_jobs=1, **options)


def lgbm(kind=lightgbm.LGBMClassifier, **options):
    return kind(n_jobs=1, verbose=-1, min_child_samples=4, **options)


def check(estimator, grid, y, tmp_path, weights=None):
    """Compare with scikit-learn, and return the number of fits for each of the 6 training sets, and the reasons."""
    scoring = "neg_mean_squared_error" if y.dtype == float else "balanced_accuracy"
    if y.dtype != float and hasattr(estimator, "predict_proba"):
        scoring = "neg_log_loss"
    assert compare(Case(estimator, grid, X, y, scoring, NestedKFold(3), weights=weights), tmp_path)
    model = NestedCrossValidator(estimator, grid, scoring=scoring, cv=3).fit(X, y, sample_weight=weights)
    return (model.evaluation_.n_fits - 1) / 6, " ".join(model.evaluation_.shortcuts["declined"])


@pytest.mark.parametrize("weights", [None, np.arange(90) % 3 + 0.5], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("estimator", "grid", "y", "n_fits"),
    [
        (xgb(subsample=0.7, colsample_bynode=0.5), ROUNDS | DEPTHS, THREE, 2),
        (xgb(xgboost.XGBRegressor, num_parallel_tree=2), ROUNDS | {"max_depth": [1, 0, 50]}, VALUES, 2),
        (xgb(tree_method="exact", gamma=3), ROUNDS | DEPTHS, Y, 3),
        (lgbm(subsample=0.7, subsample_freq=1), ROUNDS | {"num_leaves": [2, 60, 90]}, THREE, 2),
        (lgbm(lightgbm.LGBMRegressor, extra_trees=True), ROUNDS | {"max_depth": [1, -1, 40]}, VALUES, 2),
        (tree.DecisionTreeClassifier(random_state=0, max_features=3), {"max_depth": [1, None, 40]}, THREE, 2),
        (tree.DecisionTreeClassifier(random_state=0), {"max_leaf_nodes": [2, None, 80, 90]}, Y, 3),
        (tree.DecisionTreeClassifier(random_state=0), {"ccp_alpha": [0, 0.01234, 0.0321, 1]}, THREE, 1),
        (tree.ExtraTreeRegressor(random_state=0), {"ccp_alpha": [0, 0.03, 0.3], "max_depth": [2, 80, None]}, VALUES, 2),
        (ensemble.GradientBoostingRegressor(random_state=0, subsample=0.8), ROUNDS | DEPTHS, VALUES, 2),
        (
            ensemble.HistGradientBoostingClassifier(max_iter=3),
            {"max_leaf_nodes": [9, 31], "max_depth": [8, None]},
            Y,
            1,
        ),
        (ensemble.RandomForestClassifier(random_state=0), ROUNDS | {"max_depth": [2, 5, 40, None]}, THREE, 3),
        (ensemble.ExtraTreesRegressor(random_state=0), ROUNDS | {"max_leaf_nodes": [3, 90, 99]}, VALUES, 2),
    ],
    ids=lambda value: type(value).__name__ if hasattr(value, "fit") else "",
)
def test_rounds_and_unreached_limits_combine(estimator, grid, y, n_fits, weights, tmp_path):
    assert check(estimator, grid, y, tmp_path, weights)[0] <= n_fits


@pytest.mark.parametrize(
    ("estimator", "grid", "y", "reason"),
    [
        (xgb(booster="dart"), ROUNDS, Y, "dart"),
        (xgb(booster="gblinear"), ROUNDS, Y, "gblinear"),
        (lgbm(boosting_type="dart"), ROUNDS, Y, "dart"),
        (lgbm(boosting="dart"), ROUNDS, Y, "boosting is set"),
        (lgbm(num_iterations=5), ROUNDS, Y, "num_iterations is set"),
        (xgboost.XGBRFClassifier(n_jobs=1), ROUNDS, Y, "subclass"),
        (svm.SVC(kernel="poly"), COSTS, Y, "kernel"),
        (linear_model.Lasso(), {"alpha": [0.1, 0.2, 1]}, VALUES, "approximate"),
    ],
)
def test_it_declines_and_says_why(estimator, grid, y, reason, tmp_path):
    n_fits, reasons = check(estimator, grid, y, tmp_path)
    assert n_fits == 3
    assert reason in reasons


def test_a_limit_that_is_just_met_is_not_taken_as_unreached(tmp_path):
    learner = tree.DecisionTreeClassifier(random_state=0, max_features=2, min_samples_leaf=3)
    assert check(learner, {"max_depth": list(range(1, 12))}, THREE, tmp_path)[0] < 11


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("y", [VALUES, np.column_stack([VALUES, Y])], ids=["one target", "two"])
def test_pls_components(y, scale, tmp_path):
    assert check(PLSRegression(scale=scale), {"n_components": [4, 1, 2, 6]}, y, tmp_path) == (1, "")


def test_pls_beyond_the_rank_of_the_data(tmp_path):
    assert compare(Case(PLSRegression(), {"n_components": [2, 9]}, X, VALUES, "r2", NestedKFold(3)), tmp_path)


@pytest.mark.parametrize("step", [1, 2, 4, 0.34])
@pytest.mark.parametrize("inner", [svm.SVC(kernel="linear"), tree.DecisionTreeClassifier(max_depth=2, random_state=0)])
def test_rfe_for_any_step(inner, step, tmp_path):
    counts = [1, 2, 3, 6, 9, None, 0.8]
    assert check(RFE(inner, step=step), {"n_features_to_select": counts}, THREE, tmp_path) == (1, "")
    pipeline = make_pipeline(RFE(inner, step=step), linear_model.RidgeClassifier())
    check(pipeline, {"rfe__n_features_to_select": counts}, Y, tmp_path)


@pytest.mark.parametrize(("kind", "y"), [(svm.SVC, Y), (svm.SVC, THREE), (svm.SVR, VALUES)])
def test_the_linear_kernel_gives_the_same_bits(kind, y):
    runs = [evaluate(kind(kernel="linear"), 3 * X, y, COSTS, cv=3, share_work=share) for share in (True, False)]
    np.testing.assert_equal(runs[0].predictions, runs[1].predictions)
    assert runs[0].shortcuts == {
        "estimator": [kind.__name__],
        "shortcut": ["one kernel matrix"],
        "n_served": [9],
        "declined": [""],
    }
    assert runs[1].shortcuts["shortcut"] == []


def test_a_sampler_and_the_steps_around_it_are_shared(tmp_path):
    over = pytest.importorskip("imblearn.over_sampling")
    from imblearn.pipeline import Pipeline as WithSampler

    steps = [("pre", CountingTransformer()), ("sampler", over.SMOTE(random_state=0, k_neighbors=2))]
    pipeline = WithSampler([*steps, ("scale", StandardScaler()), ("model", xgb())])
    grid = {"model__n_estimators": [2, 4], "sampler": ["passthrough", steps[1][1]]}
    rare = (np.quantile(VALUES, 0.75) < VALUES).astype(int)
    assert check(pipeline, grid, rare, tmp_path)[0] == 2
    TRANSFORMER_FITS.clear()
    model = NestedCrossValidator(pipeline, grid, cv=3).fit(X, rare)
    assert (len(TRANSFORMER_FITS), type(model.best_estimator_)) == (7, WithSampler)
    np.testing.assert_equal(model.predict_proba(X), clone(model.best_estimator_).fit(X, rare).predict_proba(X))


def test_a_preprocessing_grid_gets_every_saving(tmp_path):
    grid = {"pre__with_std": [True, False], "model__n_estimators": [2, 4], "model__max_depth": [30, 40]}
    assert check(Pipeline([("pre", StandardScaler()), ("model", xgb())]), grid, Y, tmp_path) == (2, "")


def logistic(l1_ratio=0.0, **options):
    model = linear_model.LogisticRegression(max_iter=10_000, tol=1e-7, random_state=0, **options)
    if model.l1_ratio is None:  # before scikit-learn 1.8
        model.set_params(penalty={0: "l2", 1: "l1"}.get(l1_ratio, "elasticnet"))
    return model.set_params(l1_ratio=l1_ratio) if model.l1_ratio is not None or 0 < l1_ratio < 1 else model


PATH = {PENALTY: [0.03, 0.3, 3, 30]}


@pytest.mark.parametrize("weights", [None, np.arange(90) % 3 + 0.5], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("estimator", "grid", "y"),
    [
        (linear_model.Lasso(), {"alpha": [0.1, 1, 0.01]}, VALUES),
        (linear_model.ElasticNet(positive=True, fit_intercept=False), {"alpha": [0.1, 1, 0.01]}, VALUES),
        (logistic(), PATH, THREE),
        (logistic(class_weight="balanced", fit_intercept=False), PATH, Y),
        (logistic(solver="liblinear", class_weight={0: 5}), PATH, Y),
        (logistic(1, solver="liblinear", class_weight={0: 5}), PATH, Y),
        (logistic(0.5, solver="saga", class_weight={0: 2}), PATH, Y),
        (tree.DecisionTreeRegressor(random_state=0, min_samples_leaf=8), {"max_depth": [1, 2, None]}, VALUES),
    ],
)
def test_approximate_tuning_is_close_and_every_tested_model_is_an_ordinary_fit(estimator, grid, y, weights):
    scoring = "neg_mean_squared_error" if y.dtype == float else "neg_log_loss"
    quick, exact = (
        NestedCrossValidator(estimator, grid, scoring=scoring, cv=3, share_work=share).fit(X, y, sample_weight=weights)
        for share in ("approximate", True)
    )
    ours, theirs = (model.evaluation_.inner_results["mean_score"] for model in (quick, exact))
    np.testing.assert_allclose(ours, theirs, rtol=0.02)
    evaluation = quick.evaluation_
    assert evaluation.shortcuts["n_served"][0] >= 3 * len(ParameterGrid(grid))
    assert ("approximate" in evaluation.methods_text(), "approximate" in exact.evaluation_.methods_text()) == (
        True,
        False,
    )
    for split, ((train, test), params) in enumerate(zip(evaluation.splits, evaluation.best_params, strict=True)):
        plain = (
            clone(estimator).set_params(**params).fit(X[train], y[train], None if weights is None else weights[train])
        )
        column, expected = (
            ("y_pred", plain.predict(X[test])) if y.dtype == float else ("proba_1", plain.predict_proba(X[test])[:, 1])
        )
        np.testing.assert_array_equal(
            evaluation.predictions[column][evaluation.predictions["split"] == split], expected
        )


def test_cut_forests_choose_like_separate_fits():
    forest, grid = ensemble.RandomForestRegressor(20, random_state=0), {"max_depth": [1, 3, None]}
    quick = NestedCrossValidator(forest, grid, cv=3, share_work="approximate").fit(X, VALUES)
    plain = GridSearchCV(forest, grid, cv=NestedKFold(3)).fit(X, VALUES)
    np.testing.assert_allclose(quick.cv_results_["mean_test_score"], plain.cv_results_["mean_test_score"], atol=0.05)
    assert quick.evaluation_.shortcuts["shortcut"] == ["cut trees"]


def test_a_checkpoint_never_serves_approximate_work_to_an_exact_run(tmp_path):
    options = {"grid": PATH, "cv": 3, "scoring": "neg_log_loss"}
    quick = [evaluate(logistic(), X, Y, share_work="approximate", checkpoint=tmp_path / "run", **options) for _ in "ab"]
    resumed, exact = (
        evaluate(logistic(), X, Y, checkpoint=tmp_path / "run", **options),
        evaluate(logistic(), X, Y, **options),
    )
    np.testing.assert_array_equal(resumed.inner_results["mean_score"], exact.inner_results["mean_score"])
    quick[1].save(tmp_path / "saved")
    assert load_result(tmp_path / "saved").shortcuts == quick[0].shortcuts


@pytest.mark.parametrize("share_work", [True, "approximate"])
@pytest.mark.parametrize("estimator", [tree.DecisionTreeClassifier(), ensemble.RandomForestClassifier(3)])
def test_no_tree_waits_for_the_garbage_collector(estimator, share_work):
    def n_trees():
        return sum(type(one) is tree.DecisionTreeClassifier for one in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = n_trees()
        evaluation = evaluate(estimator, X, Y, DEPTHS, cv=3, share_work=share_work)
        assert sum(evaluation.shortcuts["n_served"]) > 0
        assert n_trees() == before
    finally:
        gc.enable()
