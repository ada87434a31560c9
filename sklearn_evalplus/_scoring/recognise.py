"""Learn what a ``make_scorer`` object computes.

scikit-learn has no accessor for that, so the scorer's state is read as pickle reads it. A fast formula is used only for
the very function that it was written for, and only after it has matched the scorer on a trial.
"""

import copy
import functools
import inspect
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import get_scorer

from .._data.arrays import Array, Responses
from .._data.targets import SURVIVAL, Target
from .._validation import is_number, quietly
from ..metrics._survival import MEASURES, SurvivalScorer
from . import catalogue
from .metric import Metric
from .rows import take_responses
from .stand_in import RESPONSE_METHODS

_MADE_SCORER = type(get_scorer("accuracy"))
_NUMERIC_OPTIONS = ("alpha", "beta", "horizon", "power", "threshold", "zero_division")
_WORDED_OPTIONS = ("average", "multi_class", "zero_division")
# These leave a metric's range and meaning as they are, but not its formula.
_UNUSUAL_OPTIONS = ("labels", "cost_matrix", "class_weight", "depth", "k", "multioutput", "weights")
_TRIAL_ROWS = 60
_OFTEN_WRAPPED = {
    **dict.fromkeys(["roc_auc_score", "average_precision_score"], ("decision_function", "predict_proba")),
    **dict.fromkeys(["accuracy_score", "uar_score", "f1_score", "precision_score", "recall_score"], ("predict",)),
}


class ScorerRecipe(NamedTuple):
    """The arguments from which ``make_scorer`` made a scorer."""

    function: Any
    sign: int
    arguments: dict[str, Any]
    methods: tuple[str, ...]


def recipe_of(scorer: Any) -> ScorerRecipe | None:
    """Return the arguments of the ``make_scorer`` call behind a scorer, or None for any other scorer."""
    if type(scorer) is SurvivalScorer:
        return ScorerRecipe(MEASURES[scorer.measure], scorer.sign, scorer.arguments, scorer.methods)
    if type(scorer) is not _MADE_SCORER:
        return None
    state = list(vars(scorer).values())
    names = [(value,) if isinstance(value, str) else value for value in state]
    found: tuple[list[Any], ...] = (
        [value for value in state if callable(value)],
        [value for value in state if type(value) is int and value in (1, -1)],
        [value for value in state if type(value) is dict],
        [tuple(value) for value in names if isinstance(value, tuple | list) and set(value) <= set(RESPONSE_METHODS)],
    )
    return ScorerRecipe(*(values[0] for values in found)) if all(len(values) == 1 for values in found) else None


def for_positive_class(scorer: Any, classes: list[Any], pos_label: Any) -> Any:
    """Return the scorer, or a copy with the run's positive class if it takes one and has none of its own."""
    recipe = recipe_of(scorer)
    if recipe is None or len(classes) != 2:
        return scorer
    traits = catalogue.KNOWN_METRICS.get(catalogue.name_of(recipe.function) or "")
    if "likelihood_ratio" in getattr(recipe.function, "__name__", "") and pos_label not in (None, classes[1]):
        raise ValueError(f"scikit-learn's likelihood ratios take {classes[1]!r} as positive. Pass y == {pos_label!r}.")
    if traits is not None and not traits.has_positive_class:  # such as the Brier score, which asks only of text
        pos_label = classes[1] if isinstance(classes[1], str) else None
    if pos_label is None or not _lacks_pos_label(recipe):
        return scorer
    bound, arguments = copy.copy(scorer), {**recipe.arguments, "pos_label": pos_label}  # it keeps its metadata requests
    vars(bound).update({name: arguments for name, value in vars(scorer).items() if value is recipe.arguments})
    return bound


def _lacks_pos_label(recipe: ScorerRecipe) -> bool:
    parameters = inspect.signature(recipe.function).parameters
    if "pos_label" not in parameters or recipe.arguments.get("pos_label") is not None:
        return False
    is_of_all_classes = recipe.methods == ("predict",) and recipe.arguments.get("average", "binary") != "binary"
    default = parameters["pos_label"].default
    is_preset = "pos_label" in getattr(recipe.function, "keywords", ()) or isinstance(default, str)
    return not is_of_all_classes and not is_preset


def scorer_for(name: str, classes: list[Any], pos_label: Any) -> Any:
    """Return the scorer that a name in ``scoring=`` stands for, with these classes."""
    return for_positive_class(catalogue.named_scorer(name, classes), classes, pos_label)


