"""The general forms of the common metrics: on a set of rows, and without each row in turn.

They give scikit-learn's values without its input checks, which cost a hundred times more than the arithmetic.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse, special

from .._data.arrays import Array
from .._data.targets import Target
from ..metrics._counts import Counts, divide

_MOST_CLASSES_IN_A_MATRIX = 128
_CELLS_AT_ONCE = 1 << 20
_MOST_BIAS = 0.5  # standard errors


class Formula(ABC):
    """The arithmetic of one metric."""

    def read(self, target: Target, rows: Array, response: Array) -> tuple[Array, Array] | None:
        """Return the truth and the response as this formula takes them, or None if only the scorer can judge them."""
        if response.dtype.kind not in "biuf" or not np.isfinite(response).all():
            return None
        if not target.n_classes:
            is_readable = response.shape[1:] == target.y.shape[1:] and target.is_numeric
            return (target.y[rows].astype(float), response) if is_readable else None
        return target.codes[rows], response

    def rounds_alike(self, response: Array, weights: Array | None) -> bool:
        """Return whether this rounds as the scorer does, which keeps single-precision outputs in single precision."""
        return bool(response.dtype != np.float32)

    def why_too_small(self, target: Target, rows: Array) -> str | None:
        """Return why these rows cannot be scored by themselves, if the target alone shows that."""
        return None

    @abstractmethod
    def one(self, truth: Array, response: Array, weights: Array | None) -> float:
        """Return the value of these rows; NaN where it is undefined."""

    @abstractmethod
    def left_out(self, truth: Array, response: Array, weights: Array) -> Array:
        """Return, for each row, the value without that row; NaN where it is then undefined."""

    def on_one_scale(self, truth: Array, response: Array, part_numbers: Array, weights: Array) -> Array:
        """Return the responses of several models, in a form in which they can be scored together."""
        return response

    def by_target(self, truths: Array, responses: Array) -> Array:
        """Return exactly what ``one`` gives, for several unweighted targets along the first axis of both arrays."""
        return np.array([self.one(truth, response, None) for truth, response in zip(truths, responses, strict=True)])


class WithinParts(Formula):
    """A measure that compares rows, and can do so within each part where the parts' models differ in their level.

    Its ``response`` may then be levelled: two columns, whose meaning is the formula's own.
    """

    def share_a_level(self, truth: Array, response: Array, part_numbers: Array, weights: Array) -> bool:
        return False

    @abstractmethod
    def levelled(self, truth: Array, response: Array, part_numbers: Array, weights: Array) -> Array:
        """Return the levelled response."""

    def on_one_scale(self, truth: Array, response: Array, part_numbers: Array, weights: Array) -> Array:
        given = truth, response, part_numbers, weights
        return response if self.share_a_level(*given) else self.levelled(*given)


class Slope(WithinParts):
    """A measure of how the truth rises with the prediction, which models of different levels would bias if pooled.

    A model that has left a part out is too low where that part is high. Its levelled response has the prediction less
    its part's mean, and the part's own level of the truth.
    """

    least_rows_in_a_part: ClassVar[int]

    @abstractmethod
    def residuals(self, truth: Array, response: Array, weights: Array) -> tuple[Array, Array, Array]:
        """Return each row's weighted residual about one common level, its information, and its prediction."""

    @abstractmethod
    def fit_levels(self, truth: Array, response: Array, part_numbers: Array, weights: Array) -> Array:
        """Return the levelled response."""

    def share_a_spread(self, truth: Array, response: Array, part_numbers: Array, weights: Array) -> bool:
        """Return whether no part's predictions vary twice as much as another's, beyond chance.

        If they do, as under different penalties, a common slope is that of the boldest models alone.
        """
        predicted, sizes = self.residuals(truth, response, weights)[2], np.bincount(part_numbers)
        spreads = np.array([one.std() for one in np.split(predicted, sizes.cumsum()[:-1])])
        is_known = (sizes >= self.least_rows_in_a_part) & (spreads > 1e-9 * np.abs(predicted).max())
        logs, chance = np.log(spreads[is_known]), 2 / np.sqrt(sizes[is_known])
        return not is_known.any() or bool((logs - chance).max() - (logs + chance).min() < math.log(2))

    def share_a_level(self, truth: Array, response: Array, part_numbers: Array, weights: Array) -> bool:
        """Return whether pooling the parts biases the slope by less than half of its standard error."""
        residuals, information, predicted = self.residuals(truth, response, weights / weights.mean())
        others = without(information.sum(), np.bincount(part_numbers, information))
        pull = divide(np.bincount(part_numbers, residuals) ** 2, others, 0.0).sum()
        precision = information @ (predicted - divide(information @ predicted, information.sum())) ** 2
        return not pull > _MOST_BIAS * math.sqrt(precision)

    def levelled(self, truth: Array, response: Array, part_numbers: Array, weights: Array) -> Array:
        """Return the levelled response, or NaN if the parts are too small for a level of their own."""
        sizes = np.bincount(part_numbers)
        if np.median(sizes[part_numbers]) < self.least_rows_in_a_part:
            return np.full((len(truth), 2), np.nan)
        return self.fit_levels(truth, response, part_numbers, weights)


