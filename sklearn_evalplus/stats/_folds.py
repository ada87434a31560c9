"""Tests on dependent scores: of splits whose training sets overlap, and of losses that are ordered in time."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import fft, special

from .._data.arrays import Array
from .._validation import check_count, check_option, check_positive, is_number
from ..exceptions import ReliabilityWarning
from ._types import (
    RELATIVE_TOLERANCE,
    BayesianResult,
    TestResult,
    degenerate_result,
    paired_differences,
    studentized_test,
    variance_of,
)

_MATCHED_SPLITS = "matched, exchangeable splits of independent rows or groups"
_FIVE_BY_TWO = "five shuffles into halves, and a stable learner"


def variance_factor(variance: str, n_scores: int, n_train: Any, n_test: Any) -> float:
    """Return what multiplies the scores' sample variance to give the variance of their mean."""
    check_option("variance", variance, ["guarded", "corrected"])
    check_positive("n_train", n_train, "the mean size of that part")
    check_positive("n_test", n_test, "the mean size of that part")
    ratio = float(n_test / n_train)
    return 1 / (n_scores if variance == "corrected" else min(n_scores, 1 + 1 / ratio)) + ratio


def _fold_t_test(a: Any, b: Any, variance: str, n_train: float, n_test: float, alternative: str) -> TestResult:
    d = paired_differences(a, b)
    n, method = len(d), f"{variance}_t"
    of_mean = variance_factor(variance, n, n_train, n_test) * variance_of(d)
    return studentized_test(
        d.mean(), of_mean, n - 1, method=method, n=n, assumption=_MATCHED_SPLITS, alternative=alternative
    )


def corrected_t_test(a: Any, b: Any, *, n_train: float, n_test: float, alternative: str = "two-sided") -> TestResult:
    """Return the corrected resampled t-test (Nadeau and Bengio 2003; Bouckaert and Frank 2004).

    The variance of the mean difference is ``(1 / J + n_test / n_train) * s**2`` over J splits. With an unstable
    learner it raises more false alarms the more repeats there are; :func:`guarded_t_test` does not.

    Parameters
    ----------
    a, b : array-like of shape (n_splits,)
        Two estimators' scores on the same splits.
    n_train, n_test : float
        The mean numbers of training and test rows.
    alternative : {"two-sided", "greater", "less"}, default="two-sided"
        ``"greater"`` tests whether ``a`` scores higher.

    Returns
    -------
    TestResult

    References
    ----------
    Nadeau, C. and Bengio, Y. (2003). Inference for the generalization error. Machine Learning 52.

    Bouckaert, R. R. and Frank, E. (2004). Evaluating the replicability of significance tests for comparing learning
    algorithms. Pacific-Asia Conference on Knowledge Discovery and Data Mining.

    Examples
    --------
    >>> from sklearn_evalplus.stats import corrected_t_test
    >>> a, b = [0.85, 0.8, 0.9, 0.75, 0.85], [0.75, 0.8, 0.8, 0.7, 0.85]
    >>> round(corrected_t_test(a, b, n_train=80, n_test=20).pvalue, 3)
    0.21
    """
    return _fold_t_test(a, b, "corrected", n_train, n_test, alternative)


def guarded_t_test(a: Any, b: Any, *, n_train: float, n_test: float, alternative: str = "two-sided") -> TestResult:
    """Return the corrected t-test with a variance that does not shrink as repeats are added.

    The variance is ``(1 / k + n_test / n_train) * s**2`` for k folds: the published factor for one repeat. This
    variant is this package's own and rests on simulation, not on a theorem.

    Parameters
    ----------
    a, b, n_train, n_test, alternative
        As in :func:`corrected_t_test`.

    Returns
    -------
    TestResult

    References
    ----------
    Nadeau, C. and Bengio, Y. (2003). Inference for the generalization error. Machine Learning 52.

    Examples
    --------
    >>> from sklearn_evalplus.stats import guarded_t_test
    >>> a, b = [0.85, 0.8, 0.9, 0.75, 0.85] * 5, [0.75, 0.8, 0.8, 0.7, 0.85] * 5
    >>> round(guarded_t_test(a, b, n_train=80, n_test=20).pvalue, 3)
    0.116
    """
    return _fold_t_test(a, b, "guarded", n_train, n_test, alternative)