@functools.lru_cache(maxsize=32)
def _names_by_description(classes: tuple[Any, ...], pos_label: Any) -> dict[str, str]:
    names = (name for name in catalogue.SCORER_NAMES if pos_label is None or "likelihood_ratio" not in name)
    return {_description(scorer_for(name, list(classes), pos_label)): name for name in names}


def _description(scorer: Any) -> str:
    return re.sub(r" at 0x\w+", "", repr(scorer))


def scorer_name(metric: Metric, target: Target) -> str | None:
    """Return the name in ``scoring=`` from which this metric's scorer can be made again, or None."""
    name = _names_by_description(tuple(target.classes.tolist()), target.pos_label).get(metric.description)
    recipe = recipe_of(metric.scorer)
    if name is None or recipe is None:  # a stored metric has only its description, and the name that it goes by
        return name if metric.scorer is None and (metric.function or metric.name in catalogue.SCORER_NAMES) else None
    named = recipe_of(catalogue.named_scorer(name, target.classes.tolist()))
    return name if named is not None and named.function is recipe.function else None


def describe(name: str, scorer: Any, target: Target) -> Metric:
    description = _description(scorer)
    recipe = recipe_of(scorer)
    if recipe is None:
        return Metric(name, scorer, name, needs_estimator=True, n_classes=target.n_classes, description=description)
    function = catalogue.name_of(recipe.function)
    options, traits = (function and _read_options(recipe.arguments, target.classes.tolist())) or (None, {})
    metric = Metric(
        name,
        scorer,
        name,
        methods=recipe.methods,
        # Stored predictions have lost the shape and the label objects that the user's own function may rely on.
        needs_estimator=function is None and not target.is_given_plainly,
        sign=recipe.sign,
        function=None if options is None else function,
        options=options or {},
        own_traits=traits | ({"has_columns": True} if target.y.ndim > 1 else {}),
        n_classes=target.n_classes,
        is_vectorised=target.y.ndim == 1 or target.is_multilabel or not target.is_classification,
        description=description,
    )
    return replace(metric, is_vectorised=metric.formula is not None)


def _read_options(arguments: Mapping[str, Any], labels: list[Any]) -> tuple[dict[str, Any], dict[str, bool]] | None:
    """Return a scorer's arguments as options and traits; None if one may change its meaning, as ``normalize`` does."""
    traits = {}
    named = [label for label in (arguments.get("pos_label"), 1) if label in labels]
    options: dict[str, Any] = {"positive": labels.index(named[0]) if named else max(len(labels) - 1, 0)}
    for key, value in arguments.items():
        if key in _NUMERIC_OPTIONS and is_number(value):
            options[key] = float(value)
        elif key in _WORDED_OPTIONS and isinstance(value, str):
            options[key] = value
        elif key == "labels" and np.ndim(value) == 1 and all(label in labels for label in value):
            if list(value) != labels or len(arguments) > 1:
                options["labels"], traits["is_unusual"] = [labels.index(label) for label in value], True
        elif key in ("labels", "cost_matrix", "class_weight"):
            traits |= {"is_unusual": True, "may_favour_a_class": True}
        elif key in _UNUSUAL_OPTIONS:
            traits["is_unusual"] = True
        elif key != "pos_label":
            return None
    return options, traits


def trial(target: Target, methods: tuple[str, ...] = ()) -> tuple[Array, Responses]:
    """Return some rows, and made-up responses of a mediocre model. ``methods`` are those that a scorer reads."""
    rng = np.random.default_rng(0)
    labelled = np.flatnonzero(target.is_labelled)
    rows = rng.choice(labelled, min(len(labelled), _TRIAL_ROWS), replace=False)
    if target.n_classes and (methods != ("predict",) or target.n_classes <= _TRIAL_ROWS):
        rows = np.concatenate([np.unique(target.codes, return_index=True)[1][: target.n_classes], rows])
    truth = target.y[rows]
    if target.kind == SURVIVAL:
        return rows, {"predict": rng.normal(size=len(rows)) - np.log1p(truth["time"])}
    if not target.is_classification:
        return rows, {"predict": (truth + target.y.mean(axis=0)) / 2 if truth.dtype.kind in "biuf" else truth}
    predicted = truth[np.where(rng.random(len(rows)) < 0.6, np.arange(len(rows)), rng.permutation(len(rows)))]
    if methods == ("predict",):  # a column for each of many classes would take much memory
        return rows, {"predict": predicted}
    probabilities = rng.dirichlet(np.ones(target.n_classes or truth.shape[1]), len(rows))
    margins = probabilities[:, 1] - 0.5 if target.n_classes == 2 else probabilities
    return rows, dict(zip(RESPONSE_METHODS, (predicted, probabilities, margins, np.log(probabilities)), strict=True))


