"""Comparing losses that are ordered in time."""

from typing import Any

from .._validation import check_count
from ._differences import paired_differences, studentized_test, variance_of
from ._types import TestResult


def diebold_mariano_test(
    loss_a: Any, loss_b: Any, *, max_lag: int | None = None, alternative: str = "two-sided"
) -> TestResult:
    """Diebold and Mariano's (1995) test of whether two series of forecasts have the same mean loss.

    It compares these forecasts, not the algorithms. It is a large-sample test, and too liberal when the differences
    stay correlated beyond ``max_lag``.

    Parameters
    ----------
    loss_a, loss_b : array-like of shape (n,)
        Each row's loss, in time order.
    max_lag : int, optional
        The last lag of the Newey-West variance; by default ``floor(4 * (n / 100) ** (2 / 9))``.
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

    Examples
    --------
    >>> from sklearn_evalplus.stats import diebold_mariano_test
    >>> diebold_mariano_test([1, 3, 2, 4] * 10, [2, 3, 4, 3] * 10).difference
    -0.5
    """
    d = paired_differences(loss_a, loss_b)
    n = len(d)
    if max_lag is None:
        max_lag = min(default_lag(n), n - 1)
    check_count("max_lag", max_lag, 0)
    if max_lag >= n:
        raise ValueError(f"max_lag must be less than the number of rows, {n}; got {max_lag}.")
    centred = d - d.mean()
    lagged = sum((1 - lag / (max_lag + 1)) * (centred[lag:] @ centred[:-lag]) for lag in range(1, max_lag + 1))
    variance = max(float(centred @ centred + 2 * lagged), 0.0) / n**2 if variance_of(d) else 0.0
    assumption = "a stationary difference of losses; it compares these forecasts, not the algorithms"
    return studentized_test(
        d.mean(), variance, None, method="diebold_mariano", n=n, assumption=assumption, alternative=alternative
    )


def default_lag(n: int) -> int:
    return int(4 * (n / 100) ** (2 / 9))
