"""What every interval, test and decision reads: a score, or a difference of two, with its uncertainty."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, sparse, special

from .._data import Array
from .._scoring.catalogue import UNBOUNDED
from .._store.scores import Scores
from ..metrics._counts import divide
from ..stats._differences import paired_differences
from ..stats._types import critical_value
from .information import independent_units, most_rows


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
    n_units: int = 0  # the independent rows or groups behind it
    most_rows: float = math.inf  # no bounded value is surer than a share of this many independent rows
    influences: Array | None = None  # how much each unit moves the value, in a row for each set of fitted models
    units: Array | None = None  # their ids: positions of rows, or codes of groups
    unseen_loss: float | None = None  # for a mean of losses: what one more row like the worst would add
    is_ratio: bool = False  # its errors are alike on the log scale
    caution: str | None = None
    terms: tuple[tuple[float, float], ...] = ()  # if the variance is a sum: each variance with its degrees of freedom

    def df_at(self, level: float) -> float | None:
        """Return the degrees of freedom. For a sum, they give Cochran and Cox's weighted critical value."""
        if not self.terms or not self.variance:
            return self.df
        dfs, wanted = [df for _, df in self.terms], self.critical_value(1 - level)
        excess = {df: critical_value(level, df) - wanted for df in (min(dfs), max(dfs))}
        if not excess[min(dfs)] > 0 > excess[max(dfs)]:
            return min(excess, key=lambda df: abs(excess[df]))
        return float(optimize.brentq(lambda df: critical_value(level, df) - wanted, min(dfs), max(dfs)))

    def critical_value(self, pvalue: float) -> float:
        """Return the statistic at which the two-sided test of a sum of variances has this p-value."""
        variances, dfs = np.transpose(self.terms)
        return float(-special.stdtrit(dfs, pvalue / 2) @ variances / variances.sum())

    @property
    def size(self) -> float:
        """A count to which its precision is about in proportion, among estimates of one metric."""
        return max(1, self.most_rows if math.isfinite(self.most_rows) else self.n_units)

    @classmethod
    def of(cls, a: Scores, b: Scores | None, source: str, variance: float, df: float | None, **rest: Any) -> "Estimate":
        """Return the estimate of ``a``, or of ``a`` minus ``b``."""
        if b is not None:
            return cls(paired_differences([a.estimate], [b.estimate], minimum=1)[0], variance, df, source, **rest)
        metric, rest["n_units"] = a.metric, independent_units(a)
        rest["is_ratio"] = metric.range[0] == 0 and metric.traits.ideal == 1
        if metric.range in ((0, 1), (-1, 1)):
            rest["most_rows"] = most_rows(a)
        return cls(a.estimate, variance, df, source, metric.sign, metric.range, **rest)


def products(vectors: Sequence[Array], units: Sequence[Array]) -> Array:
    """Return the inner products of vectors that each have an entry for some units, and are 0 for the others."""
    ends, columns = np.cumsum([0, *map(len, units)]), np.concatenate(units).astype(np.intp)
    table = sparse.csr_array((np.concatenate(vectors), columns, ends), (len(units), columns.max(initial=0) + 1))
    return np.asarray((table @ table.T).toarray())


def correlations(estimates: Sequence[Estimate]) -> Array:
    """Return the estimates' correlations, which come from the units that they share. One that is not known is 0."""
    means = [np.empty(0) if one.influences is None else one.influences.mean(axis=0) for one in estimates]
    units = [np.empty(0) if one.units is None else one.units for one in estimates]
    return products([divide(mean, np.linalg.norm(mean), 0.0) for mean in means], units)


def of_differences(covariances: Array) -> Array:
    """Return the variance of the difference of each pair."""
    return np.asarray(np.maximum(0, covariances.diagonal()[:, None] + covariances.diagonal() - 2 * covariances))
