"""Whether predicted risks can be taken at their word, and whether acting on the highest does good."""

import math
from typing import Any

import numpy as np
from scipy import special
from sklearn.metrics import make_scorer, precision_score

from .._data.arrays import Array, as_labels, as_numbers, as_values, as_weights
from .._validation import check_same_length, is_number
from ._counts import defined_or_warn, divide, positive_label

_NEAR_CERTAIN = 1e-3
_MOST_STEPS = 50


def finite_logits(probabilities: Array) -> Array:
    """Return the logits. An exact 0 counts as 0.001, or half the least other probability if less; and 1 likewise."""
    probabilities = probabilities.astype(float)
    inner = special.logit(probabilities[(probabilities > 0) & (probabilities < 1)])
    limit = -special.logit(_NEAR_CERTAIN)
    low, high = inner.min(initial=0) - math.log(2), inner.max(initial=0) + math.log(2)
    return np.asarray(np.clip(special.logit(probabilities), min(low, -limit), max(high, limit)))


def fit_logistic(design: Array, truth: Array, weights: Array, offset: Any = 0.0, ridge: float = 0.0) -> Array:
    """Return the coefficients under each row of ``weights``; NaN where there is no finite, unique maximum."""
    n_terms = design.shape[1]
    products = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
    coefficients, is_open = np.zeros((len(weights), n_terms)), np.ones(len(weights), dtype=bool)
    for _ in range(_MOST_STEPS):
        own, current = weights[is_open], coefficients[is_open]
        fitted = special.expit(current @ design.T + offset)
        curvature = ((own * fitted * (1 - fitted)) @ products).reshape(-1, n_terms, n_terms) + ridge * np.eye(n_terms)
        gradient = (own * (truth - fitted)) @ design - ridge * current
        eigenvalues = np.linalg.eigvalsh(curvature)
        is_singular = eigenvalues[:, 0] <= 1e-13 * eigenvalues[:, -1]
        curvature[is_singular] = np.eye(n_terms)
        steps = np.linalg.solve(curvature, gradient[:, :, None])[:, :, 0]
        sizes = np.abs(steps).max(axis=1, keepdims=True)
        longest = 2 + np.abs(current).max(axis=1, keepdims=True) / 4  # far off, Newton overshoots
        steps /= np.maximum(sizes / longest, 1)
        coefficients[is_open] = np.where(is_singular[:, None], np.nan, current + steps)
        is_open[is_open] = ~is_singular & (sizes[:, 0] > 1e-8)
        if not is_open.any():
            break
    return np.where(is_open[:, None], np.nan, coefficients)


def recalibration(
    is_positive: Array, probabilities: Array, weights: Array, with_slope: bool
) -> tuple[Array, Array, Any]:
    """Return the coefficients under each row of ``weights`` (the last is the measure), the design and the offset."""
    logits = finite_logits(probabilities)
    design = np.column_stack([np.ones(len(logits)), logits]) if with_slope else np.ones((len(logits), 1))
    offset = 0.0 if with_slope else logits
    coefficients = fit_logistic(design, is_positive, weights, offset)
    has_both = (weights @ is_positive > 0) & (weights @ ~is_positive > 0)
    if with_slope:  # if the scores separate the classes, the slope is infinite
        ends = [
            extreme(np.broadcast_to(logits, weights.shape), axis=1, where=(weights > 0) & members, initial=start)
            for members in (is_positive, ~is_positive)
            for extreme, start in ((np.min, np.inf), (np.max, -np.inf))
        ]
        has_both &= (ends[0] < ends[3]) & (ends[2] < ends[1])
    return np.where(has_both[:, None], coefficients, np.nan), design, offset


def _read(y_true: Any, y_proba: Any, pos_label: Any, sample_weight: Any) -> tuple[Array, Array, Array]:
    (true,), weights = as_labels(y_true=y_true), as_weights(sample_weight)
    classes = np.unique(true)
    is_positive = true == positive_label(classes, pos_label)
    probabilities = as_values(y_proba, "y_proba")
    if probabilities.shape[1:] == (2,) and len(classes) == 2:
        probabilities = probabilities[:, classes.searchsorted(true[is_positive][0])]
    probabilities = as_numbers(probabilities, "y_proba")
    check_same_length(y_true=true, y_proba=probabilities, sample_weight=weights)
    check_probabilities(probabilities)
    return is_positive, probabilities, np.ones(len(true)) if weights is None else weights


