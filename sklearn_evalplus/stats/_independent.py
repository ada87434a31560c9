"""Tests and a meta-analysis of independent scores. The folds of one data set are not independent."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize, special, stats

from .._data.arrays import Array
from .._validation import check_count, check_flag, fixed_seed
from ..exceptions import ReliabilityWarning
from ._types import (
    FriedmanResult,
    TestResult,
    as_scores,
    check_alternative,
    critical_value,
    degenerate_result,
    merge_ties,
    paired_differences,
    studentized_test,
    tolerance_of,
    variance_of,
)

_INDEPENDENT_PAIRS = "independent pairs, which the folds of one data set are not"
_TWO_SAMPLES = "two independent samples; scores from different data confound the algorithm with the data"
_DATA_SETS = "independent data sets"
_MOST_EXACT_RANKS = 50
_MOST_EXACT_SIGNS = 20
_LEVELS = 100


def paired_t_test(a: Any, b: Any, *, alternative: str = "two-sided") -> TestResult:
    """Return the paired t-test, for independent pairs.

    On the folds of one data set it raises far too many false alarms: use :func:`guarded_t_test` there.

    Parameters
    ----------
    a, b : array-like of shape (n,)
        Paired scores.
    alternative : {"two-sided", "greater", "less"}, default="two-sided"
        ``"greater"`` tests whether ``a`` scores higher.

    Returns
    -------
    TestResult

    Examples
    --------
    >>> from sklearn_evalplus.stats import paired_t_test
    >>> round(paired_t_test([0.85, 0.8, 0.9, 0.75, 0.85], [0.75, 0.8, 0.8, 0.7, 0.85]).pvalue, 3)
    0.089
    """
    d = paired_differences(a, b)
    n, variance = len(d), variance_of(d) / len(d)
    return studentized_test(
        d.mean(), variance, n - 1, method="paired_t", n=n, assumption=_INDEPENDENT_PAIRS, alternative=alternative
    )


def two_sample_t_test(a: Any, b: Any, *, equal_var: bool = False, alternative: str = "two-sided") -> TestResult:
    """Return the t-test for two independent samples of scores; Welch's, unless ``equal_var``.

    Scores from different data sets confound the algorithm with the data.

    Parameters
    ----------
    a, b : array-like of shape (n,) and (m,)
        The two estimators' scores.
    equal_var : bool, default=False
        Whether to pool the two variances.
    alternative : {"two-sided", "greater", "less"}, default="two-sided"
        ``"greater"`` tests whether ``a`` scores higher.

    Returns
    -------
    TestResult

    Examples
    --------
    >>> from sklearn_evalplus.stats import two_sample_t_test
    >>> round(two_sample_t_test([0.85, 0.8, 0.9, 0.75], [0.75, 0.8, 0.7]).pvalue, 3)
    0.144
    """
    check_flag("equal_var", equal_var)
    first, second = as_scores(a, "a"), as_scores(b, "b")
    both = np.concatenate([first, second])
    tolerance = tolerance_of(a, b) * np.abs(both).max()
    first, second = np.split(merge_ties(both, tolerance), [len(first)])
    difference = float(first.mean() - second.mean())
    sizes, variances = np.array([len(first), len(second)]), np.array([variance_of(first), variance_of(second)])
    if not variances.any() and abs(difference) <= tolerance:
        difference = 0.0
    if equal_var or not variances.any():
        df = len(both) - 2.0
        variance = (sizes - 1) @ variances / df * (1 / sizes).sum()
    else:
        variance = (variances / sizes).sum()
        df = float(1 / ((variances / sizes / variance) ** 2 / (sizes - 1)).sum())  # Welch and Satterthwaite's
    method = "two_sample_t" if equal_var else "welch_t"
    return studentized_test(
        difference, variance, df, method=method, n=len(both), assumption=_TWO_SAMPLES, alternative=alternative
    )


def _from_tails(less: float, greater: float, alternative: str) -> float:
    return float(min(1.0, {"less": less, "greater": greater, "two-sided": 2 * min(less, greater)}[alternative]))


def _nonzero_differences(a: Any, b: Any, alternative: str) -> tuple[Array, Array]:
    check_alternative(alternative)
    differences = paired_differences(a, b, minimum=1)
    return differences, differences[differences != 0]


def _result(method: str, differences: Array, statistic: float, pvalue: float) -> TestResult:
    if not differences.any():
        return degenerate_result(0.0, None, method=method, n=len(differences), assumption=_INDEPENDENT_PAIRS)
    mean = float(differences.mean())
    return TestResult(float(statistic), float(pvalue), method, len(differences), _INDEPENDENT_PAIRS, difference=mean)


def wilcoxon_test(a: Any, b: Any, *, alternative: str = "two-sided") -> TestResult:
    """Wilcoxon's signed-rank test, for independent pairs such as data sets.

    Zero differences are dropped, and ties that rounding would hide are seen. The p-value is exact, with ties too, up
    to 50 pairs. The statistic is scipy's.

    Parameters
    ----------
    a, b : array-like of shape (n,)
        The two estimators' scores, in the same order.
    alternative : {"two-sided", "greater", "less"}, default="two-sided"
        ``"greater"`` tests whether ``a`` scores higher.

    Returns
    -------
    TestResult

    References
    ----------
    Wilcoxon, F. (1945). Individual comparisons by ranking methods. Biometrics Bulletin 1.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_evalplus.stats import wilcoxon_test
    >>> a, b = np.array([[18, 15, 14, 19, 16, 14, 12, 12], [16, 16, 12, 18, 14, 13, 11, 11]]) / 20
    >>> wilcoxon_test(a, b).pvalue
    0.046875
    """
    differences, d = _nonzero_differences(a, b, alternative)
    if 0 < len(d) <= 5 and alternative == "two-sided":
        message = f"With {len(d)} non-zero differences, Wilcoxon's p cannot fall below {2.0 ** (1 - len(d)):g}."
        warnings.warn(message, ReliabilityWarning, stacklevel=2)
    if len(d) > _MOST_EXACT_RANKS:
        approximate = stats.wilcoxon(d, alternative=alternative)  # type: ignore[call-overload]
        return _result("wilcoxon", differences, approximate.statistic, approximate.pvalue)
    # scipy's handling of ties depends on its version, and is approximate beyond 13 pairs.
    doubled_ranks = np.rint(2 * stats.rankdata(np.abs(d))).astype(int)
    chances = np.append(1.0, np.zeros(doubled_ranks.sum()))
    for rank in doubled_ranks:
        chances = (chances + np.roll(chances, rank)) / 2
    plus = doubled_ranks[d > 0].sum()
    statistic = min(plus, doubled_ranks.sum() - plus) if alternative == "two-sided" else plus
    pvalue = _from_tails(chances[: plus + 1].sum(), chances[plus:].sum(), alternative)
    return _result("wilcoxon", differences, statistic / 2, pvalue)


def sign_test(a: Any, b: Any, *, alternative: str = "two-sided") -> TestResult:
    """Return the exact sign test, for independent pairs. The statistic counts the wins of ``a``; ties are dropped.

    Parameters
    ----------
    a, b, alternative
        As in :func:`wilcoxon_test`.

    Returns
    -------
    TestResult

    Examples
    --------
    >>> from sklearn_evalplus.stats import sign_test
    >>> sign_test([2, 2, 2, 2, 2, 2], [1, 1, 1, 1, 1, 2]).pvalue
    0.0625
    """
    differences, d = _nonzero_differences(a, b, alternative)
    wins = int((d > 0).sum())
    return _result("sign", differences, wins, binomial_pvalue(wins, len(d) - wins, alternative))


def binomial_pvalue(wins: int, losses: int, alternative: str, mid: bool = False) -> float:
    n = wins + losses
    half_of_observed = stats.binom.pmf(wins, n, 0.5) / 2 if mid else 0
    less, greater = (float(stats.binom.cdf(count, n, 0.5) - half_of_observed) for count in (wins, losses))
    return _from_tails(less, greater, alternative)


def randomization_test(
    a: Any, b: Any, *, alternative: str = "two-sided", n_resamples: int = 9999, random_state: Any = 0
) -> TestResult:
    """Return the paired randomisation test of the mean difference, for independent pairs.

    It is exact up to 20 non-zero differences. Beyond that it draws ``n_resamples`` random sign patterns.

    Parameters
    ----------
    a, b, alternative
        As in :func:`wilcoxon_test`.
    n_resamples : int, default=9999
        The number of sign patterns that are drawn.
    random_state : int, RandomState or None, default=0
        The seed.

    Returns
    -------
    TestResult

    Examples
    --------
    >>> from sklearn_evalplus.stats import randomization_test
    >>> randomization_test([5, 7, 6, 9], [4, 4, 4, 4]).pvalue
    0.125
    """
    check_count("n_resamples", n_resamples, 1, 100_000_000)
    rng = np.random.default_rng(fixed_seed(random_state))
    differences, d = _nonzero_differences(a, b, alternative)
    # scipy's permutation_test takes seconds for 20 signs, and its draws would change the p-values of a given seed.
    if len(d) <= _MOST_EXACT_SIGNS:
        sums = np.zeros(1)
        for value in d:
            sums = np.concatenate([sums + value, sums - value])
    else:
        sums = np.array([d.sum(), *(d @ (2 * rng.integers(2, size=len(d)) - 1) for _ in range(n_resamples))])
    slack = 1e-9 * np.abs(d).sum()
    directed = {"two-sided": np.abs, "greater": np.positive, "less": np.negative}[alternative]
    pvalue = np.mean(directed(sums) >= directed(d.sum()) - slack)
    return _result("randomization", differences, differences.mean(), float(pvalue))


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
    mean_ranks = tuple(ranks.mean(axis=0).tolist())
    all_tie = not centred.any()
    return FriedmanResult(
        statistic, float(pvalue), method, n, _DATA_SETS, df, degenerate=all_tie, chi2=chi2, mean_ranks=mean_ranks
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


class RandomEffects:
    """A model fitted by restricted maximum likelihood to each site's value and its variance."""

    def __init__(self, values: Array, variances: Array) -> None:
        self._values, self._variances, self._df = values, variances, len(values) - 1
        self.tau_squared = self._most_likely()
        weights, self.mean, squares = self._pooled(self.tau_squared)
        self.variance = max(1, weights @ squares / self._df) / weights.sum()  # Hartung and Knapp's, never below 1

    def _pooled(self, tau_squared: float) -> tuple[Array, float, Array]:
        """Return the sites' weights, their mean, and their squared distances from it."""
        weights = 1 / (self._variances + tau_squared)
        mean = float(np.average(self._values, weights=weights))
        return weights, mean, (self._values - mean) ** 2

    def _most_likely(self) -> float:
        def deviance(tau_squared: float) -> float:
            weights, _, squares = self._pooled(tau_squared)
            return float(weights @ squares + np.log(weights.sum()) - np.log(weights).sum())

        most = np.ptp(self._values) ** 2
        if not most:
            return 0.0
        grid = most * np.append(0, np.geomspace(1e-8, 1, 60))  # the likelihood may have several peaks
        best = int(np.argmin(list(map(deviance, grid))))
        bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        found = optimize.minimize_scalar(deviance, bounds=bounds, options={"xatol": 1e-10 * bounds[1]})
        return float(found.x if found.fun < deviance(grid[best]) - 1e-9 else grid[best])

    @property
    def i_squared(self) -> float:
        """The share of a typical site's variance that is not chance (Higgins and Thompson 2002)."""
        weights = 1 / self._variances
        typical = self._df * weights.sum() / (weights.sum() ** 2 - weights @ weights)
        return float(self.tau_squared / (self.tau_squared + typical))

    def bounds_of_mean(self, level: float) -> tuple[float, float]:
        margin = critical_value(level, self._df) * math.sqrt(self.variance)
        return self.mean - margin, self.mean + margin

    def bounds_of_new_site(self, level: float) -> tuple[float, float]:
        """Return quantiles of the normal distributions of a new site, mixed over the values that tau may have."""
        taus = np.array([self._explaining(q) for q in stats.chi2.ppf((np.arange(_LEVELS) + 0.5) / _LEVELS, self._df)])
        weights, means, _ = map(np.array, zip(*map(self._pooled, taus), strict=True))
        deviations = np.sqrt(taus + 1 / weights.sum(axis=1))

        def quantile(share: float) -> float:
            ends = (means - 10 * deviations).min(), (means + 10 * deviations).max()
            return _root(lambda value: special.ndtr((value - means) / deviations).mean() - share, *ends)

        low, high = self.bounds_of_mean(level)  # a new site is never surer than the mean
        return min(low, quantile((1 - level) / 2)), max(high, quantile((1 + level) / 2))

    def _explaining(self, q: float) -> float:
        """Return the tau squared at which Cochran's Q has this value."""

        def excess(tau_squared: float) -> float:
            weights, _, squares = self._pooled(tau_squared)
            return float(weights @ squares - q)

        return _root(excess, 0, 2 * len(self._values) * self._values.var() / q) if excess(0) > 0 else 0.0


def _root(function: Callable[[float], float], low: float, high: float) -> float:
    return float(optimize.brentq(function, low, high, xtol=1e-14 * (high - low)))
