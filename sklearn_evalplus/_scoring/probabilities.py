"""The formulas of the metrics that read one class's probability."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from .._data import Array, Target
from ..metrics._counts import divide
from ..metrics._logistic import finite_logits, fit_logistic, recalibration
from .formulas import Formula, RowMean, Slope, are_probabilities

_MOST_STEPS = 100


def _read_positive(positive: int, target: Target, rows: Array, response: Array) -> tuple[Array, Array] | None:
    return (target.codes[rows] == positive, response[:, positive]) if are_probabilities(response, 2) else None


@dataclass(frozen=True)
class NetBenefit(RowMean):
    """A row mean of the gain from treating."""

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

    def many(self, truth: Array, response: Array, weights: Array) -> Array:
        return self._fit(truth, response, weights)[0][:, -1]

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