def bayesian_t_test(
    a: Any, b: Any, *, n_train: float, n_test: float, rope: float, variance: str = "guarded"
) -> BayesianResult:
    """Return the Bayesian correlated t-test (Corani and Benavoli 2015; Benavoli et al. 2017).

    It is the t-test's calculation read as a posterior, so it shares that test's calibration.

    Parameters
    ----------
    a, b, n_train, n_test
        As in :func:`corrected_t_test`. A greater score is better.
    rope : float
        The half-width of the region of practical equivalence, in the metric's units.
    variance : {"guarded", "corrected"}, default="guarded"
        ``"corrected"`` gives the published test.

    Returns
    -------
    BayesianResult

    References
    ----------
    Corani, G. and Benavoli, A. (2015). A Bayesian approach for comparing cross-validated algorithms on multiple
    data sets. Machine Learning 100.

    Benavoli, A., Corani, G., Demšar, J. and Zaffalon, M. (2017). Time for a change: a tutorial for comparing
    multiple classifiers through Bayesian analysis. Journal of Machine Learning Research 18.

    Examples
    --------
    >>> from sklearn_evalplus.stats import bayesian_t_test
    >>> a, b = [0.85, 0.8, 0.9, 0.75, 0.85], [0.75, 0.8, 0.8, 0.7, 0.85]
    >>> round(bayesian_t_test(a, b, n_train=80, n_test=20, rope=0.01).p_better, 2)
    0.85
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ReliabilityWarning)  # the posterior has its own warning
        result = _fold_t_test(a, b, variance, n_train, n_test, "two-sided")
    return posterior(result, rope)


def posterior(result: TestResult, rope: float) -> BayesianResult:
    """Return a t-test's result, read as a posterior."""
    if not is_number(rope) or not 0 <= rope < math.inf:
        raise ValueError(f"rope must be a number of at least 0, in the metric's units; got {rope!r}.")
    assert isinstance(result.df, int | float)
    mean, scale, df = result.difference, result.standard_error, result.df
    if scale:
        better, worse = (float(special.stdtr(df, (side * mean - rope) / scale)) for side in (1, -1))
    else:
        message = "The differences do not vary, so all probability lies on one value. That overstates the certainty."
        warnings.warn(message, ReliabilityWarning, stacklevel=3)
        better, worse = float(mean > rope), float(mean < -rope)
    equivalent = max(0.0, 1 - better - worse)
    return BayesianResult(better, equivalent, worse, rope, f"bayesian_{result.method}", df, degenerate=not scale)


def _five_by_two(a: Any, b: Any) -> tuple[Array, float]:
    """Return the ten differences, and the mean of the five variances."""
    if not {np.shape(a), np.shape(b)} <= {(10,), (5, 2)}:
        raise ValueError(
            "The 5x2cv tests need ten scores each, from five repeats of two folds, as NestedKFold(2, n_repeats=5) "
            f"gives; got shapes {np.shape(a)} and {np.shape(b)}."
        )
    differences = paired_differences(np.ravel(a), np.ravel(b))
    return differences, float(((differences[::2] - differences[1::2]) ** 2).sum() / 10)


def five_by_two_t_test(a: Any, b: Any, *, alternative: str = "two-sided") -> TestResult:
    """Return the 5x2cv paired t-test (Dietterich 1998).

    It depends on which split comes first, compares learners trained on half of the rows, and is too liberal for
    unstable learners and weak signals.

    Parameters
    ----------
    a, b : array-like of shape (10,) or (5, 2)
        Scores on five repeats of two folds, repeat by repeat.
    alternative : {"two-sided", "greater", "less"}, default="two-sided"
        ``"greater"`` tests whether ``a`` scores higher.

    Returns
    -------
    TestResult

    References
    ----------
    Dietterich, T. G. (1998). Approximate statistical tests for comparing supervised classification learning
    algorithms. Neural Computation 10.

    Examples
    --------
    >>> from sklearn_evalplus.stats import five_by_two_t_test
    >>> a, b = [17, 16, 18, 15, 17, 16, 18, 17, 14, 18], [15, 16, 16, 14, 17, 15, 15, 17, 14, 16]
    >>> round(five_by_two_t_test(a, b).pvalue, 3)
    0.206
    """
    d, variance = _five_by_two(a, b)
    tested = d[0] if variance else np.abs(d).max()
    result = studentized_test(
        tested, variance, 5, method="5x2cv_t", n=10, assumption=_FIVE_BY_TWO, alternative=alternative
    )
    # The statistic uses one split's difference, so it gives no interval for the mean.
    return replace(result, difference=float(d.mean()), standard_error=math.nan)


def five_by_two_f_test(a: Any, b: Any) -> TestResult:
    """Return the combined 5x2cv F-test (Alpaydin 1999). It gives no direction; see :func:`five_by_two_t_test`.

    Parameters
    ----------
    a, b : array-like of shape (10,) or (5, 2)
        Two estimators' scores on the same five repeats of two folds, repeat by repeat.

    Returns
    -------
    TestResult

    References
    ----------
    Alpaydin, E. (1999). Combined 5x2cv F test for comparing supervised classification learning algorithms. Neural
    Computation 11.

    Examples
    --------
    >>> from sklearn_evalplus.stats import five_by_two_f_test
    >>> a, b = [17, 16, 18, 15, 17, 16, 18, 17, 14, 18], [15, 16, 16, 14, 17, 15, 15, 17, 14, 16]
    >>> round(five_by_two_f_test(a, b).pvalue, 3)
    0.441
    """
    d, variance = _five_by_two(a, b)
    if not variance:
        result = degenerate_result(np.abs(d).max(), (10, 5), method="5x2cv_f", n=10, assumption=_FIVE_BY_TWO)
        return replace(result, difference=float(d.mean()))
    statistic = float((d**2).mean() / variance)
    pvalue = float(special.fdtrc(10, 5, statistic))
    return TestResult(statistic, pvalue, "5x2cv_f", 10, _FIVE_BY_TWO, (10, 5), difference=float(d.mean()))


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
