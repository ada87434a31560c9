"""One metric applied to one estimator's predictions."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._data import Array, PickledByFields, Responses
from .._scoring import pooling
from .._scoring.aggregation import NO_COMMON_LEVEL, Aggregation, choose_aggregation, combined_score, split_stand_ins
from .._scoring.metric import Metric, take_responses
from .._scoring.pooling import Tested
from .._scoring.regression import Line
from .._scoring.resolve import check_detector, refuse_hard_labels
from .._scoring.stand_in import NeedsEstimator
from .._scoring.survival import Censored
from ..exceptions import EvaluationError
from .predictions import Predictions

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
    by_split: Array
    estimate: float
    aggregation: Aggregation
    training: Array | None = None
    # What takes the scorer to compute, kept so that it survives when the scorer cannot be stored.
    derived: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def compute(cls, predictions: Predictions, metric: Metric, by_split: Array | None = None) -> "Scores":
        """Score the predictions. ``by_split`` is given for a scorer that needs the fitted model, which only the run
        could call.
        """
        parts = predictions.parts
        pooling.check_tested_classes(metric, predictions.target, parts)
        if "predict" in metric.wanted_methods[:1] and predictions.target.is_classification:
            predictions.require_labels(metric.title[0].upper() + metric.title[1:])
            _check_predicted_labels(metric, predictions)
        choose = partial(predictions.aggregation_of, metric)
        aggregation = choose()
        with _explained(metric, predictions):
            if by_split is None:
                may_be_nan = aggregation.kind != "mean" or choose(is_undefined_on_a_part=True).kind != "mean"
                with pooling.quietly() if aggregation.kind != "mean" else nullcontext():
                    by_split = _split_scores(predictions, metric, may_be_nan)
                if np.isnan(by_split).any():
                    aggregation = choose(is_undefined_on_a_part=True)
            is_mean = aggregation.kind in ("mean", "by_rows")
            estimate = combined_score(metric, predictions.tested_for(aggregation), aggregation, by_split)
        if not math.isfinite(estimate) and (reason := _why_undefined(predictions, metric, aggregation)):
            return cls(predictions, metric, by_split, math.nan, Aggregation("failed", reason))
        if not math.isfinite(estimate) and aggregation.kind not in ("undefined", "failed"):
            place = f"split {int(np.argmin(np.isfinite(by_split)))}" if is_mean else "the pooled predictions"
            remedy = 'aggregate="pooled", ' if is_mean and len(parts) > 1 and not metric.needs_estimator else ""
            raise EvaluationError(
                f"{metric.name!r} is NaN or infinite for {predictions.estimator} on {place}, and no split is ever "
                f"dropped. Use {remedy}larger test parts or another metric."
            )
        return cls(predictions, metric, by_split, estimate, aggregation)

    @property
    def is_mean(self) -> bool:
        return self.aggregation.kind == "mean"

    @property
    def as_in_tuning(self) -> float:
        """The score as a search would give it, which averages also unequal parts and a precision that is 0/0 on one."""
        predictions = self.predictions
        is_averaged = (
            choose_aggregation(self.metric, predictions.aggregate, predictions.target, predictions.parts).kind == "mean"
        )
        return float(self.by_split.mean()) if is_averaged and np.isfinite(self.by_split).all() else self.estimate

    @property
    def estimate_or_pooled(self) -> float:
        """The pooled score where the estimate is withheld. A permutation test is exact also for a biased score."""
        if self.aggregation.kind not in ("undefined", "failed"):
            return self.estimate
        return self.combined_by(Aggregation("pooled")).estimate

    @property
    def mixes_scales(self) -> bool:
        """Whether it ranks rows by the scores of different models, which can reverse the classes' order."""
        return self.aggregation.kind == "pooled" and self.metric.is_ranking

    @property
    def tested(self) -> Tested:
        return self.predictions.tested_for(self.aggregation)

    def combined_by(self, aggregation: Aggregation) -> "Scores":
        with _explained(self.metric, self.predictions):
            estimate = combined_score(self.metric, self.predictions.tested_for(aggregation), aggregation, self.by_split)
        return replace(self, estimate=estimate, aggregation=aggregation, derived={})

    @cached_property
    def cache(self) -> dict[Any, Any]:
        """A store for what inference derives from these scores more than once."""
        return {}

    @property
    def kept(self) -> dict[Any, Any]:
        """A store that is saved with the result if only the scorer could fill it again."""
        return self.derived if self.metric.formula is None else self.cache

    @property
    def split_values(self) -> Array:
        """The values whose spread measures uncertainty: split scores, or their stand-ins when pooled.

        Repeats on the same folds are no new evidence, so their values are averaged.
        """
        if not self.is_mean and "pseudo_values" not in self.derived:
            self.derived["pseudo_values"] = split_stand_ins(self.metric, self.tested, self.aggregation, self.by_split)
        values, numbers = (
            self.by_split if self.is_mean else self.derived["pseudo_values"],
            self.predictions.distinct_splits,
        )
        return np.bincount(numbers, values) / np.bincount(numbers)

    @property
    def by_seed(self) -> Array:
        """The score of each training run."""
        if "by_seed" not in self.kept:
            by_split = self.by_split.reshape(self.predictions.design.n_repeats, -1)
            runs = zip(self.tested.repeats(), by_split, strict=True)
            self.kept["by_seed"] = np.array(
                [combined_score(self.metric, run, self.aggregation, own) for run, own in runs]
            )
        return np.asarray(self.kept["by_seed"])

    @cached_property
    def joined(self) -> tuple[Array, Responses]:
        return self.tested.joined()

    @property
    def per_row(self) -> Array:
        """Each tested row's signed and weighted loss, so that their plain mean is the pooled score."""
        if "per_row" not in self.derived:
            sets = self.tested.by_part() if self.is_mean else [self.joined]
            values = np.concatenate([self.metric.per_row(self.predictions.target, *one) for one in sets])
            weights = self.metric.weights_of(self.joined[0])
            self.derived["per_row"] = values * weights / weights.mean()
        return self.derived["per_row"]

    @property
    def on_all_rows(self) -> Array:
        """Each split's model's score on all tested rows, its own training rows included; empty if that is not known."""
        predictions, rows = self.predictions, self.predictions.tested_rows
        if "on_all_rows" not in self.kept and predictions.on_all_rows is not None and self.can_replay:
            with pooling.quietly(), suppress(AttributeError):  # some split's model lacks the method
                by_split = (take_responses(responses, rows) for responses in predictions.on_all_rows)
                self.kept["on_all_rows"] = np.array(
                    [pooling.score_or_nan(self.metric, predictions.target, rows, one) for one in by_split]
                )
        return np.asarray(self.kept.get("on_all_rows", []))

    @cached_property
    def formula_inputs(self) -> tuple[Array, Array] | None:
        try:
            return self.metric.read(self.predictions.target, *self.joined)
        except AttributeError:  # the splits' models share no method
            return None

    @cached_property
    def can_replay(self) -> bool:
        """Whether the stored predictions are enough to score other sets of rows."""
        if self.metric.scorer is None:
            return self.metric.formula is not None
        if not self.metric.needs_estimator:
            return True
        try:
            return self._is_matched_by(self.metric)
        except Exception:
            return False

    def _is_matched_by(self, metric: Metric) -> bool:
        with pooling.quietly():
            again = _split_scores(self.predictions, metric, may_be_nan=True)
        return bool(np.allclose(again, self.by_split, rtol=1e-9, atol=0, equal_nan=True))

    def measures_like(self, other: "Scores") -> bool:
        """Return whether both have the same metric. Two own scorers may share a name, so one is tried on the other's
        predictions.
        """
        ours, theirs = self.metric, other.metric
        if not ours.is_like(theirs) or ours.function is not None or ours.scorer is theirs.scorer:
            return ours.is_like(theirs)
        for judge, judged in ((self, other), (other, self)):
            if judge.can_replay:
                try:
                    return judged._is_matched_by(judge.metric)
                except (AttributeError, NeedsEstimator):
                    return False
        codes = [getattr(metric.scorer, "__code__", None) for metric in (ours, theirs)]
        return None in codes or codes[0] == codes[1]


