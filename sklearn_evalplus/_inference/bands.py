"""Curves with pointwise bands, from resampling the tested rows, or whole groups, with the fitted models held fixed.

The rows are first put in bins by score, so that a resample costs one pass over them, whatever the curve.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special
from scipy.interpolate import CubicSpline

from .._data import Array
from .._scoring.rows import units_by_content
from .._validation import quietly
from ..metrics._counts import divide
from ..metrics._logistic import finite_logits, fit_logistic
from ..stats._proportion import effective_beta_bounds
from .curves import Ranked

_N_RESAMPLES = 400
_N_BINS = 400
_ROWS_OF_A_CLASS_PER_KNOT = 15


class Band(NamedTuple):
    """A curve, and its bounds at each point; those are NaN if there is no band."""

    x: Array
    y: Array
    low: Array
    high: Array


def _masses(ranking: Ranked, bins: Array, n_bins: int, n_resamples: int) -> tuple[Array, Array]:
    """Return the weight of the negative and of the positive rows in each bin: in the data, then in each resample."""
    units = np.unique(ranking.units, return_inverse=True)[1]
    units = units_by_content(units, ranking.is_positive, ranking.scores.round(9), ranking.weights.round(9))
    n_units, rng = int(units.max()) + 1, np.random.default_rng(0)
    cells = bins + n_bins * ranking.is_positive
    by_unit = sparse.csr_array((ranking.weights, (cells, units)), shape=(2 * n_bins, n_units))
    masses = [by_unit @ np.ones(n_units)]
    for _ in range(n_resamples if n_units > 1 else 0):
        masses.append(by_unit @ np.bincount(rng.integers(n_units, size=n_units), minlength=n_units))
    return np.array(masses)[:, :n_bins], np.array(masses)[:, n_bins:]


def _band(x: Array, curves: Array, level: float | None) -> Band:
    if level is None or len(curves) == 1:
        return Band(x, curves[0], np.full(len(x), np.nan), np.full(len(x), np.nan))
    with quietly():  # a resample may lack a class
        low, high = np.nanquantile(curves[1:], [(1 - level) / 2, (1 + level) / 2], axis=0)
    return Band(x, curves[0], low, high)


def _quantile_bins(scores: Array) -> tuple[Array, int]:
    distinct = np.unique(scores)
    if len(distinct) > _N_BINS:
        distinct = np.unique(np.quantile(scores, np.arange(_N_BINS) / _N_BINS, method="lower"))
    return distinct.searchsorted(scores, side="right") - 1, len(distinct)


def roc_band(ranking: Ranked, level: float) -> Band:
    masses = _masses(ranking, *_quantile_bins(-ranking.scores), _N_RESAMPLES)
    alarms, hits = (
        divide(np.pad(mass.cumsum(axis=1), ((0, 0), (1, 0))), mass.sum(axis=1, keepdims=True)) for mass in masses
    )
    x = np.linspace(0, 1, 201)
    curves = np.array([np.interp(x, *curve) for curve in zip(alarms, hits, strict=True)]).round(12)
    if len(curves) == 1:
        return _band(x, curves, None)
    # Where a sample has found all its positives no resample misses one, so percentiles would have no width.
    masses_of_positives = np.bincount(ranking.units, ranking.weights * ranking.is_positive)
    most_rows = masses_of_positives.sum() ** 2 / (masses_of_positives**2).sum()
    with quietly():  # a resample may lack a class
        variances = np.nanvar(curves[1:], axis=0)
    low, high = np.transpose(
        [effective_beta_bounds(y, v, None, most_rows, level) for y, v in zip(curves[0], variances, strict=True)]
    )
    return Band(x, curves[0], np.where(x == 1, 1, low), high)


def benefit_band(ranking: Ranked, thresholds: Array, level: float | None) -> Band:
    bins = thresholds.searchsorted(ranking.scores, side="right")  # the number of thresholds at which it is treated
    negatives, positives = _masses(ranking, bins, len(thresholds) + 1, 0 if level is None else _N_RESAMPLES)
    alarms, hits = (mass[:, ::-1].cumsum(axis=1)[:, ::-1][:, 1:] for mass in (negatives, positives))
    totals = (negatives + positives).sum(axis=1, keepdims=True)
    odds = thresholds / (1 - thresholds)
    band = _band(thresholds, divide(hits - alarms * odds, totals), level)
    # No resample holds a kind of row that the sample lacks, so each end allows for one more: treated in vain, or well.
    one_row = 1 / len(np.unique(ranking.rows))
    return band._replace(low=band.low - odds * one_row, high=band.high + one_row)


def calibration_band(ranking: Ranked, level: float | None) -> Band:
    """Return a logistic regression on a natural cubic spline of the logit, with 2 to 5 knots as the rarer class
    allows.
    """
    logits = finite_logits(ranking.scores)
    bins, n_bins = _quantile_bins(logits)
    centres = np.bincount(bins, logits) / np.bincount(bins)
    negatives, positives = _masses(ranking, bins, n_bins, 0 if level is None else _N_RESAMPLES)
    if n_bins == 1:
        return _band(special.expit(centres), divide(positives, positives + negatives), level)
    n_rarer = min(len(np.unique(ranking.rows[ranking.is_positive == label])) for label in (False, True))
    n_knots = int(np.clip(n_rarer // _ROWS_OF_A_CLASS_PER_KNOT, 2, 5))
    knots = np.unique(np.quantile(centres, np.linspace(0, 1, n_knots), method="nearest"))
    basis = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    weights = np.hstack([negatives, positives]) / ranking.weights.sum() * len(np.unique(ranking.rows))
    truth = np.repeat([0.0, 1.0], n_bins)
    # The faint ridge keeps a stretch without any row of one class from running off to infinity.
    coefficients = fit_logistic(np.tile(basis(centres), (2, 1)), truth, weights, ridge=1e-3)
    x = np.linspace(special.expit(centres[0]), special.expit(centres[-1]), 200)
    return _band(x, special.expit(coefficients @ basis(np.clip(special.logit(x), centres[0], centres[-1])).T), level)
