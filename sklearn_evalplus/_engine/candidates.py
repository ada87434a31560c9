"""Estimators with their parameters set, cut into the steps that can be shared."""

import copy
import inspect
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object, process_routing

from .._scoring.resolve import last_step
from .._validation import suggestion
from .fingerprint import ATOMS, Fingerprinter
from .shortcuts import Shortcut, shortcut_for

# A fit's metadata is given as argument name -> key in the run's store, so that the arrays travel only once.
Arguments = Mapping[str, str]
_PIPELINE_PARAMETERS = {"steps", "memory", "verbose", "transform_input"}


@dataclass(frozen=True, eq=False)
class Step:
    estimator: Any  # never fitted
    arguments: Arguments
    key: bytes
    shortcut: Shortcut | None
    family: bytes  # equal for steps that one shortcut can serve together
    is_flat: bool

    def fresh(self) -> Any:
        return copy.copy(self.estimator) if self.is_flat else clone(self.estimator)


@dataclass(frozen=True, eq=False)
class Candidate:
    estimator: Any  # never fitted
    steps: tuple[Step, ...]
    outline: bytes  # the names and nesting of the steps
    key: bytes
    is_pairwise: bool

    def assemble(self, fitted: list[Any]) -> Any:
        """Put fitted steps back into the shape of the estimator."""
        return fitted[0] if self.steps[0].estimator is self.estimator else _refill(self.estimator, iter(fitted))


def _refill(estimator: Any, fitted: Iterator[Any]) -> Any:
    if _is_skipped(estimator):
        return estimator
    if not _is_plain_pipeline(estimator):
        return next(fitted)
    pipeline = copy.copy(estimator)
    pipeline.steps = [(name, _refill(step, fitted)) for name, step in estimator.steps]
    return pipeline


def _is_skipped(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def _is_plain_pipeline(estimator: Any) -> bool:
    """A subclass, such as imbalanced-learn's, may do anything between its steps."""
    if type(estimator) is not Pipeline or vars(estimator).keys() != _PIPELINE_PARAMETERS or estimator.transform_input:
        return False
    names, steps = zip(*estimator.steps, strict=True)
    are_names_valid = len(set(names)) == len(names) and not any("__" in name for name in names)
    return are_names_valid and all(_is_skipped(step) or hasattr(step, "transform") for step in steps[:-1])


def is_search(estimator: Any) -> bool:
    spaces = ("param_grid", "param_distributions", "search_spaces")
    return hasattr(estimator, "cv") and hasattr(estimator, "estimator") and any(hasattr(estimator, s) for s in spaces)


def takes_groups(estimator: Any) -> bool:
    if get_config()["enable_metadata_routing"]:
        return bool(get_routing_for_object(estimator).consumes("fit", ["groups"]))
    parameters: Mapping[str, Any] = inspect.signature(estimator.fit).parameters if hasattr(estimator, "fit") else {}
    return "groups" in parameters or (is_search(estimator) and _takes_any_keyword(parameters))


def _takes_any_keyword(parameters: Mapping[str, inspect.Parameter]) -> bool:
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())


class CandidateBuilder:
    def __init__(self, share_work: bool) -> None:
        self._share_work = share_work
        self._fingerprint = Fingerprinter()
        self._steps: dict[bytes, Step] = {}
        self._is_routed = get_config()["enable_metadata_routing"]

    def build(
        self, base: Any, settings: Iterable[Mapping[str, Any]], arguments: Arguments, has_groups: bool
    ) -> list[Candidate]:
        base = clone(base)
        return [self._candidate(_configured(base, params), arguments, has_groups) for params in settings]

    def _candidate(self, estimator: Any, arguments: Arguments, has_groups: bool) -> Candidate:
        if (
            has_groups
            and "groups" not in arguments.values()
            and takes_groups(estimator if self._is_routed else last_step(estimator))
        ):
            arguments = {**arguments, "groups": "groups"}
        if not self._is_routed:
            arguments = _address(estimator, dict(arguments))
        pieces = list(self._cut(estimator, arguments)) if self._share_work else [(estimator, arguments)]
        steps = tuple(self._step(*piece) for piece in pieces)
        if pieces[0][0] is estimator:
            estimator = steps[0].estimator
        outline = repr(_outline(estimator)).encode()
        return Candidate(
            estimator, steps, outline, outline + b"".join(step.key for step in steps), _is_pairwise(estimator)
        )

    def _cut(self, estimator: Any, arguments: Arguments, method: str = "fit") -> Iterator[tuple[Any, Arguments]]:
        if not _is_plain_pipeline(estimator):
            yield estimator, arguments
            return
        routes = self._routes(estimator, arguments, method)
        for position, (name, step) in enumerate(estimator.steps, start=1):
            if not _is_skipped(step):
                yield from self._cut(
                    step, routes[name], method if position == len(estimator.steps) else "fit_transform"
                )

    def _routes(self, pipeline: Any, arguments: Arguments, method: str) -> dict[str, Arguments]:
        if not self._is_routed or not arguments:
            return {name: _addressed_to(name, arguments) for name, _ in pipeline.steps}
        routed = process_routing(pipeline, method, **arguments)
        return {name: route.get("fit_transform") or route.get("fit") or {} for name, route in routed.items()}

    def _step(self, estimator: Any, arguments: Arguments) -> Step:
        key = self._fingerprint((estimator, dict(arguments)))
        if key not in self._steps:
            shortcut = shortcut_for(estimator, arguments) if self._share_work else None
            family = key
            if shortcut is not None:
                fixed = {name: value for name, value in vars(estimator).items() if name not in shortcut.varied}
                family = self._fingerprint((type(estimator), fixed, dict(arguments)))
            # clone() costs as much as a small fit, and a shallow copy of immutable parameters is the same thing.
            is_flat = type(estimator).__module__.startswith("sklearn.") and all(
                type(value) in ATOMS or isinstance(value, np.generic) for value in vars(estimator).values()
            )
            self._steps[key] = Step(estimator, arguments, key, shortcut, family, is_flat)
        return self._steps[key]


