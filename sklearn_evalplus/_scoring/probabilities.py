"""The formulas of the metrics that read one class's probability."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from .._data import Array, Target
from ..metrics._counts import divide
from ..metrics._logistic import recalibration
from .formulas import Formula, RowMean, are_probabilities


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
    """The calibration slope, or the intercept."""

    positive: int
    with_slope: bool

    def read(self, target: Target, rows: Array, response: Array) -> tuple[Array, Array] | None:
        return _read_positive(self.positive, target, rows, response)

    def many(self, truth: Array, response: Array, weights: Array) -> Array:
        return recalibration(truth, response, weights, self.with_slope)[0][:, -1]

    def left_out(self, truth: Array, response: Array, weights: Array) -> Array:
        """Return the value without each row, by one Newton step from the fit to all rows."""
        (coefficients,), design, offset = recalibration(truth, response, weights[None], self.with_slope)
        if np.isnan(coefficients).any():
            return np.full(len(truth), np.nan)
        fitted = special.expit(design @ coefficients + offset)
        curvature = weights * fitted * (1 - fitted)
        directions = design @ np.linalg.inv((design.T * curvature) @ design)
        leverages = curvature * (directions * design).sum(axis=1)
        return np.asarray(coefficients[-1] - divide(directions[:, -1] * weights * (truth - fitted), 1 - leverages))
