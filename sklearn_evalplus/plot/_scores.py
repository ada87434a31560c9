"""Scores and their differences, with intervals."""

import math
from typing import Any

import numpy as np

from .._format.numbers import format_level, format_pvalue
from .._inference.intervals import estimate_interval
from .._inference.tests import PAIR_TESTS
from .._inference.variances.seeds import by_seed
from .._report import wording
from .._results.breakdown import Breakdown
from .._results.comparison import Comparison
from .._results.sites import SitesResult
from ._base import BLUE, GREY, ORANGE, Display, beside, evaluations_in, height_for, label


class ScoresDisplay(Display):
    """Each estimator's score and interval, best first. Thin lines join the scores of one split.

    For sites it is a forest plot, with the pooled score and the range for a new site beneath them.

    Parameters
    ----------
    result : Comparison, Evaluation, Subgroups, SitesResult or fitted NestedCrossValidator
        The result to draw.
    metric : str, optional
        One of the result's metrics; by default the main one.
    """

    def __init__(self, result: Any, metric: str | None = None) -> None:
        is_comparison = isinstance(result, Comparison)
        metric = metric or (result._settings.metric if is_comparison else None)
        scores = {name: evaluation._metric(metric) for name, evaluation in evaluations_in(result).items()}
        self._scores = dict(sorted(scores.items(), key=lambda item: -np.nan_to_num(item[1].estimate, nan=-np.inf)))
        self._level = result._settings.confidence_level if is_comparison else 0.95
        self._pooled = result._pool(metric).intervals if isinstance(result, SitesResult) else {}
        self._names = [label(name) for name in (*self._scores, *self._pooled)]
        self._sizes = []
        if isinstance(result, Breakdown):
            self._sizes = [wording.sizes_of([one, *result._first._scores.values()]) for one in self._scores.values()]

    @classmethod
    def from_result(cls, result: Any, *, metric: str | None = None, ax: Any = None) -> "ScoresDisplay":
        """Draw a result's scores, by its main metric or by another.

        Parameters
        ----------
        result : Comparison, Evaluation, Subgroups, SitesResult or fitted NestedCrossValidator
            The result to draw.
        metric : str, optional
            One of the result's metrics; by default the main one.
        ax : matplotlib Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        ScoresDisplay
            The drawn display, with ``ax_`` and ``figure_``.
        """
        return cls(result, metric).plot(ax)

    def _size(self) -> tuple[float, float]:
        return 6.4, 0.5 + height_for(self._names)

    def _draw(self, ax: Any) -> None:
        scores, rows = list(self._scores.values()), np.arange(len(self._scores))
        metric = scores[0].metric
        are_matched = all(
            one.aggregation.scores_parts
            and np.isfinite(one.by_part).all()
            and one.predictions.splits == scores[0].predictions.splits
            and not one.rows.n_seeds
            for one in scores
        )
        if len(scores[0].by_part) > 1 and are_matched:
            by_split = metric.sign * np.array([one.by_part for one in scores])
            lines = ax.plot(by_split, rows, color=GREY, alpha=0.5, linewidth=0.6, marker=".", markersize=4)
            lines[0].set_label("one split")
        for row, one in enumerate(scores):
            if one.rows.n_seeds and not math.isnan(one.estimate):
                name = "" if "one seed" in ax.get_legend_handles_labels()[1] else "one seed"
                ax.plot(
                    metric.sign * by_seed(one),
                    np.full(len(by_seed(one)), row),
                    "|",
                    color=GREY,
                    markersize=12,
                    label=name,
                )
        intervals = [estimate_interval(one, self._level)[0] for one in scores]
        has_intervals = not all(np.isnan(interval.low) for interval in intervals)
        for row, interval in enumerate(intervals):
            ax.plot(metric.sign * np.array([interval.low, interval.high]), [row, row], color=BLUE, linewidth=2.5)
        estimates = [one.value for one in scores]
        ax.plot(
            estimates,
            rows,
            "o",
            color=BLUE,
            markeredgecolor="white",
            markersize=9,
            label=label("estimate" + f", {format_level(self._level)} CI" * has_intervals),
        )
        self._draw_pooled(ax, metric.sign)
        ax.set_yticks(range(len(self._names)), self._names)
        ax.set(ylim=(len(self._names) - 0.5, -0.5), xlabel=label(wording.directed_title(metric), 60))
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
        if self._sizes:
            side = beside(ax, [" / ".join(map(str, sizes.values())) for sizes in self._sizes])
            side.set_ylabel(" / ".join(self._sizes[0]))

    def _draw_pooled(self, ax: Any, sign: int) -> None:
        for row, (name, one) in enumerate(self._pooled.items(), start=len(self._scores)):
            low, middle, high = sign * np.array([one.low, one.estimate, one.high])
            if name == "pooled":
                ax.fill([low, middle, high, middle], row + np.array([0, 0.3, 0, -0.3]), color=ORANGE)
                ax.axvline(middle, color=GREY, linewidth=0.8, linestyle=":", zorder=0)
            else:
                ax.plot([low, high], [row, row], "|-", color=ORANGE, linewidth=2.5, markersize=9)


