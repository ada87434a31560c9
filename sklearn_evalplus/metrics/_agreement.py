"""Agreement between raters, or between a classifier and the truth."""

from typing import Any

import numpy as np

from .._data.arrays import as_values, check_class_labels
from . import _counts
from ._classification import f_alpha_score
from ._counts import count_all_labels, defined_or_warn

_ONE_LABEL = "Agreement beyond chance is undefined when only one label is used."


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