@dataclass(frozen=True)
class FromCounts(Formula):
    """A metric of the confusion counts."""

    measure: Callable[[Counts], Any]
    n_classes: int

    def read(self, target: Target, rows: Array, response: Array) -> tuple[Array, Array] | None:
        return _label_codes(target, rows, response)

    def one(self, truth: Array, response: Array, weights: Array | None) -> float:
        if self.n_classes > _MOST_CLASSES_IN_A_MATRIX:
            return float(self.many(truth, response, or_ones(weights, truth)[None])[0])
        return float(self.measure(Counts.from_codes(truth, response, self.n_classes, weights)))

    def many(self, truth: Array, response: Array, weights: Array) -> Array:
        """Return the value under each row of ``weights``."""
        return np.asarray(self.measure(Counts.from_margins(*self._margins(truth, response, weights))))

    def by_target(self, truths: Array, responses: Array) -> Array:
        cells = self.n_classes * np.arange(len(truths))[:, None]
        counted = ((truths + cells)[truths == responses], truths + cells, responses + cells)
        margins = (
            np.bincount(one.ravel(), minlength=cells.size * self.n_classes).reshape(len(truths), -1) for one in counted
        )
        return np.asarray(self.measure(Counts.from_margins(*(margin.astype(float) for margin in margins))))

    def of_each_row(self, truth: Array, predicted: Array) -> Array:
        """Return the measure of each row of a multilabel target, with its labels as the cases of two classes."""
        margins = (np.column_stack([0 * one[:, 0], one.sum(axis=1)]) for one in (truth * predicted, truth, predicted))
        return np.asarray(self.measure(Counts.from_margins(*margins)))

    def _margins(self, truth: Array, response: Array, weights: Array) -> list[Array]:
        hits = _sum_by(truth, self.n_classes, weights * (truth == response))
        return [hits, _sum_by(truth, self.n_classes, weights), _sum_by(response, self.n_classes, weights)]

    def left_out(self, truth: Array, response: Array, weights: Array) -> Array:
        """Return the value without each row. Rows that agree in truth, prediction and weight share one evaluation."""
        kinds = (np.unique(weights, return_inverse=True)[1] * self.n_classes + truth) * self.n_classes + response
        _, firsts, kind_of_row = np.unique(kinds, return_index=True, return_inverse=True)
        whole, values = self._margins(truth, response, weights[None]), []
        for rows in np.array_split(firsts, math.ceil(len(firsts) * self.n_classes / _CELLS_AT_ONCE)):
            own = [np.zeros((len(rows), self.n_classes)) for _ in whole]
            hit, taken = truth[rows] == response[rows], np.arange(len(rows))
            own[0][taken, truth[rows]] = weights[rows] * hit
            own[1][taken, truth[rows]] = own[2][taken, response[rows]] = weights[rows]
            values.append(self.measure(Counts.from_margins(*map(without, whole, own))))
        return np.asarray(np.concatenate(values)[kind_of_row])


