"""Ranks across data sets."""

import math
from typing import Any

import numpy as np
from scipy import special, stats

from .._data import Array
from .._validation import check_flag
from ._differences import merge_ties, tolerance_of
from ._types import FriedmanResult


def friedman_test(scores: Any, *, tie_correction: bool = True) -> FriedmanResult:
    """Friedman's test in Iman and Davenport's (1980) F form: do the estimators rank alike across data sets?

    Folds are not data sets. When every data set gives the same ranking F is infinite, and the chi-square statistic
    and its p-value are returned instead.

    Parameters
    ----------
    scores : array-like of shape (n_datasets, n_estimators)
        One score for each data set and estimator; greater is better.
    tie_correction : bool, default=True
        ``False`` gives the formula as Demsar (2006) prints it.

    Returns
    -------
    FriedmanResult
        With the ``statistic``, the ``pvalue`` and the ``mean_ranks``.

    References
    ----------
    Iman, R. L. and Davenport, J. M. (1980). Approximations of the critical region of the Friedman statistic.
    Communications in Statistics 9.

    Demšar, J. (2006). Statistical comparisons of classifiers over multiple data sets. Journal of Machine Learning
    Research 7.

    Examples
    --------
    >>> from sklearn_evalplus.stats import friedman_test
    >>> scores = [[0.9, 0.8, 0.7], [0.8, 0.8, 0.6], [0.7, 0.75, 0.6], [0.95, 0.9, 0.92], [0.85, 0.8, 0.7]]
    >>> result = friedman_test(scores)
    >>> round(result.pvalue, 4), result.mean_ranks
    (0.0256, (1.3, 1.9, 2.8))
    """
    check_flag("tie_correction", tie_correction)
    table = as_score_table(scores)
    n, m = table.shape
    tolerance = tolerance_of(scores)
    ranks = np.array([stats.rankdata(-merge_ties(row, tolerance * np.abs(row).max())) for row in table])
    centred = ranks - (m + 1) / 2
    spread = (centred**2).sum() if tie_correction else n * m * (m**2 - 1) / 12
    chi2 = float((m - 1) * (centred.sum(axis=0) ** 2).sum() / spread) if spread else 0.0
    df: float | tuple[float, float]
    if math.isclose(chi2, n * (m - 1)):
        method, statistic, df, pvalue = "friedman_chi2", chi2, m - 1, special.chdtrc(m - 1, chi2)
    else:
        method, df = "friedman_iman_davenport", (m - 1, (m - 1) * (n - 1))
        statistic = (n - 1) * chi2 / (n * (m - 1) - chi2)
        pvalue = special.fdtrc(*df, statistic)
    return FriedmanResult(
        statistic,
        float(pvalue),
        method=method,
        n=n,
        assumption="independent data sets",
        df=df,
        degenerate=not centred.any(),
        chi2=chi2,
        mean_ranks=tuple(ranks.mean(axis=0).tolist()),
    )


def as_score_table(scores: Any) -> Array:
    table = np.array(scores, dtype=float)
    if table.ndim != 2 or min(table.shape) < 2:
        raise ValueError(f"scores must be a table of at least 2 data sets by 2 estimators; got shape {table.shape}.")
    if not np.isfinite(table).all():
        row, column = np.argwhere(~np.isfinite(table))[0]
        raise ValueError(
            f"The score in row {row}, column {column} is missing (NaN) or infinite. Every estimator needs a score on "
            "every data set: compute it, or drop that row or column."
        )
    return table