def check_probabilities(probabilities: Array) -> None:
    if len(outside := np.argwhere((probabilities < 0) | (probabilities > 1))):
        raise ValueError(
            f"y_proba must lie between 0 and 1, but row {outside[0, 0]}, counting from 0, has "
            f"{probabilities[tuple(outside[0])]:g}. Turn logits or percentages into probabilities first."
        )


def calibration_slope(y_true: Any, y_proba: Any, *, pos_label: Any = None, sample_weight: Any = None) -> float:
    """Return the slope b in ``logit P(y) = a + b logit(p)``. 1 is ideal; below 1, the probabilities are too extreme.

    A probability of exactly 0 has no logit. It counts as 0.001, or as half of the least other probability if that is
    less, and 1 likewise.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels.
    y_proba : array-like of shape (n_samples,) or (n_samples, 2)
        The probability of the positive class, or of each class in sorted order.
    pos_label : label, optional
        The positive class. ``None`` means 1 or True for 0/1, -1/1 and boolean labels.
    sample_weight : array-like of shape (n_samples,), optional
        Row weights.

    Returns
    -------
    float
        NaN, with a warning, if the probabilities are constant or separate the classes.

    References
    ----------
    Van Calster, B., Nieboer, D., Vergouwe, Y., De Cock, B., Pencina, M. J. and Steyerberg, E. W. (2016). A
    calibration hierarchy for risk models was defined: from utopia to empirical data. Journal of Clinical
    Epidemiology 74.

    Examples
    --------
    >>> from sklearn_evalplus.metrics import calibration_slope
    >>> round(calibration_slope([0, 0, 0, 1, 0, 1, 1, 1], [0.1] * 4 + [0.9] * 4), 3)
    0.5
    """
    is_positive, probabilities, weights = _read(y_true, y_proba, pos_label, sample_weight)
    slope = recalibration(is_positive, probabilities, weights[None], with_slope=True)[0][0, -1]
    return defined_or_warn(slope, "The slope needs both classes, and probabilities that vary but do not separate them.")


def calibration_intercept(y_true: Any, y_proba: Any, *, pos_label: Any = None, sample_weight: Any = None) -> float:
    """Return the intercept a in ``logit P(y) = a + logit(p)``. 0 is ideal; above 0, the probabilities are too low.

    Probabilities of exactly 0 and 1 are treated as in :func:`calibration_slope`.

    Parameters
    ----------
    y_true, y_proba, pos_label, sample_weight
        As in :func:`calibration_slope`.

    Returns
    -------
    float
        On the scale of log odds.

    References
    ----------
    Van Calster, B., Nieboer, D., Vergouwe, Y., De Cock, B., Pencina, M. J. and Steyerberg, E. W. (2016). A
    calibration hierarchy for risk models was defined: from utopia to empirical data. Journal of Clinical
    Epidemiology 74.

    Examples
    --------
    >>> from sklearn_evalplus.metrics import calibration_intercept
    >>> round(calibration_intercept([0, 1], [0.2, 0.2]), 3)
    1.386
    """
    is_positive, probabilities, weights = _read(y_true, y_proba, pos_label, sample_weight)
    intercept = recalibration(is_positive, probabilities, weights[None], with_slope=False)[0][0, -1]
    return defined_or_warn(intercept, "The intercept needs rows of both classes.")


def observed_over_expected(y_true: Any, y_proba: Any, *, pos_label: Any = None, sample_weight: Any = None) -> float:
    """Return the number of positive rows over the sum of their predicted probabilities."""
    is_positive, probabilities, weights = _read(y_true, y_proba, pos_label, sample_weight)
    return float(divide(weights @ is_positive, weights @ probabilities))


