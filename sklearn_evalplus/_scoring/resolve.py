"""Read a ``scoring=`` argument, and refuse before any fit a metric that cannot score this target."""

import inspect
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import check_scoring
from sklearn.neighbors import KNeighborsClassifier, RadiusNeighborsClassifier

from .._data.arrays import Array, place_of, take_rows
from .._data.targets import SURVIVAL, Target
from .._estimators import last_step, loaded, own_tags, stops_early
from .._validation import quietly, suggestion
from . import catalogue
from .metric import Metric
from .recognise import ScorerRecipe, confirmed, describe, for_positive_class, recipe_of, trial, with_traits_noted
from .risks import Censored, check_horizon
from .rows import take_responses
from .stand_in import StoredModel

_DEFAULT_SCORES = {
    ClassifierMixin.score: "accuracy",
    KNeighborsClassifier.score: "accuracy",
    RadiusNeighborsClassifier.score: "accuracy",
    DummyClassifier.score: "accuracy",
    RegressorMixin.score: "r2",
    DummyRegressor.score: "r2",
}


def name_scorers(scoring: Any, classes: list[Any] | None) -> dict[str, Any]:
    """Return the scorers by name. None stands for the estimator's own ``score``."""
    if scoring is None or isinstance(scoring, str) or callable(scoring):
        scoring = {scoring if isinstance(scoring, str) else "score": scoring}
    elif isinstance(scoring, list | tuple | set):
        if not all(isinstance(name, str) for name in scoring) or len(set(scoring)) < len(scoring):
            raise ValueError(f"A scoring list must hold distinct metric names; got {scoring!r}. Put scorers in a dict.")
        scoring = {name: name for name in (sorted(scoring) if isinstance(scoring, set) else scoring)}
    if not isinstance(scoring, Mapping) or not scoring or not all(isinstance(name, str) for name in scoring):
        raise ValueError(f"scoring must be a metric name, a scorer, or a list or dict of them; got {scoring!r}.")
    return {name: _scorer(value, classes) for name, value in scoring.items()}


def _scorer(value: Any, classes: list[Any] | None) -> Any:
    if isinstance(value, str):
        names = catalogue.SCORER_NAMES
        if value not in names:
            meant = catalogue.USUAL_NAMES.get(value.lower().replace("-", "_").removeprefix("neg_"), value)
            raise ValueError(f"Unknown metric {value!r} in scoring.{suggestion(meant, names)}")
        return catalogue.named_scorer(value, classes)
    if value is not None and not callable(value):
        raise ValueError(f"scoring must hold metric names or scorers; got {value!r}.")
    if value is not None and _is_metric_function(value):
        name = getattr(value, "__name__", "function")
        raise ValueError(
            f"scoring got {name}, a metric function of (y_true, y_pred), where a scorer of (estimator, X, y) belongs. "
            f"Pass sklearn.metrics.make_scorer({name}), or the metric's name."
        )
    return value


def targets_of(scoring: Any, readings: Sequence[list[Any] | None] = (None, [])) -> set[str]:
    """Return the kinds of target, such as "classes", that these metrics are known to score.

    A name may stand for one metric of classes and another of a regression, so it is read for each list of classes.
    """
    kinds = ([_target_of(recipe_of(one)) for one in name_scorers(scoring, classes).values()] for classes in readings)
    return {own[0] for own in zip(*kinds, strict=True) if own[0] and len(set(own)) == 1}


def _target_of(recipe: ScorerRecipe | None) -> str:
    if recipe is None:
        return ""
    known = catalogue.KNOWN_METRICS.get(catalogue.name_of(recipe.function) or "", catalogue.UNKNOWN_METRIC)
    return known.targets or ("" if "predict" in recipe.methods else "classes")


def needs_classes(scoring: Any) -> bool:
    return "classes" in targets_of(scoring)


def _is_metric_function(function: Any) -> bool:
    try:
        signature = inspect.signature(function)
    except ValueError:
        return False
    try:
        signature.bind_partial(None, None, None)
    except TypeError:
        return True
    return next(iter(signature.parameters)) in ("y_true", "y1", "labels_true")