class DifferencesDisplay(Display):
    """The difference of each tested pair, with its interval and adjusted p-value. Detected ones are filled.

    Parameters
    ----------
    comparison : Comparison
        The result to draw.
    """

    def __init__(self, comparison: Comparison) -> None:
        if not isinstance(comparison, Comparison):
            raise TypeError(f"Differences need a Comparison; got {type(comparison).__name__}.")
        self._settings, self._pairs = comparison._settings, comparison._ordered_pairs()
        self._metric = comparison._scores(self._pairs[0].a).metric
        self._rows = [
            wording.oriented(pair, self._metric.sign, self._settings.baseline is not None) for pair in self._pairs
        ]

    @classmethod
    def from_result(cls, comparison: Comparison, *, ax: Any = None) -> "DifferencesDisplay":
        """Draw a ``Comparison``. For another metric or test, pass ``comparison.retest(...)``.

        Parameters
        ----------
        comparison : Comparison
            The result to draw.
        ax : matplotlib Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        DifferencesDisplay
            The drawn display, with ``ax_`` and ``figure_``.
        """
        return cls(comparison).plot(ax)

    def _labels(self) -> list[str]:
        return [label(row[0], 44) for row in self._rows]

    def _size(self) -> tuple[float, float]:
        return 7.5, 0.3 + 0.85 * height_for(self._labels())

    def _draw(self, ax: Any) -> None:
        level, rows = self._settings.confidence_level, np.arange(len(self._rows))
        ax.axvline(0, color=GREY, linewidth=1)
        for row, pair, (_, difference, low, high) in zip(rows, self._pairs, self._rows, strict=True):
            ax.plot([low, high], [row, row], color=BLUE, linewidth=2)
            ax.plot(
                difference, row, "o", color=BLUE, markerfacecolor=BLUE if pair.adjusted_pvalue < 1 - level else "white"
            )
        ax.set_yticks(rows, self._labels())
        is_adjusted = len(rows) > 1 and self._settings.adjustment and wording.has_adjusted_bounds(self._pairs)
        kind = f"adjusted {format_level(level)} CI" if is_adjusted else f"{format_level(level)} CI"
        lines = [
            f"difference in {wording.directed_title(self._metric)}, {kind}",
            wording.disagreement(self._pairs, level),
        ]
        ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel="\n".join(label(line, 50) for line in lines if line))
        test = PAIR_TESTS[self._pairs[0].method].title + wording.adjustment(self._settings.adjustment, len(rows))
        ax.set_title(f"p: {test}", loc="right", fontsize="medium")
        beside(ax, [format_pvalue(pair.adjusted_pvalue) for pair in self._pairs])
