"""The chance in a sample's class shares, which stratified splits and resamples hide."""

import numpy as np

from .._store.scores import Scored


def with_class_shares(guarded: float, from_shares: float) -> float:
    """The guarded variance is about twice a stable learner's true one, so the shares count once they outgrow that."""
    return max(guarded, guarded / 2 + from_shares)


def share_variance(a: Scored, b: Scored | None = None) -> float:
    """What the chance class shares of a sample add to the variance of a score, or of ``a`` minus ``b``.

    This is the delta method. It gives 0 for a metric without a fast formula.
    """
    slopes = [one.share_slopes for one in (a, b) if one is not None]
    if not all(map(len, slopes)):
        return 0.0
    record, metric, target = a.record, a.metric, a.record.target
    # A stratified test part has the shares of the whole sample.
    rows = metric.counted(np.arange(len(target.y)) if record.design.is_stratified else record.tested_rows)
    slope = slopes[0] - (0 if b is None else slopes[1])
    codes, weights = target.codes[rows], np.ones(len(rows)) if metric.weights is None else metric.weights[rows]
    influence = slope[codes] * weights / np.bincount(codes, weights)[codes]
    return float(((influence if target.groups is None else np.bincount(target.groups[rows], influence)) ** 2).sum())