def _check_predicted_labels(metric: Metric, predictions: Predictions) -> None:
    """Refuse what ``make_metric`` would have refused, had it seen the models that predicted these labels."""
    target = predictions.target
    if not metric.known.needs_scores and (not target.n_classes or -1 in target.classes.tolist()):
        return
    predicted = np.concatenate([responses["predict"].ravel() for responses in predictions.responses])
    if metric.known.needs_scores and np.isin(predicted, target.y).all():
        refuse_hard_labels(metric)
    if predicted.dtype.kind in "if" and predicted.min() == -1 and (np.abs(predicted) == 1).all():
        check_detector(metric, target)


def _why_undefined(predictions: Predictions, metric: Metric, aggregation: Aggregation) -> str | None:
    """Return why a score is NaN, if the other metrics may stand without it; otherwise None."""
    rows, formula = metric.counted(predictions.tested_rows), metric.formula
    if not len(rows):
        return None
    if isinstance(formula, Censored) and formula.why_too_small(predictions.target, rows):
        return "it needs an event, and a row that was followed beyond that and up to any horizon."
    if isinstance(formula, Line) and not np.ptp(predictions.target.y[rows].astype(float)):
        return "the target does not vary."
    is_constant = (
        all(not np.ptp(one["predict"]) for one in predictions.responses) if isinstance(formula, Line) else False
    )
    if aggregation.kind == "levelled" and not (is_constant and predictions.design.n_test >= Line.least_rows_in_a_part):
        return NO_COMMON_LEVEL
    return None if metric.known.ideal is None else _NO_CALIBRATION[metric.known.targets]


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


def _split_scores(predictions: Predictions, metric: Metric, may_be_nan: bool) -> Array:
    score = pooling.score_or_nan if may_be_nan else Metric.score
    return np.array([score(metric, predictions.target, *part) for part in predictions.tested.by_part()])
