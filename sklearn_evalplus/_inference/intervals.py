"""The confidence interval that suits a design and a metric."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._data import Array
from .._scoring.formulas import RocAuc
from .._store.predictions import Note
from .._store.scores import Scores
from .._validation import check_confidence_level, check_option, is_number
from ..stats._delong import auc_and_variance, count_wins
from ..stats._differences import RELATIVE_TOLERANCE
from ..stats._folds import variance_factor
from ..stats._proportion import PROPORTION_METHODS, effective_beta_bounds, proportion_interval
from ..stats._types import Interval, critical_value
from .bootstrap import replicates_of
from .class_shares import share_variance, with_class_shares
from .information import degrees_of_freedom, independent_units, most_rows

_ON_SPLITS = ("guarded_t", "corrected_t", "naive_t")
_ON_ROWS = (*PROPORTION_METHODS, "bootstrap", "delong")

_VARIANCES = {
    "guarded": "the guarded variance",
    "corrected": "Nadeau and Bengio's corrected variance",
    "naive": "a variance that takes the splits as independent",
    "bootstrap": "the bootstrap variance",
    "delong": "DeLong's variance",
}
_FORMS = {"beta": "beta interval", "t": "t interval", "log_t": "log-scale t interval"}
INTERVAL_NAMES = {
    **{f"{v}_{f}": f"{form} with {variance}" for v, variance in _VARIANCES.items() for f, form in _FORMS.items()},
    "wilson": "Wilson interval",
    "clopper_pearson": "Clopper-Pearson interval",
    "wald": "Wald interval",
    "bootstrap": "percentile bootstrap interval",
    "delong": "DeLong interval",
}


class _Bounds(NamedTuple):
    """Of the unsigned value."""

    low: float
    high: float
    method: str
    problem: Note | None = None


def estimate_interval(
    scores: Scores, confidence_level: float = 0.95, method: str = "auto", score_range: Any = None
) -> tuple[Interval, Note | None]:
    """The interval, and what is wrong with it, if anything."""
    check_confidence_level(confidence_level)
    check_option("method", method, ["auto", *_ON_SPLITS, *_ON_ROWS])
    is_holdout = scores.predictions.design.kind == "holdout"
    if method not in ("auto", *(_ON_ROWS if is_holdout else _ON_SPLITS)):
        have, options = ("one test set", _ON_ROWS) if is_holdout else ("several splits", _ON_SPLITS)
        raise ValueError(f"The {method!r} interval does not apply to {have}. Use 'auto' or one of {list(options)}.")
    maker = _Maker(scores, confidence_level, score_range)
    bounds = maker.on_rows(method) if is_holdout else maker.on_splits(method)
    low, high = (float(scores.metric.sign * bound) for bound in (bounds.low, bounds.high)[:: scores.metric.sign])
    return Interval(scores.estimate, low, high, confidence_level, bounds.method), bounds.problem


def undefined_resamples(replicates: Array, name: str) -> Note | None:
    n_undefined = int((~np.isfinite(replicates)).sum())
    message = (
        f"{name} was undefined in {n_undefined} of {len(replicates)} bootstrap resamples, which were left out. "
        "A larger test set, or cross-validation, would be more reliable."
    )
    return Note("undefined_resamples", message) if n_undefined else None


class _Maker:
    """Makes the intervals of one estimate at one level."""

    def __init__(self, scores: Scores, level: float, score_range: Any) -> None:
        self._scores, self._level = scores, level
        self._predictions, self._metric = scores.predictions, scores.metric
        self._value = scores.metric.sign * scores.estimate
        self._range = scores.metric.range if score_range is None else self._declared(score_range)

    def _declared(self, score_range: Any) -> tuple[float, float]:
        is_pair = np.shape(score_range) == (2,) and all(map(is_number, score_range))
        if not is_pair or not score_range[0] <= self._value <= score_range[1]:
            raise ValueError(f"score_range must be a (low, high) pair around {self._value:g}; got {score_range!r}.")
        return float(score_range[0]), float(score_range[1])

    def _undefined(self, method: str, why: str) -> _Bounds:
        message = f"{self._metric.title} has no interval: {why}"
        return _Bounds(math.nan, math.nan, method, Note("undefined_interval", message))

    def _from_variance(self, source: str, variance: float, df: float | None) -> _Bounds:
        value, (least, most) = self._value, self._range
        # On a small test set, a t interval for a coefficient such as kappa covers too little.
        if (least, most) == (0, 1) or ((least, most) == (-1, 1) and source == "bootstrap"):
            span, rows = most - least, most_rows(self._predictions, self._metric, value)
            share = (value - least) / span
            low, high = effective_beta_bounds(share, variance / span**2, df, rows, self._level) if rows else (0.0, 1.0)
            return _Bounds(least + span * low, least + span * high, f"{source}_beta")
        if not variance > 0:
            return self._undefined(f"{source}_t", "its scores do not vary, which does not make it certain.")
        margin = critical_value(self._level, df) * math.sqrt(variance)
        if least == 0 and self._metric.sign < 0 and value > 0:
            stretch = math.exp(min(margin / value, 700))
            return _Bounds(value / stretch, min(value * stretch, most), f"{source}_log_t")
        return _Bounds(max(value - margin, least), min(value + margin, most), f"{source}_t")

    def on_splits(self, method: str) -> _Bounds:
        source = "guarded" if method == "auto" else method.removesuffix("_t")
        design, units = self._predictions.design, self._scores.units
        if np.isnan(units).any():
            return self._undefined(f"{source}_t", "it is undefined once one part is left out. A class is too rare.")
        factor = (
            1 / len(units) if source == "naive" else variance_factor(source, len(units), design.n_train, design.n_test)
        )
        variance = factor * spread_of(units)
        if source == "guarded" and design.is_stratified and variance and self._range != (0, 1):
            variance = with_class_shares(variance, share_variance(self._scores))  # a beta interval has its cap instead
        bounds = self._from_variance(source, variance, degrees_of_freedom(self._predictions))
        message = "The naive interval is far too narrow, because training sets overlap. Use the default."
        return bounds._replace(problem=Note("liberal_interval", message)) if source == "naive" else bounds

    def on_rows(self, method: str) -> _Bounds:
        is_plain = self._predictions.target.groups is None and self._metric.weights is None
        counts = self._proportion() if is_plain else None
        inputs = self._scores.formula_inputs
        has_delong = is_plain and isinstance(self._metric.formula, RocAuc) and inputs is not None
        if (method in PROPORTION_METHODS and counts is None) or (method == "delong" and not has_delong):
            kind = "a binary ROC AUC" if method == "delong" else "a proportion, such as accuracy or one class's recall,"
            raise ValueError(
                f"The {method!r} interval needs {kind} without groups or weights. Use 'auto' or 'bootstrap'."
            )
        if counts is not None and method != "bootstrap":
            interval = proportion_interval(
                *counts, confidence_level=self._level, method=method.replace("auto", "wilson")
            )
            return _Bounds(interval.low, interval.high, interval.method)
        if has_delong and inputs is not None and method != "bootstrap":
            return self._delong(*inputs, method)
        return self._bootstrap(method)

    def _proportion(self) -> tuple[int, int] | None:
        if self._scores.formula_inputs is None:
            return None
        truth, predicted = self._scores.formula_inputs
        if self._metric.is_accuracy:
            n = len(truth)
        elif self._metric.ratio in ("recall", "specificity", "precision"):
            is_positive = (predicted if self._metric.ratio == "precision" else truth) == self._metric.options[
                "positive"
            ]
            n = int((~is_positive if self._metric.ratio == "specificity" else is_positive).sum())
        else:
            return None
        return (round(self._value * n), n) if n else None

    def _delong(self, positive: Array, scores: Array, method: str) -> _Bounds:
        _, variance = auc_and_variance(*count_wins(positive, scores))
        if method == "auto":
            return self._from_variance("delong", variance, None)
        if min(positive.sum(), (~positive).sum()) < 2 or not variance:
            return self._undefined("delong", "DeLong's variance is zero or undefined here. Use the default method.")
        margin = critical_value(self._level) * math.sqrt(variance)
        return _Bounds(max(self._value - margin, 0), min(self._value + margin, 1), "delong")

    def _bootstrap(self, method: str) -> _Bounds:
        drawn = replicates_of(self._scores)
        if drawn is None:
            return self._undefined("bootstrap", "its scorer needs the fitted model. Use cross-validation.")
        problem = undefined_resamples(drawn[0], self._metric.title)
        values = self._metric.sign * drawn[0][np.isfinite(drawn[0])]
        n_units = independent_units(self._predictions, self._metric)
        is_grouped = self._predictions.target.groups is not None
        if len(values) < 2 or (is_grouped and n_units < 2):
            return self._undefined("bootstrap", "the test set has too few groups or rows to resample.")
        variance = spread_of(values)
        # The percentile interval covers too little on small test sets, so the default uses only the variance.
        # But percentiles stay inside a range that is not known.
        if variance and (method != "auto" or self._range == (-math.inf, math.inf)):
            low, high = np.quantile(values, [(1 - self._level) / 2, (1 + self._level) / 2])
            return _Bounds(low, high, "bootstrap", problem)
        df = n_units - 1 if is_grouped or self._range != (0, 1) else None
        variance *= n_units / max(n_units - 1, 1)
        if not is_grouped and self._range != (0, 1):
            variance += share_variance(self._scores)
        bounds = self._from_variance("bootstrap", variance, df or None)
        return bounds._replace(problem=bounds.problem or problem)


def spread_of(values: Array) -> float:
    """The sample variance, or 0 if the values differ only by rounding."""
    return float(values.var(ddof=1)) if np.ptp(values) > RELATIVE_TOLERANCE * np.abs(values).max() else 0.0
