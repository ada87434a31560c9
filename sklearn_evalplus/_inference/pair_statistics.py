"""From two estimators' scores to the outcome of each pair test."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from .. import stats
from .._data import Array
from .._store.predictions import Note
from .._store.scores import Scores
from ..stats._differences import paired_differences, spread_of, studentized_test, variance_of
from ..stats._folds import fold_t_test, variance_factor
from ..stats._labels import paired_proportion_bounds
from .bootstrap import replicates_of
from .class_shares import share_variance, with_class_shares
from .influence import Variance, has_influence, influence_of, influence_variance
from .information import degrees_of_freedom, independent_units
from .intervals import undefined_resamples


class Untestable(Exception):
    """This pair has no p-value; the message says why."""


class Finding(NamedTuple):
    """A test's result, and any caution that arose on the way."""

    result: stats.TestResult
    notes: tuple[Note, ...] = ()


def split_differences(a: Scores, b: Scores, variance: str) -> tuple[Array, float, int]:
    """The differences by split, the factor for their variance, and the degrees of freedom."""
    design = a.predictions.design
    factor = variance_factor(variance, len(a.units), design.n_train, design.n_test)
    return paired_differences(a.units, b.units), factor, degrees_of_freedom(a.predictions)


def _require_units(a: Scores, b: Scores) -> None:
    if np.isnan([a.units, b.units]).any():
        raise Untestable("the metric is undefined once one part is left out. A class is too rare.")


def on_split_scores(function: Callable[[Array, Array], stats.TestResult], a: Scores, b: Scores) -> Finding:
    _require_units(a, b)
    if len(a.units) < a.predictions.design.n_splits and function in (
        stats.five_by_two_t_test,
        stats.five_by_two_f_test,
    ):
        raise Untestable("some repeats have the same folds. Use five different repeats.")
    return Finding(function(a.units, b.units))


def resampled_t(variance: str, a: Scores, b: Scores) -> Finding:
    _require_units(a, b)
    return Finding(fold_t_test(*split_differences(a, b, variance), f"{variance}_t", "two-sided"))


def guarded_with_shares(a: Scores, b: Scores) -> Finding:
    _require_units(a, b)
    differences, factor, df = split_differences(a, b, "guarded")
    variance = with_class_shares(factor * variance_of(differences), share_variance(a, b, is_default=True))
    return _t_finding(differences.mean(), Variance(variance, df), "guarded_t", len(differences))


def by_influence(a: Scores, b: Scores) -> Finding:
    if not has_influence(a) or not has_influence(b):
        raise Untestable('their predictions are not all of one kind. Use test="guarded_t".')
    variance = influence_variance(a, b)
    if math.isnan(variance.value):
        raise Untestable("the metric is undefined once one row or group is left out. A class is too rare.")
    difference = paired_differences([a.estimate], [b.estimate], minimum=1)[0]
    return _t_finding(difference, variance, "influence_t", influence_of(a).values.shape[1])


def _t_finding(difference: float, variance: Variance, method: str, n: int) -> Finding:
    assumption = "independent rows or groups"
    return Finding(
        studentized_test(difference, *variance, method=method, n=n, assumption=assumption, alternative="two-sided")
    )


def on_test_rows(function: Callable[[Array, Array, Array], stats.TestResult], a: Scores, b: Scores) -> Finding:
    if a.formula_inputs is None or b.formula_inputs is None:
        raise Untestable("their predictions are not all of one kind.")
    (truth, first), (_, second) = a.formula_inputs, b.formula_inputs
    rewards_errors = a.metric.known.counts_errors == (a.metric.sign > 0)
    return Finding(function(truth, second, first) if rewards_errors else function(truth, first, second))


def on_forecasts(a: Scores, b: Scores) -> Finding:
    order, scale = np.argsort(a.joined[0], kind="stable"), _row_scale(a)
    return Finding(stats.diebold_mariano_test((scale * a.per_row)[order], (scale * b.per_row)[order]))


def _row_scale(scores: Scores) -> Array | float:
    """Factors that make the mean over rows equal the reported score, in which every split counts the same."""
    if not scores.is_mean:
        return 1.0
    parts, weights = scores.predictions.parts, scores.metric.weights
    totals = np.array([part.size if weights is None else weights[part.array()].sum() for part in parts])
    return np.repeat(totals.mean() / totals, [part.size for part in parts])


def by_bootstrap(a: Scores, b: Scores, is_default: bool = False) -> Finding:
    """A t-test with the bootstrap's standard error: percentile p-values are too small with few groups or positives."""
    replicates = replicates_of([a, b], is_default)
    if replicates is None and None in (a.metric.scorer, b.metric.scorer):
        raise Untestable("the scorer was not saved with the result. Pass it again, as retest(metric=scorer).")
    if replicates is None:
        raise Untestable("the scorer needs the fitted models. Use cross-validation, or a metric of the predictions.")
    problem = undefined_resamples(replicates[0] - replicates[1], a.metric.title)
    replicates = replicates[:, np.isfinite(replicates).all(axis=0)]
    n_units = independent_units(a.predictions, a.metric)
    if n_units < 2 or replicates.shape[1] < 2:
        raise Untestable("the test set has too few groups, or rows of a class, to resample.")
    difference = paired_differences([a.estimate], [b.estimate], minimum=1)[0]
    from_shares = share_variance(a, b, is_default=is_default) if a.predictions.target.groups is None else 0.0
    result = studentized_test(
        difference,
        spread_of(paired_differences(*replicates)) * n_units / (n_units - 1) + from_shares,
        n_units - 1,
        method="bootstrap",
        n=len(a.joined[0]),
        assumption="fixed models, and independent test rows or groups",
        alternative="two-sided",
    )
    return Finding(result, (problem,) if problem else ())


def t_bounds(result: stats.TestResult, level: float) -> tuple[float, float]:
    interval = result.confidence_interval(level)
    return interval.low, interval.high


def mcnemar_bounds(result: stats.TestResult, level: float) -> tuple[float, float]:
    lead = round(result.difference * result.n)
    only_a, only_b = int(result.statistic) + max(lead, 0), int(result.statistic) + max(-lead, 0)
    return paired_proportion_bounds(only_a, only_b, result.n, level)


def lead_in_signs(a: Array, b: Array) -> float:
    return float(np.sign(paired_differences(a, b)).sum())


def lead_in_ranks(a: Array, b: Array) -> float:
    differences = paired_differences(a, b)
    differences = differences[differences != 0]
    return float((np.sign(differences) * rankdata(np.abs(differences))).sum())
