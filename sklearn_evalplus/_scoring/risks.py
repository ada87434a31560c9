"""The formulas of the metrics that read a risk: one class's probability, or that of an event in censored time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from .._data.arrays import Array, as_numbers
from .._data.targets import Target
from ..metrics._counts import divide
from ..metrics._survival import Censoring, Measured, events_by
from ..metrics._usefulness import finite_logits, fit_logistic, recalibration
from .formulas import Formula, RowMean, Slope, WithinParts, are_probabilities, or_ones
from .ranking import comparable_scores

_MOST_STEPS = 100


def _read_positive(positive: int, target: Target, rows: Array, response: Array) -> tuple[Array, Array] | None:
    return (target.codes[rows] == positive, response[:, positive]) if are_probabilities(response, 2) else None


@dataclass(frozen=True)
class RiskMean(RowMean):
    """A row mean that reads one class's probability, such as the gain from treating."""

    positive: int = 1

    def read(self, target: Target, rows: Array, response: Array) -> tuple[Array, Array] | None:
        inputs = _read_positive(self.positive, target, rows, response)
        return inputs and (inputs[0], inputs[1].astype(float))


@dataclass(frozen=True)
class Recalibration(Formula):
    """The calibration intercept, or the slope."""

    positive: int
    with_slope: bool

    def read(self, target: Target, rows: Array, response: Array) -> tuple[Array, Array] | None:
        return _read_positive(self.positive, target, rows, response)

    def _fit(self, truth: Array, response: Array, weights: Array) -> tuple[Array, Array, Any]:
        if response.ndim == 1:
            return recalibration(truth, response, weights, self.with_slope)
        response = np.nan_to_num(response)  # which leaves no slope
        design = np.column_stack([np.ones(len(truth)), response[:, 0]])
        return fit_logistic(design, truth, weights, response[:, 1]), design, response[:, 1]

    def one(self, truth: Array, response: Array, weights: Array | None) -> float:
        return float(self._fit(truth, response, or_ones(weights, truth)[None])[0][0, -1])

    def left_out(self, truth: Array, response: Array, weights: Array) -> Array:
        """Return the value without each row, by one Newton step from the fit to all rows."""
        (coefficients,), design, offset = self._fit(truth, response, weights[None])
        if np.isnan(coefficients).any():
            return np.full(len(truth), np.nan)
        fitted = special.expit(design @ coefficients + offset)
        curvature = weights * fitted * (1 - fitted)
        directions = design @ np.linalg.inv((design.T * curvature) @ design)
        leverages = curvature * (directions * design).sum(axis=1)
        return np.asarray(coefficients[-1] - divide(directions[:, -1] * weights * (truth - fitted), 1 - leverages))


class LogisticSlope(Recalibration, Slope):
    """The calibration slope of probabilities."""

    least_rows_in_a_part = 10  # an intercept for each part of m rows inflates a logistic slope by about m / (m - 1)

    def residuals(self, truth: Array, response: Array, weights: Array) -> tuple[Array, Array, Array]:
        (intercept,), _, logits = recalibration(truth, response, weights[None], with_slope=False)
        fitted = special.expit(logits + intercept)
        return weights * (truth - fitted), weights * fitted * (1 - fitted), logits

    def fit_levels(self, truth: Array, response: Array, part_numbers: Array, weights: Array) -> Array:
        """Fit one slope and an intercept for each part, by Newton's method. A part of one class tells nothing."""
        logits, total = finite_logits(response), partial(np.bincount, part_numbers)
        is_mixed = ((total(weights * truth) > 0) & (total(weights * ~truth) > 0))[part_numbers]
        weights, margins, slope = weights * is_mixed, np.zeros(len(truth)), 0.0
        for _ in range(_MOST_STEPS):
            fitted = special.expit(margins)
            information, residuals = weights * fitted * (1 - fitted), weights * (truth - fitted)
            centred = (logits - divide(total(information * logits), total(information), 0.0)[part_numbers]) * is_mixed
            rise = divide(residuals @ centred, information @ centred**2, 0.0)
            step = divide(total(residuals), total(information), 0.0)[part_numbers] + rise * centred
            if np.abs(step).max() < 1e-9:
                return np.column_stack(
                    [centred, np.where(is_mixed, margins - slope * centred, np.where(truth, 40, -40))]
                )
            damping = min(1, 2 / np.abs(step).max())
            margins, slope = margins + damping * step, slope + damping * rise
        return np.zeros((len(truth), 2))


