"""Is one estimator no worse than another, or as good, to within a margin?"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .._inference.pairs import PairResult
from .._report import wording
from .._report.format import Block, TextTable, format_level, format_pvalue
from .._results.base import Result
from .._scoring.predictions import Note
from .._validation import check_positive
from ..stats._types import Interval, critical_value, tail_probability


@dataclass(frozen=True, eq=False, repr=False)
class EquivalenceResult(Result, kind="equivalence"):
    """Whether one model is as good as another, from :meth:`Comparison.equivalence`.

    Attributes
    ----------
    pair : PairResult
        The test of ``a`` minus ``b``. A positive difference favours ``a``, also for a loss.
    margin : float
        The largest difference that does not matter.
    """

    pair: PairResult
    margin: float
    _level: float
    _metric: str
    _sign: int
    _headline: str
    _test: str
    notes: tuple[Note, ...]

    @property
    def low(self) -> float:
        """The lower bound of ``a`` minus ``b``, not adjusted for other pairs."""
        return self.pair.low

    @property
    def high(self) -> float:
        """The upper bound of ``a`` minus ``b``, not adjusted for other pairs."""
        return self.pair.high

    @property
    def is_noninferior(self) -> bool:
        """Whether the interval lies above ``-margin``."""
        return bool(self.low > -self.margin)

    @property
    def is_equivalent(self) -> bool:
        """Whether the interval lies between ``-margin`` and ``margin``."""
        return self.is_noninferior and bool(self.high < self.margin)

    @property
    def noninferiority_pvalue(self) -> float:
        """One-sided, against ``a`` being worse by the margin. With a 95% interval, the verdict needs under 0.025."""
        return self._against(-1)

    @property
    def equivalence_pvalue(self) -> float:
        """The larger of the one-sided p-values against the two margins."""
        return max(self._against(-1), self._against(1))

    def _against(self, side: int) -> float:
        """Read the p-value off the interval, so that the two cannot disagree."""
        df = None if isinstance(self.pair.df, tuple) else self.pair.df
        error = (self.high - self.low) / 2 / critical_value(self._level, df)
        return tail_probability((self.margin - side * (self.low + self.high) / 2) / error, df, "greater")

    def _frame(self) -> list[dict[str, Any]]:
        names = ["low", "high", "margin", "is_noninferior", "noninferiority_pvalue"]
        names += ["is_equivalent", "equivalence_pvalue"]
        pair = {"a": self.pair.a, "b": self.pair.b, "difference": self.pair.difference}
        return [pair | {name: getattr(self, name) for name in names}]

    def _verdict(self) -> str:
        a, b, by = self.pair.a, self.pair.b, f"{self.margin:g} in {self._metric}"
        if self.is_equivalent:
            return f"{a} is as good as {b}: they differ by less than {by}."
        if self.is_noninferior:
            return f"{a} is good enough: if it is worse than {b} at all, it is by less than {by}."
        if self.high < -self.margin:
            return f"{a} is worse than {b} by more than {by}."
        return f"The data cannot rule out that {a} is worse than {b} by {by} or more."

    def _summary(self) -> list[Block]:
        shown = Interval(self.pair.difference, self.low, self.high, self._level, "")
        rows = [
            ["non-inferior", "yes" if self.is_noninferior else "not shown", format_pvalue(self.noninferiority_pvalue)],
            ["equivalent", "yes" if self.is_equivalent else "not shown", format_pvalue(self.equivalence_pvalue)],
        ]
        return [
            self._headline,
            TextTable([f"{self.pair.a} against {self.pair.b}", f"margin {self.margin:g}", "one-sided p"], rows),
            "",
            self._verdict(),
            f"{self.pair.a} minus {self.pair.b} in {wording.with_direction(self._metric, self._sign)}: "
            f"{wording.interval_cell(shown, self._sign)} ({format_level(self._level)} CI, {self._test}).",
        ]

    def _methods(self) -> Iterator[str]:
        yield (
            f"With a margin of {self.margin:g} in {self._metric}, {self.pair.a} was taken as non-inferior to "
            f"{self.pair.b} if the two-sided {format_level(self._level)} confidence interval of their difference "
            f"({self._test}) excluded a loss of that size, and as equivalent if it lay within the margin on both "
            f"sides. That is one, or two, one-sided tests at the {format_level((1 - self._level) / 2)} level."
        )


def equivalence_of(comparison: Any, a: str, b: str, margin: float) -> EquivalenceResult:
    check_positive("margin", margin)
    pair, test, metric = comparison.pair(a, b), comparison._test, comparison._scores(a).metric
    if not pair.low < pair.high:
        cause = f'the {test.title} gives none. Use retest(test="auto") first.'
        if math.isnan(pair.pvalue) or test.source or comparison._settings.test == "auto":
            cause = "their difference is undefined, or does not vary. See the comparison's notes, or test on more rows."
        raise ValueError(f"A margin needs an interval for {a} minus {b}, but there is none: {cause}")
    seeds = [one.rows.n_seeds for one in comparison._both(a, b)]
    of_other_pairs = ["identical_scores", "undefined_test"] + ["single_seed"] * all(seeds)
    notes = [note for note in comparison._test_notes if note.code not in of_other_pairs]
    if len(comparison.pairs) > 1:
        message = (
            "This interval is the pair's own, and is not adjusted for the comparison's other pairs. It "
            "holds for a pair that you chose before seeing the results."
        )
        notes += [Note("unadjusted_pair", message)] if comparison.correction else []
    level, headline = comparison._settings.confidence_level, wording.headline(comparison._all_predictions)
    method = test.bounds_title or test.in_full
    if test.source == "seeds" and not any(seeds):
        method = "t-test over the test rows"
    return EquivalenceResult(pair, float(margin), level, metric.title, metric.sign, headline, method, tuple(notes))
