"""Which pairs of a comparison are tested, the result for each, and the notes on those tests."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from .._report.format import join_words
from .._scoring.catalogue import UNBOUNDED
from .._scoring.metric import Metric
from .._scoring.predictions import Note
from .._scoring.rows import TestRows
from .._scoring.scores import Scores
from .._validation import check_name, check_option, is_number, quietly, warn_caller
from ..exceptions import ReliabilityWarning
from ..stats._types import EqualByFields, TestResult, adjust_pvalues, adjusted_levels, tukey_level, tukey_pvalue
from .defaults import default_correction, default_test, planned_test
from .estimate import Undefined
from .intervals import resample_note
from .tests import PAIR_TESTS, t_bounds, t_test
from .variances import estimate_by, seeds
from .variances.influence import NEEDS_PREDICTIONS, has_influence


@dataclass(frozen=True, eq=False)
class PairResult(EqualByFields):
    """The score of ``a`` minus that of ``b``, so that a positive ``difference`` favours ``a``, also for a loss.

    ``low`` and ``high`` bound the difference and are not adjusted for the number of pairs; they are NaN for a test
    that gives no interval. ``adjusted_pvalue``, ``adjusted_low`` and ``adjusted_high`` are adjusted over all pairs of
    the comparison.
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
    adjusted_low: float = math.nan
    adjusted_high: float = math.nan

    def _turned(self, statistic: float) -> "PairResult":
        """Return the result for ``b`` minus ``a``."""
        return replace(
            self,
            a=self.b,
            b=self.a,
            difference=-self.difference,
            low=-self.high,
            high=-self.low,
            statistic=statistic,
            adjusted_low=-self.adjusted_high,
            adjusted_high=-self.adjusted_low,
        )


def pairs_to_test(names: Sequence[str], baseline: str | None, correction: str | None) -> list[tuple[str, str]]:
    check_option("correction", correction, ["auto", "tukey", "holm", "bonferroni", "fdr_bh", None])
    if len(names) < 2:
        raise ValueError(
            f"A comparison needs at least two estimators; got {list(names)}. For one, use NestedCrossValidator."
        )
    if baseline is None:
        return list(combinations(names, 2))
    check_name("baseline", baseline, names)
    return [(name, baseline) for name in names if name != baseline]


def find_pair(pairs: Sequence[PairResult], a: str, b: str) -> PairResult:
    for pair in pairs:
        if {pair.a, pair.b} == {a, b}:
            return pair
    raise ValueError(
        f"{a!r} and {b!r} were not tested against each other. With a baseline, only its pairs are; "
        f"compare_evaluations(comparison.evaluations) tests all."
    )


@dataclass(frozen=True)
class Settings:
    """How a comparison tests its pairs."""

    metric: str
    test: str  # as the user gave it
    baseline: str | None
    correction: str | None  # as the user gave it
    confidence_level: float
    is_widened: bool = False  # only from releases before 0.3.0: whether its guarded test allowed for the class shares
    adjustment: str | None = None  # the correction that was applied


def checked_test(name: str, rows: TestRows, metric: Metric, correction: str | None) -> str:
    """Return the test's name, and refuse one that cannot apply. It needs no predictions, so can precede any fit."""
    check_option("test", name, ["auto", *PAIR_TESTS])
    metric.require_direction("decide a comparison")
    name = planned_test(rows, metric) if name == "auto" else name
    if obstacle := PAIR_TESTS[name].obstacle(rows, metric):
        raise ValueError(f'The {name!r} test cannot apply here: it needs {obstacle}. Use test="auto", or change that.')
    if correction == "tukey" and PAIR_TESTS[name].source in (None, "seeds"):
        raise ValueError(f'correction="tukey" cannot adjust the {PAIR_TESTS[name].title}. Use "holm".')
    return name


def run_test(
    name: str, names: tuple[str, str], scores: Mapping[str, Scores], refusal: str = "", level: float = 0.95
) -> tuple[TestResult, list[Note]]:
    """Return the test of one pair and its notes. With a ``refusal``, the result is undefined for that reason."""
    test, label, notes = PAIR_TESTS[name], f"{names[0]} and {names[1]}", []
    a, b, is_identical = scores[names[0]], scores[names[1]], False
    try:
        if math.isnan(a.estimate) or math.isnan(b.estimate) or refusal:
            raise Undefined(refusal or f"{a.metric.title} is undefined for these splits.")
        with quietly():
            if test.run is not None:
                result = test.run(a, b)
            else:
                is_seeded = test.source == "seeds"
                estimate = seeds.estimate(a, b, scores.values()) if is_seeded else estimate_by(str(test.source), a, b)
                is_identical = not estimate.value and estimate.influences is not None and not estimate.influences.any()
                result, notes = t_test(estimate, name, level), list(filter(None, [resample_note(estimate.caution)]))
    except Undefined as why:
        undefined = TestResult(math.nan, math.nan, name, 0, "", difference=a.estimate - b.estimate)
        return undefined, [Note("undefined_test", f"{label} cannot be tested: {why}")]
    if result.degenerate and math.isnan(result.pvalue):
        cause = "their difference does not vary, or there are too few rows. Try McNemar's test on a held-out set."
        notes.append(Note("undefined_test", f"{label} cannot be tested: {cause}"))
    elif result.degenerate or is_identical:
        notes.append(Note("identical_scores", f"{label} score the same throughout. Check that they really differ."))
    return result, notes