def or_ones(weights: Array | None, truth: Array) -> Array:
    return np.ones(len(truth)) if weights is None else weights


def without(total: Any, part: Array) -> Array:
    """Return ``total - part``, and exactly 0 where only rounding is left."""
    rest = total - part
    return np.where(rest > 1e-12 * total, rest, 0.0)


@dataclass(frozen=True)
class RowMean(Formula):
    """The mean of one value for each row, or its square root. A row of several columns has their mean."""

    per_row: Callable[[Array, Array], Array]
    root: bool = False
    above: tuple[float, float] | None = None  # what the truth and the prediction must exceed

    def read(self, target: Target, rows: Array, response: Array) -> tuple[Array, Array] | None:
        inputs = super().read(target, rows, response)
        is_outside = inputs and self.above and (inputs[0].min() <= self.above[0] or inputs[1].min() <= self.above[1])
        return None if is_outside else inputs

    def values(self, truth: Array, response: Array) -> Array:
        values = self.per_row(truth, response)
        return values if values.ndim == 1 else values.mean(axis=1)

    def one(self, truth: Array, response: Array, weights: Array | None) -> float:
        values = self.values(truth, response)
        mean = values.sum() / len(values) if weights is None else divide((values * weights).sum(), weights.sum())
        return float(np.sqrt(mean) if self.root else mean)

    def by_target(self, truths: Array, responses: Array) -> Array:
        flat = (one.reshape(-1, *one.shape[2:]) for one in (truths, responses))
        means = self.values(*flat).reshape(len(truths), -1).sum(axis=1) / truths.shape[1]
        return np.asarray(np.sqrt(means) if self.root else means)

    def left_out(self, truth: Array, response: Array, weights: Array) -> Array:
        values = weights * self.values(truth, response)
        means = divide(values.sum() - values, without(weights.sum(), weights))
        return np.sqrt(np.maximum(means, 0)) if self.root else means


@dataclass(frozen=True)
class ProbabilityMean(RowMean):
    """Log loss or the Brier score: a row mean that reads class probabilities."""

    def read(self, target: Target, rows: Array, response: Array) -> tuple[Array, Array] | None:
        return super().read(target, rows, response) if are_probabilities(response, target.n_classes) else None


@dataclass(frozen=True)
class ItemMean(RowMean):
    """The mean of scores that were given for each item."""

    def left_out(self, truth: Array, response: Array, weights: Array) -> Array:
        """Return it to first order, which gives exactly the textbook variance of a mean, clustered or not."""
        mean = np.average(response, weights=weights)
        return np.asarray(mean - weights * (response - mean) / weights.sum())


def as_scored(truth: Array, scores: Array) -> Array:
    return scores


def are_probabilities(response: Array, n_classes: int) -> bool:
    """Return whether each row is a distribution over the classes. Anything else is left to the scorer to judge."""
    if response.shape[1:] != (n_classes,) or response.dtype.kind not in "iuf":
        return False
    tolerance = 1e-5 if response.dtype == np.float32 else 1e-8
    return bool(response.min() >= 0 and response.max() <= 1 and np.abs(response.sum(axis=1) - 1).max() <= tolerance)


@dataclass(frozen=True)
class LabelMean(RowMean):
    """Accuracy or error rate: a row mean that reads predicted labels."""

    def read(self, target: Target, rows: Array, response: Array) -> tuple[Array, Array] | None:
        return _label_codes(target, rows, response)

    def many(self, truth: Array, response: Array, weights: Array) -> Array:
        """Return the value under each row of ``weights``."""
        return divide(weights @ self.per_row(truth, response), weights.sum(axis=1))


def is_right(truth: Array, predicted: Array) -> Array:
    return np.equal(truth, predicted).astype(float)


