"""Tests on the labels that fitted models predict for one independent test set."""

import math
import warnings
from typing import Any

import numpy as np
from scipy import special
from scipy.sparse.csgraph import connected_components

from .._data import as_labels
from .._validation import check_flag, check_option
from ..exceptions import ReliabilityWarning
from ..metrics._labels import count_all_labels
from ._differences import check_alternative
from ._independent import binomial_pvalue
from ._types import TestResult, critical_value

INDEPENDENT_ROWS = "fixed models, and independent test rows that neither was trained on"


def mcnemar_test(
    y_true: Any,
    pred_a: Any,
    pred_b: Any,
    *,
    method: str = "exact",
    correction: bool = True,
    alternative: str = "two-sided",
) -> TestResult:
    """McNemar's test (1947) of whether two fitted classifiers are equally accurate.

    It is too liberal on pooled cross-validation predictions and on grouped rows.

    Parameters
    ----------
    y_true, pred_a, pred_b : array-like of shape (n_samples,)
        The true labels and both models' predictions, for any number of classes.
    method : {"exact", "midp", "chi2"}, default="exact"
        ``"midp"`` has more power, but its level is not guaranteed. ``"chi2"`` is the large-sample form. For the first
        two, the statistic is the smaller of the two counts of disagreement.
    correction : bool, default=True
        Whether ``"chi2"`` corrects for continuity.
    alternative : {"two-sided", "greater", "less"}, default="two-sided"
        ``"greater"`` tests whether the first model is more accurate.

    Returns
    -------
    TestResult
        With the ``statistic`` and the ``pvalue``.

    References
    ----------
    McNemar, Q. (1947). Note on the sampling error of the difference between correlated proportions or percentages.
    Psychometrika 12.

    Examples
    --------
    >>> from sklearn_evalplus.stats import mcnemar_test
    >>> round(mcnemar_test([1] * 15, [1] * 12 + [0] * 3, [0] * 12 + [1] * 3).pvalue, 4)
    0.0352
    """
    check_option("method", method, ["exact", "midp", "chi2"])
    check_flag("correction", correction)
    check_alternative(alternative)
    true, first, second = as_labels(y_true=y_true, pred_a=pred_a, pred_b=pred_b)
    only_a, only_b = int(((first == true) & (second != true)).sum()), int(((first != true) & (second == true)).sum())
    disputed, lead = only_a + only_b, only_a - only_b
    statistic = float(min(only_a, only_b))
    if not disputed:
        pvalue = 1.0
    elif method == "chi2":
        statistic = max(abs(lead) - correction, 0) ** 2 / disputed
        directed = ((lead if alternative == "greater" else -lead) - correction) / math.sqrt(disputed)
        pvalue = float(special.chdtrc(1, statistic) if alternative == "two-sided" else special.ndtr(-directed))
    elif method == "midp" and not lead and alternative == "two-sided":
        pvalue = 1.5 - binomial_pvalue(only_a, only_b, "less")
    else:
        pvalue = binomial_pvalue(only_a, only_b, alternative, mid=method == "midp")
    name = "mcnemar" if method == "exact" else f"mcnemar_{method}"
    df = 1 if method == "chi2" else None
    return TestResult(
        statistic, pvalue, name, len(true), INDEPENDENT_ROWS, df, difference=lead / len(true), degenerate=not disputed
    )


def paired_proportion_bounds(only_a: int, only_b: int, n: int, confidence_level: float) -> tuple[float, float]:
    """Return Bonett and Price's (2012) interval for a difference of paired proportions. It never has zero width."""
    first, second = (only_a + 1) / (n + 2), (only_b + 1) / (n + 2)
    margin = critical_value(confidence_level) * math.sqrt((first + second - (first - second) ** 2) / (n + 2))
    return max(-1.0, first - second - margin), min(1.0, first - second + margin)


