"""One evaluation, seen apart for each subgroup, with a test of whether they differ."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from .._data.names import positions_of, shown_name
from .._inference.defaults import default_estimates
from .._inference.estimate import Estimate, correlations, of_differences
from .._inference.pairs import PairResult, adjusted_pairs
from .._inference.tests import t_test
from .._inference.variances.seeds import covariances_of_subsets
from .._report import wording
from .._report.format import Block, format_estimate, join_words, p_equals
from .._scoring.predictions import Note
from .._scoring.scores import Scores
from .._validation import quietly
from ..metrics._counts import divide
from ..stats._types import RELATIVE_TOLERANCE, tukey_pvalue
from .breakdown import Breakdown

_MOST_PAIRS_ADJUSTED = 20  # Tukey's p-value is slow, so only the smallest p-values are adjusted


class _Gaps:
    """The differences between all pairs of estimates, which may share units."""

    def __init__(self, scores: Mapping[Any, Scores]) -> None:
        estimates = default_estimates(scores)[0]
        self.labels, given = list(estimates), list(estimates.values())
        if len(given) < 2:
            return
        values, errors = np.array([one.value for one in given]), np.sqrt([one.variance for one in given])
        correlated = correlations(given)
        covariances, dfs = correlated * np.outer(errors, errors), [one.df or one.n_units for one in given]
        np.fill_diagonal(covariances, errors**2)
        of_seeds = noise = np.zeros_like(covariances)
        if n_seeds := scores[self.labels[0]].rows.n_seeds:
            of_seeds, covariances, noise = covariances_of_subsets([scores[label] for label in self.labels], correlated)
            dfs = [one.terms[-1][1] for one in given]
        own = covariances.diagonal()
        sizes = np.array([one.size for one in given])
        # A small subgroup that looks steady by chance would raise false alarms, so it is lifted halfway to the rest.
        lifted = own + np.maximum(0, sizes**2 @ own / sizes.sum() / sizes - own) / 2
        of_units = np.maximum(0, of_differences(covariances + np.diag(lifted - own)) - of_differences(noise))
        self.differences, self.variances = values[:, None] - values, of_units + of_differences(of_seeds)
        self.differences[np.isclose(values[:, None], values, rtol=RELATIVE_TOLERANCE, atol=0)] = 0
        self.dfs = divide((lifted[:, None] + lifted) ** 2, np.add.outer(lifted**2 / dfs, lifted**2 / dfs), 1.0)
        if n_seeds:  # those that give Cochran and Cox's critical value
            share = divide(of_units, self.variances, 0.0)
            critical = share * special.stdtrit(self.dfs, 0.975) + (1 - share) * special.stdtrit(n_seeds - 1, 0.975)
            self.dfs = special.stdtridf(0.975, critical)

    def pair(self, i: int, j: int) -> PairResult:
        estimate = Estimate(self.differences[i, j], self.variances[i, j], float(self.dfs[i, j]), "")
        with quietly():
            result = t_test(estimate, "welch_t")
        return adjusted_pairs({(self.labels[i], self.labels[j]): result}, "tukey", 0.95, len(self.labels))[0]

    def clearest(self) -> tuple[int, int]:
        """Return the pair with the least adjusted p-value, the better one first."""
        first, second = np.nonzero((self.differences >= 0) & ~np.eye(len(self.labels), dtype=bool))
        statistics = divide(self.differences, np.sqrt(self.variances), 0.0)[first, second]
        dfs = self.dfs[first, second]
        plain = 2 * special.stdtr(dfs, -statistics)
        leading = np.argsort(plain)[:_MOST_PAIRS_ADJUSTED]
        best = leading[np.argmin([tukey_pvalue(plain[i], statistics[i], dfs[i], len(self.labels)) for i in leading])]
        return int(first[best]), int(second[best])


@dataclass(frozen=True, eq=False, repr=False)
class Subgroups(Breakdown, kind="subgroups"):
    """Each subgroup's score, and their test, from :meth:`Evaluation.subgroups`.

    ``to_frame()`` has each subgroup's size, scores and intervals.
    """

    @cached_property
    def _gaps(self) -> _Gaps:
        return _Gaps(self._by_label())

    @cached_property
    def _clearest(self) -> PairResult | None:
        return self._gaps.pair(*self._gaps.clearest()) if len(self._gaps.labels) > 1 else None

    @property
    def pvalue(self) -> float:
        """Whether any subgroups differ in the main metric, as the least adjusted p-value of a pair.

        It is NaN, with a note, if fewer than two subgroups can be scored.
        """
        return math.nan if self._clearest is None else self._clearest.adjusted_pvalue

    def pair(self, a: Any, b: Any) -> PairResult:
        """Test whether two subgroups differ in the main metric. A subject may have rows in both.

        Parameters
        ----------
        a, b : label
            The two subgroups.

        Returns
        -------
        PairResult
            For ``a`` minus ``b``, with 95% intervals. Its adjusted members allow for all pairs, by Tukey's range.
        """
        labels = list(self._evaluations)
        try:
            a, b = (labels[position] for position in positions_of([a, b], labels))
        except KeyError as error:
            raise ValueError(f"Unknown subgroup {error.args[0]!r}; this result has {join_words(labels)}.") from None
        if a == b:
            raise ValueError(f"Name two different subgroups; got {a!r} twice.")
        if lacking := [label for label in (a, b) if label not in self._gaps.labels]:
            raise ValueError(f"{self._untested(lacking).message} Test other subgroups, or another metric.")
        return self._gaps.pair(*map(self._gaps.labels.index, (a, b)))

    def _untested(self, labels: Sequence[Any]) -> Note:
        return Note(
            "subgroup_not_tested",
            f"The test leaves out {join_words(map(shown_name, labels), 100)}, with too few counted rows, groups or "
            f"events for a variance of {self._first._metric(None).metric.title}.",
        )

    @property
    def notes(self) -> tuple[Note, ...]:
        """The notes on the test, then the subgroups' own, with the labels that they concern."""
        if all(wording.sizes_of([one]).get("groups") == 1 for one in self._by_label().values()):
            message = "Each subgroup is one of the run's groups, and so has no interval or test. Use by_site() instead."
            return (Note("subgroups_are_groups", message),)
        lacking = [label for label in self._evaluations if label not in self._gaps.labels]
        return (*([self._untested(lacking)] if lacking else []), *super().notes)

    def _frame(self) -> list[dict[str, Any]]:
        return self._rows("subgroup")

    def _verdict(self) -> str:
        pair, metric = self._clearest, self._first._metric(None).metric
        if pair is None or math.isnan(self.pvalue):
            return "No test of whether the subgroups differ was possible."
        a, b = map(shown_name, (pair.a, pair.b))
        gap = f"{a} minus {b}: {format_estimate(*wording.oriented(pair, metric.sign, True)[1:], signed=True)}"
        if self.pvalue < 0.05:
            return f"{metric.title} differs between the subgroups ({p_equals(self.pvalue)}), most clearly {gap}."
        return (
            f"No difference in {metric.title} between the subgroups was detected ({p_equals(self.pvalue)}), which does "
            f"not show that there is none; {gap}."
        )

    def _summary(self) -> list[Block]:
        events = wording.events_in_words(list(self._first._scores.values()))
        caveat = "The test is adjusted for the number of subgroups; the table's intervals are not."
        return [self._headline, self._table(), "", self._verdict(), f"{caveat} {events}".rstrip()]

    def _methods(self) -> Iterator[str]:
        yield (
            f"The same test predictions were evaluated apart for the subgroups {self._sizes_in_words()}, without "
            "refitting; their 95% confidence intervals were not adjusted for multiplicity."
        )
        if self._clearest is not None:
            metric = self._first._metric(None).metric
            shared = ", allowing for any subjects in both subgroups" * self._first._rows.is_grouped
            has_many = len(self._gaps.labels) > 2
            adjusted = ", and adjusted by Tukey's range; the least adjusted p-value is reported" * has_many
            yield (
                f"Differences in {metric.title} were tested with Welch's t{shared}{adjusted}. A subgroup's variance "
                "below that expected from all subgroups was raised halfway to it."
            )
