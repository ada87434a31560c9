"""The formulas of metrics that compare different rows: rankings, correlations and a regression's calibration line."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.stats import rankdata

from .._data.arrays import Array, as_numbers, as_weights
from .._data.targets import Target
from ..metrics._counts import divide
from ..metrics._usefulness import lift_score
from .formulas import Formula, RowMean, Slope, or_ones, without

_SHARED_SCALE = 0.1  # of the variance of the ranks may lie between the parts, beyond what chance gives
_MOST_DISTINCT_WEIGHTS = 64
_DEPTH = 0.1  # of a lift


def scores_of_class(response: Array, code: int) -> Array:
    """Return one class's column. A single column of margins is the second class's."""
    if response.ndim == 2:
        return response[:, code]
    return response if code else -response


def weight_below(scores: Array, weights: Array) -> Array:
    """Return, for each row, the weight of the rows that score lower, and half that of those that tie with it."""
    rank = np.unique(scores, return_inverse=True)[1]
    by_rank = np.bincount(rank, weights)
    return np.asarray((by_rank.cumsum() - by_rank / 2)[rank])


def share_a_scale(is_positive: Array, scores: Array, part_numbers: Array) -> bool:
    """Return whether the parts' models rank rows of one class at about the same height."""
    ranks = rankdata(scores)
    residuals = ranks - divide(np.bincount(is_positive, ranks), np.bincount(is_positive))[1 * is_positive]
    sizes = np.bincount(part_numbers)
    between = divide(np.bincount(part_numbers, residuals) ** 2, sizes, 0.0).sum()
    by_chance = 2 * (np.count_nonzero(sizes) - 1) / len(scores)
    return bool(between <= min(_SHARED_SCALE + by_chance, 0.5) * (residuals**2).sum())


def comparable_scores(is_positive: Array, scores: Array, part_numbers: Array, weights: Array) -> Array:
    """Return the scores themselves, if the parts' models share a scale.

    Otherwise each becomes the share of its own part's negative rows that score lower. That keeps the order within every
    part, and the area under the ROC curve.
    """
    if share_a_scale(is_positive, scores, part_numbers):
        return scores
    shares, negatives, sizes = np.empty(len(scores)), weights * ~is_positive, np.bincount(part_numbers)
    for rows in np.split(np.argsort(part_numbers, kind="stable"), np.cumsum(sizes)[:-1]):
        if len(rows):
            shares[rows] = divide(weight_below(scores[rows], negatives[rows]), negatives[rows].sum(), 0.5)
    return shares.round(12)  # so that equal shares of different parts tie


@dataclass(frozen=True)
class Ranking(Formula):
    """A metric of how the scores of one class rank the rows."""

    positive: int

    def read(self, target: Target, rows: Array, response: Array) -> tuple[Array, Array] | None:
        if super().read(target, rows, response) is None or response.shape[1:] not in ((), (2,)):
            return None
        return target.codes[rows] == self.positive, scores_of_class(response, self.positive)

    def rounds_alike(self, response: Array, weights: Array | None) -> bool:
        # The order in which tied rows' weights are summed depends on scikit-learn's version.
        return weights is None or not (weights % 1).any()

    def on_one_scale(self, truth: Array, response: Array, part_numbers: Array, weights: Array) -> Array:
        return comparable_scores(truth, response, part_numbers, weights)

    @staticmethod
    def cumulative_counts(truth: Array, scores: Array, weights: Array) -> tuple[Array, Array]:
        """Return the true and the false positives at each distinct threshold, from the top."""
        order = np.argsort(scores, kind="stable")[::-1]
        last = np.append(np.flatnonzero(np.diff(scores[order])), len(order) - 1)
        weights, truth = weights[order], truth[order]
        return (weights * truth).cumsum()[last], (weights * ~truth).cumsum()[last]


