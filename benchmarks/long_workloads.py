"""Jobs that take minutes or hours at full size, cut to sizes that take scikit-learn some seconds for each target."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from harness import peak_megabytes, timed
from scipy.stats import loguniform, randint, uniform
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.utils import _safe_indexing

from sklearn_evalplus import NestedCrossValidator, NestedKFold, permutation_test

_CHECKED_PERMUTATIONS = 3  # scikit-learn's time is in proportion to the targets, so it is measured on this many


class Job(NamedTuple):
    data: Callable[[int], tuple[Any, np.ndarray]]  # from a factor for the number of features
    steps: list[Any]
    grid: dict[str, Any]
    scoring: str = "roc_auc"
    cv: Any = NestedKFold(5)
    n_iter: int | None = None
    kind: str = "search"  # or "permutations", or "optuna"


def table(n, p=20):
    return lambda times: make_classification(n, p * times, n_informative=8, n_redundant=4, flip_y=0.08, random_state=0)


def factors(n, p, has_classes=True):
    """Correlated features on unequal scales, from 40 hidden factors of which four make the target."""

    def draw(times):
        rng, width = np.random.default_rng(0), p * times
        hidden = rng.normal(size=(n, 40))
        X = hidden / np.sqrt(np.arange(1, 41)) @ rng.normal(size=(40, width)) + rng.normal(size=(n, width))
        X, y = X * rng.lognormal(0, 0.5, width) + rng.normal(5, 2, width), hidden[:, [1, 4, 8, 15]].sum(axis=1)
        y += rng.normal(size=n)
        return X, 1 * (y > 0) if has_classes else y

    return draw


def patients(times, n=1500):
    rng = np.random.default_rng(0)
    numbers, codes = rng.normal(size=(n, 8)), rng.integers([2, 3, 4, 6, 10, 25], size=(n, 6))
    risk = numbers[:, :4] @ [1, -0.7, 0.5, 0.3] + sum(rng.normal(0, 0.5, 25)[column] for column in codes.T)
    frame = pd.DataFrame(numbers).add_prefix("x").join(pd.DataFrame(codes).add_prefix("c").map("level {}".format))
    return frame.mask(rng.random(frame.shape) < 0.05), 1 * (risk + rng.logistic(size=n) > 0.5)


def costs(values):
    if "alpha" in LogisticRegression().get_params():
        return {"logisticregression__alpha": [1 / value for value in values]}
    return {"logisticregression__C": values}


def of_step(name, **space):
    return {f"{name}__{key}": values for key, values in space.items()}


def jobs():
    from lightgbm import LGBMClassifier
    from optuna.distributions import FloatDistribution, IntDistribution
    from xgboost import XGBClassifier

    scaler, logistic, repeated = StandardScaler(), LogisticRegression(max_iter=1000), NestedKFold(5, n_repeats=5)
    lda, shrinkages = (
        LinearDiscriminantAnalysis(solver="lsqr"),
        {"lineardiscriminantanalysis__shrinkage": [0.1, 0.5, 0.9]},
    )
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), scaler), [f"x{i}" for i in range(8)]),
        (
            make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")),
            [f"c{i}" for i in range(6)],
        ),
    )
    quiet, alphas, uar = (
        {"n_jobs": 1, "random_state": 0, "verbose": -1},
        list(np.logspace(0, 6, 7)),
        "balanced_accuracy",
    )
    boosting = of_step(
        "xgbclassifier",
        n_estimators=randint(50, 300),
        max_depth=randint(2, 8),
        learning_rate=loguniform(0.01, 0.3),
        subsample=uniform(0.6, 0.4),
        colsample_bytree=uniform(0.5, 0.5),
        reg_lambda=loguniform(0.1, 10),
    )
    forest = of_step(
        "randomforestclassifier",
        n_estimators=randint(30, 100),
        max_features=uniform(0.1, 0.5),
        min_samples_leaf=randint(1, 10),
    )
    trials = of_step(
        "lgbmclassifier",
        learning_rate=FloatDistribution(0.02, 0.3, log=True),
        num_leaves=IntDistribution(4, 32),
        colsample_bytree=FloatDistribution(0.5, 1),
        reg_lambda=FloatDistribution(0.01, 10, log=True),
    )
    leaves = of_step(
        "lgbmclassifier",
        learning_rate=loguniform(0.05, 0.3),
        num_leaves=randint(15, 64),
        min_child_samples=randint(10, 100),
    )
    long = {
        "perm_svc": Job(
            factors(120, 10000),
            [scaler, SVC(kernel="linear")],
            {"svc__C": [1e-4, 1e-3, 0.01, 1]},
            uar,
            kind="permutations",
        ),
        "perm_ridge": Job(
            factors(200, 5000, False), [scaler, Ridge()], {"ridge__alpha": alphas}, "r2", kind="permutations"
        ),
        "perm_select": Job(
            factors(100, 10000),
            [scaler, SelectKBest(), LogisticRegression()],
            {"selectkbest__k": [10, 50, 200], **costs([0.01, 1])},
            kind="permutations",
        ),
        "wide_logistic": Job(factors(150, 5000), [scaler, logistic], costs([1e-3, 0.01, 0.1, 1]), cv=repeated),
        "wide_lda": Job(factors(120, 800), [scaler, lda], shrinkages),
        "wide_pca": Job(
            factors(120, 3000),
            [scaler, PCA(svd_solver="full"), LinearDiscriminantAnalysis()],
            {"pca__n_components": [5, 10, 20, 40]},
            cv=repeated,
        ),
        "tall_ridge": Job(
            factors(20000, 100, False), [scaler, Ridge()], {"ridge__alpha": [1, 100, 1e3, 1e4]}, "r2", repeated
        ),
        "random_xgboost": Job(table(1000), [XGBClassifier(n_jobs=1, random_state=0)], boosting, n_iter=5),
        "random_forest": Job(table(500), [RandomForestClassifier(random_state=0)], forest, n_iter=4),
        "random_svc": Job(
            table(1000, 200),
            [scaler, SVC()],
            of_step("svc", C=loguniform(0.1, 100), gamma=loguniform(1e-4, 0.1)),
            uar,
            n_iter=10,
        ),
        "optuna_lightgbm": Job(
            table(600), [LGBMClassifier(n_estimators=40, **quiet)], trials, n_iter=20, kind="optuna"
        ),
        "medium_svc": Job(table(4000, 50), [scaler, SVC(gamma=0.01)], {"svc__C": [1, 10, 100]}, uar),
        "large_lightgbm": Job(
            table(100_000), [LGBMClassifier(n_estimators=60, **quiet)], leaves, cv=NestedKFold(3), n_iter=3
        ),
        "frame_columns": Job(patients, [columns, logistic], costs([0.01, 0.1, 1]), cv=repeated),
    }
    further = {
        "perm_ridge_classifier": Job(
            factors(200, 5000), [scaler, RidgeClassifier()], {"ridgeclassifier__alpha": alphas}, kind="permutations"
        ),
        "perm_pls": Job(
            factors(200, 5000, False),
            [PLSRegression()],
            {"plsregression__n_components": [1, 2, 5, 10]},
            "r2",
            kind="permutations",
        ),
        "perm_lda": Job(factors(120, 800), [scaler, lda], shrinkages, kind="permutations"),
    }
    return long, further


def search(job, cv):
    model, options = make_pipeline(*job.steps), {"cv": cv, "scoring": job.scoring}
    if job.kind == "optuna":
        import optuna
        from optuna_integration import OptunaSearchCV

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        return OptunaSearchCV(model, job.grid, n_trials=job.n_iter, random_state=0, **options | {"cv": 4})
    if job.n_iter:
        return RandomizedSearchCV(model, job.grid, n_iter=job.n_iter, random_state=0, **options)
    return GridSearchCV(model, job.grid, **options)


def outer_scores(job, X, y, splits):
    for split in splits:
        inner = [tuple(split.train.searchsorted(rows) for rows in pair) for pair in split.inner]
        fitted = search(job, inner).fit(_safe_indexing(X, split.train), y[split.train])
        yield fitted.score(_safe_indexing(X, split.test), y[split.test])


def mean_and_pooled(job, X, y, splits):
    """The two scores that a target may get. R² is pooled where its mean is far from that, as is common by chance."""
    scores = np.array(list(outer_scores(job, X, y, splits)))
    if job.scoring != "r2":
        return scores.mean(), scores.mean()
    spreads = [len(split.test) * y[split.test].var() for split in splits]
    return scores.mean(), 1 - (1 - scores) @ spreads / (len(y) * y.var())


def permuted(y, splits):
    """The first targets that ``permutation_test`` draws: values among all rows, and classes inside each fold."""
    blocks = np.zeros(len(y), dtype=int)
    for split in sorted(splits, key=lambda split: split.test[0]) if y.dtype != float else []:
        blocks[split.test] = blocks.max() + 1
    for position in range(_CHECKED_PERMUTATIONS):
        order = np.empty(len(y), dtype=int)
        order[np.argsort(blocks, kind="stable")] = np.lexsort(
            (np.random.default_rng([0, position]).random(len(y)), blocks)
        )
        yield y[order]


def theirs(job, X, y):
    splits = list(job.cv.split_nested(X, y))
    if job.kind == "permutations":
        return [mean_and_pooled(job, X, target, splits) for target in (y, *permuted(y, splits))]
    final = search(job, [(split.train, split.test) for split in splits]).fit(X, y)
    return [*outer_scores(job, X, y, splits), *([] if job.kind == "optuna" else final.cv_results_["mean_test_score"])]


def ours(job, X, y, n_permutations):
    model, options = make_pipeline(*job.steps), {"scoring": job.scoring, "cv": job.cv, "progress": False}
    if job.kind == "permutations":
        result = permutation_test((model, job.grid), X, y, n_permutations=n_permutations, **options)
        return [result.score, *result.null_scores[:_CHECKED_PERMUTATIONS]]
    if job.kind == "optuna":
        return NestedCrossValidator(search(job, 4), **options).fit(X, y).evaluation_.scores[job.scoring]
    fitted = NestedCrossValidator(model, job.grid, n_iter=job.n_iter, **options).fit(X, y)
    return [*fitted.evaluation_.scores[job.scoring], *fitted.cv_results_["mean_test_score"]]


def measure(name, job, options):
    X, y = job.data(options.features)
    seconds, found = timed(lambda: ours(job, X, y, options.permutations), clock=options.clock)
    baseline, expected = timed(lambda: theirs(job, X, y), clock=options.clock)
    if job.kind == "permutations":
        expected = [min(pair, key=lambda one: abs(one - score)) for score, pair in zip(found, expected, strict=True)]
        baseline *= (options.permutations + 1) / (_CHECKED_PERMUTATIONS + 1)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)
    cells = [name, f"{baseline:.2f}", f"{seconds:.2f}", f"{baseline / seconds:.1f}x"]
    if options.memory:  # one search has the peak of scikit-learn's whole loop
        calls = lambda: ours(job, X, y, options.permutations), lambda: search(job, [next(job.cv.split(X, y))]).fit(X, y)
        cells.append(" / ".join(f"{peak_megabytes(call):.1f}" for call in calls))

    return baseline / seconds, cells
