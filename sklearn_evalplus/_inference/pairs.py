"""The result for one pair of estimators, and which pairs are tested."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from .. import stats
from .._validation import check_name, check_option
from ..stats._adjust import adjust_pvalues
from ..stats._types import EqualByFields


@dataclass(frozen=True, eq=False)
class PairResult(EqualByFields):
    """The score of ``a`` minus that of ``b``, so that a positive ``difference`` favours ``a``, also for a loss.

    ``low`` and ``high`` bound the difference and are not adjusted for the number of pairs; they are NaN for a test
    that gives no interval. ``adjusted_pvalue``, ``adjusted_low`` and ``adjusted_high`` are adjusted over all pairs of
    the comparison.
    """

    a: str
    b: str
    difference: float
    low: float
    high: float
    statistic: float
    pvalue: float
    adjusted_pvalue: float
    method: str
    df: float | tuple[float, float] | None = None
    adjusted_low: float = math.nan
    adjusted_high: float = math.nan

    @classmethod
    def _of(
        cls, a: str, b: str, result: stats.TestResult, low: float = math.nan, high: float = math.nan
    ) -> "PairResult":
        return cls(
            a, b, result.difference, low, high, result.statistic, result.pvalue, result.pvalue, result.method, result.df
        )

    def _turned(self, statistic: float) -> "PairResult":
        """Return the result for ``b`` minus ``a``."""
        return replace(
            self,
            a=self.b,
            b=self.a,
            difference=-self.difference,
            low=-self.high,
            high=-self.low,
            statistic=statistic,
            adjusted_low=-self.adjusted_high,
            adjusted_high=-self.adjusted_low,
        )


def pairs_to_test(names: Sequence[str], baseline: str | None, correction: str | None) -> list[tuple[str, str]]:
    check_option("correction", correction, ["auto", "tukey", "holm", "bonferroni", "fdr_bh", None])
    if len(names) < 2:
        raise ValueError(
            f"A comparison needs at least two estimators; got {list(names)}. For one, use NestedCrossValidator."
        )
    if baseline is None:
        return list(combinations(names, 2))
    check_name("baseline", baseline, names)
    return [(name, baseline) for name in names if name != baseline]


def find_pair(pairs: Sequence[PairResult], a: str, b: str) -> PairResult:
    for pair in pairs:
        if {pair.a, pair.b} == {a, b}:
            return pair
    raise ValueError(
        f"{a!r} and {b!r} were not tested against each other. With a baseline, only its pairs are; "
        f"compare_evaluations(comparison.evaluations) tests all."
    )


def adjusted(pairs: Sequence[PairResult], correction: str | None) -> tuple[PairResult, ...]:
    pvalues = adjust_pvalues([pair.pvalue for pair in pairs], correction)
    return tuple(replace(pair, adjusted_pvalue=float(p)) for pair, p in zip(pairs, pvalues, strict=True))
