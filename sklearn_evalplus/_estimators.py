"""Looking inside users' estimators: their steps, what they wrap, what ``fit`` takes, and whether it is random."""

import functools
import inspect
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier
from sklearn.feature_selection import RFE, RFECV, SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import Pipeline
from sklearn.semi_supervised import LabelPropagation, LabelSpreading, SelfTrainingClassifier
from sklearn.svm import SVC, NuSVC
from sklearn.utils import Tags, TargetTags, get_tags

SEARCH_SPACES = ("param_grid", "param_distributions", "search_spaces")
_FORWARDING = (CalibratedClassifierCV, MultiOutputClassifier, MultiOutputRegressor, RFE, SelectFromModel)
_RANDOM_SOLVERS = ("sag", "saga", "liblinear")
_SEED_THEMSELVES = ("xgboost", "lightgbm")  # there, None stands for a fixed seed
_IGNORING_TARGET = """Binarizer ColumnTransformer CountVectorizer FactorAnalysis FastICA FeatureUnion
    FunctionTransformer GaussianRandomProjection HashingVectorizer KBinsDiscretizer KernelPCA KNNImputer MaxAbsScaler
    MinMaxScaler MissingIndicator NMF Normalizer Nystroem OneHotEncoder OrdinalEncoder PCA Pipeline PolynomialFeatures
    PowerTransformer QuantileTransformer RBFSampler RobustScaler SimpleImputer SparseRandomProjection SplineTransformer
    StandardScaler TfidfTransformer TfidfVectorizer TruncatedSVD VarianceThreshold"""


def is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def is_skipped(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def is_sampler(step: Any) -> bool:
    return hasattr(step, "fit_resample") and not isinstance(step, Pipeline)


def is_search(estimator: Any) -> bool:
    is_wrapper = not isinstance(estimator, FrozenEstimator) and hasattr(estimator, "estimator")
    return is_wrapper and hasattr(estimator, "cv") and any(hasattr(estimator, space) for space in SEARCH_SPACES)


def is_ours(estimator: Any) -> bool:
    return type(estimator).__module__.startswith("sklearn_evalplus")


def stops_early(estimator: Any) -> bool:
    """Return whether it is this package's ``EarlyStopping``, which lies in a higher layer."""
    return isinstance(estimator, loaded("sklearn_evalplus.EarlyStopping") or ())


def tags_of(estimator: Any) -> Tags:
    """Return scikit-learn's tags. A wrapper that does not say what it is gets those of the model inside it."""
    tags = own_tags(estimator)
    if tags.estimator_type is not None:
        return tags
    final = last_step(estimator)
    wrapped = list(filter(is_estimator, final.get_params(deep=False).values())) if is_estimator(final) else []
    models = [inner for inner in map(tags_of, wrapped) if inner.estimator_type in ("classifier", "regressor")]
    return models[0] if len({inner.estimator_type for inner in models}) == 1 and hasattr(final, "predict") else tags


def own_tags(estimator: Any) -> Tags:
    try:
        return get_tags(estimator)
    except AttributeError:  # it, or its last step, does not inherit from BaseEstimator
        return Tags(getattr(last_step(estimator), "_estimator_type", None), TargetTags(required=True))


def is_semi_supervised(estimator: Any) -> bool:
    """Return whether it takes the label -1 as "unlabelled"."""
    kinds = (LabelPropagation, LabelSpreading, SelfTrainingClassifier)
    return any(isinstance(component, kinds) for component in components_in(estimator))


def is_booster(estimator: Any) -> bool:
    kinds = ("xgboost.XGBModel", "lightgbm.LGBMModel", "catboost.CatBoost")
    return isinstance(estimator, tuple(filter(None, map(loaded, kinds))))


def lightgbm_values(model: Any, aliases: str) -> set[str]:
    """Return the values that a setting has under any of its names, as LightGBM reads them: as text in lower case."""
    settings = model.get_params()
    return {str(settings[name]).strip().lower() for name in aliases.split() if settings.get(name) is not None}


def last_step(estimator: Any) -> Any:
    while isinstance(estimator, Pipeline):
        estimator = estimator.steps[-1][1]
    return estimator


def wrapped_by(estimator: Any) -> Any:
    """Return the estimator to which this one hands its fit parameters without metadata routing, or None."""
    if isinstance(estimator, TransformedTargetRegressor):
        return estimator.regressor
    if is_search(estimator) or (isinstance(estimator, _FORWARDING) and not isinstance(estimator, RFECV)):
        return estimator.estimator
    return None


def predictors_in(estimator: Any) -> Iterator[Any]:
    """Yield the last step, what that wraps, and so on down to the model that predicts."""
    while estimator is not None:
        estimator = last_step(estimator)
        yield estimator
        estimator = wrapped_by(estimator)


def members_of(estimator: Any) -> list[Any]:
    """Return the estimators that are directly inside this one, or in its grid, and that a fit of it may fit."""

    def found_in(value: Any) -> Iterator[Any]:
        if is_estimator(value) and hasattr(value, "fit"):
            yield value
        elif isinstance(value, list | tuple | dict):
            for item in value.values() if isinstance(value, dict) else value:
                yield from found_in(item)

    if not is_estimator(estimator) or isinstance(estimator, FrozenEstimator):
        return []
    return list(found_in(estimator.get_params(deep=False)))


def components_in(estimator: Any) -> list[Any]:
    """Return the estimator and every estimator inside it, but not the user's own model in a ``FrozenEstimator``."""
    if isinstance(estimator, FrozenEstimator):
        return [estimator]
    return [estimator, *(one for member in members_of(estimator) for one in components_in(member))]


@functools.lru_cache(maxsize=256)
def _parameters_of(function: Any) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


def fit_parameters(estimator: Any) -> Mapping[str, inspect.Parameter]:
    if not hasattr(estimator, "fit"):
        return {}
    return _parameters_of(getattr(estimator.fit, "__func__", estimator.fit))


def is_at_default(estimator: Any, name: str, value: Any) -> bool:
    parameter = _parameters_of(type(estimator).__init__).get(name)
    return parameter is not None and type(value) is type(parameter.default) and bool(value == parameter.default)


def loaded(name: str) -> Any:
    """Return the member "module.name" of an optional library, or None if the user has not imported that."""
    module, _, member = name.rpartition(".")
    return getattr(sys.modules.get(module), member, None)


def name_of_model(estimator: Any) -> str:
    final = last_step(estimator)
    if stops_early(final):
        return name_of_model(final.estimator)
    return type(final if hasattr(final, "fit") else estimator).__name__


def copy_fitted_facts(model: Any, wrapper: Any, names: str = "n_features_in_ feature_names_in_") -> None:
    """Give a wrapper these attributes of its fitted model, and none that are left from an earlier fit."""
    for name in names.split():
        vars(wrapper).pop(name, None)
        if hasattr(model, name):
            setattr(wrapper, name, getattr(model, name))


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
    has_no_seed = not isinstance(component, FrozenEstimator) and getattr(component, "random_state", 0) is None
    return has_no_seed and _draws(component)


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
    """Return whether it, and all inside it, is of one of those classes of scikit-learn. A subclass may do anything."""
    kinds = map(type, components_in(estimator))
    return all(kind.__module__.startswith("sklearn.") and kind.__name__ in _IGNORING_TARGET.split() for kind in kinds)