def is_wrong(truth: Array, predicted: Array) -> Array:
    return 1 - is_right(truth, predicted)


def squared_error(truth: Array, predicted: Array) -> Array:
    return np.asarray(np.square(truth - predicted))


def absolute_error(truth: Array, predicted: Array) -> Array:
    return np.asarray(np.abs(truth - predicted))


def log_loss(truth: Array, probabilities: Array) -> Array:
    tiny = np.finfo(probabilities.dtype if probabilities.dtype.kind == "f" else float).eps
    of_truth = probabilities[np.arange(len(truth)), truth]
    if probabilities.shape[1] == 2:  # scikit-learn reads only the positive column
        of_truth = np.where(truth == 1, probabilities[:, 1], 1 - probabilities[:, 1])
    return np.asarray(-np.log(np.clip(of_truth, tiny, 1 - tiny)), dtype=float)


def brier(truth: Array, probabilities: Array) -> Array:
    if probabilities.shape[1] == 2:
        return squared_error(truth, probabilities[:, 1])
    is_true = truth[:, None] == np.arange(probabilities.shape[1])
    return np.asarray(squared_error(is_true.astype(float), probabilities).sum(axis=1))


def is_in_top_two(truth: Array, scores: Array) -> Array:
    own, classes = scores[np.arange(len(truth)), truth][:, None], np.arange(scores.shape[1])
    is_ahead = (scores > own) | ((scores == own) & (classes > truth[:, None]))  # a tie goes to the later class
    return np.asarray(is_ahead.sum(axis=1) < 2, dtype=float)


def squared_log_error(truth: Array, predicted: Array) -> Array:
    return squared_error(np.log1p(truth), np.log1p(predicted))


def relative_error(truth: Array, predicted: Array) -> Array:
    return np.asarray(absolute_error(truth, predicted) / np.maximum(np.abs(truth), np.finfo(float).eps))


def pinball_loss(truth: Array, predicted: Array, alpha: float) -> Array:
    return np.asarray(np.maximum(alpha * (truth - predicted), (1 - alpha) * (predicted - truth)))


def deviance(truth: Array, predicted: Array, power: float) -> Array:
    """Return the deviance of a Tweedie distribution, whose power is 1 for Poisson's and 2 for the gamma."""
    if power == 1:
        return np.asarray(2 * (special.xlogy(truth, truth / predicted) - truth + predicted))
    if power == 2:
        return np.asarray(2 * (np.log(predicted / truth) + truth / predicted - 1))
    one, two = 1 - power, 2 - power
    return np.asarray(2 * (truth**two / (one * two) - truth * predicted**one / one + predicted**two / two))


def quantile(values: Array, weights: Array, shares: Any) -> Array:
    """Return weighted quantiles. One that falls between two values is their mean, as a median is."""
    order = np.argsort(values)
    totals = weights[order].cumsum() / weights.sum()
    ends = (totals.searchsorted(np.add(shares, step)).clip(max=len(values) - 1) for step in (-1e-12, 1e-12))
    return np.asarray(sum(values[order[end]] for end in ends) / 2)


class MedianError(Formula):
    """The median of the absolute errors."""

    def rounds_alike(self, response: Array, weights: Array | None) -> bool:
        return weights is None and super().rounds_alike(response, weights)  # scikit-learn's versions weight it apart

    def one(self, truth: Array, response: Array, weights: Array | None) -> float:
        return float(quantile(absolute_error(truth, response), or_ones(weights, truth), 0.5))

    def left_out(self, truth: Array, response: Array, weights: Array) -> Array:
        """Return it to first order, since a median's jumps would mislead. Nearby quantiles give the density."""
        errors, span = absolute_error(truth, response), min(0.45, len(truth) ** (-1 / 3))
        low, median, high = quantile(errors, weights, [0.5 - span, 0.5, 0.5 + span])
        return np.asarray(median - weights / weights.sum() * np.sign(errors - median) * (high - low) / (4 * span))


