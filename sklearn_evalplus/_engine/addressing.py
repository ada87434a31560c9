"""The names under which weights and groups reach the steps of an estimator, when metadata routing is off."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from sklearn import get_config
from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from .._estimators import (
    fit_parameters,
    fit_takes_any_keyword,
    is_sampler,
    is_skipped,
    last_step,
    splits_by_groups,
    wrapped_by,
)
from .._validation import suggestion

# A fit's metadata is given as argument name -> key in the run's store, so that the arrays travel only once.
Arguments: TypeAlias = Mapping[str, str]


def address(estimator: Any, arguments: Arguments, has_groups: bool) -> Arguments:
    """Return the fit arguments: the groups for every component that takes them, and the weights for the model that
    predicts.
    """
    if not hasattr(last_step(estimator), "fit"):
        raise TypeError(
            f"The last step of a pipeline must be an estimator that predicts; got {last_step(estimator)!r}."
        )
    if get_config()["enable_metadata_routing"]:
        is_wanted = has_groups and "groups" not in arguments.values() and _requests_groups(estimator)
        return {**arguments, "groups": "groups"} if is_wanted else arguments
    given = {name: key for name, key in arguments.items() if name != "sample_weight"}
    _check_arguments(estimator, given)
    weights = dict.fromkeys(_weight_names(estimator), "sample_weight") if "sample_weight" in arguments else {}
    if twice := weights.keys() & given.keys():
        raise ValueError(f"sample_weight already goes to the last step; do not also pass it as {min(twice)}.")
    groups = {name: "groups" for name, _ in group_takers(estimator)} if has_groups else {}
    return {**groups, **given, **weights}


def takes_groups(component: Any) -> bool:
    return "groups" in fit_parameters(component) or (splits_by_groups(component) and fit_takes_any_keyword(component))


def group_takers(estimator: Any) -> Iterator[tuple[str, Any]]:
    """Yield each component that takes groups and can be reached, with the name of the argument that reaches it."""
    if isinstance(estimator, Pipeline):
        for prefix, step in estimator.steps:
            yield from ((f"{prefix}__{name}", component) for name, component in group_takers(step))
            if is_sampler(step):  # it makes other rows, which have no groups
                return
    elif not is_skipped(estimator):
        if takes_groups(estimator):
            yield "groups", estimator
        for name, component in group_takers(wrapped_by(estimator)):
            if name != "groups" or not takes_groups(estimator):  # a search keeps that name to itself
                yield name, component


def gets_groups(estimator: Any, component: Any) -> bool:
    if get_config()["enable_metadata_routing"]:
        return _requests_groups(estimator) and _requests_groups(component)
    return any(taker is component for _, taker in group_takers(estimator))


def _requests_groups(estimator: Any) -> bool:
    return bool(get_routing_for_object(estimator).consumes("fit", ["groups"]))


def _weight_names(estimator: Any) -> list[str]:
    if isinstance(estimator, Pipeline):
        if any(is_sampler(step) for _, step in estimator.steps):
            raise ValueError("sample_weight cannot follow rows through a sampler. Use weights or a sampler, not both.")
        prefix, final = estimator.steps[-1]
        return [f"{prefix}__{name}" for name in _weight_names(final)]
    _check_arguments(estimator, {"sample_weight": "sample_weight"})
    inner = wrapped_by(estimator)
    if inner is None or not (isinstance(inner, Pipeline) or wrapped_by(inner) is not None):
        return ["sample_weight"]
    own = ["sample_weight"] if isinstance(estimator, CalibratedClassifierCV) else []  # for its calibrator
    return list(dict.fromkeys([*own, *_weight_names(inner)]))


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
