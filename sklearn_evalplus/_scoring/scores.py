"""One metric applied to one estimator's predictions, in a run or afterwards."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
from sklearn.utils.metadata_routing import get_routing_for_object

from .._data.arrays import Array, PickledByFields
from .._data.targets import Target
from .._validation import quietly
from ..exceptions import EvaluationError
from .aggregation import NO_COMMON_LEVEL, Aggregation, check_tested_classes, planned_aggregation, reported_aggregation
from .metric import Metric, score_or_nan
from .predictions import Predictions
from .ranking import Line
from .recognise import with_traits_noted
from .resolve import check_detector, make_metric, name_scorers, refuse_hard_labels
from .risks import Censored
from .rows import TestRows
from .stand_in import NeedsEstimator

P = ParamSpec("P")
T = TypeVar("T")
_POOLING = 'aggregate="pooled", '
_NO_CALIBRATION = {
    "classes": "it needs rows of both classes, and a slope also needs probabilities that vary without separating the "
    "classes perfectly. Look at the calibration curve, or test on more rows.",
    "values": "a slope needs predictions that vary.",
    "survival": "it needs rows that were followed up to the horizon, and a predicted risk above 0.",
}


@dataclass(frozen=True, eq=False)
class Scores(PickledByFields):
    """A metric's value on each split, and its estimate over all of them."""

    predictions: Predictions
    metric: Metric
    by_split: Array  # NaN for a split whose test rows have no weight
    estimate: float
    aggregation: Aggregation
    training: Array | None = None
    derived: dict[str, Array] = field(default_factory=dict)  # see ``needs_scorer``

    @classmethod
    def compute(cls, predictions: Predictions, metric: Metric, by_split: Array | None = None) -> "Scores":
        """Score the predictions. ``by_split`` is given if the run has called the scorer on the fitted models."""
        rows = predictions.rows_for(metric)
        check_tested_classes(metric, rows)
        if "predict" in metric.wanted_methods[:1] and predictions.target.is_classification:
            predictions.require_labels(metric.title[0].upper() + metric.title[1:])
            _check_predicted_labels(metric, rows)
        by_part = None if by_split is None else by_split[rows.split_positions]
        if by_part is not None and _replays(metric, rows, by_part):
            metric = with_traits_noted(replace(metric, needs_estimator=False), predictions.target.with_every_class())
        has_one_scale = None if predictions.subgroup is None else predictions.run_has_one_scale
        with _explained(metric, predictions):
            if by_part is None:
                may_be_pooled = predictions.aggregate != "mean" and max(rows.repeat_sizes) > 1
                is_planned = not planned_aggregation(metric, predictions.aggregate, rows).is_mean
                with quietly() if is_planned else nullcontext():
                    by_part = _part_scores(metric, rows, may_be_nan=may_be_pooled)
            aggregation = reported_aggregation(metric, predictions.aggregate, rows, by_part, has_one_scale)
            estimate = aggregation.score(metric, aggregation.view(rows), by_part)
        by_split = np.full(len(predictions.splits), np.nan)
        by_split[rows.split_positions] = by_part
        if not math.isfinite(estimate) and (reason := _why_undefined(metric, rows, aggregation)):
            return cls(predictions, metric, by_split, math.nan, Aggregation.failed(reason))
        if not math.isfinite(estimate) and aggregation.is_defined:
            split = rows.split_positions[np.argmin(np.isfinite(by_part))]
            place = f"split {split}" if aggregation.scores_parts else "the pooled predictions"
            can_pool = aggregation.scores_parts and predictions.aggregate == "mean" and not metric.needs_estimator
            raise EvaluationError(
                f"{metric.name!r} is NaN or infinite for {predictions.estimator} on {place}, and no split is ever "
                f"dropped. Use {_POOLING * can_pool}larger test parts or another metric."
            )
        return cls(predictions, metric, by_split, estimate, aggregation)

    @property
    def own_rows(self) -> TestRows:
        """The test rows that count for this metric, with the responses of the models that were evaluated."""
        return self.predictions.rows_for(self.metric)

    @cached_property
    def rows(self) -> TestRows:
        """The same rows, with the responses that its aggregation reads."""
        return self.aggregation.view(self.own_rows)

    @property
    def by_part(self) -> Array:
        """The score of each part of ``rows``."""
        return np.asarray(self.by_split[self.rows.split_positions])

    @property
    def value(self) -> float:
        """The estimate as a reader knows the metric: a loss is not negated."""
        return self.metric.sign * self.estimate

    @property
    def as_in_tuning(self) -> float:
        """The score as a search would give it, which is the mean wherever that is defined."""
        is_averaged = planned_aggregation(self.metric, self.predictions.aggregate, self.rows).is_mean
        return float(self.by_part.mean()) if is_averaged and np.isfinite(self.by_part).all() else self.estimate

    @property
    def estimate_or_pooled(self) -> float:
        """The pooled score where the estimate is withheld. A permutation test is exact also for a biased score."""
        return self.estimate if self.aggregation.is_defined else self.combined_by(Aggregation.pooled()).estimate

    @property
    def mixes_scales(self) -> bool:
        return self.aggregation.mixes_scales(self.metric)

    def combined_by(self, aggregation: Aggregation) -> "Scores":
        if aggregation == self.aggregation:
            return self
        other = replace(self, aggregation=aggregation, derived={})
        with _explained(self.metric, self.predictions):
            return replace(other, estimate=aggregation.score(self.metric, other.rows, self.by_part))

    @cached_property
    def remembered(self) -> dict[Any, Any]:
        """The results of functions that are marked ``once``."""
        return {}

    @cached_property
    def formula_inputs(self) -> tuple[Array, Array] | None:
        try:
            return self.metric.read(self.predictions.target, self.rows.rows, self.rows.responses)
        except AttributeError:  # the splits' models share no method
            return None

    @cached_property
    def can_replay(self) -> bool:
        """Whether the stored predictions are enough to score other sets of rows."""
        if self.metric.scorer is None:
            return self.metric.formula is not None
        return not self.metric.needs_estimator or _replays(self.metric, self.own_rows, self.by_part)

    def measures_like(self, other: "Scores") -> bool:
        """Return whether both have one metric. Own scorers may share a name, so one is tried on the other's rows."""
        ours, theirs = self.metric, other.metric
        if not ours.is_like(theirs) or ours.function is not None or ours.scorer is theirs.scorer:
            return ours.is_like(theirs)
        for judge, judged in ((self, other), (other, self)):
            if judge.can_replay:
                return _replays(judge.metric, judged.own_rows, judged.by_part)
        codes = [getattr(metric.scorer, "__code__", None) for metric in (ours, theirs)]
        return None in codes or codes[0] == codes[1]


