"""The chance in a sample's class shares, which stratified splits and resamples hide."""

import math

import numpy as np

from ..._data.arrays import Array, Responses
from ..._data.targets import Target
from ..._scoring.aggregation import Aggregation
from ..._scoring.metric import Metric, score_or_nan
from ..._scoring.ranking import RocAuc
from ..._scoring.rows import take_responses
from ..._scoring.scores import Scores, needs_scorer, once
from ..._validation import quietly

_NUDGE = 1e-4
_MOST_SETS = 25
_MOST_CLASSES = 100  # since each slope takes a pass over the predictions


def share_variance(a: Scores, b: Scores | None = None, *, with_all_shares: bool = True) -> float:
    """Return what the chance class shares of a sample add to the variance of a score, or of ``a`` minus ``b``.

    This is the delta method. Without ``with_all_shares`` it leaves out scorers that have no formula, and credits a
    stratified test set with knowing the class shares as well as the whole sample does.
    """
    slopes = [
        slopes_by_scorer(one) if with_all_shares and one.formula_inputs is None else _share_slopes(one)
        for one in (a, b)
        if one is not None
    ]
    if not all(map(len, slopes)):
        return 0.0
    rows = a.rows
    is_whole = rows.design.is_stratified and not (with_all_shares and rows.design.kind == "holdout")
    members, slope = rows.of_sample if is_whole else rows.distinct, slopes[0] - (0 if b is None else slopes[1])
    codes, weights = rows.target.codes[members], rows.weight_of[members]
    return float(
        (np.bincount(rows.unit_of[members], slope[codes] * weights / np.bincount(codes, weights)[codes]) ** 2).sum()
    )


@once
def _share_slopes(scores: Scores) -> Array:
    """Return the score's slope in the logarithm of each class's weight; empty if it has none, or that is not known."""
    metric, inputs = scores.metric, scores.formula_inputs
    has_none = isinstance(metric.formula, RocAuc) or metric.traits.ignores_class_shares
    if has_none or not 0 < metric.n_classes <= _MOST_CLASSES or not metric.formula or not inputs:
        return np.empty(0)
    codes, weights = scores.rows.target.codes[scores.rows.rows], scores.rows.weights
    with quietly():
        values = np.array(
            [
                metric.formula.one(*inputs, weights * (1 + _NUDGE * (codes == code)))
                for code in range(-1, metric.n_classes)
            ]
        )
    return np.asarray(np.nan_to_num((values[1:] - values[0]) / _NUDGE).round(9))  # rounding is no slope


@needs_scorer("share_slopes")
def slopes_by_scorer(scores: Scores) -> Array:
    """Return the same slopes for a scorer, which may take no weights: it gets one class's rows twice."""
    if not 0 < scores.metric.n_classes <= _MOST_CLASSES:
        return np.empty(0)
    pieces = (scores.aggregation if scores.aggregation.is_mean else Aggregation.pooled()).pieces(
        scores.metric, scores.rows
    )
    slopes = [
        _doubling_slopes(scores.metric, scores.rows.target, one.rows, one.responses) for one in pieces[:_MOST_SETS]
    ]
    return np.asarray(np.nan_to_num(np.nanmean(slopes, axis=0)).round(9))


def _doubling_slopes(metric: Metric, target: Target, rows: Array, responses: Responses) -> Array:
    def score_doubling(is_doubled: Array) -> float:
        drawn = np.repeat(np.arange(len(rows)), 1 + is_doubled)
        return score_or_nan(metric, target, rows[drawn], take_responses(responses, drawn))

    if target.n_classes == 2:  # the other class's slope is the opposite
        is_second = target.codes[rows] == 1
        slope = (score_doubling(is_second) - score_doubling(~is_second)) / math.log(4)
        return np.array([-slope, slope])
    members = (target.codes[rows] == code for code in range(target.n_classes))
    return np.array([(score_doubling(own) - score_doubling(~own)) / math.log(4) for own in members])
