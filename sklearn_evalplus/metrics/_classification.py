"""Measures of predicted labels and of agreement between raters, and their scorers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.metrics import fbeta_score, make_scorer

from .._data.arrays import Array, as_labels, as_values, as_weights, check_class_labels
from .._validation import check_option, is_number
from . import _counts
from ._counts import count_all_labels, count_labels, defined_or_warn, in_label_order, positive_label

_AVERAGES = ["binary", "micro", "macro", "weighted", None]
_ONE_LABEL = "Agreement beyond chance is undefined when only one label is used."
_BINARY_REMEDY = 'Pass a pos_label for two classes, or another average, such as average="macro".'


def uar_score(y_true: Any, y_pred: Any, *, labels: Any = None, sample_weight: Any = None) -> float:
    """Unweighted average recall: the mean recall of the classes present in ``y_true``.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        True and predicted labels.
    labels : array-like, optional
        The classes to average over. One that is absent from ``y_true`` makes the result NaN, with a warning.
    sample_weight : array-like of shape (n_samples,), optional
        Row weights.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> from sklearn_evalplus import uar_score
    >>> uar_score(list("aaaabb"), list("aaacbb"))
    0.875
    """
    counts, classes, wanted = count_labels(y_true, y_pred, labels, sample_weight)
    if labels is None:
        return float(_counts.uar(counts))
    recall = _counts.divide(counts.hits, counts.actual)[wanted]
    absent = classes[wanted][np.isnan(recall)].tolist()
    return defined_or_warn(recall.mean(), f"UAR is undefined: {absent} is in labels but not in y_true.")


def f_alpha_score(
    y_true: Any,
    y_pred: Any,
    *,
    alpha: float = 1.0,
    labels: Any = None,
    pos_label: Any = None,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: float | str = "warn",
) -> Any:
    """Return the F-alpha measure, ``(1 + alpha**2) * P * R / (alpha**2 * P + R)``: scikit-learn's F-beta.

    Parameters
    ----------
    y_true, y_pred : array-like
        True and predicted labels, or multilabel indicators.
    alpha : float, default=1.0
        How many times as much recall counts as precision.
    labels : array-like, optional
        The classes to include, when ``average`` is not ``"binary"``.
    pos_label : label, optional
        The positive class. ``None`` means 1 or True for 0/1, -1/1 and boolean labels.
    average : {"binary", "micro", "macro", "weighted", "samples"} or None, default="binary"
        ``"macro"`` is the mean of the classes' scores; ``None`` returns each.
    sample_weight : array-like of shape (n_samples,), optional
        Row weights.
    zero_division : {"warn", 0.0, 1.0, np.nan}, default="warn"
        The score of a class that is neither present nor predicted.

    Returns
    -------
    float or ndarray
        From 0 to 1; with ``average=None``, one value for each class.

    Examples
    --------
    >>> from sklearn_evalplus import f_alpha_score
    >>> round(f_alpha_score([0, 1, 1, 1], [0, 1, 0, 0], alpha=2), 3)
    0.385
    """
    check_alpha(alpha)
    true, predicted = as_values(y_true, "y_true"), as_values(y_pred, "y_pred")
    if true.ndim == 1:
        true, predicted = as_labels(y_true=true, y_pred=predicted)
        if average == "binary":
            pos_label = positive_label(np.union1d(true, predicted), pos_label, _BINARY_REMEDY)
    return fbeta_score(
        true,
        predicted,
        beta=alpha,
        labels=labels,
        pos_label=1 if pos_label is None else pos_label,
        average=average,
        sample_weight=as_weights(sample_weight),
        zero_division=zero_division,
    )


def check_alpha(alpha: Any) -> None:
    if not is_number(alpha) or not alpha >= 0:
        raise ValueError(f"alpha must be a number of at least 0, the weight of recall; got {alpha!r}.")


def specificity_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = None,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: float | str = "warn",
) -> Any:
    """Specificity, ``TN / (TN + FP)``: the share of the other classes' rows that are not taken for this class.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        True and predicted labels.
    labels : array-like, optional
        The classes to include, when ``average`` is not ``"binary"``.
    pos_label : label, optional
        The positive class. ``None`` means 1 or True for 0/1, -1/1 and boolean labels.
    average : {"binary", "micro", "macro", "weighted"} or None, default="binary"
        ``"macro"`` is the mean over the classes; ``None`` returns the value of each.
    sample_weight : array-like of shape (n_samples,), optional
        Row weights.
    zero_division : {"warn", 0.0, 1.0, np.nan}, default="warn"
        The value of a class for which the measure is 0/0.

    Returns
    -------
    float or ndarray
        From 0 to 1; with ``average=None``, one value for each class.

    Examples
    --------
    >>> from sklearn_evalplus.metrics import specificity_score
    >>> specificity_score([0, 0, 0, 0, 1], [0, 0, 0, 1, 1])
    0.75
    """
    check_option("average", average, _AVERAGES)
    if zero_division not in ("warn", 0, 1) and zero_division == zero_division:
        raise ValueError(f'zero_division must be "warn", 0, 1 or np.nan; got {zero_division!r}.')
    if average == "binary":
        classes = np.union1d(*as_labels(y_true=y_true, y_pred=y_pred))
        labels = [positive_label(classes, pos_label, _BINARY_REMEDY)]
    counts, classes, wanted = count_labels(y_true, y_pred, labels, sample_weight)
    among = np.isin(np.arange(len(classes)), wanted)
    value = _counts.class_ratio(
        counts, "specificity", average=average, positive=wanted[0], zero_division=zero_division, among=among
    )
    return value[wanted] if average is None else float(value)


def cost_weighted_accuracy_score(
    y_true: Any,
    y_pred: Any,
    *,
    cost_matrix: Any = None,
    class_weight: Any = None,
    labels: Any = None,
    sample_weight: Any = None,
) -> float:
    """Return one minus the cost of the predictions, as a share of the cost of the worst possible ones.

    With a weight by class this is the accuracy in which each row counts as much as its true class. With neither
    argument every error costs the same, which gives plain accuracy.

    Parameters
    ----------
    y_true, y_pred, sample_weight
        As in :func:`uar_score`.
    cost_matrix : array-like of shape (n_classes, n_classes), optional
        The cost of predicting the column's class for a row of the row's class. A pandas table is read by its labels.
    class_weight : dict, array-like or "balanced", optional
        The cost of any error on a row of that true class. A class that a dict leaves out weighs 1.
    labels : array-like, optional
        Every class, in the order of ``cost_matrix`` or ``class_weight``; by default the sorted labels of the data.
        Pass it in a scorer, because a fold may lack a class.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> from sklearn_evalplus.metrics import cost_weighted_accuracy_score
    >>> cost_weighted_accuracy_score([0, 0, 0, 1], [0, 0, 0, 0], cost_matrix=[[0, 1], [9, 0]])
    0.25
    """
    matrix, classes = count_all_labels(y_true, y_pred, labels, sample_weight)
    actual = matrix.sum(axis=1)
    if cost_matrix is None:
        costs = _class_weights(class_weight, classes, actual)[:, None] * (1 - np.eye(len(classes)))
        if len(classes) == 1:
            return 1.0
    elif class_weight is None:
        costs = np.asarray(in_label_order(cost_matrix, classes, "cost_matrix"), dtype=float)
    else:
        raise ValueError("Pass cost_matrix or class_weight, not both.")
    if costs.shape != matrix.shape or not np.isfinite(costs).all() or (costs < 0).any():
        raise ValueError(
            f"Costs must be finite and not negative, with shape {matrix.shape} for the labels {classes.tolist()}; "
            f"got {costs.tolist()}. Pass labels if a class is absent from these rows."
        )
    score = 1 - _counts.divide((matrix * costs).sum(), actual @ costs.max(axis=1))
    return defined_or_warn(score, "No error on these rows has any cost.")


def _class_weights(class_weight: Any, classes: Array, actual: Array) -> Array:
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str):
        check_option("class_weight", class_weight, ["balanced"])
        return _counts.divide(1.0, actual, 0.0)
    labels = classes.tolist()
    if hasattr(class_weight, "iloc"):
        class_weight = class_weight.to_dict()
    if isinstance(class_weight, Mapping):
        unknown = [label for label in class_weight if label not in labels]
        if unknown and not all(label in class_weight for label in labels):
            raise ValueError(f"class_weight names {unknown}, but the labels are {labels}. Give each label's weight.")
        class_weight = [class_weight.get(label, 1.0) for label in labels]
    if np.shape(class_weight) != (len(labels),):
        raise ValueError(f"class_weight needs one weight for each of the labels {labels}; got {class_weight!r}.")
    return np.asarray(class_weight, dtype=float)


def scott_pi_score(y1: Any, y2: Any, *, labels: Any = None, sample_weight: Any = None) -> float:
    """Scott's pi: agreement beyond chance, where chance comes from both raters' pooled label shares.

    Parameters
    ----------
    y1, y2 : array-like of shape (n_samples,)
        The two raters' labels.
    labels : array-like, optional
        Every possible label.
    sample_weight : array-like of shape (n_samples,), optional
        Row weights.

    Returns
    -------
    float
        1 for full agreement, and 0 for that of chance.

    References
    ----------
    Scott, W. A. (1955). Reliability of content analysis: the case of nominal scale coding. Public Opinion Quarterly
    19.

    Examples
    --------
    >>> from sklearn_evalplus.metrics import scott_pi_score
    >>> round(scott_pi_score([0, 0, 1, 1], [0, 0, 1, 0]), 3)
    0.467
    """
    matrix, _ = count_all_labels(y1, y2, labels, sample_weight)
    return defined_or_warn(_counts.scott_pi(_counts.Counts.from_matrix(matrix)), _ONE_LABEL)


def gwet_ac1_score(y1: Any, y2: Any, *, labels: Any = None, sample_weight: Any = None) -> float:
    """Gwet's AC1: agreement beyond chance, which stays high when one label dominates.

    It counts the declared ``labels``, so an unused label changes it. It flatters a majority guesser, which gets 0.89
    at a 90/10 split where Cohen's kappa is 0, so do not tune a classifier on it.

    Parameters
    ----------
    y1, y2, labels, sample_weight
        As in :func:`scott_pi_score`.

    Returns
    -------
    float
        1 for full agreement, and 0 for that of chance.

    References
    ----------
    Gwet, K. L. (2008). Computing inter-rater reliability and its variance in the presence of high agreement.
    British Journal of Mathematical and Statistical Psychology 61.

    Examples
    --------
    >>> from sklearn_evalplus.metrics import gwet_ac1_score
    >>> round(gwet_ac1_score([0] * 9 + [1], [0] * 10), 2)
    0.89
    """
    matrix, _ = count_all_labels(y1, y2, labels, sample_weight)
    return defined_or_warn(_counts.gwet_ac1(_counts.Counts.from_matrix(matrix)), _ONE_LABEL)


def specific_agreement_score(
    y1: Any,
    y2: Any,
    *,
    labels: Any = None,
    pos_label: Any = None,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: float | str = "warn",
) -> Any:
    """Return the chance that one rater gives a label, if the other did: ``2 * both / (first + second)``.

    This equals F1.

    Parameters
    ----------
    y1, y2 : array-like of shape (n_samples,)
        The two raters' labels.
    labels, pos_label, average, sample_weight, zero_division
        As in :func:`specificity_score`.

    Returns
    -------
    float or ndarray
        From 0 to 1; with ``average=None``, one value for each class.

    Examples
    --------
    >>> from sklearn_evalplus.metrics import specific_agreement_score
    >>> specific_agreement_score([0, 0, 1, 1], [0, 0, 1, 0], average=None).round(2)
    array([0.8 , 0.67])
    """
    return f_alpha_score(
        y1,
        y2,
        labels=labels,
        pos_label=pos_label,
        average=average,
        sample_weight=sample_weight,
        zero_division=zero_division,
    )


def fleiss_kappa_score(ratings: Any) -> float:
    """Fleiss' kappa: agreement beyond chance among any number of raters.

    Parameters
    ----------
    ratings : array-like of shape (n_items, n_raters)
        The label that each rater gave each item. These are labels, not counts.

    Returns
    -------
    float
        1 for full agreement, and 0 for that of chance.

    References
    ----------
    Fleiss, J. L. (1971). Measuring nominal scale agreement among many raters. Psychological Bulletin 76.

    Examples
    --------
    >>> from sklearn_evalplus.metrics import fleiss_kappa_score
    >>> fleiss_kappa_score([[1, 2], [2, 1], [1, 2]])
    -1.0
    """
    ratings = as_values(ratings, "ratings")
    if ratings.ndim != 2 or not len(ratings):
        raise ValueError(f"ratings must be a table of items by at least two raters; got shape {ratings.shape}.")
    check_class_labels(ratings, "ratings")
    labels = np.unique(ratings)
    votes = np.zeros((len(ratings), len(labels)))
    np.add.at(votes, (np.arange(len(ratings))[:, None], labels.searchsorted(ratings)), 1)
    # Scott's pi of the table of all ordered pairs of ratings of one item.
    pairs = votes.T @ votes - np.diag(votes.sum(axis=0))
    return defined_or_warn(_counts.scott_pi(_counts.Counts.from_matrix(pairs)), _ONE_LABEL)


def make_uar_scorer(**kwargs: Any) -> Any:
    """Make a scorer of :func:`uar_score`, with these keyword arguments, for any ``scoring=`` in scikit-learn.

    Parameters
    ----------
    **kwargs : dict
        ``labels``, as in :func:`uar_score`.

    Returns
    -------
    callable
        A scorer of ``(estimator, X, y)``.

    Examples
    --------
    >>> from sklearn_evalplus import make_uar_scorer
    >>> make_uar_scorer()
    make_scorer(uar_score, response_method='predict')
    """
    _check_keywords(kwargs, ["labels"])
    return make_scorer(uar_score, response_method="predict", **kwargs)


def make_f_alpha_scorer(alpha: float = 1.0, **kwargs: Any) -> Any:
    """Make a scorer of :func:`f_alpha_score`, with these keyword arguments, for any ``scoring=`` in scikit-learn.

    Parameters
    ----------
    alpha : float, default=1.0
        How many times as much recall counts as precision.
    **kwargs : dict
        ``labels``, ``pos_label``, ``average`` or ``zero_division``, as in :func:`f_alpha_score`.

    Returns
    -------
    callable
        A scorer of ``(estimator, X, y)``.

    Examples
    --------
    >>> from sklearn_evalplus import make_f_alpha_scorer
    >>> make_f_alpha_scorer(2, pos_label="ill")
    make_scorer(f_alpha_score, response_method='predict', alpha=2, pos_label=ill)
    """
    check_alpha(alpha)
    _check_keywords(kwargs, ["labels", "pos_label", "average", "zero_division"])
    check_option("A scorer's average", kwargs.get("average", "binary"), [*_AVERAGES[:-1], "samples"])
    return make_scorer(f_alpha_score, response_method="predict", alpha=alpha, **kwargs)


def _check_keywords(kwargs: Mapping[str, Any], allowed: list[str]) -> None:
    for name in kwargs:
        check_option("A keyword argument of this scorer", name, allowed)
