"""What intervals, t-tests and decisions read: a score or a difference, its variance, and the units behind it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import fft, optimize, sparse, special

from .._data.arrays import Array, codes_by_appearance
from .._data.targets import SURVIVAL
from .._scoring.catalogue import UNBOUNDED
from .._scoring.formulas import is_right
from .._scoring.rows import TestRows
from .._scoring.scores import Scores
from ..metrics._counts import divide
from ..metrics._survival import events_by
from ..stats._types import critical_value, paired_differences

_PILOT, _FEWEST, _MOST = 8, 3, 20  # cosines


def degrees_of_freedom(rows: TestRows) -> int:
    return max(1, min(int(rows.distinct_splits.max()) + 1, rows.count_units()) - 1)


def independent_units(scores: Scores) -> int:
    """Count the tested units: those of the rarest class for a class-wise metric, those with events for survival."""
    rows, metric = scores.rows, scores.metric
    if rows.target.kind == SURVIVAL:
        return rows.count_units(rows.distinct[events_by(rows.target.y[rows.distinct], metric.horizon)])
    return int(min(filter(None, units_by_class(rows)))) if metric.is_class_wise else rows.count_units()


def units_by_class(rows: TestRows) -> Array:
    return np.array(list(map(rows.count_units, _by_class(rows))))


def _by_class(rows: TestRows) -> list[Array]:
    codes = rows.target.codes[rows.distinct]
    return [rows.distinct[codes == code] for code in range(rows.target.n_classes)]


def most_rows(scores: Scores) -> float:
    """Return the size of a test set of independent rows that would tell as much as all the tested rows at best."""
    rows, metric, value = scores.rows, scores.metric, scores.value
    if rows.target.kind == SURVIVAL and metric.is_ranking:  # as for an AUC with that many positives
        return 4.0 * independent_units(scores)
    if not rows.target.is_classification and metric.function is not None and not metric.is_share:
        return math.inf  # it is no count of rows, so it may be surer than any
    if not metric.is_class_wise:
        return effective_rows(rows, rows.distinct)
    positive = metric.ratio_class
    if metric.ratio in ("recall", "specificity"):
        return effective_rows(rows, _by_class(rows)[positive if metric.ratio == "recall" else 1 - positive])
    if metric.ratio == "precision":
        flagged = np.bincount(rows.rows, rows.responses["predict"] == rows.target.classes[positive])
        ever = np.flatnonzero(flagged)
        return len(ever) and effective_rows(rows, ever) * float(np.mean(flagged[ever] / np.bincount(rows.rows)[ever]))
    sizes = np.array([effective_rows(rows, members) for members in _by_class(rows)])
    sizes = sizes[metric.options.get("labels", slice(None))]
    if not sizes.any():
        return 0.0
    if metric.traits.may_favour_a_class:
        return float(sizes[sizes > 0].min())
    n_classes, imprecision = (sizes > 0).sum(), (1 / sizes[sizes > 0]).sum()
    # These also move with the class shares, by up to p(1 - p) for each unit of log odds, which stratifying hides.
    follows_shares = metric.traits.follows_class_shares
    from_shares = value * (1 - value) * 4 if follows_shares and metric.options.get("average") != "micro" else 0
    most = float(n_classes**2 / imprecision / (1 + from_shares))
    if metric.ratio in ("f", "jaccard") and value < 1:  # near 0, it is no surer than the recall
        most = min(most, float(sizes[positive]) / (1 - value) ** 2)
    if metric.range != (0, 1) or value <= 0.5 or metric.options.get("average") in ("micro", "weighted"):
        return most
    # Near 1, it is no surer than a share of so many rows that one more error in a small class moves both alike.
    at_one = n_classes * sizes[sizes > 0].min() if metric.positive is None or len(sizes) < 2 else sizes[positive]
    if metric.traits.ratio == "f":
        squared = max(metric.options.get("beta", metric.options.get("alpha", 1.0)) ** 2, 1e-12)
        at_one *= 1 + min(squared, 1 / squared)
    return min(most, float(at_one) / (2 * value - 1) ** 2)


def effective_rows(rows: TestRows, members: Array) -> float:
    """Return Kish's effective number of these rows, divided by the design effect of their groups."""
    weights = rows.weight_of[members]
    return len(members) and float(weights.sum() ** 2 / (weights**2).sum()) / _design_effect(rows, members)


def _design_effect(rows: TestRows, members: Array) -> float:
    """Return by what factor groups raise the variance of the share of right rows: from 1 to the rows in a group."""
    largest, effects = len(members) / rows.count_units(members), []
    if largest == 1 or rows.responses["predict"].shape[1:] != rows.target.y.shape[1:]:  # or several quantiles
        return largest
    is_overlapping = rows.design.kind in ("subsampling", "bootstrap")
    for tested, responses in rows.by_part() if is_overlapping else ((one.rows, one.responses) for one in rows.repeats):
        is_member = np.isin(tested, members)
        right = is_right(rows.target.y[tested], responses["predict"]).reshape(len(tested), -1).mean(axis=1)[is_member]
        by_group = codes_by_appearance(rows.unit_of[tested][is_member])
        if not len(right) or np.ptp(right) == 0 or not by_group.any():
            effects.append(largest)
            continue
        sums, residuals = np.bincount(by_group, right - right.mean()), right - right.mean()
        effects.append(len(sums) / (len(sums) - 1) * (sums**2).sum() / (residuals**2).sum())
    return float(np.clip(np.mean(effects), 1, largest))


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
    n_expected: float = 0  # for a ratio of observed to expected events, whose errors are alike on the log scale
    caution: str | None = None
    terms: tuple[tuple[float, float], ...] = ()  # if the variance is a sum: each variance with its degrees of freedom
    share_from_seeds: float = math.nan  # of the variance: what only more seeds, and not more units, would lessen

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
        return max(1, self.most_rows if math.isfinite(self.most_rows) else self.n_expected or self.n_units)

    @classmethod
    def of(cls, a: Scores, b: Scores | None, source: str, variance: float, df: float | None, **rest: Any) -> "Estimate":
        """Return the estimate of ``a``, or of ``a`` minus ``b``."""
        if b is not None:
            return cls(paired_differences([a.estimate], [b.estimate], minimum=1)[0], variance, df, source, **rest)
        metric, rest["n_units"] = a.metric, independent_units(a)
        if metric.range[0] == 0 and metric.traits.ideal == 1 and a.formula_inputs is not None:
            rest["n_expected"] = float(a.formula_inputs[1] @ (1 / np.bincount(a.rows.rows)[a.rows.rows]))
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


class Variation(NamedTuple):
    """A variance, its degrees of freedom, and how many times it exceeds that of independent units."""

    variance: float
    df: float
    design_effect: float = 1.0


def by_cosines(sums: Array) -> Variation:
    """Return the variation of a total over periods in time order (Lazarus and others 2018); NaN for under four."""
    n = len(sums)
    if n <= _FEWEST:
        return Variation(math.nan, 1)
    squares = n * fft.dct(sums, norm="ortho")[1:] ** 2  # for independent periods, each estimates the variance

    def count(size: float, most: int) -> int:
        return int(np.clip(0.4 * size ** (2 / 3) + 1e-9, _FEWEST, most))

    effect = max(1.0, float(squares[: count(n, _PILOT)].mean() / squares.mean())) if squares.mean() > 0 else 1.0
    df = count(n / effect, _MOST)
    return Variation(float(squares[:df].mean()), df, effect)
