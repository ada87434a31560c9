"""The chance in a sample's class shares, which stratified splits and resamples hide."""

import math
from collections.abc import Iterator

import numpy as np

from ..._data.arrays import Array
from ..._data.targets import Target
from ..._scoring.aggregation import Aggregation, Piece
from ..._scoring.metric import score_or_nan
from ..._scoring.rows import take_responses
from ..._scoring.scores import Scores, needs_scorer

MOST_SETS = 10
_MOST_CLASSES = 100  # since each slope takes a pass over the predictions


def share_variance(a: Scores, b: Scores | None = None) -> float:
    """Return what the chance class shares of a sample add to the variance of a score, or of ``a`` minus ``b``."""
    slopes = [share_slopes(one) for one in (a, b) if one is not None]
    if not all(map(len, slopes)):
        return 0.0
    rows = a.rows
    is_whole = rows.design.is_stratified and rows.design.kind != "holdout"
    members, slope = rows.of_sample if is_whole else rows.distinct, slopes[0] - (0 if b is None else slopes[1])
    codes, weights = rows.target.codes[members], rows.weight_of[members]
    return float(
        (np.bincount(rows.unit_of[members], slope[codes] * weights / np.bincount(codes, weights)[codes]) ** 2).sum()
    )


@needs_scorer("share_slopes")
def share_slopes(scores: Scores) -> Array:
    """Return the score's slope in the logarithm of each class's weight; empty if that is not known."""
    metric, target = scores.metric, scores.rows.target

    def scores_of(piece: Piece) -> list[float]:
        drawn = with_classes_doubled(target, piece.rows)
        return [score_or_nan(metric, target, piece.rows[one], take_responses(piece.responses, one)) for one in drawn]

    pieces = (scores.aggregation if scores.aggregation.is_mean else Aggregation.pooled()).pieces(metric, scores.rows)
    return slopes_from(list(map(scores_of, pieces[:MOST_SETS])))


def with_classes_doubled(target: Target, rows: Array) -> Iterator[Array]:
    """Yield positions among the rows: with one class's twice, then with all the others' twice, for each class in turn.

    A scorer may take no weights, but can be given these. Of two classes, the first serves for both.
    """
    for code in range(1 if target.n_classes == 2 else target.n_classes * (target.n_classes <= _MOST_CLASSES)):
        is_member = target.codes[rows] == code
        yield from (np.repeat(np.arange(len(rows)), 1 + one) for one in (is_member, ~is_member))


def slopes_from(scores: list[list[float]]) -> Array:
    """Return each class's slope, from the scores under ``with_classes_doubled`` of several sets of rows."""
    table = np.array(scores)
    slopes = np.nan_to_num(np.nanmean(table[:, ::2] - table[:, 1::2], axis=0) / math.log(4)).round(9)
    return np.asarray(slopes * [1, -1] if len(slopes) == 1 else slopes)
