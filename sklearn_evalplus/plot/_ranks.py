"""Ranks: over data sets in a critical-difference diagram, and on one data set with their bounds."""

import math
from typing import Any

from .._analyses.across_datasets import DatasetComparison
from .._format.numbers import format_estimate, format_level
from .._report import wording
from .._results.comparison import Comparison
from ._base import BLUE, Display, beside, checked, height_for, label

_BAR_STEP = 0.35


class CriticalDifferenceDisplay(Display):
    """Mean ranks over data sets. A bar joins neighbours among which no pair's adjusted Wilcoxon test is significant.

    Parameters
    ----------
    result : DatasetComparison
        The result of :func:`compare_across_datasets`, without a baseline.
    """

    def __init__(self, result: DatasetComparison) -> None:
        if not isinstance(result, DatasetComparison):
            raise TypeError(f"This diagram needs the result of compare_across_datasets; got {type(result).__name__}.")
        if result._baseline is not None:
            raise ValueError("This diagram needs every pair tested. Compare again without a baseline.")
        self._result = result
        self._ranks = dict(sorted(result.mean_ranks.items(), key=lambda item: item[1]))
        names, level = list(self._ranks), 1 - result._confidence_level
        differing = [sorted(map(names.index, (p.a, p.b))) for p in result.pairs if p.adjusted_pvalue < level]
        self.groups: list[list[str]] = []
        for start in range(len(names)):
            run = names[start : min((last for first, last in differing if first >= start), default=len(names))]
            if len(run) > 1 and not (self.groups and run[-1] in self.groups[-1]):
                self.groups.append(run)

    @classmethod
    def from_result(cls, result: DatasetComparison, *, ax: Any = None) -> "CriticalDifferenceDisplay":
        """Draw the result of ``compare_across_datasets``.

        Parameters
        ----------
        result : DatasetComparison
            The result of :func:`compare_across_datasets`, without a baseline.
        ax : matplotlib Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        CriticalDifferenceDisplay
            The drawn display, with ``ax_`` and ``figure_``.
        """
        return cls(result).plot(ax)

    def _label(self, name: str) -> str:
        return label(f"{name} ({self._ranks[name]:.2f})", 28)

    def _size(self) -> tuple[float, float]:
        n_lines = max(self._label(name).count("\n") + 1 for name in self._ranks)
        return 8, 1.3 + 0.21 * max(2, n_lines) * (math.ceil(len(self._ranks) / 2) + _BAR_STEP * len(self.groups))

    def _draw(self, ax: Any) -> None:
        n, half = len(self._ranks), math.ceil(len(self._ranks) / 2)
        top = _BAR_STEP * (len(self.groups) + 2)
        for position, (name, rank) in enumerate(self._ranks.items()):
            is_left = position < half
            depth, edge = top + (position if is_left else n - 1 - position), 1 - n / 30 if is_left else n + n / 30
            ax.plot([rank, rank, edge], [0, depth, depth], color="black", linewidth=0.8, clip_on=False)
            text, side = self._label(name), "right" if is_left else "left"
            ax.annotate(
                text, (edge, depth), (-4 if is_left else 4, 0), textcoords="offset points", ha=side, va="center"
            )
        for position, group in enumerate(self.groups, start=1):
            ends = [self._ranks[group[0]], self._ranks[group[-1]]]
            ax.plot(ends, [_BAR_STEP * position] * 2, color=BLUE, linewidth=4, solid_capstyle="round", clip_on=False)
        ax.set(xlim=(1 - n / 20, n + n / 20), ylim=(top + half - 0.5, 0), xticks=range(1, n + 1), yticks=[])
        ax.spines[:].set_visible(False)
        ax.spines["top"].set(visible=True, bounds=(1, n))
        ax.xaxis.tick_top()
        result = self._result
        ax.set_title(f"mean rank over {len(result.scores)} data sets (1 is best)", fontsize="medium")
        test = f"Wilcoxon{wording.adjustment(result._correction, len(result.pairs))}"
        ax.set_xlabel(f"bars: no difference detected ({test})", fontsize="small")


class RanksDisplay(Display):
    """Each estimator's rank in a comparison, with the ranks that it may truly have, and its score.

    Parameters
    ----------
    comparison : Comparison
        The result to draw.
    """

    def __init__(self, comparison: Comparison) -> None:
        self._ranks = checked(comparison, Comparison, "compare_estimators or compare_evaluations").ranks
        self._metric, self._level = comparison._all_scores[0].metric, comparison._settings.confidence_level

    @classmethod
    def from_result(cls, comparison: Comparison, *, ax: Any = None) -> "RanksDisplay":
        """Draw the table ``comparison.ranks``.

        Parameters
        ----------
        comparison : Comparison
            The result to draw.
        ax : matplotlib Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        RanksDisplay
            The drawn display, with ``ax_`` and ``figure_``.
        """
        return cls(comparison).plot(ax)

    def _size(self) -> tuple[float, float]:
        return 6.4, 0.3 + 0.85 * height_for([label(name) for name in self._ranks["name"]])

    def _draw(self, ax: Any) -> None:
        ranks, rows = self._ranks, range(len(self._ranks["name"]))
        ax.barh(rows, ranks["high"] - ranks["low"] + 0.7, 0.6, ranks["low"] - 0.35, color=BLUE, alpha=0.25)
        ax.plot(ranks["rank"], rows, "o", color=BLUE)
        ax.set_yticks(rows, [label(name) for name in ranks["name"]])
        ax.xaxis.get_major_locator().set_params(integer=True)
        title = label(f"rank (1 is best), with joint {format_level(self._level)} bounds", 60)
        ax.set(xlim=(0.5, len(rows) + 0.5), ylim=(len(rows) - 0.5, -0.5), xlabel=title)
        side = beside(ax, [format_estimate(self._metric.sign * score) for score in ranks["score"]])
        side.set_ylabel(label(wording.directed_title(self._metric)))