@dataclass(frozen=True)
class Ratio(Formula):
    """The ratio of two means over the rows; or for a measure of skill, 1 minus that."""

    top: RowMean
    bottom: Callable[[Array, Array, Array], Array]  # from the truth, the response and the weights to each row's value
    is_skill: bool = False

    @classmethod
    def skill(cls, loss: RowMean, best_guess: Callable[[Array, Array, Array], Any]) -> "Ratio":
        """Return the share of the best constant guess's loss that the predictions save."""

        def of_guess(truth: Array, response: Array, weights: Array) -> Array:
            return loss.values(truth, np.broadcast_to(best_guess(truth, response, weights), response.shape))

        return cls(loss, of_guess, is_skill=True)

    def read(self, target: Target, rows: Array, response: Array) -> tuple[Array, Array] | None:
        return self.top.read(target, rows, response)

    def rounds_alike(self, response: Array, weights: Array | None) -> bool:
        return not self.is_skill  # scikit-learn has rules of its own for a constant target

    def _value(self, top: Any, bottom: Any) -> Array:
        return 1 - divide(top, bottom) if self.is_skill else divide(top, bottom)

    def one(self, truth: Array, response: Array, weights: Array | None) -> float:
        weights = or_ones(weights, truth)
        return float(
            self._value(weights @ self.top.values(truth, response), weights @ self.bottom(truth, response, weights))
        )

    def left_out(self, truth: Array, response: Array, weights: Array) -> Array:
        top, bottom = weights * self.top.values(truth, response), weights * self.bottom(truth, response, weights)
        return self._value(top.sum() - top, without(bottom.sum(), bottom))


@dataclass(frozen=True)
class RSquared(Formula):
    """The coefficient of determination; or the explained variance, which ignores the mean error."""

    ignores_bias: bool = False

    def _squares(self, truth: Array, response: Array, weights: Array) -> tuple[Array, Array]:
        """Return each row's weighted squared error, and its squared distance from the mean."""
        errors = truth - response
        errors = errors - divide(weights @ errors, weights.sum()) if self.ignores_bias else errors
        return weights * errors**2, weights * (truth - divide((weights * truth).sum(), weights.sum())) ** 2

    def one(self, truth: Array, response: Array, weights: Array | None) -> float:
        residual, spread = (one.sum() for one in self._squares(truth, response, or_ones(weights, truth)))
        return math.nan if len(truth) < 2 else float(1 - residual / spread if spread else residual == 0)

    def by_target(self, truths: Array, responses: Array) -> Array:
        spread = ((truths - truths.mean(axis=1, keepdims=True)) ** 2).sum(axis=1)
        values = 1 - divide(squared_error(truths, responses).sum(axis=1), spread)
        return values if spread.all() and not self.ignores_bias else super().by_target(truths, responses)

    def left_out(self, truth: Array, response: Array, weights: Array) -> Array:
        errors, spreads = self._squares(truth, response, weights)
        growth = divide(weights.sum(), without(weights.sum(), weights))  # the mean moves away from the row
        return 1 - divide(errors.sum() - errors * growth**self.ignores_bias, without(spreads.sum(), spreads * growth))


def _label_codes(target: Target, rows: Array, predicted: Array) -> tuple[Array, Array] | None:
    classes = target.classes
    is_same_kind = (predicted.dtype.kind in "biuf") == (classes.dtype.kind in "biuf")
    if predicted.ndim != 1 or predicted.dtype.hasobject or not is_same_kind:
        return None
    codes = np.minimum(classes.searchsorted(predicted), len(classes) - 1)
    return (target.codes[rows], codes) if (classes[codes] == predicted).all() else None


def _sum_by(cells: Array, n_cells: int, weights: Array) -> Array:
    members = sparse.csc_array((np.ones(len(cells)), cells, np.arange(len(cells) + 1)), shape=(n_cells, len(cells)))
    return np.asarray((members @ weights.T).T)
