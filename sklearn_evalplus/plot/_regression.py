"""A regression's observed values, or its residuals, against its predictions."""

import math
from typing import Any

import numpy as np
from sklearn import metrics as sklearn_metrics

from .._target_kinds import VALUES
from .._validation import check_count, check_option
from ._base import GREY, Display, evaluations_in, label, line_style, pyplot

_KINDS = ["actual_vs_predicted", "residual_vs_predicted"]


class PredictionErrorDisplay(Display):
    """A point for each tested row of a regression: of the first repeat or seed, if there are several.

    Parameters
    ----------
    result : Comparison, Evaluation, Subgroups or fitted NestedCrossValidator
        The result to draw.
    kind : {"actual_vs_predicted", "residual_vs_predicted"}, default="actual_vs_predicted"
        Whether the vertical axis has the observed value, or that less the predicted one.
    subsample : int or None, default=1000
        The most points for each estimator, drawn at random with a fixed seed.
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

    @classmethod
    def from_result(
        cls, result: Any, *, kind: str = "actual_vs_predicted", subsample: int | None = 1000, ax: Any = None
    ) -> "PredictionErrorDisplay":
        """Draw the test predictions of each estimator, or of each subgroup.

        Parameters
        ----------
        result : Comparison, Evaluation, Subgroups or fitted NestedCrossValidator
            The result to draw.
        kind : {"actual_vs_predicted", "residual_vs_predicted"}, default="actual_vs_predicted"
            Whether the vertical axis has the observed value, or that less the predicted one.
        subsample : int or None, default=1000
            The most points for each estimator.
        ax : matplotlib Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        PredictionErrorDisplay
            The drawn display, with ``ax_`` and ``figure_``.
        """
        return cls(result, kind, subsample).plot(ax)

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
