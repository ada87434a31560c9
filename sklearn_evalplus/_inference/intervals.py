"""Confidence intervals: from an ``Estimate``, or by an exact method."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from .._scoring.predictions import Note
from .._scoring.scores import Scores, once
from .._validation import check_confidence_level, check_option, is_number
from ..stats._test_set import PROPORTION_METHODS, effective_beta_bounds, proportion_interval
from ..stats._types import Interval, critical_value
from .defaults import default_interval, has_delong, proportion_of
from .estimate import Estimate, Undefined, units_by_class
from .variances import VARIANCES, bootstrap, estimate_by
from .variances.influence import NEEDS_PREDICTIONS, UNBOUNDED_LOSS, has_influence, lacks_influence

_ON_SPLITS = ("influence", "guarded", "corrected", "naive")
_ON_ONE_TEST_SET = ("influence", "bootstrap", "delong")
_FORMS = {"beta": "beta interval", "log_t": "log-scale t interval", "t": "t interval", "gamma": "gamma interval"}
# The name of an interval from a variance -> the name of that variance. "<variance>_t" takes the form that suits.
_SOURCES = {f"{source}_{form}": source for source in (*_ON_SPLITS, *_ON_ONE_TEST_SET, "seeds") for form in _FORMS}
INTERVAL_NAMES = {
    **{name: f"{_FORMS[name[len(source) + 1 :]]} with {VARIANCES[source].title}" for name, source in _SOURCES.items()},
    "wilson": "Wilson interval",
    "clopper_pearson": "Clopper-Pearson interval",
    "wald": "Wald interval",
    "bootstrap": "percentile bootstrap interval",
    "delong": "DeLong interval",
}


def interval_of(estimate: Estimate, level: float) -> Interval:
    """Return the interval in the form that suits the estimate's range."""
    value, variance, (least, most) = estimate.sign * estimate.value, estimate.variance, estimate.range
    df = estimate.df_at(level)
    critical = critical_value(level, df)
    if not variance > 0 and not math.isfinite(estimate.most_rows):
        raise Undefined("its scores do not vary, which does not make it certain.")
    # On a small test set, a t interval for a coefficient such as kappa covers too little.
    if (least, most) == (0, 1) or ((least, most) == (-1, 1) and estimate.source in ("bootstrap", "influence", "seeds")):
        span, bounds = most - least, (0.0, 1.0)
        if estimate.most_rows:
            bounds = effective_beta_bounds((value - least) / span, variance / span**2, df, estimate.most_rows, level)
        form, low, high = "beta", least + span * bounds[0], least + span * bounds[1]
    elif not variance > 0:
        raise Undefined("its scores do not vary, which does not make it certain.")
    elif estimate.unseen_loss is not None and least == 0 and value > 0:
        # A loss is skewed, so the upper end allows for one more row like the worst one seen, or worse.
        unseen, variance = estimate.unseen_loss, variance * (critical / critical_value(level)) ** 2
        form, low = "gamma", _gamma_quantile(value, variance, (1 - level) / 2)
        high = unseen if math.isinf(unseen) else _gamma_quantile(value + unseen, variance + unseen**2, (1 + level) / 2)
    elif least == 0 and (estimate.sign < 0 or math.isinf(most)) and value > 0:
        stretch = math.exp(min(critical * math.sqrt(variance) / value, 700))
        form, low, high = "log_t", value / stretch, min(value * stretch, most)
    else:
        margin = critical * math.sqrt(variance)
        form, low, high = "t", max(value - margin, least), min(value + margin, most)
        if estimate.unseen_loss and low > 0:  # a huge error adds as much to the target's spread, and pulls R² to 0
            low /= 1 + estimate.unseen_loss
    return signed_interval(estimate.sign, estimate.value, low, high, level, f"{estimate.source}_{form}")


def signed_interval(sign: int, value: float, low: float, high: float, level: float, method: str) -> Interval:
    """Return an interval around a signed value, from the bounds of the unsigned one."""
    if sign < 0:  # a loss is reported negated, so its bounds swap
        low, high = -high, -low
    return Interval(value, float(low), float(high), level, method)


def source_of(method: str) -> str:
    """Return the name of the variance, or else of the exact method, behind an interval."""
    return _SOURCES.get(method, method)


def _gamma_quantile(mean: float, variance: float, probability: float) -> float:
    return float(special.gammaincinv(mean**2 / variance, probability) * variance / mean)


