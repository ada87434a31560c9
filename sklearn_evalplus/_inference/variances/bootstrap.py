"""Resampling the test rows: whole groups if there are groups, and otherwise rows within their classes."""

import math

import numpy as np
from scipy import special

from ..._data.arrays import Array
from ..._scoring.metric import score_or_nan
from ..._scoring.rows import take_responses
from ..._scoring.scores import Scores, needs_scorer
from ...stats._types import paired_differences, spread_of
from ..estimate import Estimate, Undefined, independent_units
from .splits import share_variance

_N_RESAMPLES, _N_RESAMPLES_BY_SCORER = 2000, 1000
_SEED = 0  # fixed, so that a result always prints the same


@needs_scorer("resampled")
def resampled(scores: Scores) -> Array:
    """Return the bootstrap scores, on draws that are the same for every estimator."""
    rows, metric, rng = scores.rows, scores.metric, np.random.default_rng(_SEED)
    units, strata = rows.units, np.zeros(rows.count_units(), dtype=np.intp)
    if rows.target.n_classes and not rows.is_grouped:
        strata[units] = rows.target.codes[rows.rows]
    order, sizes = np.argsort(strata, kind="stable"), np.bincount(strata)
    ends = sizes.cumsum()[strata]

    def score() -> float:
        times = np.bincount(order[rng.integers(ends - sizes[strata], ends)], minlength=len(order))
        drawn = np.repeat(np.arange(len(units)), times[units])
        return score_or_nan(metric, rows.target, rows.rows[drawn], take_responses(rows.responses, drawn))

    return np.array([score() for _ in range(_N_RESAMPLES if metric.formula else _N_RESAMPLES_BY_SCORER)])


def _defined_replicates(a: Scores, b: Scores | None) -> tuple[Array, str | None]:
    """Return the resampled scores or differences, and a caution if some were undefined and are left out."""
    both = [a] if b is None else [a, b]
    if a.rows.periods is not None:
        raise Undefined(
            "its scorer has no influences, and rows in time order cannot be resampled. Use several windows."
        )
    stored = [one.derived.get("replicates", np.empty(0)) for one in both]  # by releases up to 0.3.0, on other draws
    by_estimator = stored if all(map(len, stored)) else list(map(resampled, both))
    if not all(map(len, by_estimator)):
        if any(one.metric.scorer is None for one in both):
            raise Undefined("the scorer was not saved with the result. Pass it again, as retest(metric=scorer).")
        raise Undefined("its scorer needs the fitted model. Use cross-validation, or a metric of the predictions.")
    replicates = np.array(by_estimator)
    is_defined = np.isfinite(replicates).all(axis=0)
    needs_units = b is not None or a.rows.is_grouped
    if is_defined.sum() < 2 or (needs_units and independent_units(a) < 2):
        raise Undefined("the test set has too few groups, or rows of a class, to resample.")
    caution = (
        f"{a.metric.title} was undefined in {(~is_defined).sum()} of {len(is_defined)} bootstrap resamples, which were "
        "left out. A larger test set, or cross-validation, would be more reliable."
    )
    values = replicates[0, is_defined] if b is None else paired_differences(*replicates[:, is_defined])
    return values, None if is_defined.all() else caution


def _from_shares(a: Scores, b: Scores | None) -> float:
    """Return the variance that resampling within classes leaves out."""
    return 0.0 if a.rows.is_grouped else share_variance(a, b)


def estimate(a: Scores, b: Scores | None) -> Estimate:
    """Use the resamples' variance, since their percentiles are too optimistic with few groups or positives."""
    values, caution = _defined_replicates(a, b)
    n_units = independent_units(a)
    variance = spread_of(values) * n_units / max(n_units - 1, 1) + _from_shares(a, b)
    is_binomial = b is None and not a.rows.is_grouped and a.metric.range == (0, 1)
    return Estimate.of(a, b, "bootstrap", variance, None if is_binomial else n_units - 1 or None, caution=caution)


def percentiles(scores: Scores, level: float) -> tuple[Array | None, str | None]:
    """Return the bounds of the percentile interval, or None if the resamples do not vary; and any caution."""
    values, caution = _defined_replicates(scores, None)
    normal_scores = special.ndtri((np.random.default_rng(_SEED).permutation(len(values)) + 0.5) / len(values))
    values = values + scores.metric.sign * math.sqrt(_from_shares(scores, None)) * normal_scores
    return np.quantile(values, [(1 - level) / 2, (1 + level) / 2]) if spread_of(values) else None, caution