def default_score_of(estimator: Any) -> Any:
    """Return the name of the metric that the estimator's ``score`` computes, or if that is not known a description."""
    final = last_step(estimator)
    if stops_early(final):
        return default_score_of(final.estimator)
    method = getattr(type(final), "score", None)
    if method is None:
        raise ValueError(f"{type(final).__name__} has no score method. Pass scoring=.")
    if isinstance(final, loaded("sksurv.base.SurvivalAnalysisMixin") or ()) and method.__module__.startswith("sksurv."):
        return "concordance_index"
    if method not in _DEFAULT_SCORES and getattr(final, "scoring", "") is None and hasattr(final, "estimator"):
        return default_score_of(final.estimator)  # a search scores as its estimator does
    return _DEFAULT_SCORES.get(method, f"{method.__qualname__} {getattr(final, 'scoring', '')}".strip())


def make_metric(
    name: str, scorer: Any, target: Target, metadata: Mapping[str, Any], estimators: Iterable[Any]
) -> Metric:
    own_score, estimators = "", list(estimators)
    if scorer is None:
        if not estimators:
            raise ValueError("scoring=None needs the fitted models, which are not stored. Name a metric.")
        kinds = {default_score_of(estimator) for estimator in estimators}
        is_known = kinds in ({"accuracy"}, {"r2"}, {"concordance_index"})
        own_score = "" if is_known else ", ".join(sorted(kinds))
        scorer = catalogue.named_scorer(kinds.pop(), []) if is_known else check_scoring(estimators[0])
    scorer = for_positive_class(scorer, target.classes.tolist(), target.pos_label)
    metric = replace(describe(name, scorer, target), metadata=metadata)
    if metric.traits.targets and (metric.traits.targets == SURVIVAL.name) != (target.kind == SURVIVAL):
        remedy = "Pass y as a structured array of event and time, or use" if target.kind != SURVIVAL else "Use"
        raise ValueError(
            f"The metric {name!r} cannot score this target, which is {target.kind.words}. {remedy} "
            f"{' or '.join(map(repr, target.kind.metrics))}{' or make_horizon_scorer' * (target.kind == SURVIVAL)}."
        )
    is_of_one_class = metric.methods == ("predict_proba",) and metric.function and not metric.is_ranking
    if is_of_one_class and target.is_multilabel and (target.y.sum(axis=1) != 1).any():
        raise ValueError(
            f"The metric {name!r} is for one class in each row, and misleads for several labels. Evaluate by another "
            f"metric, and then use by_label({name!r})."
        )
    types = {own_tags(model).estimator_type for model in map(last_step, estimators)} if metric.function else set()
    if "outlier_detector" in types:
        check_detector(metric, target)
    if types & {"classifier", "outlier_detector"} and metric.traits.needs_scores and metric.methods[0] == "predict":
        refuse_hard_labels(metric)
    if metric.function == "mean_absolute_percentage_error":
        _refuse_true_zeros(metric, target)
    if isinstance(metric.formula, Censored):  # its scorer is the same code, so there is nothing to try
        check_horizon(name, metric.formula.horizon, target.y)
        return metric
    if metric.needs_estimator:
        _check_takes(metric)
        return replace(metric, description=own_score or metric.description)
    try:
        with quietly():
            return with_traits_noted(confirmed(metric, target, *trial(target, metric.methods)), target)
    except Exception as error:
        if metric.function is None and "sample_weight" not in str(error) and "pos_label" not in str(error):
            return metric  # the user's own function may only dislike made-up predictions
        raise ValueError(_refusal(metric, error, target)) from error


def refuse_hard_labels(metric: Metric) -> None:
    raise ValueError(
        f"The metric {metric.name!r} would be computed from hard labels, but {metric.function} needs scores. Use its "
        'name, as in scoring="roc_auc", or pass response_method="predict_proba" to make_scorer.'
    )


