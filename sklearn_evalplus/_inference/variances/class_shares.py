"""The chance in a sample's class shares, which stratified splits and resamples hide."""

import math
from itertools import islice

import numpy as np

from ..._data import Array, Responses, Target
from ..._scoring.metric import Metric, take_responses
from ..._scoring.pooling import quietly, score_or_nan
from ..._scoring.ranking import RocAuc
from ..._store.scores import Scores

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
    predictions, metric, target = a.predictions, a.metric, a.predictions.target
    is_whole = predictions.design.is_stratified and not (with_all_shares and predictions.design.kind == "holdout")
    rows = metric.counted(np.flatnonzero(target.is_labelled) if is_whole else predictions.tested_rows)
    slope = slopes[0] - (0 if b is None else slopes[1])
    codes, weights = target.codes[rows], np.ones(len(rows)) if metric.weights is None else metric.weights[rows]
    influence = slope[codes] * weights / np.bincount(codes, weights)[codes]
    return float(((influence if target.groups is None else np.bincount(target.groups[rows], influence)) ** 2).sum())


def _share_slopes(scores: Scores) -> Array:
    """Return the change of the score with the logarithm of each class's weight; empty if it has none, or is not
    known.
    """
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


def slopes_by_scorer(scores: Scores) -> Array:
    """Return the score's slope in the logarithm of each class's weight. A scorer may take no weights, so it gets one
    class's rows twice.
    """
    target = scores.predictions.target
    if "share_slopes" not in scores.derived and scores.can_replay and 0 < target.n_classes <= _MOST_CLASSES:
        tested = scores.tested
        sets = tested.by_part() if scores.is_mean else (repeat.joined() for repeat in tested.repeats())
        with quietly():
            slopes = [_doubling_slopes(scores.metric, target, *one) for one in islice(sets, _MOST_SETS)]
            scores.derived["share_slopes"] = np.nan_to_num(np.nanmean(slopes, axis=0)).round(9)
    return scores.derived.get("share_slopes", np.empty(0))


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
