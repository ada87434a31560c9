"""Measures as functions of a confusion count, or of a stack of them.

Where scikit-learn has the measure, the arithmetic follows its order of operations: its search breaks ties without a
tolerance, so only equal bits choose equal parameters.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from .._data.arrays import Array, as_labels, as_weights
from .._validation import check_same_length


class Counts(NamedTuple):
    """Each class's right predictions, rows and predictions; or a stack of those along the first axis."""

    hits: Array
    actual: Array
    predicted: Array
    present: Array  # whether a class occurs at all, even with zero weight
    matrix: Array | None = None  # true classes in rows. No measure needs it, but sums of it round as scikit-learn's do

    @classmethod
    def from_codes(cls, true: Array, predicted: Array, n_classes: int, weights: Array | None = None) -> "Counts":
        cells = np.bincount(true * n_classes + predicted, weights, n_classes**2)
        matrix = cells.reshape(n_classes, n_classes).astype(float)
        if weights is None:
            return cls.from_matrix(matrix)
        hits = matrix.diagonal()
        totals = [(np.bincount(codes, weights, n_classes) - hits) + hits for codes in (true, predicted)]
        present = np.bincount(np.concatenate([true, predicted]), None, n_classes) > 0
        return cls(hits, totals[0], totals[1], present, matrix)

    @classmethod
    def from_matrix(cls, matrix: Array) -> "Counts":
        return cls.from_margins(matrix.diagonal(), matrix.sum(axis=-1), matrix.sum(axis=-2))._replace(matrix=matrix)

    @classmethod
    def from_margins(cls, hits: Array, actual: Array, predicted: Array) -> "Counts":
        return cls(hits, actual, predicted, actual + predicted > 0)

    def margins(self) -> tuple[Array, Array]:
        if self.matrix is None:
            return self.actual, self.predicted
        return self.matrix.sum(axis=-1), self.matrix.sum(axis=-2)

    @property
    def total(self) -> Any:
        return self.actual.sum(axis=-1)


def divide(numerator: Any, denominator: Any, fill: float = np.nan) -> Array:
    result = np.full(np.broadcast(numerator, denominator).shape, fill)
    return np.asarray(np.divide(numerator, denominator, out=result, where=denominator != 0))


def _mean_where(values: Array, keep: Array, weights: Array | None = None) -> Any:
    keep = keep & ~np.isnan(values)
    if values.ndim == 1 and keep.any() and (weights is None or weights[keep].any()):
        return values[keep].mean() if weights is None else np.average(values[keep], weights=weights[keep])
    weights = keep if weights is None else keep * weights
    return divide((np.where(keep, values, 0) * weights).sum(axis=-1), weights.sum(axis=-1))


def ratio_terms(counts: Counts, measure: str, beta: float = 1.0, summed: Array | None = None) -> tuple[Array, Array]:
    """Return each class's numerator and denominator, or those of the ``summed`` classes together."""
    terms = [counts.hits, counts.actual, counts.predicted, counts.total[..., None] - counts.actual]
    hits, actual, predicted, negatives = terms if summed is None else [(t * summed).sum(axis=-1) for t in terms]
    if measure == "f" and np.isposinf(beta):
        measure = "recall"
    if measure == "f":
        return (1 + beta**2) * hits, beta**2 * actual + predicted
    if measure == "specificity":
        return np.maximum(negatives - (predicted - hits), 0), negatives
    return hits, {"recall": actual, "precision": predicted, "jaccard": actual + predicted - hits}[measure]


def class_ratio(
    counts: Counts,
    measure: str,
    *,
    average: str | None,
    positive: int = 1,
    beta: float = 1.0,
    zero_division: float | str = "warn",
    among: Array | None = None,
) -> Any:
    """Return precision, recall, F, Jaccard or specificity, averaged as in scikit-learn over the classes ``among``."""
    keep = counts.present if among is None else among
    top, bottom = ratio_terms(counts, measure, beta, keep if average == "micro" else None)
    if average == "binary":
        top, bottom, keep = top[..., positive], bottom[..., positive], np.array(True)
    elif average == "micro":
        keep = np.array(True)
    if zero_division == "warn" and ((bottom == 0) & keep).any():
        name = "F-score" if measure == "f" else measure.capitalize()
        message = f"{name} is ill-defined for a class (0/0) and was set to 0. Use zero_division to choose the value."
        warnings.warn(message, UndefinedMetricWarning, stacklevel=3)
    values = divide(top, bottom, 0.0 if zero_division == "warn" else float(zero_division))
    if average in ("macro", "weighted"):
        return _mean_where(values, keep, counts.actual if average == "weighted" else None)
    return values


def accuracy(counts: Counts) -> Any:
    return divide(counts.hits.sum(axis=-1), counts.total)


def uar(counts: Counts) -> Any:
    support = counts.margins()[0]
    if support.ndim == 1 and support.all():  # the usual case in tuning, at a fifth of the cost
        return (counts.hits / support).sum() / len(support)
    return _mean_where(divide(counts.hits, support), support > 0)


