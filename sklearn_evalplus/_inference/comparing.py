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
from .._validation import warn_caller
from ..exceptions import ReliabilityWarning
from ..stats._differences import variance_of
from ..stats._folds import fold_t_test
from ..stats._types import TestResult
from .class_shares import share_variance, with_class_shares
from .pair_statistics import Untestable, split_differences
from .pairs import PairResult, adjusted, family_of
from .tests import PAIR_TESTS, choose_test

_MANY_FOLDS = 10


@dataclass(frozen=True)
class Settings:
    """How a comparison tests its pairs."""

    metric: str
    test: str  # as the user gave it
    baseline: str | None
    correction: str | None
    confidence_level: float
    is_widened: bool = False  # whether the guarded variance allowed for chance in the class shares


def run_test(name: str, names: tuple[str, str], a: Scores, b: Scores, level: float) -> tuple[PairResult, list[Note]]:
    test, label = PAIR_TESTS[name], f"{names[0]} and {names[1]}"
    try:
        with quietly():
            result, remarks = test.run(a, b)
    except Untestable as why:
        undefined = TestResult(math.nan, math.nan, name, 0, "", difference=a.estimate - b.estimate)
        return PairResult.of(*names, undefined), [Note("undefined_test", f"{label} cannot be tested: {why}")]
    notes = list(remarks)
    if result.degenerate and math.isnan(result.pvalue):
        cause = "their difference does not vary, or there are too few rows. Try McNemar's test on a held-out set."
        notes.append(Note("undefined_test", f"{label} cannot be tested: {cause}"))
    elif result.degenerate:
        notes.append(Note("identical_scores", f"{label} score the same throughout. Check that they really differ."))
    return PairResult.of(*names, result, *test.bounds(result, level)), notes


def run_tests(scores: Mapping[str, Scores], settings: Settings) -> tuple[tuple[PairResult, ...], list[Note], Settings]:
    first = next(iter(scores.values()))
    test, notes = choose_test(settings.test, first.predictions.design, first.metric, first.predictions.target)
    notes += _many_folds(test, first)
    pairs = []
    for a, b in family_of(list(scores), settings.baseline, settings.correction):
        pair, remarks = run_test(test, (a, b), scores[a], scores[b], settings.confidence_level)
        if math.isnan(pair.pvalue):
            warn_caller(ReliabilityWarning(remarks[-1].message))
        pairs.append(pair)
        notes += remarks
    remarks = []
    if test == "guarded_t" and first.predictions.design.is_stratified:
        pairs, remarks = _allowing_for_class_shares(pairs, scores, settings)
    settings = replace(settings, is_widened=bool(remarks) and settings.test == "auto")
    return adjusted(pairs, settings.correction), list(dict.fromkeys(notes + remarks)), settings


def widened(pair: PairResult, a: Scores, b: Scores, level: float) -> PairResult:
    """A guarded t-test's result if the sample's class shares are a matter of chance."""
    if np.isnan(pair.low):
        return pair
    differences, factor, df = split_differences(a, b, "guarded")
    variance = factor * variance_of(differences)
    factor *= with_class_shares(variance, share_variance(a, b)) / variance
    result = fold_t_test(differences, factor, df, pair.method, "two-sided")
    interval = result.confidence_interval(level)
    return PairResult.of(pair.a, pair.b, result, interval.low, interval.high)


def _many_folds(test: str, scores: Scores) -> Sequence[Note]:
    design = scores.predictions.design
    if test != "guarded_t" or design.kind != "kfold" or design.n_folds < _MANY_FOLDS or design.n_repeats == 1:
        return []
    message = "With 10 or more folds the guarded test can be too liberal for unstable learners. Five folds are safer."
    return [Note("many_folds", message)]


def _allowing_for_class_shares(
    pairs: list[PairResult], scores: Mapping[str, Scores], settings: Settings
) -> tuple[list[PairResult], list[Note]]:
    """The default test widens its variance where that changes a verdict. One asked for by name keeps its formula."""
    level = 1 - settings.confidence_level
    if not any(pair.pvalue < level for pair in pairs):
        return pairs, []
    wider = [widened(pair, scores[pair.a], scores[pair.b], settings.confidence_level) for pair in pairs]
    notes = [
        Note(
            "widened_for_class_shares" if settings.test == "auto" else "liberal_test",
            f"{narrow.a} and {narrow.b} trade one class against another, so their difference depends on the class "
            f"shares: p is {format_pvalue(narrow.adjusted_pvalue)} if this sample's are taken as fixed "
            f'(test="guarded_t"), and {format_pvalue(wide.adjusted_pvalue)} allowing for chance in them (test="auto"). '
            'A metric such as "uar" does not depend on them.',
        )
        for narrow, wide in zip(adjusted(pairs, settings.correction), adjusted(wider, settings.correction), strict=True)
        if narrow.adjusted_pvalue < level <= wide.adjusted_pvalue
    ]
    return wider if notes and settings.test == "auto" else pairs, notes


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
    kind = next((one.aggregation.kind for one in scores.values() if not one.is_mean), "mean")
    common = Aggregation(kind, "another estimator's is")
    return {name: one if one.aggregation.kind == kind else one.combined_by(common) for name, one in scores.items()}


def _are_equal(first: Any, second: Any) -> bool:
    return first is second or (first is not None and second is not None and np.array_equal(first, second))
