"""The names under which weights and fit parameters reach the steps of an estimator, when metadata routing is off."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from sklearn import get_config
from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import Pipeline

from .._estimators import (
    fit_parameters,
    fit_takes_any_keyword,
    is_sampler,
    is_search,
    is_skipped,
    last_step,
    wrapped_by,
)
from .._validation import suggestion

# A fit's metadata is given as argument name -> key in the run's store, so that the arrays travel only once.
Arguments: TypeAlias = Mapping[str, str]


def address(estimator: Any, arguments: Arguments) -> Arguments:
    """Return the fit arguments, with the weights addressed to the model that predicts."""
    if not hasattr(last_step(estimator), "fit"):
        raise TypeError(
            f"The last step of a pipeline must be an estimator that predicts; got {last_step(estimator)!r}."
        )
    if get_config()["enable_metadata_routing"]:
        return arguments
    given = {name: key for name, key in arguments.items() if name != "sample_weight"}
    _check_arguments(estimator, given)
    weights = dict.fromkeys(_weight_names(estimator), "sample_weight") if "sample_weight" in arguments else {}
    if twice := weights.keys() & given.keys():
        raise ValueError(f"sample_weight already goes to the last step; do not also pass it as {min(twice)}.")
    return {**given, **weights}


def _weight_names(estimator: Any) -> list[str]:
    if isinstance(estimator, Pipeline):
        if any(is_sampler(step) for _, step in estimator.steps):
            raise ValueError("sample_weight cannot follow rows through a sampler. Use weights or a sampler, not both.")
        prefix, final = estimator.steps[-1]
        return [f"{prefix}__{name}" for name in _weight_names(final)]
    _check_arguments(estimator, {"sample_weight": "sample_weight"})
    inner = wrapped_by(estimator)
    names = _weight_names(inner) if isinstance(inner, Pipeline) or wrapped_by(inner) is not None else ["sample_weight"]
    # Only scikit-learn's searches weight their scores, and only by the argument of that name.
    is_scikit_learns = any(kind.__module__.startswith("sklearn.model_selection") for kind in type(estimator).__mro__)
    if is_search(estimator) and not (is_scikit_learns and "sample_weight" in names):
        raise ValueError(
            f"{type(estimator).__name__} would fit with sample_weight, but choose by unweighted scores. Pass its "
            "estimator and its grid, or distributions and n_iter, to NestedCrossValidator instead."
        )
    own = ["sample_weight"] if isinstance(estimator, CalibratedClassifierCV) else []  # for its calibrator
    return list(dict.fromkeys([*own, *names]))


def addressed_to(step: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(f"{step}__"): key for name, key in arguments.items() if name.startswith(f"{step}__")}


def _check_arguments(estimator: Any, arguments: Arguments) -> None:
    if not arguments or is_skipped(estimator):
        return
    if isinstance(estimator, Pipeline):
        steps = dict(estimator.steps)
        for name in arguments:
            if name.partition("__")[0] not in steps or "__" not in name:
                raise ValueError(f"The fit parameter {name!r} must start with one of the steps {list(steps)} and '__'.")
        for name, step in steps.items():
            _check_arguments(step, addressed_to(name, arguments))
        return
    parameters = fit_parameters(estimator)
    for name in arguments:
        if name not in parameters and not fit_takes_any_keyword(estimator):
            remedy = " To weight the scores alone, use metadata routing." if name == "sample_weight" else ""
            raise ValueError(
                f"{type(estimator).__name__}.fit does not take {name}.{suggestion(name, parameters)}{remedy}"
            )
