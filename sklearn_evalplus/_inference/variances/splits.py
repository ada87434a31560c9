"""Variances from the spread of the split scores: naive, corrected and guarded."""

from dataclasses import replace

import numpy as np

from ..._data.arrays import Array
from ..._scoring.scores import Scores, needs_scorer
from ...stats._differences import paired_differences, spread_of, variance_of
from ...stats._folds import variance_factor
from ..estimate import Estimate, Undefined, degrees_of_freedom
from .class_shares import share_variance


@needs_scorer("pseudo_values")
def part_values(scores: Scores) -> Array:
    return scores.aggregation.part_values(scores.metric, scores.rows, scores.by_part)


def split_values(scores: Scores) -> Array:
    """Return the values whose spread shows the uncertainty. Repeats on the same folds are averaged, and count once."""
    values = part_values(scores)
    if not len(values):  # without the scorer, the parts' own scores still serve their mean
        values = (
            scores.aggregation.part_values(scores.metric, scores.rows, scores.by_part)
            if scores.aggregation.scores_parts
            else np.full(1, np.nan)
        )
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
