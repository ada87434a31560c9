"""Whether a model's predictions can be taken at their word, and whether acting on them does good."""

import math
from typing import Any

import numpy as np
from sklearn import metrics as sklearn_metrics

from .._data.arrays import as_numbers
from .._data.targets import VALUES
from .._inference.curves import Ranked, benefit_band, calibration_band, probabilities_of
from .._results.evaluation import Evaluation
from .._validation import check_count, check_option
from ..metrics._counts import divide
from ._base import GREY, Display, evaluations_in, label, line_style, pyplot
from ._classification import BandDisplay

_SPREAD_MIDDLE, _SPREAD_HEIGHT = -0.13, 0.09
_AXIS_ENDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.4, 0.5, 0.75)
_KINDS = ["actual_vs_predicted", "residual_vs_predicted"]


class _ProbabilityDisplay(BandDisplay):
    """Curves of the probabilities as they are."""

    _least_sides = 1

    def _read(self, name: str, evaluation: Evaluation, positive: int) -> Ranked:
        found = probabilities_of(evaluation._metric(None), positive)
        if found is None:
            raise ValueError(
                f"{name} gave no probabilities, so it has no such curve. Use a model with predict_proba, or "
                'NestedCrossValidator(calibration="sigmoid"); for a table, pass y_proba.'
            )
        return found

    def _highest_risk(self) -> float:
        """Return 1, or for a rare outcome a round probability that nearly all predictions stay below."""
        curves = self._curves.values()
        needed = max(max(np.quantile(one.scores, 0.995), 2 * one.is_positive.mean()) for one in curves)
        is_rare = all(one.is_positive.mean() < 0.25 for one in curves)
        return next((end for end in _AXIS_ENDS if is_rare and needed <= end), 1.0)


class CalibrationCurveDisplay(_ProbabilityDisplay):
    """The observed share of positives against the predicted probability, smoothed by a spline.

    Beneath it is the spread of the predictions: positive rows upwards and the others downwards, each scaled by itself.
    For a rare outcome, the axes end just above all but the highest 0.5% of the predictions.
    It takes the arguments of :class:`RocDisplay`.
    """

    def _size(self) -> tuple[float, float]:
        return 7.4, 5.2

    def _curve(self, ax: Any, ranking: Ranked, colour: str) -> tuple[Any, float]:
        band = calibration_band(ranking, self._level)
        self._shade(ax, band, colour)
        end = self._highest_risk()
        middle, height, ticks = end * _SPREAD_MIDDLE, end * _SPREAD_HEIGHT, np.linspace(0, end, 6)
        for side, members in ((1, ranking.is_positive), (-1, ~ranking.is_positive)):
            scores, weights = ranking.scores[members].clip(0, end), ranking.weights[members]
            counts, edges = np.histogram(scores, 50, (0, end), weights=weights)
            heights = middle + side * height * divide(counts, counts.max(), 0.0)
            ax.stairs(heights, edges, baseline=middle, fill=True, color=colour, alpha=0.45, linewidth=0)
        names = {middle + 0.55 * height: "positives", middle - 0.55 * height: "others"}
        ax.set_yticks([*ticks, *names], [*(f"{tick:.3g}" for tick in ticks), *names.values()])
        ax.set(xlim=(-0.02 * end, 1.02 * end), xticks=ticks, xlabel="predicted probability")
        ax.set(ylim=(-0.24 * end, 1.02 * end), ylabel="observed share of positives")
        return ax.plot(band.x, band.y, marker="o" if len(band.x) == 1 else "")[0], math.nan

    def _references(self, prevalence: float | None) -> dict[str, tuple[Any, Any]]:
        return {"ideal": ([0, 1], [0, 1])}


