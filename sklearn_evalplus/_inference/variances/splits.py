"""Variances from the spread of the split scores, and the chance in the class shares that stratifying hides."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..._data.arrays import Array
from ..._data.targets import Target
from ..._scoring.aggregation import Aggregation, Piece
from ..._scoring.metric import score_or_nan
from ..._scoring.rows import take_responses
from ..._scoring.scores import Scores, needs_scorer
from ...stats._folds import variance_factor
from ...stats._types import paired_differences, spread_of, variance_of
from ..estimate import Estimate, Undefined, degrees_of_freedom

MOST_SETS = 10
_MOST_CLASSES = 100  # since each slope takes a pass over the predictions


@needs_scorer("pseudo_values")
def part_values(scores: Scores) -> Array:
    return scores.aggregation.part_values(scores.metric, scores.rows, scores.by_part)


def split_values(scores: Scores) -> Array:
    """Return the values whose spread shows the uncertainty. Repeats on the same folds are averaged, and count once."""
    values = part_values(scores)
    if not len(values) and scores.aggregation.scores_parts:  # without the scorer, the parts' own scores still serve
        values = scores.aggregation.part_values(scores.metric, scores.rows, scores.by_part)
    if np.isnan(values).any() or len(values) != len(scores.rows.parts):
        raise Undefined("it is undefined once one test part is left out. A class is too rare.")
    return np.asarray(np.bincount(scores.rows.distinct_splits, values) / np.bincount(scores.rows.distinct_splits))


def estimate(source: str, a: Scores, b: Scores | None) -> Estimate:
    design, values = a.rows.design, split_values(a)
    spread = spread_of(values) if b is None else variance_of(paired_differences(values, split_values(b)))
    n = len(values)
    factor = 1 / n if source == "naive" else variance_factor(source, n, design.n_train, design.n_test)
    return Estimate.of(a, b, source, factor * spread, degrees_of_freedom(a.rows))


def guarded(a: Scores, b: Scores | None) -> Estimate:
    """Allow for the class shares. The spread gives about twice a stable learner's variance, so half of it is spare."""
    plain = estimate("guarded", a, b)
    return replace(plain, variance=max(plain.variance, plain.variance / 2 + share_variance(a, b)))


def share_variance(a: Scores, b: Scores | None = None) -> float:
    """Return what the chance class shares of a sample add to the variance of a score, or of ``a`` minus ``b``."""
    slopes = [share_slopes(one) for one in (a, b) if one is not None]
    if not all(map(len, slopes)):
        return 0.0
    rows = a.rows
    is_whole = rows.design.is_stratified and rows.design.kind != "holdout"
    members, slope = rows.of_sample if is_whole else rows.distinct, slopes[0] - (0 if b is None else slopes[1])
    codes, weights = rows.target.codes[members], rows.weight_of[members]
    by_row = slope[codes] * weights / np.bincount(codes, weights)[codes]
    return float((np.bincount(rows.unit_of[members], by_row) ** 2).sum())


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
