"""Intervals for a proportion."""

import math
import warnings

from scipy import special, stats

from .._validation import check_confidence_level, check_count, check_option, is_number
from ..exceptions import ReliabilityWarning
from ._types import Interval, critical_value

PROPORTION_METHODS = ("wilson", "clopper_pearson", "wald")


def proportion_interval(successes: int, n: int, *, confidence_level: float = 0.95, method: str = "wilson") -> Interval:
    """Return an interval for a proportion, such as one fitted model's error rate on independent test rows.

    Parameters
    ----------
    successes, n : int
        The count, and the number of trials.
    confidence_level : float, default=0.95
        The coverage aimed at.
    method : {"wilson", "clopper_pearson", "wald"}, default="wilson"
        Wilson's (1927) is close to its level on average. Clopper and Pearson's (1934) is never below it. Wald's is
        the textbook normal interval, which covers far too little for small counts, and then warns.

    Returns
    -------
    Interval
        Around ``successes / n``.

    References
    ----------
    Wilson, E. B. (1927). Probable inference, the law of succession, and statistical inference. Journal of the
    American Statistical Association 22.

    Clopper, C. J. and Pearson, E. S. (1934). The use of confidence or fiducial limits illustrated in the case of
    the binomial. Biometrika 26.

    Examples
    --------
    >>> from sklearn_evalplus.stats import proportion_interval
    >>> print(proportion_interval(11, 50, method="wald"))
    0.22 [0.1052, 0.3348] (95%, wald)
    """
    successes, n = (int(x) if is_number(x) and x % 1 == 0 else x for x in (successes, n))
    check_count("n", n, 1, math.inf)
    check_count("successes", successes, 0, math.inf)
    check_confidence_level(confidence_level)
    check_option("method", method, PROPORTION_METHODS)
    if successes > n:
        raise ValueError(f"successes cannot exceed n; got {successes} of {n}.")
    share = float(successes / n)
    if method == "wilson":
        low, high = map(float, stats.binomtest(int(successes), int(n)).proportion_ci(confidence_level, "wilson"))
    elif method == "clopper_pearson":
        low, high = beta_bounds(share, n, confidence_level)
    else:
        if n < 30 or min(successes, n - successes) < 5:
            message = f'The Wald interval is unreliable for {successes} of {n}. Use method="wilson".'
            warnings.warn(message, ReliabilityWarning, stacklevel=2)
        margin = critical_value(confidence_level) * math.sqrt(share * (1 - share) / n)
        low, high = max(0.0, share - margin), min(1.0, share + margin)
    return Interval(share, low, high, confidence_level, method)


def beta_bounds(share: float, n: float, confidence_level: float) -> tuple[float, float]:
    """Return the Clopper-Pearson bounds, for a sample size that need not be whole."""
    tail, x = (1 - confidence_level) / 2, share * n
    low = float(special.betaincinv(x, n - x + 1, tail)) if share > 0 else 0.0
    high = float(special.betaincinv(x + 1, n - x, 1 - tail)) if share < 1 else 1.0
    return low, high


def effective_beta_bounds(
    share: float, variance: float, df: float | None, most_rows: float, confidence_level: float
) -> tuple[float, float]:
    """Return the beta interval at the sample size that this variance implies (after Korn and Graubard 1998).

    The size is capped at ``most_rows``, since resampling cannot tell more than a test set of the same rows.
    """
    share = min(max(share, 0.0), 1.0)
    size = min(most_rows, share * (1 - share) / variance) if variance > 0 and 0 < share < 1 else most_rows
    size *= (critical_value(confidence_level) / critical_value(confidence_level, df)) ** 2
    return beta_bounds(share, size, confidence_level)