class DecisionCurveDisplay(_ProbabilityDisplay):
    """The net benefit at each threshold, beside that of treating everyone and of treating nobody.

    Parameters
    ----------
    result, pos_label, confidence_level
        As in :class:`RocDisplay`.
    thresholds : array-like, optional
        The probabilities from which one would treat. By default 0.01 to 0.99; for a rare outcome, the axis then ends
        where the predictions do.

    References
    ----------
    Vickers, A. J. and Elkin, E. B. (2006). Decision curve analysis: a novel method for evaluating prediction models.
    Medical Decision Making 26.
    """

    def __init__(
        self, result: Any, pos_label: Any = None, thresholds: Any = None, confidence_level: float | None = 0.95
    ) -> None:
        super().__init__(result, pos_label, confidence_level)
        self._end, steps = self._highest_risk() if thresholds is None else 1, np.arange(1, 100) / 100
        given = np.append(steps, (steps * self._end).round(9)) if thresholds is None else thresholds
        self._thresholds = np.unique(as_numbers(given, "thresholds"))
        if len(self._thresholds) < 2 or self._thresholds[0] < 0 or self._thresholds[-1] >= 1:
            raise ValueError(f"thresholds must be two or more probabilities, from 0 to below 1; got {thresholds!r}.")

    def _curve(self, ax: Any, ranking: Ranked, colour: str) -> tuple[Any, float]:
        band = benefit_band(ranking, self._thresholds, self._level)
        self._shade(ax, band, colour)
        most = max(float(np.average(one.is_positive, weights=one.weights)) for one in self._curves.values()) or 1
        ax.set(xlim=(band.x[0], min(band.x[-1], self._end)), xlabel="threshold probability")
        ax.set(ylim=(-0.25 * most, 1.2 * most), ylabel="net benefit")
        return ax.plot(band.x, band.y)[0], math.nan

    def _references(self, prevalence: float | None) -> dict[str, tuple[Any, Any]]:
        x = self._thresholds
        everyone = {} if prevalence is None else {"treat all": (x, prevalence - (1 - prevalence) * x / (1 - x))}
        return {**everyone, "treat none": (x, np.zeros(len(x)))}


class PredictionErrorDisplay(Display):
    """A point for each tested row of a regression: of the first repeat or seed, if there are several.

    Parameters
    ----------
    result : Comparison, Evaluation, Subgroups or fitted NestedCrossValidator
        What to draw.
    kind : {"actual_vs_predicted", "residual_vs_predicted"}, default="actual_vs_predicted"
        Whether the vertical axis has the observed value, or that less the predicted one.
    subsample : int or None, default=1000
        The most points for each estimator.
    """

    def __init__(self, result: Any, kind: str = "actual_vs_predicted", subsample: int | None = 1000) -> None:
        check_option("kind", kind, _KINDS)
        check_count("subsample", 1 if subsample is None else subsample, 1, math.inf)
        self._kind, self._points = kind, {}
        for name, evaluation in evaluations_in(result).items():
            predictions = evaluation._predictions
            predictions.target.require("This figure", VALUES)
            if predictions.target.y.ndim > 1:
                raise ValueError("This figure needs one output. Pass one of by_label().evaluations.")
            rows, responses = (repeat := evaluation._rows.repeats[0]).rows, repeat.responses
            if responses["predict"].ndim > 1:
                raise ValueError(f"This figure needs one prediction for each row, and {name} gives several.")
            firsts = np.unique(rows, return_index=True)[1]
            shown = np.random.default_rng(0).permutation(firsts)[:subsample]
            self._points[name] = predictions.target.y[rows[shown]].astype(float), responses["predict"][shown]

    def _size(self) -> tuple[float, float]:
        return 6.4, 5.2 if self._kind == _KINDS[0] else 4.2

    def _draw(self, ax: Any) -> None:
        truth, predicted = map(np.concatenate, zip(*self._points.values(), strict=True))
        colours = [line_style(i)["color"] for i in range(len(self._points))]
        sizes = [len(own) for own, _ in self._points.values()]
        drawn = sklearn_metrics.PredictionErrorDisplay(y_true=truth, y_pred=predicted).plot(
            ax,
            kind=self._kind,
            scatter_kwargs={"color": np.repeat(colours, sizes), "s": 12, "alpha": 0.5, "linewidths": 0},
            line_kwargs={"color": GREY},
        )
        marks = [ax.plot([], [], "o", color=colour)[0] for colour in colours]
        ax.legend([*marks, drawn.line_], [*map(label, self._points), "ideal"], fontsize="small")
        ax.set(xlabel="predicted", ylabel="observed" if self._kind == _KINDS[0] else "observed minus predicted")
        if self._kind == _KINDS[0]:
            for axis in (ax.xaxis, ax.yaxis):  # scikit-learn's ticks lie at any fraction of the range
                axis.set_major_locator(pyplot().MaxNLocator(6))
