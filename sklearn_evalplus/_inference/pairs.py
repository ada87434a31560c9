"""The test of one pair of estimators, and the adjustment over a family of pairs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.stats import rankdata

from .. import stats
from .._data import Array
from .._store.predictions import Note
from .._store.scores import Scored, replicates_of
from .._validation import check_option, suggestion
from ..stats._adjust import CORRECTIONS, adjust_pvalues
from ..stats._differences import paired_differences, studentized_test, variance_of
from ..stats._folds import fold_t_test, variance_factor
from ..stats._labels import paired_proportion_bounds
from ..stats._types import EqualByFields
from .class_shares import share_variance, with_class_shares
from .information import degrees_of_freedom, independent_units
from .intervals import spread_of, undefined_resamples

_ON_SCORES: dict[str, Callable[[Array, Array], stats.TestResult]] = {
    "paired_t": stats.paired_t_test,
    "wilcoxon": stats.wilcoxon_test,
    "sign": stats.sign_test,
    "randomization": stats.randomization_test,
    "5x2cv_t": stats.five_by_two_t_test,
    "5x2cv_f": stats.five_by_two_f_test,
}


@dataclass(frozen=True, eq=False)
class PairResult(EqualByFields):
    """The score of ``a`` minus that of ``b``, so that a positive ``difference`` favours ``a``, also for a loss.

    ``low`` and ``high`` bound the difference and are not adjusted for the number of pairs; they are NaN for a test
    that gives no interval. ``adjusted_pvalue`` is adjusted over all pairs of the comparison.
    """

    a: str
    b: str
    difference: float
    low: float
    high: float
    statistic: float
    pvalue: float
    adjusted_pvalue: float
    method: str
    df: float | tuple[float, float] | None = None

    @classmethod
    def of(
        cls, a: str, b: str, result: stats.TestResult, low: float = math.nan, high: float = math.nan
    ) -> "PairResult":
        return cls(
            a, b, result.difference, low, high, result.statistic, result.pvalue, result.pvalue, result.method, result.df
        )


def family_of(names: Sequence[str], baseline: str | None, correction: str | None) -> list[tuple[str, str]]:
    check_option("correction", correction, CORRECTIONS)
    if len(names) < 2:
        raise ValueError(
            f"A comparison needs at least two estimators; got {list(names)}. For one, use NestedCrossValidator."
        )
    if baseline is None:
        return list(combinations(names, 2))
    check_name("baseline", baseline, names)
    return [(name, baseline) for name in names if name != baseline]


def check_name(role: str, name: str, names: Sequence[str]) -> None:
    if name not in names:
        raise ValueError(f"Unknown {role} {name!r}; this result has {list(names)}.{suggestion(name, names)}")


def find_pair(pairs: Sequence[PairResult], a: str, b: str) -> PairResult:
    for pair in pairs:
        if {pair.a, pair.b} == {a, b}:
            return pair
    raise ValueError(f"{a!r} and {b!r} were not tested against each other. With a baseline, only its pairs are.")


def adjusted(pairs: Sequence[PairResult], correction: str | None) -> tuple[PairResult, ...]:
    pvalues = adjust_pvalues([pair.pvalue for pair in pairs], correction)
    return tuple(replace(pair, adjusted_pvalue=float(p)) for pair, p in zip(pairs, pvalues, strict=True))


def split_differences(a: Scored, b: Scored, variance: str) -> tuple[Array, float, int]:
    """The differences by split, the factor for their variance, and the degrees of freedom."""
    design = a.record.design
    factor = variance_factor(variance, design.n_splits, design.n_train, design.n_test)
    return paired_differences(a.units, b.units), factor, degrees_of_freedom(a.record)


def lead_of(test: str, a: Array, b: Array) -> float:
    """Positive if a test of signs or ranks favours ``a``, as it can against the mean difference."""
    differences = paired_differences(a, b)
    differences = differences[differences != 0]
    return float((np.sign(differences) * (1 if test == "sign" else rankdata(np.abs(differences)))).sum())


def widened(pair: PairResult, a: Scored, b: Scored, level: float) -> PairResult:
    """A guarded t-test's result if the sample's class shares are a matter of chance."""
    if np.isnan(pair.low):
        return pair
    differences, factor, df = split_differences(a, b, "guarded")
    variance = factor * variance_of(differences)
    factor *= with_class_shares(variance, share_variance(a, b)) / variance
    result = fold_t_test(differences, factor, df, pair.method, "two-sided")
    interval = result.confidence_interval(level)
    return PairResult.of(pair.a, pair.b, result, interval.low, interval.high)


def run_test(test: str, names: tuple[str, str], a: Scored, b: Scored, level: float) -> tuple[PairResult, list[Note]]:
    outcome = _outcome(test, a, b)
    label = f"{names[0]} and {names[1]}"
    if isinstance(outcome, str):
        nan = math.nan
        pair = PairResult(*names, a.estimate - b.estimate, nan, nan, nan, nan, nan, test)
        return pair, [Note("undefined_test", f"{label} cannot be tested: {outcome}")]
    result, notes = outcome
    interval = result.confidence_interval(level)
    low, high = interval.low, interval.high
    if test == "mcnemar":
        lead = round(result.difference * result.n)
        only_a, only_b = int(result.statistic) + max(lead, 0), int(result.statistic) + max(-lead, 0)
        low, high = paired_proportion_bounds(only_a, only_b, result.n, level)
    if result.degenerate and math.isnan(result.pvalue):
        why = "their difference does not vary, or there are too few rows. Try McNemar's test on a held-out set."
        notes.append(Note("undefined_test", f"{label} cannot be tested: {why}"))
    elif result.degenerate:
        notes.append(Note("identical_scores", f"{label} score the same throughout. Check that they really differ."))
    return PairResult.of(*names, result, low, high), notes


def _outcome(test: str, a: Scored, b: Scored) -> tuple[stats.TestResult, list[Note]] | str:
    """The result, or why there is none."""
    if test == "bootstrap":
        return _bootstrap(a, b)
    if test == "diebold_mariano":
        order = np.argsort(a.joined[0], kind="stable")
        scale = _row_scale(a)
        return stats.diebold_mariano_test((scale * a.per_row)[order], (scale * b.per_row)[order]), []
    if test in ("mcnemar", "delong"):
        if a.formula_inputs is None or b.formula_inputs is None:
            return "their predictions are not all of one kind."
        function = stats.mcnemar_test if test == "mcnemar" else stats.delong_test
        (truth, first), (_, second) = a.formula_inputs, b.formula_inputs
        rewards_errors = a.metric.known.counts_errors == (a.metric.sign > 0)
        return function(truth, second, first) if rewards_errors else function(truth, first, second), []
    if np.isnan([a.units, b.units]).any():
        return "the metric is undefined once one part is left out. A class is too rare."
    if test in _ON_SCORES:
        return _ON_SCORES[test](a.units, b.units), []
    return fold_t_test(*split_differences(a, b, test.removesuffix("_t")), test, "two-sided"), []


def _row_scale(scored: Scored) -> Array | float:
    """Factors that make the mean over rows equal the reported score, in which every split counts the same."""
    if scored.pooled_because is not None:
        return 1.0
    parts, weights = scored.record.parts, scored.metric.weights
    totals = np.array([part.size if weights is None else weights[part.array()].sum() for part in parts])
    return np.repeat(totals.mean() / totals, [part.size for part in parts])


def _bootstrap(a: Scored, b: Scored) -> tuple[stats.TestResult, list[Note]] | str:
    """A t-test with the bootstrap's standard error: percentile p-values are too small with few groups or positives."""
    replicates = replicates_of(a, b)
    if replicates is None and None in (a.metric.scorer, b.metric.scorer):
        return "the scorer was not saved with the result. Pass it again, as retest(metric=scorer)."
    if replicates is None:
        return "the scorer needs the fitted models. Use cross-validation, or a metric of the predictions."
    problem = undefined_resamples(replicates[0] - replicates[1], a.metric.title)
    replicates = replicates[:, np.isfinite(replicates).all(axis=0)]
    n_units = independent_units(a.record, a.metric)
    if n_units < 2 or replicates.shape[1] < 2:
        return "the test set has too few groups, or rows of a class, to resample."
    difference = paired_differences([a.estimate], [b.estimate], minimum=1)[0]
    from_shares = share_variance(a, b) if a.record.target.groups is None else 0.0
    result = studentized_test(
        difference,
        spread_of(paired_differences(*replicates)) * n_units / (n_units - 1) + from_shares,
        n_units - 1,
        method="bootstrap",
        n=len(a.joined[0]),
        assumption="fixed models, and independent test rows or groups",
        alternative="two-sided",
    )
    return result, [problem] if problem else []
