"""The speed workloads, and scikit-learn's way of doing the same job on the same splits.

The job is the outer scores, then tuning and refitting on all rows, with ``NestedKFold(5)``. The baseline is the
faster of ``memory=None`` and ``memory=<new folder>``, with the same ``n_jobs`` and thread limits as ours.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits, make_classification, make_regression
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.utils import _safe_indexing


class Workload(NamedTuple):
    data: Callable[[], tuple[Any, np.ndarray]]
    estimator: Any
    grid: dict[str, list[Any]]
    scoring: str = "balanced_accuracy"


def generated_texts(n: int = 800, seed: int = 0) -> tuple[list[str], np.ndarray]:
    """Texts of 100 words on three topics, with Zipf word frequencies."""
    rng = np.random.default_rng(seed)
    words = np.array([f"w{i}" for i in range(6000)])
    topics = np.exp(0.35 * rng.normal(size=(3, len(words)))) / np.arange(1, len(words) + 1)
    topics /= topics.sum(axis=1, keepdims=True)
    y = rng.integers(3, size=n)
    return [" ".join(rng.choice(words, 100, p=topics[c])) for c in y], y


def cancer() -> tuple[np.ndarray, np.ndarray]:
    return load_breast_cancer(return_X_y=True)


def logistic_grid(Cs: Iterable[float]) -> dict[str, list[float]]:
    """scikit-learn 1.10 replaces C by its inverse, alpha."""
    if "alpha" in LogisticRegression().get_params():
        return {"logisticregression__alpha": [1 / C for C in Cs]}
    return {"logisticregression__C": list(Cs)}


WORKLOADS = {
    "bare": Workload(cancer, SVC(), {"C": [0.1, 1, 10, 100, 1000, 10000]}),
    "svc": Workload(
        cancer,
        make_pipeline(StandardScaler(), SVC()),
        {"svc__C": [0.1, 1, 10, 100], "svc__gamma": [0.001, 0.01, 0.1]},
    ),
    "text": Workload(
        generated_texts,
        make_pipeline(TfidfVectorizer(), LinearSVC(random_state=0)),
        {"linearsvc__C": [0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30]},
    ),
    "omics": Workload(
        lambda: make_classification(200, 5000, n_informative=20, random_state=0),
        make_pipeline(StandardScaler(), SelectKBest(), LogisticRegression()),
        {"selectkbest__k": [10, 30, 100, 300], **logistic_grid([0.01, 0.1, 1, 10])},
    ),
    "forest": Workload(cancer, RandomForestClassifier(random_state=0), {"n_estimators": [10, 20, 30, 40, 50, 60]}),
    "boost": Workload(
        cancer,
        GradientBoostingClassifier(max_features="sqrt", random_state=0),
        {"n_estimators": [10, 20, 30, 40, 50, 60, 70, 80]},
    ),
    "knn": Workload(
        lambda: load_digits(return_X_y=True),
        make_pipeline(StandardScaler(), PCA(30, svd_solver="full"), KNeighborsClassifier()),
        {"kneighborsclassifier__n_neighbors": list(range(1, 30, 2))},
    ),
    "ridge": Workload(
        lambda: make_regression(2000, 200, noise=50, random_state=0),
        make_pipeline(StandardScaler(), Ridge()),
        {"ridge__alpha": list(np.logspace(-2, 4, 20))},
        "neg_mean_squared_error",
    ),
}


def sklearn_nested(
    work: Workload, X: Any, y: np.ndarray, splits: list[Any], memory: str | None = None, n_jobs: int | None = None
) -> tuple[np.ndarray, list[dict[str, Any]], GridSearchCV]:
    """Return the outer scores, each split's choice and the final search, for ``split_nested``'s splits."""
    estimator = clone(work.estimator).set_params(memory=memory) if memory else work.estimator

    def search(cv: list[tuple[np.ndarray, np.ndarray]]) -> GridSearchCV:
        return GridSearchCV(estimator, work.grid, cv=cv, scoring=work.scoring, n_jobs=n_jobs)

    scores, choices = [], []
    for split in splits:
        inner = [(np.searchsorted(split.train, a), np.searchsorted(split.train, b)) for a, b in split.inner]
        fitted = search(inner).fit(_safe_indexing(X, split.train), y[split.train])
        scores.append(fitted.score(_safe_indexing(X, split.test), y[split.test]))
        choices.append(fitted.best_params_)
    return np.array(scores), choices, search([(s.train, s.test) for s in splits]).fit(X, y)
