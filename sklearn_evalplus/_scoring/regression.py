"""Correlations and the calibration line of a regression."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .._data.arrays import Array, as_numbers, as_weights
from .._data.targets import Target
from ..metrics._counts import divide
from .formulas import Formula, RowMean, Slope, without
from .ranking import weight_below


def _centred(values: Array, weights: Array, part_numbers: Array | None = None) -> Array:
    parts = np.zeros(len(values), dtype=np.intp) if part_numbers is None else part_numbers
    centred = values - divide(np.bincount(parts, weights * values), np.bincount(parts, weights), 0.0)[parts]
    return centred if not np.abs(centred[weights > 0]).max(initial=0) <= 1e-12 * np.abs(values).max() else 0 * centred


@dataclass(frozen=True)
class Line(Slope):
    """The slope of the truth on the prediction, or their correlation. That is 0 if the predictions do not vary."""

    is_correlation: bool = False
    is_of_ranks: bool = False
    least_rows_in_a_part: ClassVar[int] = 5

    def rounds_alike(self, response: Array, weights: Array | None) -> bool:
        return True

    def why_too_small(self, target: Target, rows: Array) -> str | None:
        return None if (target.y[rows] != target.y[rows[0]]).any() else "the target does not vary within a part"

    def _sides(self, truth: Array, response: Array, weights: Array) -> tuple[Array, Array]:
        sides = (response, truth) if response.ndim == 1 else (response[:, 0], truth - response[:, 1])
        if self.is_of_ranks and not np.isnan(response).any():
            sides = weight_below(sides[0], weights), weight_below(sides[1], weights)
        return _centred(sides[0].astype(float), weights), _centred(sides[1], weights)

    def _from_sums(self, xx: Any, xy: Any, yy: Any) -> Array:
        if not self.is_correlation:
            return divide(xy, xx)
        return np.where(yy > 0, divide(xy, np.sqrt(xx * yy), 0.0).clip(-1, 1), np.nan)

    def many(self, truth: Array, response: Array, weights: Array) -> Array:
        by_set = ((own, *self._sides(truth, response, own)) for own in weights)
        return self._from_sums(*np.transpose([(own @ x**2, own @ (x * y), own @ y**2) for own, x, y in by_set]))

    def left_out(self, truth: Array, response: Array, weights: Array) -> Array:
        x, y = self._sides(truth, response, weights)
        xx, xy, yy = weights @ x**2, weights @ (x * y), weights @ y**2
        own = weights * divide(weights.sum(), without(weights.sum(), weights))  # the means move away from the row
        values = self._from_sums(without(xx, own * x**2), xy - own * x * y, without(yy, own * y**2))
        if not (self.is_of_ranks and xx > 0 and yy > 0):
            return values
        # A row also lifts the ranks of those above it.
        lifts = weight_below(-x, weights * (y - xy / xx * x)) + weight_below(-y, weights * (x - xy / yy * y))
        return np.asarray(values - weights * lifts / math.sqrt(xx * yy))

    def residuals(self, truth: Array, response: Array, weights: Array) -> tuple[Array, Array, Array]:
        errors = _centred(truth - response, weights)
        information = divide(weights, np.average(errors**2, weights=weights), 0.0)
        return information * errors, information, response

    def fit_levels(self, truth: Array, response: Array, part_numbers: Array, weights: Array) -> Array:
        levels = truth - _centred(truth, weights, part_numbers)
        return np.column_stack([_centred(response.astype(float), weights, part_numbers), levels])


def signed_error(truth: Array, predicted: Array) -> Array:
    return np.asarray(truth - predicted)


FORMULAS: dict[str, Formula] = {
    "pearson": Line(is_correlation=True),
    "spearman": Line(is_correlation=True, is_of_ranks=True),
    "regression_slope": Line(),
    "mean_error": RowMean(signed_error),
}


def _score(name: str, y_true: Any, y_pred: Any, sample_weight: Any) -> float:
    truth, predicted, weights = as_numbers(y_true, "y_true"), as_numbers(y_pred, "y_pred"), as_weights(sample_weight)
    return FORMULAS[name].one(truth, predicted, weights)


# Scorers are pickled with these functions' names.
def pearson(y_true: Any, y_pred: Any, sample_weight: Any = None) -> float:
    return _score("pearson", y_true, y_pred, sample_weight)


def spearman(y_true: Any, y_pred: Any, sample_weight: Any = None) -> float:
    return _score("spearman", y_true, y_pred, sample_weight)


def regression_slope(y_true: Any, y_pred: Any, sample_weight: Any = None) -> float:
    return _score("regression_slope", y_true, y_pred, sample_weight)


def mean_error(y_true: Any, y_pred: Any, sample_weight: Any = None) -> float:
    return _score("mean_error", y_true, y_pred, sample_weight)
