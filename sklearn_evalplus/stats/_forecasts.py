"""Comparing losses that are ordered in time."""

from typing import Any

import numpy as np
from scipy import fft

from .._data import Array
from .._validation import check_count
from ._differences import RELATIVE_TOLERANCE, paired_differences, studentized_test, variance_of
from ._types import TestResult


def diebold_mariano_test(
    loss_a: Any, loss_b: Any, *, max_lag: int | None = None, alternative: str = "two-sided"
) -> TestResult:
    """Diebold and Mariano's (1995) test of whether two series of forecasts have the same mean loss.

    It compares these forecasts, not the algorithms. By default its variance is the mean square of the first
    ``0.4 * n ** (2 / 3)`` cosine coefficients, with Student's t on that many degrees of freedom. That keeps its level
    on short series, but has little power below 60 rows.

    Parameters
    ----------
    loss_a, loss_b : array-like of shape (n,)
        Each row's loss, in time order.
    max_lag : int, optional
        Use the Newey-West variance up to this lag instead, with a normal reference. That is too liberal on short
        series.
    alternative : {"two-sided", "greater", "less"}, default="two-sided"
        ``"less"`` tests whether the first loss is lower, that is, better.

    Returns
    -------
    TestResult
        With the ``statistic`` and the ``pvalue``.

    References
    ----------
    Diebold, F. X. and Mariano, R. S. (1995). Comparing predictive accuracy. Journal of Business and Economic
    Statistics 13.

    Lazarus, E., Lewis, D. J., Stock, J. H. and Watson, M. W. (2018). HAR inference: recommendations for practice.
    Journal of Business and Economic Statistics 36.

    Examples
    --------
    >>> from sklearn_evalplus.stats import diebold_mariano_test
    >>> diebold_mariano_test([1, 3, 2, 4] * 10, [2, 3, 4, 3] * 10).difference
    -0.5
    """
    d = paired_differences(loss_a, loss_b)
    n = len(d)
    if max_lag is None:
        n_cosines = max(1, int(0.4 * n ** (2 / 3) + 1e-9))
        variance = float(np.mean(fft.dct(d - d.mean(), norm="ortho")[1 : n_cosines + 1] ** 2)) / n
    else:
        n_cosines, variance = None, _newey_west_variance(d - d.mean(), max_lag)
    if variance <= RELATIVE_TOLERANCE * variance_of(d) / n or not variance_of(d):
        variance = 0.0
    assumption = "a stationary difference of losses; it compares these forecasts, not the algorithms"
    return studentized_test(
        d.mean(), variance, n_cosines, method="diebold_mariano", n=n, assumption=assumption, alternative=alternative
    )


def _newey_west_variance(centred: Array, max_lag: int) -> float:
    check_count("max_lag", max_lag, 0)
    if max_lag >= len(centred):
        raise ValueError(f"max_lag must be less than the number of rows, {len(centred)}; got {max_lag}.")
    lagged = sum((1 - lag / (max_lag + 1)) * (centred[lag:] @ centred[:-lag]) for lag in range(1, max_lag + 1))
    return max(float(centred @ centred + 2 * lagged), 0.0) / len(centred) ** 2
