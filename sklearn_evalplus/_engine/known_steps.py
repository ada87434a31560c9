"""What sharing work needs to know of a step: whether it is random, and whether it reads ``y``."""

from collections.abc import Iterable
from typing import Any

from sklearn import (
    compose,
    decomposition,
    feature_selection,
    impute,
    kernel_approximation,
    pipeline,
    preprocessing,
    random_projection,
)
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction import text
from sklearn.frozen import FrozenEstimator
from sklearn.svm import SVC, NuSVC

from .._estimators import components_in

_RANDOM_SOLVERS = ("sag", "saga", "liblinear")
_SEED_THEMSELVES = ("xgboost", "lightgbm")  # there, None stands for a fixed seed
_NAMES = {
    compose: "ColumnTransformer",
    decomposition: "FactorAnalysis FastICA KernelPCA NMF PCA TruncatedSVD",
    feature_selection: "VarianceThreshold",
    impute: "KNNImputer MissingIndicator SimpleImputer",
    kernel_approximation: "Nystroem RBFSampler",
    pipeline: "FeatureUnion Pipeline",
    preprocessing: """Binarizer FunctionTransformer KBinsDiscretizer MaxAbsScaler MinMaxScaler Normalizer OneHotEncoder
        OrdinalEncoder PolynomialFeatures PowerTransformer QuantileTransformer RobustScaler SplineTransformer
        StandardScaler""",
    random_projection: "GaussianRandomProjection SparseRandomProjection",
    text: "CountVectorizer HashingVectorizer TfidfTransformer TfidfVectorizer",
}
_CLASSES = {getattr(module, name) for module, names in _NAMES.items() for name in names.split()}


def unseeded_components(estimators: Iterable[Any]) -> list[str]:
    components = (component for estimator in estimators for component in components_in(estimator))
    return sorted({type(component).__name__ for component in components if _is_unseeded(component)})


def seeded(estimator: Any, seed: int) -> Any:
    """Return the estimator, or a copy with this seed in every part that draws at random and has none."""
    if not unseeded_components([estimator]):
        return estimator
    estimator = clone(estimator)
    for component in filter(_is_unseeded, components_in(estimator)):
        component.random_state = seed
    return estimator


def _is_unseeded(component: Any) -> bool:
    return (
        not isinstance(component, FrozenEstimator)
        and getattr(component, "random_state", 0) is None
        and _draws(component)
    )


def _draws(component: Any) -> bool:
    """Return whether an estimator draws random numbers. Many use their ``random_state`` only in some settings."""
    module = type(component).__module__
    if isinstance(component, SVC | NuSVC):
        return getattr(component, "probability", False) is True
    if isinstance(component, DummyClassifier):
        return component.strategy in ("stratified", "uniform")
    if module.startswith("sklearn.linear_model") and hasattr(component, "solver"):
        return component.solver in _RANDOM_SOLVERS
    if module.startswith("sklearn.linear_model") and hasattr(component, "selection"):
        return bool(component.selection == "random")
    if hasattr(component, "svd_solver"):
        return component.svd_solver not in ("full", "covariance_eigh")
    return not module.startswith(_SEED_THEMSELVES)


def ignores_target(estimator: Any) -> bool:
    """Return whether it, and all inside it, is of one of those classes. A subclass may do anything."""
    return type(estimator) in _CLASSES and all(type(component) in _CLASSES for component in components_in(estimator))
