"""What every interval, test and decision reads: a score, or a difference of two, with its uncertainty."""

import math
from dataclasses import dataclass
from typing import Any

from .._data import Array
from .._scoring.catalogue import UNBOUNDED
from .._store.scores import Scores
from ..stats._differences import paired_differences
from .information import most_rows


class Undefined(Exception):
    """There is no variance, and so no interval or p-value. The message says why."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """A value with its variance. It knows nothing of folds or metrics."""

    value: float  # signed so that greater is better
    variance: float
    df: float | None  # None for the normal distribution
    source: str  # the name of the variance
    sign: int = 1  # -1 if the value is a negated loss
    range: tuple[float, float] = UNBOUNDED  # of the value before it was negated
    most_rows: float = math.inf  # no bounded value is surer than a share of this many independent rows
    influences: Array | None = None  # how much each unit moves the value
    units: Array | None = None  # their ids: positions of rows, or codes of groups
    unseen_loss: float | None = None  # for a mean of losses: what one more row like the worst would add
    caution: str | None = None

    @classmethod
    def of(cls, a: Scores, b: Scores | None, source: str, variance: float, df: float | None, **rest: Any) -> "Estimate":
        """Return the estimate of ``a``, or of ``a`` minus ``b``."""
        if b is not None:
            return cls(paired_differences([a.estimate], [b.estimate], minimum=1)[0], variance, df, source, **rest)
        metric = a.metric
        if metric.range in ((0, 1), (-1, 1)):
            rest["most_rows"] = most_rows(a.predictions, metric, metric.sign * a.estimate)
        return cls(a.estimate, variance, df, source, metric.sign, metric.range, **rest)
