"""Fast forms of the common metrics: on one set of rows, or under many sets of row weights at once.

They give scikit-learn's values without its input checks, which cost a hundred times more than the arithmetic.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .._data import Array, Target
from ..metrics._counts import Counts, divide


class Formula(ABC):
    """The arithmetic of one metric."""

    def read(self, target: Target, rows: Array, response: Array) -> tuple[Array, Array] | None:
        """The truth and the response as this formula takes them, or None if only the scorer can judge them."""
        if response.dtype.kind not in "iuf" or not np.isfinite(response).all():
            return None
        if not target.is_classification:
            return (target.y[rows].astype(float), response) if response.ndim == 1 and target.is_numeric else None
        return target.codes[rows], response

    def rounds_alike(self, response: Array, weights: Array | None) -> bool:
        """Whether this breaks ties as the scorer does, which scores single-precision outputs in single precision."""
        return bool(response.dtype != np.float32)

    @abstractmethod
    def many(self, truth: Array, response: Array, weights: Array) -> Array:
        """The value under each row of ``weights``; NaN where it is undefined."""

    def one(self, truth: Array, response: Array, weights: Array | None) -> float:
        return float(self.many(truth, response, (np.ones(len(truth)) if weights is None else weights)[None])[0])


@dataclass(frozen=True)
class FromCounts(Formula):
    """A metric of the confusion counts."""

    measure: Callable[[Counts], Any]
    n_classes: int

    def read(self, target: Target, rows: Array, response: Array) -> tuple[Array, Array] | None:
        return _label_codes(target, rows, response)

    def one(self, truth: Array, response: Array, weights: Array | None) -> float:
        return float(self.measure(Counts.from_codes(truth, response, self.n_classes, weights)))

    def many(self, truth: Array, response: Array, weights: Array) -> Array:
        cells = _sum_by(truth * self.n_classes + response, self.n_classes**2, weights)
        return np.asarray(self.measure(Counts.from_matrix(cells.reshape(-1, self.n_classes, self.n_classes))))


@dataclass(frozen=True)
class RowMean(Formula):
    """The mean of one value for each row, or its square root."""

    per_row: Callable[[Array, Array], Array]
    root: bool = False

    def one(self, truth: Array, response: Array, weights: Array | None) -> float:
        values = self.per_row(truth, response)
        mean = values.sum() / len(values) if weights is None else divide((values * weights).sum(), weights.sum())
        return float(np.sqrt(mean) if self.root else mean)

    def many(self, truth: Array, response: Array, weights: Array) -> Array:
        means = divide(weights @ self.per_row(truth, response), weights.sum(axis=1))
        return np.sqrt(means) if self.root else means


@dataclass(frozen=True)
class ProbabilityMean(RowMean):
    """Log loss or the Brier score: a row mean that reads class probabilities."""

    def read(self, target: Target, rows: Array, response: Array) -> tuple[Array, Array] | None:
        return super().read(target, rows, response) if _are_probabilities(response, target.n_classes) else None


def _are_probabilities(response: Array, n_classes: int) -> bool:
    """scikit-learn refuses or warns of anything else, so the scorer has to see it."""
    if response.shape[1:] != (n_classes,) or response.dtype.kind not in "iuf":
        return False
    tolerance = 1e-5 if response.dtype == np.float32 else 1e-8
    return bool(response.min() >= 0 and response.max() <= 1 and np.abs(response.sum(axis=1) - 1).max() <= tolerance)


@dataclass(frozen=True)
class LabelMean(RowMean):
    """Accuracy or error rate: a row mean that reads predicted labels."""

    def read(self, target: Target, rows: Array, response: Array) -> tuple[Array, Array] | None:
        return _label_codes(target, rows, response)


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
    return np.asarray(squared_error(np.eye(probabilities.shape[1])[truth], probabilities).sum(axis=1))


class RSquared(Formula):
    """The coefficient of determination."""

    def many(self, truth: Array, response: Array, weights: Array) -> Array:
        means = divide((weights * truth).sum(axis=1), weights.sum(axis=1))
        residual = weights @ squared_error(truth, response)
        spread = (weights * (truth - means[:, None]) ** 2).sum(axis=1)
        values = np.where(spread == 0, residual == 0, 1 - divide(residual, spread))
        return values if len(truth) > 1 else np.full(len(weights), np.nan)


def scores_of_class(response: Array, code: int) -> Array:
    """One class's column. A single column of margins is the second class's."""
    if response.ndim == 2:
        return response[:, code]
    return response if code else -response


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

    @staticmethod
    def cumulative_counts(truth: Array, scores: Array, weights: Array) -> tuple[Array, Array]:
        """The true and the false positives at each distinct threshold, from the top."""
        order = np.argsort(scores, kind="stable")[::-1]
        last = np.append(np.flatnonzero(np.diff(scores[order])), len(order) - 1)
        weights, truth = weights[..., order], truth[order]
        return (weights * truth).cumsum(axis=-1)[..., last], (weights * ~truth).cumsum(axis=-1)[..., last]


class RocAuc(Ranking):
    """The area under the ROC curve of two classes."""

    def one(self, truth: Array, response: Array, weights: Array | None) -> float:
        hits, alarms = self.cumulative_counts(truth, response, np.ones(len(truth)) if weights is None else weights)
        if len(hits) > 2:  # scikit-learn drops collinear points, which changes the last bit, and so its ties
            corners = np.concatenate([[True], np.logical_or(np.diff(hits, 2), np.diff(alarms, 2)), [True]])
            hits, alarms = hits[corners], alarms[corners]
        return float(self._area(hits[None], alarms[None])[0])

    def many(self, truth: Array, response: Array, weights: Array) -> Array:
        return self._area(*self.cumulative_counts(truth, response, weights))

    @staticmethod
    def _area(hits: Array, alarms: Array) -> Array:
        origin = np.zeros((len(hits), 1))
        y, x = (divide(np.hstack([origin, counts]), counts[:, -1:]) for counts in (hits, alarms))
        return np.asarray((np.diff(x) * (y[:, 1:] + y[:, :-1]) / 2.0).sum(axis=1))


class AveragePrecision(Ranking):
    """The mean precision at the score of each positive row."""

    def rounds_alike(self, response: Array, weights: Array | None) -> bool:
        return response.dtype != np.float32 and super().rounds_alike(response, weights)

    def many(self, truth: Array, response: Array, weights: Array) -> Array:
        hits, alarms = self.cumulative_counts(truth, response, weights)
        steps = np.diff(divide(hits, hits[:, -1:], 0.0), prepend=0) * divide(hits, hits + alarms, 0.0)
        return np.asarray(np.ascontiguousarray(steps[:, ::-1]).sum(axis=1))


class OneVsRestAuc(Formula):
    """The mean of each class's ROC AUC against the rest."""

    def read(self, target: Target, rows: Array, response: Array) -> tuple[Array, Array] | None:
        return super().read(target, rows, response) if _are_probabilities(response, target.n_classes) else None

    def one(self, truth: Array, response: Array, weights: Array | None) -> float:
        return float(np.mean([RocAuc(c).one(truth == c, scores, weights) for c, scores in enumerate(response.T)]))

    def many(self, truth: Array, response: Array, weights: Array) -> Array:
        return np.asarray(np.mean([RocAuc(c).many(truth == c, s, weights) for c, s in enumerate(response.T)], axis=0))


def _label_codes(target: Target, rows: Array, predicted: Array) -> tuple[Array, Array] | None:
    classes = target.classes
    if (
        predicted.ndim != 1
        or predicted.dtype.hasobject
        or (predicted.dtype.kind in "biuf") != (classes.dtype.kind in "biuf")
    ):
        return None
    codes = np.minimum(classes.searchsorted(predicted), len(classes) - 1)
    return (target.codes[rows], codes) if (classes[codes] == predicted).all() else None


def _sum_by(cells: Array, n_cells: int, weights: Array) -> Array:
    members = sparse.csc_array((np.ones(len(cells)), cells, np.arange(len(cells) + 1)), shape=(n_cells, len(cells)))
    return np.asarray((members @ weights.T).T)
