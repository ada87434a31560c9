"""What intervals and tests return."""

import math
from dataclasses import astuple, dataclass, field
from typing import Any, ClassVar

from scipy import special

from .._validation import check_confidence_level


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
        return (
            f"{self.estimate:.4g} [{self.low:.4g}, {self.high:.4g}] ({100 * self.confidence_level:g}%, {self.method})"
        )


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
            Around ``difference``.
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
