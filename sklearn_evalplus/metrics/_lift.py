"""How well a ranking concentrates the positive rows at its top."""

from typing import Any

import numpy as np

from .._data.arrays import Array, as_labels, as_numbers, as_weights
from .._validation import check_same_length, is_number
from ._counts import defined_or_warn, divide, positive_label

_NO_POSITIVES = "Lift is undefined without a positive row."


def lift_curve(
    y_true: Any, y_score: Any, *, pos_label: Any = None, sample_weight: Any = None
) -> tuple[Array, Array, Array]:
    """Return the lift and gain curves, with one point for each distinct score, so that tied rows enter together.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        Binary labels.
    y_score : array-like of shape (n_samples,)
        Scores that rise with the chance of the positive class.
    pos_label : label, optional
        The positive class. ``None`` means 1 or True for 0/1, -1/1 and boolean labels.
    sample_weight : array-like of shape (n_samples,), optional
        Row weights.

    Returns
    -------
    depth : ndarray
        The share of rows taken from the top, rising to 1.
    lift : ndarray
        ``gain / depth``: how many times richer in positives those rows are than all rows.
    gain : ndarray
        The share of all positives that is among them.

    Examples
    --------
    >>> from sklearn_evalplus.metrics import lift_curve
    >>> lift_curve([1, 0, 1, 0], [0.9, 0.5, 0.5, 0.1])
    (array([0.25, 0.75, 1.  ]), array([2.        , 1.33333333, 1.        ]), array([0.5, 1. , 1. ]))
    """
    (true,), scores, weights = as_labels(y_true=y_true), as_numbers(y_score, "y_score"), as_weights(sample_weight)
    check_same_length(y_true=true, y_score=scores, sample_weight=weights)
    positive = true == positive_label(np.unique(true), pos_label)
    weights = np.ones(len(true)) if weights is None else weights
    rank = np.unique(-scores, return_inverse=True)[1]
    taken, found = np.bincount(rank, weights), np.bincount(rank, weights * positive)
    taken, found = taken[taken > 0].cumsum(), found[taken > 0].cumsum()
    depth, gain = taken / taken[-1], divide(found, found[-1])
    defined_or_warn(gain[-1], _NO_POSITIVES)
    return depth, gain / depth, gain


def lift_score(
    y_true: Any, y_score: Any, *, depth: float = 0.1, pos_label: Any = None, sample_weight: Any = None
) -> float:
    """Return the lift in the top ``depth`` of the rows. Rows tied at the cut count in proportion.

    In scikit-learn, use
    ``make_scorer(lift_score, response_method=("decision_function", "predict_proba"), depth=0.2)``.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels.
    y_score : array-like of shape (n_samples,)
        Scores that rise with the chance of the positive class.
    depth : float, default=0.1
        The share of the rows, taken from the highest score.
    pos_label : label, optional
        The positive class. ``None`` means 1 or True for 0/1, -1/1 and boolean labels.
    sample_weight : array-like of shape (n_samples,), optional
        Row weights.

    Returns
    -------
    float
        How many times richer in positives those rows are than all rows.

    Examples
    --------
    >>> from sklearn_evalplus.metrics import lift_score
    >>> lift_score([1, 0, 1, 0], [0.9, 0.5, 0.5, 0.1], depth=0.5)
    1.5
    """
    if not is_number(depth) or not 0 < depth <= 1:
        raise ValueError(f"depth must be a share of the rows, above 0 and at most 1; got {depth!r}.")
    depths, _, gain = lift_curve(y_true, y_score, pos_label=pos_label, sample_weight=sample_weight)
    return float(np.interp(depth, np.append(0, depths), np.append(0, gain)) / depth)