def marginal_homogeneity_test(pred_a: Any, pred_b: Any, *, method: str = "stuart_maxwell") -> TestResult:
    """Test whether two models use each label equally often. It does not ask which is more accurate.

    Parameters
    ----------
    pred_a, pred_b : array-like of shape (n_samples,)
        The two models' labels for the same rows.
    method : {"stuart_maxwell", "bhapkar"}, default="stuart_maxwell"
        Stuart's (1955) and Maxwell's (1970) statistic, or Bhapkar's (1966). Labels that are never disputed add no
        degree of freedom.

    Returns
    -------
    TestResult
        With the ``statistic`` and the ``pvalue``.

    References
    ----------
    Stuart, A. (1955). A test for homogeneity of the marginal distributions in a two-way classification. Biometrika
    42.

    Maxwell, A. E. (1970). Comparing the classification of subjects by two independent judges. British Journal of
    Psychiatry 116.

    Bhapkar, V. P. (1966). A note on the equivalence of two test criteria for hypotheses in categorical data.
    Journal of the American Statistical Association 61.

    Examples
    --------
    >>> from sklearn_evalplus.stats import marginal_homogeneity_test
    >>> result = marginal_homogeneity_test([0] * 26 + [1, 2], [0] * 20 + [1] * 7 + [2])
    >>> round(result.statistic, 6), result.df
    (6.0, 1)
    """
    check_option("method", method, ["stuart_maxwell", "bhapkar"])
    first, second = as_labels(pred_a=pred_a, pred_b=pred_b)
    table, _ = count_all_labels(first, second, None, None)
    disputes = table + table.T
    np.fill_diagonal(disputes, 0)
    _, component = connected_components(disputes > 0, directed=False)
    # Leaving out one label of each connected set makes the covariance invertible, with no rank to guess.
    free = np.delete(np.arange(len(table)), np.unique(component, return_index=True)[1])
    n = len(first)
    if not len(free):
        return TestResult(0.0, 1.0, method=method, n=n, assumption=INDEPENDENT_ROWS, df=0, degenerate=True)
    gaps = (table.sum(axis=1) - table.sum(axis=0))[free]
    covariance = (np.diag(disputes.sum(axis=1)) - disputes)[np.ix_(free, free)]
    statistic = float(gaps @ np.linalg.solve(covariance, gaps))
    if method == "bhapkar" and math.isclose(statistic, n):
        message = "Bhapkar's statistic is undefined when every row is disputed in the same direction; p is NaN."
        warnings.warn(message, ReliabilityWarning, stacklevel=2)
        return TestResult(math.nan, math.nan, method, n, INDEPENDENT_ROWS, len(free), degenerate=True)
    if method == "bhapkar":
        statistic /= 1 - statistic / n
    return TestResult(statistic, float(special.chdtrc(len(free), statistic)), method, n, INDEPENDENT_ROWS, len(free))


def cochran_q_test(y_true: Any, *predictions: Any) -> TestResult:
    """Cochran's Q (1950): a large-sample test of whether several fitted classifiers are equally accurate.

    Follow it with :func:`mcnemar_test` on the pairs, adjusted for their number.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels.
    *predictions : array-like of shape (n_samples,)
        Each model's labels for the same rows; at least two.

    Returns
    -------
    TestResult
        With the ``statistic`` and the ``pvalue``.

    References
    ----------
    Cochran, W. G. (1950). The comparison of percentages in matched samples. Biometrika 37.

    Examples
    --------
    >>> from sklearn_evalplus.stats import cochran_q_test
    >>> cochran_q_test([1, 1, 1, 1], [1, 1, 1, 1], [1, 1, 0, 0], [1, 0, 0, 0]).df
    2
    """
    if len(predictions) < 2:
        raise ValueError(f"Cochran's Q needs the predictions of at least two models; got {len(predictions)}.")
    true, *columns = as_labels(y_true=y_true, **{f"predictions[{i}]": p for i, p in enumerate(predictions)})
    right = np.column_stack([column == true for column in columns]).astype(float)
    models, total = len(columns), right.sum()
    spread = models * total - (right.sum(axis=1) ** 2).sum()
    statistic = float((models - 1) * (models * (right.sum(axis=0) ** 2).sum() - total**2) / spread) if spread else 0.0
    pvalue = float(special.chdtrc(models - 1, statistic))
    return TestResult(statistic, pvalue, "cochran_q", len(true), INDEPENDENT_ROWS, models - 1, degenerate=not spread)