class RocAuc(Ranking):
    """The area under the ROC curve of two classes."""

    def one(self, truth: Array, response: Array, weights: Array | None) -> float:
        hits, alarms = self.cumulative_counts(truth, response, or_ones(weights, truth))
        if len(hits) > 2:  # scikit-learn drops collinear points, which changes the last bit, and so its ties
            corners = np.concatenate([[True], np.logical_or(np.diff(hits, 2), np.diff(alarms, 2)), [True]])
            hits, alarms = hits[corners], alarms[corners]
        return float(self._area(hits[None], alarms[None])[0])

    def by_target(self, truths: Array, responses: Array) -> Array:
        order = np.argsort(-responses, axis=1)
        if truths.shape[1] < 3 or not np.diff(np.take_along_axis(responses, order, axis=1)).all():
            return super().by_target(truths, responses)
        hits = np.take_along_axis(truths, order, axis=1).cumsum(axis=1, dtype=float)
        alarms, values = np.arange(1, hits.shape[1] + 1) - hits, np.empty(len(hits))
        corners = np.pad(np.diff(hits, 2) != 0, ((0, 0), (1, 1)), constant_values=True)
        for count in np.unique(corners.sum(axis=1)):  # sums of one length round alike
            alike = corners.sum(axis=1) == count
            values[alike] = self._area(*(one[alike][corners[alike]].reshape(-1, count) for one in (hits, alarms)))
        return values

    def left_out(self, truth: Array, response: Array, weights: Array) -> Array:
        positives, negatives = weights * truth, weights * ~truth
        wins = weights * np.where(truth, weight_below(response, negatives), weight_below(-response, positives))
        n_pairs = without(positives.sum(), positives) * without(negatives.sum(), negatives)
        return divide(wins[truth].sum() - wins, n_pairs)

    @staticmethod
    def _area(hits: Array, alarms: Array) -> Array:
        origin = np.zeros((len(hits), 1))
        y, x = (divide(np.hstack([origin, counts]), counts[:, -1:]) for counts in (hits, alarms))
        return np.asarray((np.diff(x) * (y[:, 1:] + y[:, :-1]) / 2.0).sum(axis=1))


class AveragePrecision(Ranking):
    """The mean precision at the score of each positive row."""

    def rounds_alike(self, response: Array, weights: Array | None) -> bool:
        return response.dtype != np.float32 and super().rounds_alike(response, weights)

    def one(self, truth: Array, response: Array, weights: Array | None) -> float:
        hits, alarms = self.cumulative_counts(truth, response, or_ones(weights, truth))
        steps = np.diff(divide(hits, hits[-1], 0.0), prepend=0) * divide(hits, hits + alarms, 0.0)
        return float(np.ascontiguousarray(steps[::-1]).sum())

    def left_out(self, truth: Array, response: Array, weights: Array) -> Array:
        """Return the value without each row. It takes a pass for each distinct weight, and rounds to 64 of them."""
        levels = np.unique(weights)
        if len(levels) > _MOST_DISTINCT_WEIGHTS:
            levels = np.unique(np.quantile(weights, np.linspace(0, 1, _MOST_DISTINCT_WEIGHTS), method="lower"))
        level_of_row = levels.searchsorted(weights, side="right") - 1
        rank = np.unique(-response, return_inverse=True)[1]
        found = np.bincount(rank, weights * truth)
        hits, taken = found.cumsum(), np.bincount(rank, weights).cumsum()
        terms = found * divide(hits, taken, 0.0)
        above, whole, values = terms.cumsum() - terms, divide(terms.sum(), hits[-1]), np.empty(len(truth))
        for position, level in enumerate(levels):
            for label in (False, True):
                rows = np.flatnonzero((level_of_row == position) & (truth == label))
                precisions = divide(hits - level * label, without(taken, level), 0.0)
                from_here = (found * precisions)[::-1].cumsum()[::-1] - level * label * precisions
                values[rows] = divide((above + from_here)[rank[rows]], without(hits[-1], level * label))
        return np.asarray(whole + (values - whole) * divide(weights, levels[level_of_row], 0.0))


class Lift(Ranking):
    """The share of positives in the tenth of the rows that score highest, over that in all rows."""

    def rounds_alike(self, response: Array, weights: Array | None) -> bool:
        return True

    def one(self, truth: Array, response: Array, weights: Array | None) -> float:
        return lift_score(truth, response, sample_weight=weights)

    def left_out(self, truth: Array, response: Array, weights: Array) -> Array:
        """Return it to first order. A row that leaves the top tenth is replaced by one from near the cut."""
        shares, rank = weights / weights.sum(), np.unique(response, return_inverse=True)[1]
        depths = weight_below(-response, shares) - _DEPTH  # below the cut
        is_near = np.abs(depths) <= np.abs(depths).min() + len(truth) ** (-1 / 3) / 2
        in_top = np.clip(0.5 - depths / np.bincount(rank, shares)[rank], 0, 1)  # tied rows share what is left
        found = in_top * (truth - np.average(truth[is_near], weights=shares[is_near])) / _DEPTH
        value, prevalence = self.one(truth, response, weights), shares @ truth
        return np.asarray(value - shares * divide(found - shares @ found - value * (truth - prevalence), prevalence))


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

    def one(self, truth: Array, response: Array, weights: Array | None) -> float:
        weights = or_ones(weights, truth)
        x, y = self._sides(truth, response, weights)
        return float(self._from_sums(weights @ x**2, weights @ (x * y), weights @ y**2))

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