def matthews(counts: Counts) -> Any:
    actual, predicted = counts.margins()
    total = predicted.sum(axis=-1)
    covariance = counts.hits.sum(axis=-1) * total - (actual * predicted).sum(axis=-1)
    spread = (total**2 - (actual**2).sum(axis=-1)) * (total**2 - (predicted**2).sum(axis=-1))
    return divide(covariance, np.sqrt(np.maximum(spread, 0)), 0.0)


def _beyond_chance(counts: Counts, chance: Any) -> Any:
    return divide(accuracy(counts) - chance, 1 - chance)


def _mean_shares(counts: Counts) -> Array:
    return divide(counts.actual + counts.predicted, 2 * counts.total[..., None])


def cohen_kappa(counts: Counts) -> Any:
    actual, predicted = counts.margins()
    if counts.matrix is None:
        return _beyond_chance(counts, divide((actual * predicted).sum(axis=-1), counts.total**2))
    expected = divide(predicted[..., :, None] * actual[..., None, :], predicted.sum(axis=-1)[..., None, None])
    apart = 1 - np.eye(counts.matrix.shape[-1])
    return 1 - divide((apart * counts.matrix).sum(axis=(-2, -1)), (apart * expected).sum(axis=(-2, -1)))


def scott_pi(counts: Counts) -> Any:
    return _beyond_chance(counts, (_mean_shares(counts) ** 2).sum(axis=-1))


def gwet_ac1(counts: Counts) -> Any:
    shares = _mean_shares(counts)
    return _beyond_chance(counts, divide((shares * (1 - shares)).sum(axis=-1), np.array(shares.shape[-1] - 1)))


def count_labels(y_true: Any, y_pred: Any, labels: Any, sample_weight: Any) -> tuple[Counts, Array, Array]:
    """Return the counts over every label, those labels sorted, and the positions of the ones asked for."""
    true, predicted = as_labels(y_true=y_true, y_pred=y_pred)
    weights = as_weights(sample_weight)
    check_same_length(y_true=true, sample_weight=weights)
    wanted = classes = np.union1d(true, predicted)
    if labels is not None:
        wanted = as_labels(labels=labels)[0]
        as_labels(y_true=true[:1], labels=wanted[:1])
        if len(np.unique(wanted)) < len(wanted):
            raise ValueError(f"labels must not repeat a label; got {wanted.tolist()}.")
        classes = np.union1d(classes, wanted)
    counts = Counts.from_codes(classes.searchsorted(true), classes.searchsorted(predicted), len(classes), weights)
    return counts, classes, classes.searchsorted(wanted)


def count_all_labels(y_true: Any, y_pred: Any, labels: Any, sample_weight: Any) -> tuple[Array, Array]:
    """Return the matrix and its labels, in the order of ``labels``, which must leave none out."""
    counts, classes, wanted = count_labels(y_true, y_pred, labels, sample_weight)
    if len(wanted) < len(classes):
        missing = np.delete(classes, wanted).tolist()
        raise ValueError(f"labels must list every label in the data, or rows would be dropped; it lacks {missing}.")
    assert counts.matrix is not None
    return counts.matrix[np.ix_(wanted, wanted)], classes[wanted]


def positive_label(classes: Array, pos_label: Any, remedy: str = "Pass pos_label.") -> Any:
    """Return the positive class of a binary problem. Only 0/1, -1/1 and boolean labels have one by default."""
    labels = classes.tolist()
    if len(labels) > 2:
        raise ValueError(f"A binary measure needs at most two labels, but the target is multiclass: {labels}. {remedy}")
    if pos_label is None:
        if set(labels) <= {0, 1} or set(labels) <= {-1, 1}:
            return 1
        raise ValueError(f"It is unclear which of the labels {labels} is the positive class. {remedy}")
    if pos_label not in labels and (len(labels) == 2 or isinstance(pos_label, str) != isinstance(labels[0], str)):
        raise ValueError(f"pos_label={pos_label!r} is not among the labels {labels}.")
    return pos_label


def defined_or_warn(value: Any, reason: str) -> float:
    if np.isnan(value):
        warnings.warn(f"{reason} The result is NaN.", UndefinedMetricWarning, stacklevel=3)
    return float(value)


def is_labelled_table(table: Any) -> bool:
    """Return whether a pandas table's rows and columns name some of the same classes, other than by their positions."""
    if not hasattr(table, "iloc") or table.ndim != 2:
        return False
    rows, columns = list(table.index), list(table.columns)
    if set(rows) == set(columns):
        return not rows == columns == list(range(len(rows)))
    is_default = any(axis.name is None and list(axis) == list(range(len(axis))) for axis in table.axes)
    return not is_default and bool(set(rows) & set(columns))


def in_label_order(table: Any, classes: Array, name: str) -> Any:
    if not is_labelled_table(table):
        return table
    labels = classes.tolist()
    if not set(labels) <= set(table.index) & set(table.columns):
        raise ValueError(f"{name} must have a row and a column for each of the labels {labels}.")
    return table.reindex(index=labels, columns=labels)