def estimate_interval(
    scores: Scores, confidence_level: float = 0.95, method: str = "auto", score_range: Any = None
) -> tuple[Interval, Note | None]:
    """Return a metric's interval by the named method, and what is wrong with it, if anything."""
    check_confidence_level(confidence_level)
    check_option("method", method, ["auto", *INTERVAL_NAMES])
    is_holdout = scores.rows.design.kind == "holdout"
    if method != "auto" and (_SOURCES.get(method) == "seeds") != bool(scores.rows.n_seeds):
        cause = "would ignore the training seeds" if scores.rows.n_seeds else "needs several training seeds"
        raise ValueError(f"The {method!r} interval {cause}. Use 'auto'.")
    suited = _ON_ONE_TEST_SET if is_holdout else _ON_SPLITS
    if method != "auto" and _SOURCES.get(method, "bootstrap") not in ("seeds", *suited):
        options = (
            [*PROPORTION_METHODS, "bootstrap", "delong", "influence_t"] if is_holdout else [f"{s}_t" for s in suited]
        )
        have = "one test set" if is_holdout else "several splits"
        raise ValueError(f"The {method!r} interval does not apply to {have}. Use 'auto' or one of {options}.")
    if method.startswith("bootstrap") and scores.rows.periods is not None:
        raise ValueError("Rows in time order cannot be resampled one by one. Use 'auto'.")
    if math.isnan(scores.estimate):
        return Interval(math.nan, math.nan, math.nan, confidence_level, "influence_t"), undefined_score(scores)
    if score_range is not None:
        scores = _with_range(scores, score_range)
    return _interval(scores, confidence_level, method)


@once
def _interval(scores: Scores, level: float, method: str) -> tuple[Interval, Note | None]:
    method = default_interval(scores) if method == "auto" else method
    try:
        return _by_name(scores, level, method)
    except Undefined as why:
        undefined = Interval(scores.estimate, math.nan, math.nan, level, method)
        return undefined, Note("undefined_interval", f"{scores.metric.title} has no interval: {why}")


def _with_range(scores: Scores, score_range: Any) -> Scores:
    value = scores.value
    is_pair = np.shape(score_range) == (2,) and all(map(is_number, score_range))
    if not is_pair or not score_range[0] <= value <= score_range[1]:
        raise ValueError(f"score_range must be a (low, high) pair around {value:g}; got {score_range!r}.")
    return replace(scores, metric=scores.metric.with_traits(range=tuple(map(float, score_range))))


def _by_name(scores: Scores, level: float, method: str) -> tuple[Interval, Note | None]:
    _check_applies(scores, method)
    sign, caution = scores.metric.sign, None
    if method in PROPORTION_METHODS:
        exact = proportion_interval(*proportion_of(scores) or (0, 0), confidence_level=level, method=method)
        return signed_interval(sign, scores.estimate, exact.low, exact.high, level, method), None
    if method == "delong":
        return _delong(scores, level), None
    if method == "bootstrap":
        bounds, caution = bootstrap.percentiles(scores, level)
        if bounds is not None:
            return Interval(scores.estimate, float(bounds[0]), float(bounds[1]), level, method), resample_note(caution)
    estimate = estimate_by(_SOURCES.get(method, "bootstrap"), scores)
    interval = interval_of(estimate, level)
    if method in _SOURCES and method not in (interval.method, f"{estimate.source}_t"):
        raise ValueError(f"The {method!r} interval does not suit this metric's range. Use {interval.method!r}.")
    if estimate.source == "influence" and scores.rows.design.kind == "time_series" and not scores.predictions.subgroup:
        with suppress(Undefined):  # a series drifts, which only the spread between its windows shows
            between = interval_of(estimate_by("guarded", scores), level)
            interval = replace(interval, low=min(interval.low, between.low), high=max(interval.high, between.high))
    if estimate.unseen_loss == math.inf and math.isinf(interval.high - interval.low):
        return interval, Note("unbounded_loss", f"{scores.metric.title} has no upper bound: {UNBOUNDED_LOSS}")
    if estimate.source == "naive":
        message = "The naive interval is far too narrow, because training sets overlap. Use the default."
        return interval, Note("liberal_interval", message)
    return interval, resample_note(estimate.caution)


def _check_applies(scores: Scores, method: str) -> None:
    if _SOURCES.get(method) == "influence" and not has_influence(scores):
        lacking = lacks_influence(scores.rows, scores.metric) or NEEDS_PREDICTIONS
        raise ValueError(f"The {method!r} interval needs {lacking}. Use 'auto'.")
    is_delong = method.startswith("delong")
    if (method in PROPORTION_METHODS and proportion_of(scores) is None) or (is_delong and not has_delong(scores)):
        kind = "a binary ROC AUC" if is_delong else "a proportion, such as accuracy or one class's recall,"
        raise ValueError(f"The {method!r} interval needs {kind} without groups or weights. Use 'auto' or 'bootstrap'.")


def _delong(scores: Scores, level: float) -> Interval:
    estimate = estimate_by("delong", scores)
    if units_by_class(scores.rows).min() < 2 or not estimate.variance:
        raise Undefined("DeLong's variance is zero or undefined here. Use the default method.")
    value, margin = estimate.sign * estimate.value, critical_value(level) * math.sqrt(estimate.variance)
    low, high = max(value - margin, 0), min(value + margin, 1)
    return signed_interval(estimate.sign, estimate.value, low, high, level, "delong")


def resample_note(caution: str | None) -> Note | None:
    return None if caution is None else Note("undefined_resamples", caution)


def undefined_score(scores: Scores) -> Note:
    if scores.aggregation.has_failed:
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
