"""The confidence interval that suits a design and a metric."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._data import Array
from .._scoring.catalogue import UNBOUNDED
from .._scoring.formulas import RowMean, squared_error
from .._scoring.ranking import RocAuc
from .._store.predictions import Note
from .._store.scores import Scores
from .._validation import check_confidence_level, check_option, is_number
from ..stats._delong import auc_and_variance, count_wins
from ..stats._differences import spread_of
from ..stats._folds import variance_factor
from ..stats._proportion import PROPORTION_METHODS, effective_beta_bounds, proportion_interval
from ..stats._types import Interval, critical_value
from .bootstrap import is_too_large_to_resample, normal_scores, replicates_of
from .class_shares import share_variance, with_class_shares
from .influence import has_influence, influence_of, influence_variance, lacks_influence
from .information import degrees_of_freedom, independent_units, most_rows

_ON_SPLITS = ("influence_t", "guarded_t", "corrected_t", "naive_t")
_ON_ROWS = (*PROPORTION_METHODS, "bootstrap", "delong", "influence_t")

_VARIANCES = {
    "influence": "the influence variance",
    "guarded": "the guarded variance",
    "corrected": "Nadeau and Bengio's corrected variance",
    "naive": "a variance that takes the splits as independent",
    "bootstrap": "the bootstrap variance",
    "delong": "DeLong's variance",
}
_FORMS = {"beta": "beta interval", "t": "t interval", "log_t": "log-scale t interval", "gamma": "gamma interval"}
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
    is_widened: bool = False  # a bootstrap within classes, with the variance from the class shares added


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
    if math.isnan(scores.estimate):
        return Interval(math.nan, math.nan, math.nan, confidence_level, "influence_t"), undefined_score(scores)
    bounds = _bounds(scores, confidence_level, method, score_range)
    low, high = (float(scores.metric.sign * bound) for bound in (bounds.low, bounds.high)[:: scores.metric.sign])
    return Interval(scores.estimate, low, high, confidence_level, bounds.method), bounds.problem


def _bounds(scores: Scores, level: float = 0.95, method: str = "auto", score_range: Any = None) -> _Bounds:
    maker, key = _Maker(scores, level, score_range), (level, method, str(score_range))
    if key not in scores.cache:
        is_holdout = scores.predictions.design.kind == "holdout"
        scores.cache[key] = maker.on_rows(method) if is_holdout else maker.on_splits(method)
    bounds: _Bounds = scores.cache[key]
    return bounds


def is_widened_for_class_shares(scores: Scores) -> bool:
    return not math.isnan(scores.estimate) and _bounds(scores).is_widened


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
        if not is_pair or self._value < score_range[0] or self._value > score_range[1]:
            raise ValueError(f"score_range must be a (low, high) pair around {self._value:g}; got {score_range!r}.")
        return float(score_range[0]), float(score_range[1])

    def _undefined(self, method: str, why: str) -> _Bounds:
        message = f"{self._metric.title} has no interval: {why}"
        return _Bounds(math.nan, math.nan, method, Note("undefined_interval", message))

    def _from_variance(self, source: str, variance: float, df: float | None) -> _Bounds:
        value, (least, most) = self._value, self._range
        # On a small test set, a t interval for a coefficient such as kappa covers too little.
        if (least, most) == (0, 1) or ((least, most) == (-1, 1) and source in ("bootstrap", "influence")):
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

    def _by_influence(self) -> _Bounds:
        scores, metric = self._scores, self._metric
        if not has_influence(scores):
            lacking = lacks_influence(self._predictions.design, metric) or "predictions that are all of one kind"
            raise ValueError(f"The 'influence_t' interval needs {lacking}. Use 'auto'.")
        variance, df = influence_variance(scores)
        if math.isnan(variance):
            return self._undefined(
                "influence_t", "it is undefined once one row or group is left out. A class is too rare."
            )
        if self._range != (0, math.inf) or not isinstance(metric.formula, RowMean) or not variance * self._value > 0:
            return self._from_variance("influence", variance, df)
        # A loss is skewed, so the upper end allows for one more row like the worst one seen, or worse.
        worst = float((metric.sign * influence_of(scores).values.mean(axis=0)).max())
        unseen = 2 * worst if metric.formula.per_row is squared_error else worst
        variance *= (critical_value(self._level, df) / critical_value(self._level)) ** 2
        low = _gamma_quantile(self._value, variance, (1 - self._level) / 2)
        high = _gamma_quantile(self._value + unseen, variance + unseen**2, (1 + self._level) / 2)
        return _Bounds(low, high, "influence_gamma")

    def on_splits(self, method: str) -> _Bounds:
        # The mean of R2 over folds is biased, which only the wider guarded interval covers.
        is_default = method == "auto" and has_influence(self._scores) and not self._metric.known.is_skill
        if is_default or method == "influence_t":
            return self._by_influence()
        source = "guarded" if method == "auto" else method.removesuffix("_t")
        design, units = self._predictions.design, self._scores.units
        if np.isnan(units).any():
            return self._undefined(f"{source}_t", "it is undefined once one part is left out. A class is too rare.")
        factor = (
            1 / len(units) if source == "naive" else variance_factor(source, len(units), design.n_train, design.n_test)
        )
        variance = factor * spread_of(units)
        if method == "auto":
            variance = with_class_shares(variance, share_variance(self._scores, is_default=True))
        elif source == "guarded" and design.is_stratified and variance and self._range != (0, 1):
            variance = with_class_shares(variance, share_variance(self._scores))  # a beta interval has its cap instead
        bounds = self._from_variance(source, variance, degrees_of_freedom(self._predictions))
        message = "The naive interval is far too narrow, because training sets overlap. Use the default."
        return bounds._replace(problem=Note("liberal_interval", message)) if source == "naive" else bounds

    def on_rows(self, method: str) -> _Bounds:
        if method == "influence_t":
            return self._by_influence()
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
        if method == "auto" and has_influence(self._scores) and is_too_large_to_resample(self._predictions.design):
            return self._by_influence()
        return self._bootstrap(method)

    def _proportion(self) -> tuple[int, int] | None:
        if self._scores.formula_inputs is None:
            return None
        truth, predicted = self._scores.formula_inputs
        if self._metric.is_accuracy:
            n = len(truth)
        elif self._metric.ratio in ("recall", "specificity", "precision"):
            is_positive = (predicted if self._metric.ratio == "precision" else truth) == self._metric.ratio_class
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
        drawn = replicates_of([self._scores], is_default=method == "auto")
        if drawn is None:
            return self._undefined("bootstrap", "its scorer needs the fitted model. Use cross-validation.")
        problem = undefined_resamples(drawn[0], self._metric.title)
        values = self._metric.sign * drawn[0][np.isfinite(drawn[0])]
        n_units = independent_units(self._predictions, self._metric)
        is_grouped = self._predictions.target.groups is not None
        if len(values) < 2 or (is_grouped and n_units < 2):
            return self._undefined("bootstrap", "the test set has too few groups or rows to resample.")
        is_default = method == "auto"
        from_shares = 0.0 if is_grouped else share_variance(self._scores, is_default=is_default)
        if is_default and self._range == UNBOUNDED and from_shares:
            values = values + math.sqrt(from_shares) * normal_scores(len(values))
        variance = spread_of(values)
        # The percentile interval covers too little on small test sets, so the default uses only the variance.
        # But percentiles stay inside a range that is not known.
        if variance and (not is_default or self._range == UNBOUNDED):
            low, high = np.quantile(values, [(1 - self._level) / 2, (1 + self._level) / 2])
            return _Bounds(low, high, "bootstrap", problem, is_widened=is_default and from_shares > 0)
        df = n_units - 1 if is_grouped or self._range != (0, 1) else None
        variance *= n_units / max(n_units - 1, 1)
        # A known share is never surer than a binomial one, which allows for the class shares already.
        added = from_shares if self._range != (0, 1) or self._metric.formula is None else 0.0
        bounds = self._from_variance("bootstrap", variance + added, df or None)
        return bounds._replace(problem=bounds.problem or problem, is_widened=added > 0)


def _gamma_quantile(mean: float, variance: float, probability: float) -> float:
    return float(special.gammaincinv(mean**2 / variance, probability) * variance / mean)


def undefined_score(scores: Scores) -> Note:
    if scores.aggregation.kind == "failed":
        return Note("undefined_score", f"{scores.metric.title} is NaN: {scores.aggregation.reason}")
    remedy = (
        "Pass it as scoring= when fitting, which rebalances the training sets if each holds every class, or use fewer, "
        "stratified folds."
        if scores.predictions.log
        else "Use folds that each hold every class. If one model made all the predictions, leave out fold."
    )
    return Note(
        "undefined_score",
        f"{scores.metric.title} is NaN: no test part holds every class, and the scores of different splits' models "
        f"cannot be ranked together. {remedy}",
    )