def run_tests(scores: Mapping[str, Scores], settings: Settings) -> tuple[tuple[PairResult, ...], list[Note], Settings]:
    first = max(scores.values(), key=lambda one: (one.rows.n_seeds, not one.metric.is_share))
    names = pairs_to_test(list(scores), settings.baseline, settings.correction)
    design, rows, test, refusal = first.rows.design, first.rows, settings.test, ""
    checked_test(test, rows, first.metric, settings.correction)
    if test == "influence_t" and first.metric.formula is None:
        if not all(has_influence(one) or math.isnan(one.estimate) for one in scores.values()):
            raise ValueError(f'The {test!r} test cannot apply here: it needs {NEEDS_PREDICTIONS}. Use test="auto".')
    elif test == "auto":
        with quietly():
            test = default_test([(scores[a], scores[b]) for a, b in names])
        if first.mixes_scales:
            refusal = f'pooled {first.metric.title} ranks the scores of different models. Use aggregate="auto".'
    results, notes, chosen = {}, [], PAIR_TESTS[test]
    if flaw := next(filter(None, (find(rows) for find in chosen.flaws)), None):
        message = f'The {chosen.title} is too liberal here: {flaw}. Its p-values are too small; use test="auto".'
        notes.append(Note("liberal_test", message))
    if rows.n_seeds and (single := [name for name, one in scores.items() if not one.rows.n_seeds]):
        among = " Two single runs are compared as fitted models, by a t-test over the test rows alone."
        message = (
            f"There is only one training run of {join_words(single)}. It is taken to vary with its seed as much as the "
            f"system that it is tested against, if that has several.{among if len(single) > 1 else ''} Train it with "
            "more seeds."
        )
        notes.append(Note("single_seed", message))
    for a, b in names:
        results[a, b], remarks = run_test(test, (a, b), scores, refusal, settings.confidence_level)
        if math.isnan(results[a, b].pvalue):
            warn_caller(ReliabilityWarning(remarks[-1].message))
        notes += remarks
    adjustment = settings.correction
    if adjustment == "auto":
        adjustment = default_correction(test, design, len(names), settings.baseline)
    settings = replace(settings, adjustment=adjustment, is_widened=False)
    pairs = adjusted_pairs(results, adjustment, settings.confidence_level, len(scores), chosen.bounds)
    return pairs, list(dict.fromkeys(notes)), settings


def adjusted_pairs(
    results: Mapping[tuple[Any, Any], TestResult],
    correction: str | None,
    level: float,
    n_estimators: int,
    bounds: Callable[[TestResult, float], tuple[float, float]] = t_bounds,
) -> tuple[PairResult, ...]:
    """Return each pair's test with its interval, both as they are and adjusted for the number of pairs.

    Tukey's range allows for all pairs of ``n_estimators``. The other corrections allow for the pairs in ``results``.
    """
    pvalues = [result.pvalue for result in results.values()]
    adjusted: Any
    levels: Any
    if correction == "tukey":
        dfs: list[Any] = [result.df if is_number(result.df) else 1 for result in results.values()]
        adjusted = [
            tukey_pvalue(r.pvalue, r.statistic, df, n_estimators) for r, df in zip(results.values(), dfs, strict=True)
        ]
        levels = [tukey_level(level, df, n_estimators) for df in dfs]
    else:
        adjusted = adjust_pvalues(pvalues, correction)
        levels = adjusted_levels(pvalues, correction, level) if len(pvalues) > 1 else [level]

    def interval(result: TestResult, level: float) -> tuple[float, float]:
        return (math.nan, math.nan) if math.isnan(result.pvalue) else bounds(result, level)

    pairs = []
    for (names, r), pvalue, own_level in zip(results.items(), adjusted, levels, strict=True):
        plain, wide = interval(r, level), interval(r, float(own_level))
        pairs.append(
            PairResult(*names, r.difference, *plain, r.statistic, r.pvalue, float(pvalue), r.method, r.df, *wide)
        )
    return tuple(pairs)


def check_comparable(scores: Mapping[str, Scores]) -> None:
    """Refuse scores that are not of one metric on the same rows."""
    (first_name, first), *others = scores.items()
    for name, other in others:
        ours, theirs = first.predictions, other.predictions
        if first.metric.sign != other.metric.sign and not ours.target.has_truth:
            raise ValueError(
                f"{first_name} and {name} differ in greater_is_better, so their scores cannot be compared. Pass the "
                "same direction for both."
            )
        ranges = {one.metric.range for one in (first, other) if not one.metric.is_share} - {UNBOUNDED}
        if len(ranges) > 1 and not ours.target.has_truth:
            raise ValueError(f"{first_name} and {name} differ in score_range. Put their scores on one scale.")
        aspect = (
            "kinds of target" * (ours.target.kind != theirs.target.kind)
            or "targets" * (not np.array_equal(ours.target.y, theirs.target.y))
            or "splits" * (ours.splits_of_one_seed != theirs.splits_of_one_seed)
            or first.rows.difference_from(other.rows)
            or f"definitions of {first.metric.name!r}" * (not first.measures_like(other))
        )
        if aspect:
            raise ValueError(
                f"{first_name} and {name} have different {aspect}, so their scores are not paired. Evaluate them "
                "with the same data, scoring and seeded cv, or together with compare_estimators."
            )
