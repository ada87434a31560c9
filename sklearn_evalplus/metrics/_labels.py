"""From users' labels to confusion counts."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from .._data import Array, as_labels, as_weights
from .._validation import check_same_length
from ._counts import Counts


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
