"""One metric applied to one record."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .._data import Array, Responses
from .._inference import bootstrap
from .._scoring import pooling
from .._scoring.formulas import RocAuc
from .._scoring.metric import Metric
from .._scoring.stand_in import NeedsLiveModel
from ..exceptions import EvaluationError
from .predictions import Record

_NUDGE = 1e-4
_MOST_CLASSES = 100  # for share slopes, since each takes a pass over the predictions


@dataclass(frozen=True, eq=False)
class Scored:
    record: Record
    metric: Metric
    by_split: Array
    estimate: float
    pooled_because: str | None
    training: Array | None = None
    # What takes the scorer to compute, kept so that it survives when the scorer cannot be stored.
    derived: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def compute(cls, record: Record, metric: Metric, live_scores: Array | None = None) -> "Scored":
        pooling.check_tested_classes(metric, record.target, record.parts)
        reason = None
        if live_scores is None and record.aggregate != "mean" and len(record.pairs) > 1:
            needed = pooling.reason_to_pool(metric, record.target, record.parts)
            needed = needed or pooling.undefined_precision(metric, record.target, record.responses)
            reason = "it was asked for" if record.aggregate == "pooled" else needed
        try:
            by_split = _split_scores(record, metric, reason is not None) if live_scores is None else live_scores
            if reason is None and live_scores is None and _may_pool(record) and np.isnan(by_split).any():
                reason = "it is undefined on a part"
            estimate = float(by_split.mean())
            if reason is not None:
                estimate = pooling.pooled_score(
                    metric, record.target, record.parts, record.responses, record.design.n_repeats
                )
        except NeedsLiveModel as error:
            raise ValueError(
                f"The scorer {metric.name!r} needs the fitted models, which are not stored: {error}. "
                "Pass it as scoring= when fitting."
            ) from None
        except (ValueError, AttributeError) as error:
            raise EvaluationError(f"{metric.name!r} cannot be computed for {record.estimator}: {error}") from error
        if not math.isfinite(estimate):
            place = "the pooled predictions" if reason else f"split {int(np.argmin(np.isfinite(by_split)))}"
            remedy = 'aggregate="pooled", ' if _could_pool(record, metric) and not reason else ""
            raise EvaluationError(
                f"{metric.name!r} is NaN or infinite for {record.estimator} on {place}, and no split is ever dropped. "
                f"Use {remedy}larger test parts or another metric."
            )
        return cls(record, metric, by_split, estimate, reason)

    def pooled(self, reason: str) -> "Scored":
        again = Scored.compute(replace(self.record, aggregate="pooled"), self.metric)
        return replace(again, record=self.record, pooled_because=reason, training=self.training)

    @property
    def units(self) -> Array:
        """The values whose spread measures uncertainty: split scores, or their stand-ins when pooled."""
        if self.pooled_because is None:
            return self.by_split
        if "pseudo_values" not in self.derived:
            record = self.record
            self.derived["pseudo_values"] = pooling.pseudo_values(
                self.metric, record.target, record.parts, record.responses, record.design.n_repeats
            )
        return self.derived["pseudo_values"]

    @cached_property
    def joined(self) -> tuple[Array, Responses]:
        return pooling.join(self.record.parts, self.record.responses)

    @property
    def per_row(self) -> Array:
        if "per_row" not in self.derived:
            self.derived["per_row"] = self.metric.per_row(self.record.target, *self.joined)
        return self.derived["per_row"]

    @cached_property
    def can_replay(self) -> bool:
        """Whether the stored predictions are enough to score other sets of rows."""
        if self.metric.scorer is None:
            return self.metric.formula is not None
        if not self.metric.is_live:
            return True
        try:
            return bool(np.allclose(_split_scores(self.record, self.metric, True), self.by_split, rtol=1e-9, atol=0))
        except Exception:
            return False

    def measures_like(self, other: "Scored") -> bool:
        """Two of the user's own scorers may share a name, so one is tried on the other's predictions if it can be."""
        ours, theirs = self.metric, other.metric
        if not ours.is_like(theirs) or ours.function is not None or ours.scorer is theirs.scorer:
            return ours.is_like(theirs)
        for judge, judged in ((self, other), (other, self)):
            if judge.can_replay:
                try:
                    again = _split_scores(judged.record, judge.metric, True)
                except (AttributeError, NeedsLiveModel):
                    return False
                return bool(np.allclose(again, judged.by_split, rtol=1e-9, atol=0, equal_nan=True))
        codes = [getattr(metric.scorer, "__code__", None) for metric in (ours, theirs)]
        return None in codes or codes[0] == codes[1]

    @cached_property
    def formula_inputs(self) -> tuple[Array, Array] | None:
        try:
            return self.metric.read(self.record.target, *self.joined)
        except AttributeError:  # the splits' models share no method
            return None

    @cached_property
    def share_slopes(self) -> Array:
        """The change of the score with the logarithm of each class's weight; empty if it has none, or is not known."""
        metric = self.metric
        has_none = isinstance(metric.formula, RocAuc) or metric.known.ignores_class_shares
        if has_none or not 0 < metric.n_classes <= _MOST_CLASSES or not metric.formula or not self.formula_inputs:
            return np.empty(0)
        rows = self.joined[0]
        codes, weights = self.record.target.codes[rows], 1.0 if metric.weights is None else metric.weights[rows]
        nudges = (1 + _NUDGE * (codes == code) for code in range(-1, metric.n_classes))
        with pooling.quietly():
            values = np.array([metric.formula.one(*self.formula_inputs, weights * nudge) for nudge in nudges])
        return np.asarray(np.nan_to_num((values[1:] - values[0]) / _NUDGE).round(9))  # rounding is no slope

    @property
    def replicates(self) -> Array | None:
        """Bootstrap scores from calling the scorer, on draws that are the same for every estimator."""
        if "replicates" not in self.derived and self.can_replay:
            self.derived["replicates"] = bootstrap.by_scorer(self.metric, self.record.target, *self.joined)
        return self.derived.get("replicates")

    def detached(self) -> "Scored":
        """A copy without the scorer, which has first computed all that inference may want of it."""
        design = self.record.design
        _ = self.units
        if design.tests_rows_once and self.formula_inputs is None and self.can_replay:
            _ = self.replicates if design.kind == "holdout" else None
            _ = self.per_row if self.metric.is_row_mean and design.is_ordered else None
        weights = {} if self.metric.weights is None else {"sample_weight": self.metric.weights}
        return replace(self, metric=replace(self.metric, scorer=None, metadata=weights))


def replicates_of(*scored: Scored) -> Array | None:
    """Each estimator's bootstrap scores on the same draws of the test rows; None if they cannot be had."""
    inputs = [one.formula_inputs for one in scored]
    if all(one is not None for one in inputs):
        first = scored[0]
        return bootstrap.by_formula(first.metric, first.record.target, first.joined[0], [i for i in inputs if i])
    replicates = [one.replicates for one in scored]
    return None if any(one is None for one in replicates) else np.array(replicates)


def _may_pool(record: Record) -> bool:
    return record.aggregate == "auto" and len(record.pairs) > 1


def _could_pool(record: Record, metric: Metric) -> bool:
    return len(record.pairs) > 1 and not metric.is_live


def _split_scores(record: Record, metric: Metric, may_be_undefined: bool) -> Array:
    splits = [(part.array(), responses) for part, responses in zip(record.parts, record.responses, strict=True)]
    if may_be_undefined:
        with pooling.quietly():
            return np.array([pooling.score_or_nan(metric, record.target, *split) for split in splits])
    score = pooling.score_or_nan if _may_pool(record) else Metric.score
    return np.array([score(metric, record.target, *split) for split in splits])