def _outline(estimator: Any) -> Any:
    if isinstance(estimator, Pipeline):
        return [(name, _outline(step)) for name, step in estimator.steps]
    return _is_skipped(estimator)


def _is_pairwise(estimator: Any) -> bool:
    while isinstance(estimator, Pipeline):
        estimator = next(step for _, step in estimator.steps if not _is_skipped(step))
    return hasattr(estimator, "__sklearn_tags__") and bool(get_tags(estimator).input_tags.pairwise)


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
    """As ``clone(base).set_params(**params)``, but unchanged steps are not copied, since none is ever fitted."""
    if not params:
        return base
    if not _is_plain_pipeline(base) or not {name.partition("__")[0] for name in params} <= dict(base.steps).keys():
        return clone(base).set_params(**params)
    pipeline = copy.copy(base)
    pipeline.steps = [
        (name, _with_params(params.get(name, step), _addressed_to(name, params))) for name, step in base.steps
    ]
    return pipeline


def _addressed_to(step: str, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    return {name.removeprefix(f"{step}__"): key for name, key in arguments.items() if name.startswith(f"{step}__")}


def _address(estimator: Any, arguments: dict[str, str]) -> Arguments:
    """Without metadata routing, weights and groups go to a pipeline's last step."""
    final = last_step(estimator)
    if not hasattr(final, "fit"):
        raise TypeError(f"The last step of a pipeline must be an estimator that predicts; got {final!r}.")
    shared: dict[str, str] = {name: arguments.pop(name) for name in ("sample_weight", "groups") if name in arguments}
    if "sample_weight" in shared and is_search(final) and isinstance(final.estimator, Pipeline):
        shared.update(_address(final.estimator, {"sample_weight": shared.pop("sample_weight")}))
    _check_arguments(estimator, arguments)
    prefix, step = "", estimator
    while isinstance(step, Pipeline):
        if "sample_weight" in shared and any(hasattr(part, "fit_resample") for _, part in step.steps):
            raise ValueError("sample_weight cannot follow rows through a sampler. Use weights or a sampler, not both.")
        prefix, step = f"{prefix}{step.steps[-1][0]}__", step.steps[-1][1]
    _check_arguments(final, shared)
    if any(prefix + name in arguments for name in shared):
        raise ValueError(f"{list(shared)} already goes to the last step; do not also pass it as {prefix}*.")
    return {**arguments, **{prefix + name: key for name, key in shared.items()}}


def _check_arguments(estimator: Any, arguments: Arguments) -> None:
    if not arguments or _is_skipped(estimator):
        return
    if isinstance(estimator, Pipeline):
        steps = dict(estimator.steps)
        for name in arguments:
            if name.partition("__")[0] not in steps or "__" not in name:
                raise ValueError(f"The fit parameter {name!r} must start with one of the steps {list(steps)} and '__'.")
        for name, step in steps.items():
            _check_arguments(step, _addressed_to(name, arguments))
        return
    parameters = inspect.signature(estimator.fit).parameters
    for name in arguments:
        if name not in parameters and not _takes_any_keyword(parameters):
            remedy = " To weight the scores alone, use metadata routing." if name == "sample_weight" else ""
            raise ValueError(
                f"{type(estimator).__name__}.fit does not take {name}.{suggestion(name, parameters)}{remedy}"
            )