def once(function: Callable[Concatenate[Scores, P], T]) -> Callable[Concatenate[Scores, P], T]:
    """Make a function of scores compute its result only once for each set of further arguments."""

    @functools.wraps(function)
    def remembering(scores: Scores, /, *args: P.args, **kwargs: P.kwargs) -> T:
        key = function, args, *kwargs.items()
        if key not in scores.remembered:
            scores.remembered[key] = function(scores, *args, **kwargs)
        result: T = scores.remembered[key]
        return result

    return remembering


def needs_scorer(name: str) -> Callable[[Callable[[Scores], Any]], Callable[[Scores], Array]]:
    """Mark a function of scores that may call their scorer, which a file cannot hold.

    Its array is kept, and saved under this name. It is empty if it was not kept and cannot be computed.
    """

    def decorate(function: Callable[[Scores], Any]) -> Callable[[Scores], Array]:
        @functools.wraps(function)
        def keeping(scores: Scores) -> Array:
            if name not in scores.derived and scores.can_replay:
                with quietly():
                    scores.derived[name] = np.atleast_1d(function(scores))
            return scores.derived.get(name, np.empty(0))

        return keeping

    return decorate


def _replays(metric: Metric, rows: TestRows, by_part: Array) -> bool:
    """Return whether a scorer gives these scores from the stored predictions alone."""
    try:
        with quietly():
            return bool(np.allclose(_part_scores(metric, rows, True), by_part, rtol=1e-9, atol=0, equal_nan=True))
    except Exception:
        return False


def _check_predicted_labels(metric: Metric, rows: TestRows) -> None:
    """Refuse what ``make_metric`` would have refused, had it seen the models that predicted these labels."""
    target = rows.target
    if not metric.traits.needs_scores and (not target.n_classes or -1 in target.classes.tolist()):
        return
    predicted = rows.responses["predict"]
    if metric.traits.needs_scores and np.isin(predicted, target.y).all():
        refuse_hard_labels(metric)
    if predicted.dtype.kind in "if" and predicted.min() == -1 and (np.abs(predicted) == 1).all():
        check_detector(metric, target)


