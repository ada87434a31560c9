"""Which estimators give other results from run to run."""

from collections.abc import Iterable
from typing import Any

from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.svm import SVC, NuSVC

from .._estimators import parts_in

_RANDOM_SOLVERS = ("sag", "saga", "liblinear")
_SEED_THEMSELVES = ("xgboost", "lightgbm")  # there, None stands for a fixed seed


def unseeded_parts(estimators: Iterable[Any]) -> list[str]:
    parts = (part for estimator in estimators for part in parts_in(estimator))
    return sorted({type(part).__name__ for part in parts if _is_unseeded(part)})


def seeded(estimator: Any, seed: int) -> Any:
    """Return the estimator, or a copy with this seed in every part that draws at random and has none."""
    if not unseeded_parts([estimator]):
        return estimator
    estimator = clone(estimator)
    for part in filter(_is_unseeded, parts_in(estimator)):
        part.random_state = seed
    return estimator


def _is_unseeded(part: Any) -> bool:
    return getattr(part, "random_state", 0) is None and _draws(part)


def _draws(part: Any) -> bool:
    """Many estimators use their ``random_state`` only in some settings."""
    module = type(part).__module__
    if isinstance(part, SVC | NuSVC):
        return getattr(part, "probability", False) is True
    if isinstance(part, DummyClassifier):
        return part.strategy in ("stratified", "uniform")
    if module.startswith("sklearn.linear_model") and hasattr(part, "solver"):
        return part.solver in _RANDOM_SOLVERS
    if module.startswith("sklearn.linear_model") and hasattr(part, "selection"):
        return bool(part.selection == "random")
    if hasattr(part, "svd_solver"):
        return part.svd_solver not in ("full", "covariance_eigh")
    return not module.startswith(_SEED_THEMSELVES)