@dataclass(frozen=True)
class Censored(Formula):
    """A measure that gives its own slopes in the rows' weights, and so its influences."""

    measure: Callable[..., Measured]
    horizon: float | None

    def read(self, target: Target, rows: Array, response: Array) -> tuple[Array, Array] | None:
        risks = as_numbers(response, "The predicted risk")
        if not isinstance(self, WithinParts) and not -1e-9 <= risks.min() <= risks.max() <= 1 + 1e-9:
            raise ValueError("a predicted risk lies outside 0 to 1.")
        return target.y[rows], risks

    def _measured(self, truth: Array, response: Array, weights: Array) -> Measured:
        risks, parts = response.T if response.ndim == 2 else (response, np.zeros(len(truth)))
        arguments = {} if self.horizon is None else {"horizon": self.horizon}
        return self.measure(truth, risks, parts.astype(np.intp), weights, **arguments)

    def why_too_small(self, target: Target, rows: Array) -> str | None:
        y, ones = target.y[rows], np.ones(len(rows))
        if len(rows) and self.horizon is not None and not Censoring(y, self.horizon, ones).is_defined:
            return "a part has no row that was followed up to the horizon"
        return None

    def one(self, truth: Array, response: Array, weights: Array | None) -> float:
        return float(self._measured(truth, response, or_ones(weights, truth))[0])

    def left_out(self, truth: Array, response: Array, weights: Array) -> Array:
        """Return it to first order; NaN if the value rests on one event."""
        value, slopes = self._measured(truth, response, weights)
        is_lone = isinstance(self, WithinParts) and np.count_nonzero(weights * events_by(truth, self.horizon)) < 2
        return np.full(len(truth), np.nan) if is_lone else value - slopes


class CensoredRanking(Censored, WithinParts):
    """A share of concordant pairs. Its levelled response has each row's risk and part, and pairs stay in one part."""

    def why_too_small(self, target: Target, rows: Array) -> str | None:
        y = target.y[rows]
        is_event = events_by(y, self.horizon)
        may_be_later = (
            ~is_event if self.horizon is not None else ~is_event | (y["time"] > y["time"][is_event].min(initial=np.inf))
        )
        least = self.horizon or y["time"][is_event].min(initial=np.inf)
        if not is_event.any() or not (may_be_later & (y["time"] >= least)).any():
            return "a part has no event that another of its rows outlived"
        return super().why_too_small(target, rows)

    def levelled(self, truth: Array, response: Array, part_numbers: Array, weights: Array) -> Array:
        return np.column_stack([response, part_numbers])

    def on_one_scale(self, truth: Array, response: Array, part_numbers: Array, weights: Array) -> Array:
        return comparable_scores(np.zeros(len(truth), dtype=bool), response, part_numbers, weights)


def check_horizon(name: str, horizon: float | None, y: Array) -> None:
    if horizon is not None and horizon > y["time"].max():
        raise ValueError(
            f"The horizon of {name!r}, {horizon:g}, lies beyond the follow-up, which ends at {y['time'].max():g}. Use "
            "an earlier one, in the units of y."
        )
    if horizon is not None and not events_by(y, horizon).any():
        raise ValueError(
            f"There is no event by the horizon of {name!r}, {horizon:g}; the first is at "
            f"{y['time'][y['event']].min():g}. Use a later one, in the units of y."
        )
