"""Testing a family of pairs on matched scores."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._format.numbers import format_pvalue
from .._scoring.aggregation import Aggregation
from .._scoring.pooling import quietly
from .._store.predictions import Note
from .._store.scores import Scores
from .._validation import is_number, warn_caller
from ..exceptions import ReliabilityWarning
from ..stats._adjust import adjust_pvalues, adjusted_levels, tukey_level, tukey_pvalue
from ..stats._types import TestResult
from .pair_statistics import Finding, Untestable, guarded_with_shares
from .pairs import PairResult, family_of
from .tests import PAIR_TESTS, PairTest, choose_test

_MANY_FOLDS = 10


@dataclass(frozen=True)
class Settings:
    """How a comparison tests its pairs."""

    metric: str
    test: str  # as the user gave it
    baseline: str | None
    correction: str | None  # as the user gave it
    confidence_level: float
    is_widened: bool = False  # whether the guarded variance allowed for chance in the class shares
    adjustment: str | None = None  # the correction that was applied


def run_test(name: str, names: tuple[str, str], a: Scores, b: Scores, is_default: bool) -> Finding:
    test, label = PAIR_TESTS[name], f"{names[0]} and {names[1]}"
    try:
        if math.isnan(a.estimate) or math.isnan(b.estimate):
            raise Untestable(f"{a.metric.title} is undefined for these splits.")
        if is_default and a.mixes_scales:
            raise Untestable(f'pooled {a.metric.title} ranks the scores of different models. Use aggregate="auto".')
        with quietly():
            result, notes = ((is_default and test.run_as_default) or test.run)(a, b)
    except Untestable as why:
        undefined = TestResult(math.nan, math.nan, name, 0, "", difference=a.estimate - b.estimate)
        return Finding(undefined, (Note("undefined_test", f"{label} cannot be tested: {why}"),))
    if result.degenerate and math.isnan(result.pvalue):
        cause = "their difference does not vary, or there are too few rows. Try McNemar's test on a held-out set."
        notes += (Note("undefined_test", f"{label} cannot be tested: {cause}"),)
    elif result.degenerate:
        notes += (Note("identical_scores", f"{label} score the same throughout. Check that they really differ."),)
    return Finding(result, notes)


def run_tests(scores: Mapping[str, Scores], settings: Settings) -> tuple[tuple[PairResult, ...], list[Note], Settings]:
    first, is_default = next(iter(scores.values())), settings.test == "auto"
    design, target, metric = first.predictions.design, first.predictions.target, first.metric
    if is_default and design.kind != "time_series" and any(one.formula_inputs is None for one in scores.values()):
        metric = replace(metric, is_vectorised=False)  # the formula cannot read some of these predictions
    name, notes = choose_test(settings.test, design, metric, target)
    notes += _many_folds(name, first)
    results = {}
    for a, b in family_of(list(scores), settings.baseline, settings.correction):
        results[a, b], remarks = run_test(name, (a, b), scores[a], scores[b], is_default)
        if math.isnan(results[a, b].pvalue):
            warn_caller(ReliabilityWarning(remarks[-1].message))
        elif settings.test == "guarded_t" and design.is_stratified:
            remarks += _rests_on_class_shares(results[a, b], (a, b), scores, settings.confidence_level)
        notes += remarks
    adjustment = settings.correction
    if adjustment == "auto":
        is_on_folds = design.kind != "holdout" and (name == "influence_t" or (is_default and name == "guarded_t"))
        adjustment = "tukey" if is_on_folds and settings.baseline is None and len(results) > 1 else "holm"
    is_widened = is_default and name == "guarded_t" and target.n_classes > 0
    settings = replace(settings, adjustment=adjustment, is_widened=is_widened)
    return _adjusted_pairs(results, PAIR_TESTS[name], settings, len(scores)), list(dict.fromkeys(notes)), settings


def _adjusted_pairs(
    results: Mapping[tuple[str, str], TestResult], test: PairTest, settings: Settings, n_estimators: int
) -> tuple[PairResult, ...]:
    level, pvalues = settings.confidence_level, [result.pvalue for result in results.values()]
    adjusted: Any
    levels: Any
    if settings.adjustment == "tukey":
        dfs: list[Any] = [result.df if is_number(result.df) else 1 for result in results.values()]
        adjusted = [
            tukey_pvalue(r.pvalue, r.statistic, df, n_estimators) for r, df in zip(results.values(), dfs, strict=True)
        ]
        levels = [tukey_level(level, df, n_estimators) for df in dfs]
    else:
        adjusted = adjust_pvalues(pvalues, settings.adjustment)
        levels = adjusted_levels(pvalues, settings.adjustment, level) if len(pvalues) > 1 else [level]

    def bounds(result: TestResult, level: float) -> tuple[float, float]:
        return (math.nan, math.nan) if math.isnan(result.pvalue) else test.bounds(result, level)

    pairs = []
    for (names, result), pvalue, own_level in zip(results.items(), adjusted, levels, strict=True):
        low, high = bounds(result, float(own_level))
        pair = PairResult.of(*names, result, *bounds(result, level))
        pairs.append(replace(pair, adjusted_pvalue=float(pvalue), adjusted_low=low, adjusted_high=high))
    return tuple(pairs)


def _many_folds(test: str, scores: Scores) -> Sequence[Note]:
    design = scores.predictions.design
    if test != "guarded_t" or design.kind != "kfold" or design.n_folds < _MANY_FOLDS or design.n_repeats == 1:
        return []
    message = "With 10 or more folds the guarded test can be too liberal for unstable learners. Five folds are safer."
    return [Note("many_folds", message)]


def _rests_on_class_shares(
    result: TestResult, names: tuple[str, str], scores: Mapping[str, Scores], level: float
) -> tuple[Note, ...]:
    """The guarded test by name keeps its formula, which takes the class shares of stratified folds as fixed."""
    if result.pvalue >= 1 - level:
        return ()
    wider = guarded_with_shares(*(scores[name] for name in names)).result
    message = (
        f"{names[0]} and {names[1]} trade one class against another, so their difference depends on the class shares, "
        f"which this test takes as fixed. Allowing for chance in them, p is {format_pvalue(wider.pvalue)}. "
        'Use test="auto".'
    )
    return (Note("liberal_test", message),) if wider.pvalue >= 1 - level else ()


def matched(scores: dict[str, Scores]) -> dict[str, Scores]:
    """Refuse scores that are not comparable, and pool all of them if any had to be pooled."""
    (first_name, first), *others = scores.items()
    for name, other in others:
        ours, theirs = first.predictions, other.predictions
        aspects = {
            "targets": np.array_equal(ours.target.y, theirs.target.y),
            "splits": ours.splits == theirs.splits,
            "groups": _are_equal(ours.target.groups, theirs.target.groups),
            "sample weights": _are_equal(first.metric.weights, other.metric.weights),
            f"definitions of {first.metric.name!r}": first.measures_like(other),
        }
        for aspect, is_same in aspects.items():
            if not is_same:
                raise ValueError(
                    f"{first_name} and {name} have different {aspect}, so their scores are not paired. Evaluate them "
                    "with the same data, scoring and seeded cv, or together with compare_estimators."
                )
    kinds = {one.aggregation.kind for one in scores.values()}
    for kind, replaced in (("pooled", kinds), ("within_parts", {"mean"})):
        if kind in kinds:
            common = Aggregation(kind, "another estimator's is")
            changed = {name for name, one in scores.items() if one.aggregation.kind in replaced - {kind}}
            return {name: one.combined_by(common) if name in changed else one for name, one in scores.items()}
    return scores


def _are_equal(first: Any, second: Any) -> bool:
    return first is second or (first is not None and second is not None and np.array_equal(first, second))
