"""The chance in a sample's class shares, which stratified splits and resamples hide."""

import numpy as np

from .._data import Array
from .._scoring.formulas import RocAuc
from .._scoring.pooling import quietly
from .._store.scores import Scores

_NUDGE = 1e-4
_MOST_CLASSES = 100  # since each slope takes a pass over the predictions


def with_class_shares(guarded: float, from_shares: float) -> float:
    """The guarded variance is about twice a stable learner's true one, so the shares count once they outgrow that."""
    return max(guarded, guarded / 2 + from_shares)


def share_variance(a: Scores, b: Scores | None = None) -> float:
    """What the chance class shares of a sample add to the variance of a score, or of ``a`` minus ``b``.

    This is the delta method. It gives 0 for a metric without a fast formula.
    """
    slopes = [_share_slopes(one) for one in (a, b) if one is not None]
    if not all(map(len, slopes)):
        return 0.0
    predictions, metric, target = a.predictions, a.metric, a.predictions.target
    # A stratified test part has the shares of the whole sample.
    rows = metric.counted(np.arange(len(target.y)) if predictions.design.is_stratified else predictions.tested_rows)
    slope = slopes[0] - (0 if b is None else slopes[1])
    codes, weights = target.codes[rows], np.ones(len(rows)) if metric.weights is None else metric.weights[rows]
    influence = slope[codes] * weights / np.bincount(codes, weights)[codes]
    return float(((influence if target.groups is None else np.bincount(target.groups[rows], influence)) ** 2).sum())


def _share_slopes(scores: Scores) -> Array:
    """The change of the score with the logarithm of each class's weight; empty if it has none, or is not known."""
    metric, inputs = scores.metric, scores.formula_inputs
    has_none = isinstance(metric.formula, RocAuc) or metric.known.ignores_class_shares
    if has_none or not 0 < metric.n_classes <= _MOST_CLASSES or not metric.formula or not inputs:
        return np.empty(0)
    if "share slopes" not in scores.cache:
        rows = scores.joined[0]
        codes, weights = scores.predictions.target.codes[rows], 1.0 if metric.weights is None else metric.weights[rows]
        nudges = (1 + _NUDGE * (codes == code) for code in range(-1, metric.n_classes))
        with quietly():
            values = np.array([metric.formula.one(*inputs, weights * nudge) for nudge in nudges])
        scores.cache["share slopes"] = np.nan_to_num((values[1:] - values[0]) / _NUDGE).round(9)  # rounding is no slope
    return np.asarray(scores.cache["share slopes"])
