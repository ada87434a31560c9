"""Estimators with their parameters set, cut into the steps that can be shared, and the fit parameters of each."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import process_routing

from .._estimators import (
    components_in,
    fit_parameters,
    ignores_target,
    is_at_default,
    is_booster,
    is_sampler,
    is_search,
    is_skipped,
    last_step,
    loaded,
    own_tags,
    tags_of,
    wrapped_by,
)
from .._validation import suggestion
from .fingerprint import ATOMS, Fingerprinter
from .fitting.own_splits import may_need_rule
from .fitting.process import limit_threads
from .fitting.shortcuts import Shortcut, shortcut_for
from .fitting.shortcuts._interface import ShortcutId

# A fit's metadata is given as argument name -> key in the run's store, so that the arrays travel only once.
Arguments: TypeAlias = Mapping[str, str]
_PIPELINE_PARAMETERS = {"steps", "memory", "verbose", "transform_input"}


def address(estimator: Any, arguments: Arguments) -> Arguments:
    """Return the fit arguments, with the weights addressed to the model that predicts."""
    final = last_step(estimator)
    if not hasattr(final, "fit"):
        raise TypeError(f"The last step of a pipeline must be an estimator that predicts; got {final!r}.")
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
    takes_any_keyword = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    for name in arguments:
        if name not in parameters and not takes_any_keyword:
            remedy = " To weight the scores alone, use metadata routing." if name == "sample_weight" else ""
            raise ValueError(
                f"{type(estimator).__name__}.fit does not take {name}.{suggestion(name, parameters)}{remedy}"
            )


class _MustStayWhole(Exception):
    """Only the pipeline itself can give a step the metadata that it is to get."""


@dataclass(frozen=True, eq=False)
class Step:
    """One estimator in a candidate, with what decides whether its fit can be shared."""

    estimator: Any  # never fitted
    arguments: Arguments
    key: bytes
    shortcut: Shortcut | None
    sibling_key: bytes  # equal for steps that one shortcut can serve together
    is_flat: bool

    @cached_property
    def shortcut_id(self) -> ShortcutId:
        return ShortcutId(type(self.estimator).__name__, self.shortcut.name if self.shortcut else "")

    @cached_property
    def may_need_rule(self) -> bool:
        return may_need_rule(self.estimator)

    @cached_property
    def has_boosters(self) -> bool:
        return any(map(is_booster, components_in(self.estimator)))

    @cached_property
    def ignores_target(self) -> bool:
        """Whether one fit of this transformer serves every target."""
        return not self.arguments and ignores_target(self.estimator)

    def fresh(self) -> Any:
        """Return an unfitted copy, which keeps to the thread limit."""
        if self.is_flat:
            return copy.copy(self.estimator)
        return limit_threads(clone(self.estimator)) if self.has_boosters else clone(self.estimator)


@dataclass(frozen=True, eq=False)
class Candidate:
    """An estimator with its parameters set, and the steps that it is fitted in."""

    estimator: Any  # never fitted
    steps: tuple[Step, ...]
    outline: bytes  # the names and nesting of the steps
    key: bytes
    is_pairwise: bool
    arguments: Arguments  # of the whole estimator's fit
    novelties: tuple[str, ...]  # a pipeline's parameters, at their defaults, that the sharing was not written for

    def assemble(self, fitted: list[Any]) -> Any:
        """Put fitted steps back into the shape of the estimator."""
        return fitted[0] if self.steps[0].estimator is self.estimator else _refill(self.estimator, iter(fitted))


def _refill(estimator: Any, fitted: Iterator[Any]) -> Any:
    if is_skipped(estimator):
        return estimator
    if not _is_plain_pipeline(estimator):
        return next(fitted)
    pipeline = copy.copy(estimator)
    pipeline.steps = [(name, _refill(step, fitted)) for name, step in estimator.steps]
    return pipeline


def _is_plain_pipeline(estimator: Any) -> bool:
    """Return whether a pipeline can be fitted step by step. An unknown subclass may do anything between steps."""
    may_resample = _may_resample(estimator)
    if type(estimator) is not Pipeline and not may_resample:
        return False
    unknown = vars(estimator).keys() - _PIPELINE_PARAMETERS
    if not all(is_at_default(estimator, name, vars(estimator)[name]) for name in unknown):
        return False
    names, steps = zip(*estimator.steps, strict=True)
    are_names_valid = len(set(names)) == len(names) and not any("__" in name for name in names)
    for step in (step for step in steps[:-1] if not is_skipped(step)):
        resamples = may_resample and hasattr(step, "fit_resample")
        if hasattr(step, "transform") == resamples or (may_resample and isinstance(step, Pipeline)):
            return False
    return are_names_valid


def _may_resample(estimator: Any) -> bool:
    return type(estimator) is loaded("imblearn.pipeline.Pipeline")


def _novelties(estimator: Any) -> list[str]:
    if not _is_plain_pipeline(estimator):
        return []
    own = [f"Pipeline's {name}" for name in sorted(vars(estimator).keys() - _PIPELINE_PARAMETERS)]
    return own + [name for _, step in estimator.steps for name in _novelties(step)]


class CandidateBuilder:
    """Builds the candidates of one run, so that equal steps become one object."""

    def __init__(self, share_work: bool | str) -> None:
        self._share_work = share_work
        self._fingerprint = Fingerprinter()
        self._steps: dict[bytes, Step] = {}
        self._is_routed = get_config()["enable_metadata_routing"]

    def build(
        self,
        base: Any,
        settings: Iterable[Mapping[str, Any]],
        arguments: Arguments,
        adapt: Callable[[Any], Any] = lambda estimator: estimator,
    ) -> list[Candidate]:
        base = clone(base)
        estimators = (adapt(_configured(base, params)) for params in settings)
        return [self.candidate(estimator, address(estimator, arguments)) for estimator in estimators]

    def candidate(self, estimator: Any, arguments: Arguments) -> Candidate:
        try:
            pieces = list(self._cut(estimator, arguments)) if self._share_work else [(estimator, arguments)]
        except _MustStayWhole:
            pieces = [(estimator, arguments)]
        steps = tuple(self._step(*piece) for piece in pieces)
        novelties = [] if pieces[0][0] is estimator else _novelties(estimator)
        if pieces[0][0] is estimator:
            estimator = steps[0].estimator
        outline = repr(_outline(estimator)).encode()
        key = outline + b"".join(step.key for step in steps)
        return Candidate(estimator, steps, outline, key, _is_pairwise(estimator), arguments, tuple(novelties))

    def _cut(self, estimator: Any, arguments: Arguments, method: str = "fit") -> Iterator[tuple[Any, Arguments]]:
        if not _is_plain_pipeline(estimator):
            yield estimator, arguments
            return
        if _may_resample(estimator) and (method != "fit" or (arguments and self._is_routed)):
            raise _MustStayWhole
        routes = self._routes(estimator, arguments, method)
        transformed = estimator.transform_input
        if transformed and not self._is_routed and not is_at_default(estimator, "transform_input", transformed):
            raise _MustStayWhole  # and raise its own error
        if any(name in (transformed or ()) for route in routes.values() for name in route):
            raise _MustStayWhole
        for position, (name, step) in enumerate(estimator.steps, start=1):
            if not is_skipped(step):
                is_last = position == len(estimator.steps)
                yield from self._cut(step, routes[name], method if is_last else "fit_transform")

    def _routes(self, pipeline: Any, arguments: Arguments, method: str) -> dict[str, Arguments]:
        if not self._is_routed or not arguments:
            return {name: addressed_to(name, arguments) for name, _ in pipeline.steps}
        routed = process_routing(pipeline, method, **arguments)
        if any(route.get("transform") for route in routed.values()):
            raise _MustStayWhole
        return {name: route.get("fit_transform") or route.get("fit") or {} for name, route in routed.items()}

    def _step(self, estimator: Any, arguments: Arguments) -> Step:
        key = self._fingerprint((estimator, dict(arguments)))
        if key not in self._steps:
            may_approximate = self._share_work == "approximate"
            shortcut = shortcut_for(estimator, arguments, may_approximate) if self._share_work else None
            sibling_key = key
            if shortcut is not None:
                sibling_key = self._fingerprint((type(estimator), shortcut.fixed(estimator), dict(arguments)))
            # clone() costs as much as a small fit, and a shallow copy of immutable parameters is the same thing.
            is_flat = type(estimator).__module__.startswith("sklearn.") and all(
                type(value) in ATOMS or isinstance(value, np.generic) for value in vars(estimator).values()
            )
            self._steps[key] = Step(estimator, arguments, key, shortcut, sibling_key, is_flat)
        return self._steps[key]


def _outline(estimator: Any) -> Any:
    if isinstance(estimator, Pipeline):
        return [type(estimator).__module__, *((name, _outline(step)) for name, step in estimator.steps)]
    return is_skipped(estimator)


def _is_pairwise(estimator: Any) -> bool:
    while isinstance(estimator, Pipeline):
        estimator = next(step for _, step in estimator.steps if not is_skipped(step))
    return bool(own_tags(estimator).input_tags.pairwise or tags_of(estimator).input_tags.pairwise)


def _configured(base: Any, params: Mapping[str, Any]) -> Any:
    try:
        return _with_params(base, clone(dict(params), safe=False))
    except (ValueError, AttributeError) as error:
        known = {*base.get_params()}
        for name, value in params.items():
            known |= {f"{name}__{inner}" for inner in value.get_params()} if hasattr(value, "fit") else set()
        unknown = next((name for name in params if name not in known), None)
        if unknown is None:
            raise
        raise ValueError(
            f"Invalid parameter {unknown!r} in the grid: {type(base).__name__} has none of that name."
            f"{suggestion(unknown, sorted(known))} Its get_params() lists the valid names."
        ) from error


def _with_params(base: Any, params: Mapping[str, Any]) -> Any:
    """Return ``clone(base).set_params(**params)``, but without copying unchanged steps, since none is ever fitted."""
    if not params:
        return base
    if not _is_plain_pipeline(base) or not {name.partition("__")[0] for name in params} <= dict(base.steps).keys():
        return clone(base).set_params(**params)
    pipeline = copy.copy(base)
    pipeline.steps = [
        (name, _with_params(params.get(name, step), addressed_to(name, params))) for name, step in base.steps
    ]
    return pipeline
