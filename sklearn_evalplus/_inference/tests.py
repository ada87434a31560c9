"""The tests of a pair: a t-test of any ``Estimate``, and the exact and rank tests, in one table."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize
from scipy.stats import rankdata

from .. import stats
from .._data.arrays import Array
from .._scoring.metric import Metric
from .._scoring.ranking import RocAuc
from .._scoring.rows import TestRows
from .._scoring.scores import Scores
from ..stats._test_set import paired_proportion_bounds
from ..stats._types import Interval, paired_differences, studentized_test
from .estimate import Estimate, Undefined
from .variances.influence import lacks_influence
from .variances.splits import split_values

_LEAST_PVALUE = 1e-50
RECIPES, FITTED_MODELS = "the recipes, over training seeds", "these fitted models"


@dataclass(frozen=True, eq=False)
class _TestOfSum(stats.TestResult):
    """The test of an estimate whose degrees of freedom depend on the level."""

    estimate: Any = None

    def confidence_interval(self, confidence_level: float = 0.95) -> Interval:
        margin = self.estimate.critical_value(1 - confidence_level) * self.standard_error
        return Interval(self.difference, self.difference - margin, self.difference + margin, confidence_level, "")


def t_test(estimate: Estimate, method: str, level: float = 0.95) -> stats.TestResult:
    """Test whether a difference is 0, on both sides. ``level`` is that for which the result gives its ``df``."""
    value, variance, df = estimate.value, estimate.variance, estimate.df_at(level)
    result = studentized_test(value, variance, df, method=method, n=0, assumption="", alternative="two-sided")
    if not estimate.terms or result.degenerate:
        return result

    def excess(log_p: float) -> float:
        return estimate.critical_value(math.exp(log_p)) - abs(result.statistic)

    least = math.log(_LEAST_PVALUE)
    pvalue = math.exp(optimize.brentq(excess, least, 0) if excess(least) > 0 > excess(0) else least * (excess(0) < 0))
    return _TestOfSum(**{**vars(result), "pvalue": pvalue}, estimate=replace(estimate, influences=None, units=None))


def _on_split_scores(function: Callable[[Array, Array], stats.TestResult], a: Scores, b: Scores) -> stats.TestResult:
    return function(split_values(a), split_values(b))


def _on_ten_splits(function: Callable[[Array, Array], stats.TestResult], a: Scores, b: Scores) -> stats.TestResult:
    if len(split_values(a)) < 10:
        raise Undefined("some repeats have the same folds. Use five different repeats.")
    return _on_split_scores(function, a, b)


def _on_test_rows(
    function: Callable[[Array, Array, Array], stats.TestResult], a: Scores, b: Scores
) -> stats.TestResult:
    if a.formula_inputs is None or b.formula_inputs is None:
        raise Undefined("their predictions are not all of one kind.")
    (truth, first), (_, second) = a.formula_inputs, b.formula_inputs
    rewards_errors = a.metric.traits.counts_errors == (a.metric.sign > 0)
    return function(truth, second, first) if rewards_errors else function(truth, first, second)


def t_bounds(result: stats.TestResult, level: float) -> tuple[float, float]:
    interval = result.confidence_interval(level)
    return interval.low, interval.high


def _mcnemar_bounds(result: stats.TestResult, level: float) -> tuple[float, float]:
    lead = round(result.difference * result.n)
    only_a, only_b = int(result.statistic) + max(lead, 0), int(result.statistic) + max(-lead, 0)
    return paired_proportion_bounds(only_a, only_b, result.n, level)


def _lead_in_signs(a: Array, b: Array) -> float:
    return float(np.sign(paired_differences(a, b)).sum())


def lead_in_ranks(a: Array, b: Array) -> float:
    differences = paired_differences(a, b)
    differences = differences[differences != 0]
    return float((np.sign(differences) * rankdata(np.abs(differences))).sum())


def _needs_splits(rows: TestRows, metric: Metric) -> str | None:
    return "the scores of several splits, and a holdout has one" if rows.design.kind == "holdout" else None


def _needs_five_by_two(rows: TestRows, metric: Metric) -> str | None:
    is_met = (rows.design.n_folds, rows.design.n_repeats) == (2, 5)
    return None if is_met else "five repeats of two folds, cv=NestedKFold(2, n_repeats=5)"


def _needs_rows_once(rows: TestRows, metric: Metric) -> str | None:
    return None if rows.design.tests_rows_once else "one prediction for each row, as with cv=HoldoutSplit()"


def _needs_accuracy(rows: TestRows, metric: Metric) -> str | None:
    is_met = metric.is_share and metric.formula and not rows.is_weighted
    return None if is_met else f"unweighted accuracy or error rate as the metric, not {metric.title}"


def _needs_auc(rows: TestRows, metric: Metric) -> str | None:
    is_met = isinstance(metric.formula, RocAuc) and not rows.is_weighted
    return None if is_met else f"unweighted binary ROC AUC as the metric, not {metric.title}"


def _needs_time(rows: TestRows, metric: Metric) -> str | None:
    return "rows in time order, as with time= or cv=TimeSeriesSplit()" if rows.periods is None else None


def _needs_no_time(rows: TestRows, metric: Metric) -> str | None:
    return None if rows.periods is None else "rows that can be resampled one by one, and these are in time order"


def _splits_overlap(rows: TestRows) -> str | None:
    return "it takes the splits as independent, but their training sets overlap"


def _models_differ(rows: TestRows) -> str | None:
    if rows.design.kind == "holdout":
        return None
    return "it takes the pooled predictions of several models as one model's, and gives their pooled difference"


def _rows_are_grouped(rows: TestRows) -> str | None:
    if rows.periods is not None:
        return "it takes rows that are near in time as independent"
    return None if not rows.is_grouped else "it takes the rows of one group as independent"


@dataclass(frozen=True)
class PairTest:
    """All that the package knows of one value of ``test=``."""

    title: str  # a word or two
    source: str | None = None  # the variance, for a t-test of an Estimate
    run: Callable[[Scores, Scores], stats.TestResult] | None = None  # for any other test
    needs: tuple[Callable[[TestRows, Metric], str | None], ...] = (_needs_splits,)  # each says what is lacking
    flaws: tuple[Callable[[TestRows], str | None], ...] = ()  # each says why it is too liberal
    compares: str = "the procedures"
    bounds: Callable[[stats.TestResult, float], tuple[float, float]] = t_bounds
    bounds_title: str = ""  # if its interval is not the test's own
    lead: Callable[[Array, Array], float] | None = None  # its direction, if that can go against the mean difference
    is_directed: bool = True  # whether its statistic changes sign when the estimators change places
    full_title: str = ""  # for the methods text, if the title leaves something out

    @property
    def in_full(self) -> str:
        return self.full_title or self.title

    def obstacle(self, rows: TestRows, metric: Metric) -> str | None:
        if bool(rows.n_seeds) != (self.source == "seeds"):
            return "a single training run, since it ignores the seeds" if rows.n_seeds else "several training seeds"
        return next(filter(None, (need(rows, metric) for need in self.needs)), None)


def _on_independent_splits(title: str, function: Any, lead: Any = None, full_title: str = "") -> PairTest:
    run, flaws = partial(_on_split_scores, function), (_splits_overlap,)
    return PairTest(title, run=run, flaws=flaws, lead=lead, is_directed=lead is None, full_title=full_title)


def _five_by_two(title: str, function: Any, is_directed: bool = True) -> PairTest:
    return PairTest(title, run=partial(_on_ten_splits, function), needs=(_needs_five_by_two,), is_directed=is_directed)


PAIR_TESTS = {
    "influence_t": PairTest("influence t-test", "influence", needs=(lacks_influence,)),
    "seeds_t": PairTest(
        "seeds t-test", "seeds", needs=(), compares=RECIPES, full_title="t-test over seeds and test rows"
    ),
    "guarded_t": PairTest("guarded t-test", "guarded"),
    "corrected_t": PairTest("corrected t-test", "corrected"),
    "paired_t": _on_independent_splits("paired t-test", stats.paired_t_test),
    "wilcoxon": _on_independent_splits(
        "Wilcoxon test", stats.wilcoxon_test, lead_in_ranks, "Wilcoxon signed-rank test"
    ),
    "sign": _on_independent_splits("sign test", stats.sign_test, _lead_in_signs),
    "randomization": _on_independent_splits("randomisation test", stats.randomization_test),
    "5x2cv_t": _five_by_two("5x2cv t-test", stats.five_by_two_t_test),
    "5x2cv_f": _five_by_two("5x2cv F-test", stats.five_by_two_f_test, is_directed=False),
    "mcnemar": PairTest(
        "McNemar test",
        full_title="exact McNemar test",
        run=partial(_on_test_rows, stats.mcnemar_test),
        needs=(_needs_rows_once, _needs_accuracy),
        flaws=(_models_differ, _rows_are_grouped),
        compares=FITTED_MODELS,
        bounds=_mcnemar_bounds,
        bounds_title="Bonett and Price's method",
        is_directed=False,
    ),
    "delong": PairTest(
        "DeLong test",
        run=partial(_on_test_rows, stats.delong_test),
        needs=(_needs_rows_once, _needs_auc),
        flaws=(_models_differ, _rows_are_grouped),
        compares=FITTED_MODELS,
    ),
    "bootstrap": PairTest(
        "bootstrap test",
        "bootstrap",
        full_title="paired bootstrap test",
        needs=(_needs_rows_once, _needs_no_time),
        flaws=(_models_differ,),
        compares=FITTED_MODELS,
    ),
    "diebold_mariano": PairTest("Diebold-Mariano test", "influence", needs=(_needs_time,)),
}
# Stored pairs may name a test that is gone: the test that has taken its place, and what its title added.
RETIRED_TESTS = {
    "training_t": ("influence_t", " with a training term"),
    "guarded_shares_t": ("guarded_t", ", widened for the class shares"),
    "bootstrap_shares": ("bootstrap", ", widened for the class shares"),
}
