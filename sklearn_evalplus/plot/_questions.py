"""Is it above chance, would more data help, and which features does it rely on?"""

import math
from typing import Any

import numpy as np

from .._analyses.importance import ImportanceResult, by_importance
from .._analyses.learning_curve import LearningCurveResult
from .._analyses.permutation import PermutationResult
from .._inference.intervals import estimate_interval
from .._report.wording import directed_title
from .._validation import check_count
from ._base import BLUE, GREY, Display, beside, checked, height_for, label, line_style


class PermutationDisplay(Display):
    """The result of :func:`permutation_test`: the scores on permuted targets, and the score on the true one."""

    def __init__(self, result: Any) -> None:
        self._result = checked(result, PermutationResult, "permutation_test")

    def _draw(self, ax: Any) -> None:
        result, metric = self._result, self._result._scores.metric
        null = metric.sign * result.null_scores[~np.isnan(result.null_scores)]
        distinct = np.unique(null.round(12))
        # Scores such as accuracy lie on a grid, which bins of any other width would turn into a comb.
        step = np.diff(distinct).min() if len(distinct) > 1 else 0.01
        width = step * max(1, math.ceil(np.ptp(null) / 25 / step))
        edges = np.arange(null.min() - step / 2, null.max() + width, width)
        ax.hist(null, edges, color=GREY, alpha=0.7, label=f"{len(result.null_scores)} permuted targets")
        text = f"true target (p = {result.pvalue:.2g})"
        ax.axvline(metric.sign * result.score, color=BLUE, linewidth=2.5, label=text)
        ax.set(xlabel=label(directed_title(metric), 60), ylabel="permutations")
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, fontsize="small")


class LearningCurveDisplay(Display):
    """The result of :func:`evaluate_learning_curve`: the score at each training size, with its 95% interval.

    ``metric`` names one of the result's metrics; by default the main one.
    """

    def __init__(self, result: Any, metric: str | None = None) -> None:
        curve = checked(result, LearningCurveResult, "evaluate_learning_curve")
        self._sizes, self._scores = curve.sizes, [evaluation._metric(metric) for evaluation in curve.evaluations]

    def _draw(self, ax: Any) -> None:
        metric, intervals = self._scores[0].metric, [estimate_interval(one, 0.95)[0] for one in self._scores]
        estimates, low, high = metric.sign * np.array([(one.estimate, one.low, one.high) for one in intervals]).T
        name = label(self._scores[0].predictions.estimator)
        (line,) = ax.plot(self._sizes, estimates, marker="o", label=f"{name}, 95% CI", **line_style(len(ax.lines)))
        ax.fill_between(self._sizes, low, high, color=line.get_color(), alpha=0.16, linewidth=0)
        ax.set(xlabel="training rows", ylabel=label(directed_title(metric), 40))
        ax.legend(frameon=False, fontsize="small")


class ImportanceDisplay(Display):
    """The result of :func:`feature_importance`, for the ``max_features`` most important features.

    It shows the spread over the splits, and how often each feature was selected.
    """

    def __init__(self, result: Any, max_features: int = 20) -> None:
        self._result = checked(result, ImportanceResult, "feature_importance")
        check_count("max_features", max_features, 1, math.inf)
        shown = by_importance(self._result.table, max_features)
        self._table = {name: column[shown] for name, column in self._result.table.items()}

    def _size(self) -> tuple[float, float]:
        return 6.4, height_for([label(name) for name in self._table["feature"]])

    def _draw(self, ax: Any) -> None:
        table, rows = self._table, np.arange(len(self._table["feature"]))
        spread = None if np.isnan(table["std"]).all() else table["std"]
        ax.barh(rows, table["importance"], xerr=spread, color=BLUE, ecolor=GREY, height=0.6)
        ax.axvline(0, color=GREY, linewidth=0.8)
        ax.set_yticks(rows, [label(name) for name in table["feature"]])
        lines = "" if spread is None else " (lines: SD over splits)"
        ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel=label(f"{self._result._change} when shuffled{lines}", 60))
        if "selected" in table:
            beside(ax, [f"{share:.0%}" for share in table["selected"]], "splits that selected it")
