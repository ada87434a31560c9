"""What intervals and tests return, and what they share: paired scores, ties, the t or z reference, and adjustment."""

import functools
import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field
from typing import Any, ClassVar

import numpy as np
from scipy import special, stats

from .._data.arrays import Array, as_numbers
from .._validation import check_confidence_level, check_option, check_same_length, warn_caller
from ..exceptions import ReliabilityWarning

# In floating point 0.85 - 0.80 differs from 0.90 - 0.85.
RELATIVE_TOLERANCE = 1e-12
CORRECTIONS = {"tukey": "Tukey", "holm": "Holm", "bonferroni": "Bonferroni", "fdr_bh": "Benjamini-Hochberg", None: ""}


class EqualByFields:
    """For a dataclass whose NaN fields mean "there is none", so that a result equals its copy."""

    def _key(self: Any) -> tuple[Any, ...]:
        return type(self), *(None if value != value else value for value in astuple(self))

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, EqualByFields) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())


@dataclass(frozen=True, eq=False)
class Interval(EqualByFields):
    """A confidence interval: ``estimate``, ``low``, ``high``, ``confidence_level`` and the ``method`` that made it."""

    estimate: float
    low: float
    high: float
    confidence_level: float
    method: str

    def __str__(self) -> str:
        bounds = f"[{self.low:.4g}, {self.high:.4g}]"
        return f"{self.estimate:.4g} {bounds} ({100 * self.confidence_level:g}%, {self.method})"


@dataclass(frozen=True, eq=False)
class TestResult(EqualByFields):
    """The outcome of a test.

    Attributes
    ----------
    statistic, pvalue : float
        NaN where the test is undefined, in which case it has warned.
    method : str
        The name of the test.
    n : int
        The number of scores, rows or data sets.
    assumption : str
        What must hold for the p-value to be right.
    df : float, tuple or None
        The degrees of freedom, where there are any.
    difference, standard_error : float
        The first minus the second, and its standard error; NaN where the test has none.
    degenerate : bool
        Whether the data had no variation to test against.
    """

    __test__: ClassVar[bool] = False  # keeps pytest from collecting the class in users' tests

    statistic: float
    pvalue: float
    method: str
    n: int
    assumption: str = field(repr=False)
    df: float | tuple[float, float] | None = None
    difference: float = field(default=math.nan, repr=False)
    standard_error: float = field(default=math.nan, repr=False)
    degenerate: bool = field(default=False, repr=False)

    def confidence_interval(self, confidence_level: float = 0.95) -> Interval:
        """Return the two-sided interval for ``difference``. Its bounds are NaN without a standard error.

        Parameters
        ----------
        confidence_level : float, default=0.95
            The coverage aimed at.

        Returns
        -------
        Interval
        """
        check_confidence_level(confidence_level)
        df = None if isinstance(self.df, tuple) else self.df
        margin = critical_value(confidence_level, df) * self.standard_error if self.standard_error > 0 else math.nan
        low, high = self.difference - margin, self.difference + margin
        return Interval(self.difference, low, high, confidence_level, self.method)


@dataclass(frozen=True, eq=False)
class FriedmanResult(TestResult):
    """A :class:`TestResult` with Friedman's ``chi2`` and each estimator's ``mean_ranks``, where 1 is best."""

    chi2: float = math.nan
    mean_ranks: tuple[float, ...] = ()


@dataclass(frozen=True)
class BayesianResult:
    """The probabilities that the first is better by more than ``rope``, within it, or worse by more."""

    p_better: float
    p_equivalent: float
    p_worse: float
    rope: float
    method: str
    df: float
    degenerate: bool = field(default=False, repr=False)


def critical_value(confidence_level: float, df: float | None = None) -> float:
    """Return the two-sided quantile of Student's t, or of the normal distribution."""
    level = (1 + confidence_level) / 2
    return float(special.ndtri(level) if df is None else special.stdtrit(df, level))


def check_alternative(alternative: str) -> None:
    check_option("alternative", alternative, ["two-sided", "greater", "less"])


def as_scores(values: Any, name: str, minimum: int = 2) -> Array:
    scores = as_numbers(values, name)
    if len(scores) < minimum:
        raise ValueError(f"{name} needs at least {minimum} scores; got {len(scores)}.")
    return scores


def paired_differences(a: Any, b: Any, minimum: int = 2) -> Array:
    """Return ``a - b``, with values that differ only by rounding made equal in size."""
    first, second = as_scores(a, "a", minimum), as_scores(b, "b", minimum)
    check_same_length(a=first, b=second)
    differences = first - second
    # Each pair has its own scale, since one data set's losses may dwarf another's.
    scales = np.maximum(np.abs(first), np.abs(second))
    tolerances = tolerance_of(a, b) * np.maximum(scales, min(1.0, scales.max()))
    differs = np.abs(differences) > tolerances
    return np.asarray(np.sign(differences) * merge_ties(np.abs(differences) * differs, tolerances * differs))


def tolerance_of(*scores: Any) -> float:
    """Return the relative size of a difference that is only rounding, which is far larger in single precision."""
    kinds = [np.asarray(values).dtype for values in scores]
    return max([RELATIVE_TOLERANCE, *(2 * float(np.finfo(kind).eps) for kind in kinds if kind.kind == "f")])


