"""The transformers that are known not to read ``y``."""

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
from sklearn.feature_extraction import text

from .._estimators import components_in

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


def ignores_target(estimator: Any) -> bool:
    """Return whether it, and all inside it, is of one of those classes. A subclass may do anything."""
    return type(estimator) in _CLASSES and all(type(component) in _CLASSES for component in components_in(estimator))
