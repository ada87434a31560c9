"""Scores, their differences and their ranks, with intervals."""

import math
from typing import Any

import numpy as np

from .._analyses.across_datasets import DatasetComparison
from .._analyses.breakdown import Breakdown
from .._analyses.sites import SitesResult
from .._inference.intervals import estimate_interval
from .._inference.variances.seeds import by_seed
from .._report import wording
from .._report.format import format_estimate, format_level, format_pvalue
from .._results.comparison import Comparison
from ._base import BLUE, GREY, ORANGE, Display, beside, checked, evaluations_in, height_for, label, line_style

_BAR_STEP = 0.35


class ScoresDisplay(Display):
    """Each estimator's score and interval, best first. Thin lines join the scores of one split.

    For sites it is a forest plot, with the pooled score and the range for a new site beneath them.

    Parameters
    ----------
    result : Comparison, Evaluation, Subgroups, SitesResult or fitted NestedCrossValidator
        What to draw.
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
        windows = (one.rows.design.kind == "time_series" and not one.rows.n_seeds for one in scores.values())
        self._sizes, self._is_over_time = [], all(windows) and not isinstance(result, Breakdown)
        if isinstance(result, Breakdown):
            self._sizes = [wording.sizes_of([one, *result._first._scores.values()]) for one in self._scores.values()]

    def _size(self) -> tuple[float, float]:
        return 6.4, 4.2 if self._is_over_time else 0.5 + height_for(self._names)

    def _draw_over_time(self, ax: Any) -> None:
        for position, (name, one) in enumerate(self._scores.items()):
            periods, names = one.rows.periods, one.rows.target.period_names
            assert periods is not None
            middles = np.array([np.sort(periods[part])[len(part) // 2] for part in one.rows.parts])
            x, y = np.sort(middles), one.metric.sign * one.by_part[np.argsort(middles)]
            text = f"{label(name, 30)}: {wording.score_cell(one, self._level)}"
            ax.plot(x if names is None else names[x], y, marker="o", label=text, **line_style(position))
        ax.set(xlabel="middle of the test window" + " (row)" * (names is None))
        ax.set_ylabel(label(wording.directed_title(one.metric), 45))
        ax.tick_params(axis="x", labelrotation=30)
        ax.legend(title=f"over all windows [{format_level(self._level)} CI]", fontsize="small")

    def _draw(self, ax: Any) -> None:
        if self._is_over_time:
            self._draw_over_time(ax)
            return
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
                values = metric.sign * by_seed(one)
                ax.plot(values, np.full(len(values), row), "|", color=GREY, markersize=12, label=name)
        intervals = [estimate_interval(one, self._level)[0] for one in scores]
        has_intervals = not all(np.isnan(interval.low) for interval in intervals)
        bounds = np.array([wording.unsigned(interval, metric.sign) for interval in intervals])
        edge = 1.3 * bounds[np.isfinite(bounds)].max(initial=0)
        for row, (_, low, high) in enumerate(bounds):  # a loss without an upper bound ends in an arrow
            arrow = {"marker": ">", "markevery": [1]} if math.isinf(high) else {}
            ax.plot([low, edge if arrow else high], [row, row], color=BLUE, linewidth=2.5, **arrow)
        name = label("estimate" + f", {format_level(self._level)} CI" * has_intervals)
        ax.plot(bounds[:, 0], rows, "o", color=BLUE, markeredgecolor="white", markersize=9, label=name)
        self._draw_pooled(ax, metric.sign)
        ax.set_yticks(range(len(self._names)), self._names)
        ax.set(ylim=(len(self._names) - 0.5, -0.5), xlabel=label(wording.directed_title(metric), 60))
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
        if self._sizes:
            beside(ax, [" / ".join(map(str, sizes.values())) for sizes in self._sizes], " / ".join(self._sizes[0]))

    def _draw_pooled(self, ax: Any, sign: int) -> None:
        for row, (name, one) in enumerate(self._pooled.items(), start=len(self._scores)):
            low, middle, high = sign * np.array([one.low, one.estimate, one.high])
            if name == "pooled":
                ax.fill([low, middle, high, middle], row + np.array([0, 0.3, 0, -0.3]), color=ORANGE)
                ax.axvline(middle, color=GREY, linewidth=0.8, linestyle=":", zorder=0)
            else:
                ax.plot([low, high], [row, row], "|-", color=ORANGE, linewidth=2.5, markersize=9)


class DifferencesDisplay(Display):
    """Each tested pair of a ``Comparison``, with its interval and adjusted p-value. Detected differences are filled.

    For another metric or test, pass ``comparison.retest(...)``.
    """

    def __init__(self, comparison: Comparison) -> None:
        checked(comparison, Comparison, "compare_estimators or compare_evaluations")
        self._settings, self._pairs, self._test = comparison._settings, comparison._ordered_pairs(), comparison._test
        self._metric = comparison._scores(self._pairs[0].a).metric
        self._rows = [
            wording.oriented(pair, self._metric.sign, self._settings.baseline is not None) for pair in self._pairs
        ]

    def _labels(self) -> list[str]:
        return [label(row[0], 44) for row in self._rows]

    def _size(self) -> tuple[float, float]:
        return 7.5, 0.3 + 0.85 * height_for(self._labels())

    def _draw(self, ax: Any) -> None:
        level, rows = self._settings.confidence_level, np.arange(len(self._rows))
        ax.axvline(0, color=GREY, linewidth=1)
        for row, pair, (_, difference, low, high) in zip(rows, self._pairs, self._rows, strict=True):
            ax.plot([low, high], [row, row], color=BLUE, linewidth=2)
            filling = BLUE if pair.adjusted_pvalue < 1 - level else "white"
            ax.plot(difference, row, "o", color=BLUE, markerfacecolor=filling)
        ax.set_yticks(rows, self._labels())
        is_adjusted = len(rows) > 1 and self._settings.adjustment and wording.has_adjusted_bounds(self._pairs)
        kind = f"adjusted {format_level(level)} CI" if is_adjusted else f"{format_level(level)} CI"
        title = f"difference in {wording.directed_title(self._metric)}, {kind}"
        lines = [title, wording.disagreement(self._pairs, level)]
        ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel="\n".join(label(line, 50) for line in lines if line))
        test = self._test.title + wording.adjustment(self._settings.adjustment, len(rows))
        ax.set_title(f"p: {test}", loc="right", fontsize="medium")
        beside(ax, [format_pvalue(pair.adjusted_pvalue) for pair in self._pairs])


class CriticalDifferenceDisplay(Display):
    """The mean ranks from :func:`compare_across_datasets`. A bar joins neighbours of which no pair differs clearly."""

    def __init__(self, result: DatasetComparison) -> None:
        checked(result, DatasetComparison, "compare_across_datasets")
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
            offset = -4 if is_left else 4, 0
            ax.annotate(text, (edge, depth), offset, textcoords="offset points", ha=side, va="center")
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
    """Each estimator's rank in a ``Comparison``, with the ranks that it may truly have, and its score."""

    def __init__(self, comparison: Comparison) -> None:
        self._ranks = checked(comparison, Comparison, "compare_estimators or compare_evaluations").ranks
        self._metric, self._level = comparison._all_scores[0].metric, comparison._settings.confidence_level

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
        scores = [format_estimate(self._metric.sign * score) for score in ranks["score"]]
        beside(ax, scores, label(wording.directed_title(self._metric)))