def merge_ties(values: Array, tolerance: float | Array) -> Array:
    """Replace each run of values that lie within ``tolerance`` of each other by its least."""
    order = np.argsort(values)
    ascending = values[order]
    tolerances = np.broadcast_to(tolerance, values.shape)[order]
    starts = np.append(True, np.diff(ascending) > np.maximum(tolerances[1:], tolerances[:-1]))
    merged = np.empty_like(ascending)
    merged[order] = ascending[starts][np.cumsum(starts) - 1]
    return merged


def variance_of(values: Array) -> float:
    """Return the sample variance; exactly 0 for equal values."""
    return float(values.var(ddof=1)) if np.ptp(values) else 0.0


def tail_probability(statistic: float, df: float | None, alternative: str) -> float:
    value = {"two-sided": -abs(statistic), "greater": -statistic, "less": statistic}[alternative]
    tail = float(special.ndtr(value) if df is None else special.stdtr(df, value))
    return 2 * tail if alternative == "two-sided" else tail


def studentized_test(
    difference: float, variance: float, df: float | None, *, method: str, n: int, assumption: str, alternative: str
) -> TestResult:
    check_alternative(alternative)
    if variance == 0:
        return degenerate_result(difference, df, method=method, n=n, assumption=assumption)
    error = math.sqrt(variance)
    pvalue = tail_probability(difference / error, df, alternative)
    return TestResult(float(difference / error), pvalue, method, n, assumption, df, float(difference), error)


def degenerate_result(
    difference: float, df: float | tuple[float, float] | None, *, method: str, n: int, assumption: str
) -> TestResult:
    """Return the result for data that do not vary: p is 1 if there is no difference, and otherwise undefined."""
    if difference == 0:
        return TestResult(0.0, 1.0, method, n, assumption, df, difference=0.0, standard_error=0.0, degenerate=True)
    message = (
        f"The difference ({difference:.4g}) does not vary, so the {method} test has no variance and p is NaN. "
        "Compare the predictions row by row on a held-out set instead, as McNemar's test does."
    )
    warn_caller(ReliabilityWarning(message))
    return TestResult(math.nan, math.nan, method, n, assumption, df, float(difference), 0.0, degenerate=True)


def spread_of(values: Array) -> float:
    """Return the sample variance, or 0 if the values differ only by rounding."""
    return float(values.var(ddof=1)) if np.ptp(values) > RELATIVE_TOLERANCE * np.abs(values).max() else 0.0


def adjust_pvalues(pvalues: Sequence[float], correction: str | None) -> Array:
    """Adjust p-values for their number. A NaN counts as 1 among them, and stays NaN."""
    undefined = np.isnan(pvalues)
    adjusted = np.where(undefined, 1.0, pvalues)
    if correction == "holm":
        order = np.argsort(adjusted)
        adjusted[order] = np.maximum.accumulate(adjusted[order] * np.arange(len(order), 0, -1))
    elif correction == "bonferroni":
        adjusted = adjusted * len(adjusted)
    elif correction == "fdr_bh":
        adjusted = np.atleast_1d(stats.false_discovery_control(adjusted))
    return np.where(undefined, np.nan, np.minimum(adjusted, 1.0))


def adjusted_levels(pvalues: Sequence[float], correction: str | None, confidence_level: float) -> Array:
    """Return the level of each interval at which it excludes 0 exactly when its adjusted p-value is significant."""
    alpha, n = 1 - confidence_level, len(pvalues)
    n_rejected = int((adjust_pvalues(pvalues, correction) < alpha).sum())
    divisors: Any = {None: 1, "bonferroni": n, "fdr_bh": n / max(n_rejected, 1)}.get(correction)
    if correction == "holm":  # that of the step at which the pair was rejected, or at which the procedure stopped
        steps = stats.rankdata(np.nan_to_num(pvalues, nan=1.0), method="min") - 1
        divisors = n - np.minimum(steps, n_rejected)
    return np.asarray(1 - alpha / divisors * np.ones(n))


def tukey_pvalue(pvalue: float, statistic: float, df: float, n_estimators: int) -> float:
    """Return the p-value of Tukey's range test, held within known bounds, since SciPy's far tail is only noise."""
    bonferroni = min(1.0, pvalue * n_estimators * (n_estimators - 1) / 2)
    if bonferroni <= 1e-9 or n_estimators == 2 or pvalue == 1 or math.isnan(pvalue):
        return pvalue if math.isnan(pvalue) else bonferroni
    return float(np.clip(stats.studentized_range.sf(abs(statistic) * 2**0.5, n_estimators, df), pvalue, bonferroni))


@functools.lru_cache(maxsize=64)
def tukey_level(confidence_level: float, df: float, n_estimators: int) -> float:
    """Return the level at which a plain t interval is as wide as Tukey's."""
    if n_estimators == 2:
        return confidence_level
    critical = stats.studentized_range.ppf(confidence_level, n_estimators, df) / 2**0.5
    return float(1 - 2 * stats.t.sf(critical, df))