def benefits(is_positive: Array, probabilities: Array, threshold: float) -> Array:
    """Return each row's part in the net benefit."""
    return np.asarray((probabilities >= threshold) * np.where(is_positive, 1, -threshold / (1 - threshold)))


def _check_threshold(threshold: Any) -> None:
    if not is_number(threshold) or not 0 <= threshold < 1:
        raise ValueError(f"threshold must be a probability of at least 0 and below 1, such as 0.2; got {threshold!r}.")


def net_benefit_score(
    y_true: Any, y_proba: Any, *, threshold: float, pos_label: Any = None, sample_weight: Any = None
) -> float:
    """Return the net benefit ``(TP - FP t / (1 - t)) / n`` of treating each row whose probability is at least t.

    Treating nobody scores 0, and a perfect model scores the share of positive rows.

    Parameters
    ----------
    y_true, y_proba, pos_label, sample_weight
        As in :func:`calibration_slope`.
    threshold : float
        The probability from which one would treat. It sets the price of a false alarm.

    Returns
    -------
    float
        In true positives per row.

    References
    ----------
    Vickers, A. J. and Elkin, E. B. (2006). Decision curve analysis: a novel method for evaluating prediction
    models. Medical Decision Making 26.

    Examples
    --------
    >>> from sklearn_evalplus.metrics import net_benefit_score
    >>> net_benefit_score([1, 0, 0, 0], [0.9, 0.3, 0.1, 0.1], threshold=0.2)
    0.1875
    """
    _check_threshold(threshold)
    is_positive, probabilities, weights = _read(y_true, y_proba, pos_label, sample_weight)
    return float(np.average(benefits(is_positive, probabilities, threshold), weights=weights))


def make_net_benefit_scorer(threshold: float, *, pos_label: Any = None) -> Any:
    """Make a scorer of :func:`net_benefit_score`, for any ``scoring=`` in scikit-learn.

    Parameters
    ----------
    threshold, pos_label
        As in :func:`net_benefit_score`.

    Returns
    -------
    callable
        A scorer of ``(estimator, X, y)``.

    Examples
    --------
    >>> from sklearn_evalplus.metrics import make_net_benefit_scorer
    >>> make_net_benefit_scorer(0.2)
    make_scorer(net_benefit_score, response_method='predict_proba', threshold=0.2)
    """
    _check_threshold(threshold)
    named = {} if pos_label is None else {"pos_label": pos_label}
    return make_scorer(net_benefit_score, response_method="predict_proba", threshold=threshold, **named)


def npv_score(
    y_true: Any, y_pred: Any, *, pos_label: Any = None, sample_weight: Any = None, zero_division: float | str = "warn"
) -> float:
    """Return the negative predictive value, ``TN / (TN + FN)``: the share of the rows called negative that are
    negative.

    Parameters
    ----------
    y_true, y_pred, pos_label, sample_weight
        As in :func:`specificity_score`.
    zero_division : {"warn", 0.0, 1.0, np.nan}, default="warn"
        The value if no row is called negative.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> from sklearn_evalplus.metrics import npv_score
    >>> npv_score([0, 0, 0, 1, 1], [0, 0, 0, 0, 1])
    0.75
    """
    true, predicted = as_labels(y_true=y_true, y_pred=y_pred)
    positive = positive_label(np.union1d(true, predicted), pos_label)
    weights = as_weights(sample_weight)
    npv = precision_score(true != positive, predicted != positive, sample_weight=weights, zero_division=zero_division)
    return float(npv)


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
    defined_or_warn(gain[-1], "Lift is undefined without a positive row.")
    return depth, gain / depth, gain


def lift_score(
    y_true: Any, y_score: Any, *, depth: float = 0.1, pos_label: Any = None, sample_weight: Any = None
) -> float:
    """Return the lift in the top ``depth`` of the rows. Rows tied at the cut count in proportion.

    In scikit-learn, use
    ``make_scorer(lift_score, response_method=("decision_function", "predict_proba"), depth=0.2)``.

    Parameters
    ----------
    y_true, y_score, pos_label, sample_weight
        As in :func:`lift_curve`.
    depth : float, default=0.1
        The share of the rows, taken from the highest score.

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