def _why_undefined(metric: Metric, rows: TestRows, aggregation: Aggregation) -> str | None:
    """Return why a score is NaN, if the other metrics may stand without it; otherwise None."""
    formula, is_line = metric.formula, isinstance(metric.formula, Line)
    if isinstance(formula, Censored) and formula.why_too_small(rows.target, rows.distinct):
        return "it needs an event, and a row that was followed beyond that and up to any horizon."
    if "likelihood_ratio" in str(metric.function):
        return "it is infinite, since the first class never gets that prediction. Report the specificity."
    if is_line and not np.ptp(rows.target.y[rows.distinct].astype(float)):
        return "the target does not vary."
    is_constant = is_line and not any(np.ptp(one["predict"]) for one in rows.outputs.on_test_rows)
    if aggregation.is_levelled and not (is_constant and rows.design.n_test >= Line.least_rows_in_a_part):
        return NO_COMMON_LEVEL
    return None if metric.traits.ideal is None else _NO_CALIBRATION[metric.traits.targets]


@contextmanager
def _explained(metric: Metric, predictions: Predictions) -> Iterator[None]:
    try:
        yield
    except NeedsEstimator as error:
        raise ValueError(
            f"The scorer {metric.name!r} needs the fitted models, which are not stored: {error}. "
            "Pass it as scoring= when fitting."
        ) from None
    except (ValueError, AttributeError) as error:
        raise EvaluationError(f"{metric.name!r} cannot be computed for {predictions.estimator}: {error}") from error


def _part_scores(metric: Metric, rows: TestRows, may_be_nan: bool) -> Array:
    score = score_or_nan if may_be_nan else Metric.score
    return np.array([score(metric, rows.target, *part) for part in rows.by_part()])


def score_anew(predictions: Predictions, scoring: Any, weights: Array | None) -> dict[str, Scores]:
    return {metric.name: Scores.compute(predictions, metric) for metric in metrics_for(predictions, scoring, weights)}


def metrics_for(predictions: Predictions, scoring: Any, weights: Array | None) -> Iterator[Metric]:
    target = predictions.target
    if not target.has_truth:
        raise ValueError(f"The metric {scoring!r} needs labels and predictions; this has {target.kind.words}.")
    for name, scorer in name_scorers(scoring, target.classes.tolist()).items():
        metric = make_metric(name, scorer, target.with_every_class(), metadata_for(scorer, target, weights), [])
        for entry in entries_of(replace(metric, needs_estimator=False), predictions):
            yield with_traits_noted(entry, target.with_every_class())


def metadata_for(scorer: Any, target: Target, weights: Array | None) -> dict[str, Any]:
    """Return the scorer's metadata: the weights unless it declines them, and the groups if it requests them."""
    stored = {"sample_weight": weights, "groups": target.named_groups}
    routing = get_routing_for_object(scorer)
    requests = {"sample_weight": True} | {
        name: request
        for name, request in getattr(getattr(routing, "score", None), "requests", {}).items()
        if request is not None
    }
    keys = {name: name if request is True else request for name, request in requests.items() if request}
    if lacking := sorted(set(keys.values()) - stored.keys()):
        raise ValueError(
            f"The scorer requests {lacking}, which a result does not store. Pass it as scoring= when fitting."
        )
    return {name: stored[key] for name, key in keys.items() if stored[key] is not None}


def entries_of(metric: Metric, predictions: Predictions, value: Any = None) -> list[Metric]:
    """Return one metric for each entry, if the scorer returns a dict; ``value`` is what it returned for some split."""
    if value is None and not metric.methods:
        try:
            value = metric.replay(predictions.target, predictions.splits[0].test.array(), predictions.responses[0])
        except (NeedsEstimator, ValueError, AttributeError):  # scoring proper will report it
            return [metric]
    return [replace(metric, name=key, key=key) for key in value] if isinstance(value, dict) else [metric]


def metric_for(predictions: Predictions, name: str, scorer: Any, models: Sequence[Any]) -> Metric:
    """Return the metric that a run of these models would have made of a scorer."""
    metadata = metadata_for(scorer, predictions.target, predictions.sample_weight)
    return make_metric(name, scorer, predictions.target, metadata, models)