def confirmed(metric: Metric, target: Target, rows: Array, responses: Responses) -> Metric:
    """Try the scorer, which may raise, and treat its function as unknown if the formula gives another value."""
    plain = replace(metric, is_vectorised=False, metadata=_with_usable_weights(metric, target))
    value = plain.score(target, rows, responses)
    if metric.formula is None:
        low, high = metric.range
        agrees = not (metric.sign * value < low or metric.sign * value > high)
    else:
        try:
            fast = replace(plain, is_vectorised=True).score(target, rows, responses)
        except (IndexError, ValueError):  # it reads another kind of response than the formula does
            fast = np.inf
        agrees = bool(np.isclose(fast, value, rtol=1e-6, atol=1e-12, equal_nan=True))
    if agrees:
        return replace(metric, is_vectorised=metric.is_vectorised and metric.metadata.keys() <= {"sample_weight"})
    return replace(metric, is_vectorised=False, function=None, options={}, own_traits={})


def _with_usable_weights(metric: Metric, target: Target) -> dict[str, Any]:
    # The user's own weights might all be zero on the trial rows.
    weights = {} if metric.sample_weight is None else {"sample_weight": 1.0 + np.arange(len(target.y)) % 3}
    return {**metric.metadata, **weights}


def with_traits_noted(metric: Metric, target: Target) -> Metric:
    """Mark an unknown scorer that a trial shows to compare rows with each other, or to average or sum their losses."""
    if metric.function is not None:
        return metric
    rows, responses = trial(target, metric.methods)
    tried = replace(metric, metadata=_with_usable_weights(metric, target))
    with suppress(Exception), quietly():
        if _is_a_known_share(tried, target, rows, responses):
            metric = metric.with_traits(range=(0.0, 1.0))
    for trait, has_it in {"is_ranking": _compares_rows, "is_row_mean": _averages_rows, "is_sum": _sums_rows}.items():
        with suppress(Exception), quietly():
            if has_it(tried, target, rows, responses):
                return metric.with_traits(**{trait: True})
    return metric


def _is_a_known_share(metric: Metric, target: Target, rows: Array, responses: Responses) -> bool:
    """Return whether a scorer gives just what a named metric between 0 and 1 does, as one that wraps it would."""
    value, options = metric.sign * metric.score(target, rows, responses), {"positive": 1}
    named = (
        replace(metric, scorer=None, function=name, methods=methods, sign=1, options=options, is_vectorised=True)
        for name, methods in _OFTEN_WRAPPED.items()
    )
    inputs = ((one, one.read(target, rows, responses)) for one in named if responses.keys() & set(one.methods))
    return 0 < value < 1 and any(
        own and np.isclose(one.score(target, rows, responses), value, 1e-9) for one, own in inputs
    )


def _compares_rows(metric: Metric, target: Target, rows: Array, responses: Responses) -> bool:
    """Return whether the value follows the order of a model's scores, and not their level."""
    if target.is_classification:
        # This keeps every order, and crosses the usual thresholds.
        flattened = (responses["predict_proba"] + 9 * np.eye(target.n_classes)[0]) / 10
        shifted = {**responses, "predict_proba": flattened, "predict_log_proba": np.log(flattened)}
        shifted["decision_function"] = responses["decision_function"] / 10 - 5
        reordered = {method: one if method == "predict" else one[::-1] for method, one in responses.items()}
    else:
        predicted = responses["predict"]
        shifted, reordered = {"predict": predicted + np.abs(predicted).max()}, {"predict": predicted[::-1]}
    plain, moved, mixed = (metric.score(target, rows, given) for given in (responses, shifted, reordered))
    return bool(np.isclose(plain, moved, atol=0) and plain != mixed)


def _averages_rows(metric: Metric, target: Target, rows: Array, responses: Responses) -> bool:
    values = [metric.score(target, rows[[i]], take_responses(responses, np.array([i]))) for i in range(len(rows))]
    mean = np.average(values, weights=None if metric.sample_weight is None else metric.sample_weight[rows])
    return bool(np.ptp(values) and np.isclose(mean, metric.score(target, rows, responses), rtol=1e-9, atol=0))


def _sums_rows(metric: Metric, target: Target, rows: Array, responses: Responses) -> bool:
    twice = np.tile(np.arange(len(rows)), 2)
    plain = metric.score(target, rows, responses)
    doubled = metric.score(target, rows[twice], take_responses(responses, twice))
    return bool(plain and np.isclose(doubled, 2 * plain, rtol=1e-9, atol=0))
