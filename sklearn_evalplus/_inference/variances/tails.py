"""Losses with heavy tails: how bad a row that the sample has not met may be."""

import math

import numpy as np

from ..._data.arrays import Array
from ..._scoring.formulas import RowMean, absolute_error, squared_error
from ..._scoring.scores import Scores
from ..estimate import Undefined

_HEAVIEST = 0.8  # Hill's index, above which a sample cannot bound a mean
_BY_CHANCE = 3  # over the root of the number of losses read: an index that light tails seldom give
UNBOUNDED_LOSS = (
    "a few errors are so much larger than the rest that the sample cannot bound their mean. Look at those rows, or "
    "score the logarithm of the target, or use the median absolute error."
)


def tail_index(losses: Array) -> float:
    """Return Hill's (1975) index of the largest of n losses, from √n of them; infinite if the tail is too heavy."""
    top = np.sort(losses[losses > 0])
    n_read = min(math.isqrt(len(top)), len(top) - 1)
    if n_read < 1:
        return 0.0
    index = float(np.log(top[-n_read:] / top[-n_read - 1]).mean())
    return math.inf if index > max(_HEAVIEST, _BY_CHANCE / math.sqrt(n_read)) else index


def _errors_by_unit(scores: Scores) -> Array:
    """Return each unit's sum of squared, or of absolute, errors; zeros for any other metric."""
    formula, inputs = scores.metric.formula, scores.formula_inputs
    if not isinstance(formula, RowMean) or formula.per_row not in (squared_error, absolute_error) or inputs is None:
        return np.zeros(1)
    return np.bincount(scores.rows.units, scores.rows.weights * formula.per_row(*inputs))


def unseen_loss(scores: Scores, influences: Array) -> float | None:
    """Return what one more unit could add to a mean of losses, or None for any other metric.

    It is like the worst one seen, or for squared errors like the worst of ten such samples (after Weissman 1978).
    """
    metric, index = scores.metric, tail_index(_errors_by_unit(scores))
    if metric.range != (0, math.inf) or not isinstance(metric.formula, RowMean):
        return None
    worst = float((metric.sign * influences.mean(axis=0)).max())
    return worst * 10**index if metric.formula.per_row is squared_error or math.isinf(index) else worst


def check_tail_of_difference(a: Scores, b: Scores) -> None:
    """Refuse to test a difference in mean error that rests on a few huge errors."""
    first, second = _errors_by_unit(a), _errors_by_unit(b)
    if math.isinf(max(tail_index(first), tail_index(second))) and math.isinf(tail_index(np.abs(first - second))):
        raise Undefined(UNBOUNDED_LOSS)