def check_detector(metric: Metric, target: Target) -> None:
    """Refuse a known metric of an outlier detector, unless y means by its labels what the detector does."""
    if metric.function is None or set(target.classes.tolist()) <= {-1, 1}:
        return
    if not (metric.is_ranking and target.class_counts().argmax() == 1):  # its scores are higher for the usual rows
        raise ValueError(
            f"An outlier detector predicts -1 for an outlier and 1 for the rest, but y holds "
            f"{target.classes.tolist()}. Encode y as it does, with np.where(is_outlier, -1, 1)."
        )


def _refuse_true_zeros(metric: Metric, target: Target) -> None:
    is_zero = (target.y == 0).T * (True if metric.sample_weight is None else metric.sample_weight > 0)
    if is_zero.any():
        raise ValueError(
            f"MAPE divides by the true value, and y is zero at {place_of(is_zero.T, target.given)}. Use "
            '"neg_mean_absolute_error".'
        )


def _check_takes(metric: Metric) -> None:
    try:
        inspect.signature(metric.scorer).bind_partial(**metric.metadata)
    except TypeError as error:
        raise ValueError(
            f"The scorer {metric.name!r} does not take {list(metric.metadata)}, so its scores would ignore what the "
            "fits use. Add that argument to it, or turn on metadata routing to weight the fits alone."
        ) from error


def _refusal(metric: Metric, error: Exception, target: Target) -> str:
    """Return why a scorer failed its trial, and a remedy that keeps the metric wherever one can."""
    recipe, labels, remedy = recipe_of(metric.scorer), target.classes.tolist(), ""
    if recipe and len(labels) == 2 and re.search("pos_label|positive class", str(error)):
        method = "" if recipe.methods == ("predict",) else f", response_method={recipe.methods[-1]!r}"
        given = {key: value for key, value in recipe.arguments.items() if key != "pos_label"}
        given |= {"greater_is_better": False} if recipe.sign < 0 else {}
        arguments = "".join(f", {key}={value!r}" for key, value in given.items())
        return (
            f"The metric {metric.name!r} needs to know which of {labels} is the positive class. Pass it beside the "
            f"data, as in pos_label={labels[1]!r}. For a finished result, use "
            f"make_scorer({metric.function or 'your_metric'}{method}{arguments}, pos_label={labels[1]!r})."
        )
    forms = [name for name in catalogue.SCORER_NAMES if name in (f"{metric.name}_macro", f"{metric.name}_ovr")]
    if "sample_weight" in str(error):
        remedy = "Use a metric that takes weights, or turn on metadata routing to weight the fits alone."
    elif forms and (len(labels) > 2 or target.is_multilabel):
        remedy = f"Use {forms[0]!r}, its mean over the classes."
    elif target.y.ndim > 1:
        remedy = f"Use a metric of several columns, such as {target.kind.metrics[-1]!r}; by_label() takes any other."
    elif target.kind.metrics:
        remedy = f"Use a metric of {target.kind.words}, such as {' or '.join(map(repr, target.kind.metrics))}."
    return f"The metric {metric.name!r} cannot score this target: {error} {remedy}"


def hides_a_need_to_pool(metric: Metric, target: Target, X: Any) -> bool:
    """Return whether a scorer that reads X is seen, on made-up predictions, to be no mean or sum over its rows."""
    rows, responses = trial(target)

    def score(places: Array) -> float:
        model = StoredModel(target, take_responses(responses, places), takes_any_input=True)
        return metric.pick(
            metric.call(model, take_rows(X, rows[places]), target.take(rows[places]), target, rows[places])
        )

    with suppress(Exception), quietly():
        whole, parts = score(np.arange(len(rows))), np.array([score(np.array([i])) for i in range(len(rows))])
        weights = None if metric.sample_weight is None else metric.sample_weight[rows]
        return not np.isclose(whole, [np.average(parts, weights=weights), parts.sum()]).any()
    return False


def on_predictions(metric: Metric, target: Target) -> Metric:
    """Return the same metric on stored predictions, if a trial shows that its scorer needs nothing else."""
    if not metric.needs_estimator:
        return metric
    try:
        with quietly():
            metric.score(target, *trial(target, metric.methods))
    except Exception:
        return metric
    return with_traits_noted(replace(metric, needs_estimator=False), target)
