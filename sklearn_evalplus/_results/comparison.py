"""Several estimators on the same splits, and whether they differ."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np

from .._format.document import Block, Reportable
from .._format.numbers import format_level, format_pvalue, join_words
from .._format.tables import TextTable
from .._inference.intervals import estimate_interval
from .._inference.pairs import (
    PairResult,
    adjusted,
    check_name,
    family_of,
    find_pair,
    lead_of,
    run_test,
    split_differences,
    widened,
)
from .._inference.tests import ON_PREDICTIONS, TEST_NAMES, choose_test
from .._report import methods, wording
from .._scoring.pooling import quietly
from .._store.predictions import Note
from .._store.scores import Scored
from .._validation import check_confidence_level, import_extra
from ..exceptions import ReliabilityWarning
from ..stats import BayesianResult
from ..stats._folds import posterior
from .evaluation import Evaluation

_MANY_FOLDS = 10
_WIDENED = "widened_for_class_shares"


@dataclass(frozen=True)
class Settings:
    metric: str
    test: str  # as the user gave it
    baseline: str | None
    correction: str | None
    confidence_level: float


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Reportable):
    """The evaluations of several estimators on matched splits, with a test of each pair. Print it for a summary.

    It comes from :func:`compare_estimators`, :func:`compare_evaluations` or :func:`load_result`.

    Attributes
    ----------
    pairs : tuple
        For each tested pair: ``a``, ``b``, ``difference`` (``a`` minus ``b``; positive favours ``a``), its unadjusted
        bounds ``low`` and ``high``, ``statistic``, ``pvalue``, ``adjusted_pvalue``, ``method`` and ``df``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn_evalplus import compare_estimators
    >>> comparison = compare_estimators({"nb": GaussianNB(), "guess": DummyClassifier()}, *load_iris(return_X_y=True))
    >>> comparison.retest(metric="uar").pair("nb", "guess").pvalue < 0.001
    True
    """

    _evaluations: dict[str, Evaluation]
    _settings: Settings
    pairs: tuple[PairResult, ...]
    _test_notes: tuple[Note, ...]
    _estimators: dict[str, Any]

    @property
    def evaluations(self) -> dict[str, Evaluation]:
        """Each estimator's evaluation, by name."""
        return dict(self._evaluations)

    @property
    def estimators(self) -> dict[str, Any]:
        """The final models, tuned and refitted on all rows, by name; empty without ``refit=True``."""
        return dict(self._estimators)

    @property
    def notes(self) -> tuple[Note, ...]:
        """The notes on the tests, then those of the evaluations, with the estimators that they concern."""
        concerned: dict[Note, list[str]] = {}
        for name, evaluation in self._evaluations.items():
            for note in evaluation.notes:
                concerned.setdefault(note, []).append(name)
        return self._test_notes + tuple(
            note if len(names) == len(self._evaluations) else Note(note.code, f"{join_words(names)}: {note.message}")
            for note, names in concerned.items()
        )

    def _scored(self, name: str, metric: str | None = None) -> Scored:
        check_name("estimator", name, list(self._evaluations))
        return self._evaluations[name]._metric(metric or self._settings.metric)

    @property
    def _is_widened(self) -> bool:
        return any(note.code == _WIDENED for note in self._test_notes)

    def pair(self, a: str, b: str) -> PairResult:
        """Return the test of ``a`` minus ``b``, in either order."""
        first, second = self._scored(a), self._scored(b)
        found = find_pair(self.pairs, a, b)
        if found.a == a:
            return found
        with quietly():
            turned, _ = run_test(found.method, (a, b), first, second, self._settings.confidence_level)
        if self._is_widened:
            turned = widened(turned, first, second, self._settings.confidence_level)
        return replace(turned, pvalue=found.pvalue, adjusted_pvalue=found.adjusted_pvalue)

    def retest(self, test: str | None = None, metric: Any = None) -> "Comparison":
        """Return the comparison under another test or metric, with no refit. What is left out stays as it was.

        A metric that was not computed is scored from the stored predictions; the tuning stays that of the run.
        """
        settings = self._settings
        return compare(
            self._evaluations,
            settings.metric if metric is None else metric,
            replace(settings, test=test or settings.test),
            self._estimators,
        )

    def bayesian(self, a: str, b: str, *, rope: float) -> BayesianResult:
        """Return the probabilities that ``a`` is better than ``b``, worse, or within ``rope`` of it.

        It uses the guarded variance, or the corrected one if that was this comparison's test.
        """
        first, second = self._scored(a), self._scored(b)
        if first.record.design.kind == "holdout":
            raise ValueError("The Bayesian test needs the scores of several splits, and a holdout has one.")
        variance = "corrected" if self._settings.test == "corrected_t" else "guarded"
        return posterior(*split_differences(first, second, variance), rope, variance)

    def _metric_names(self) -> list[str]:
        """Those that mean the same in every evaluation, the tested one first."""
        first, *others = self._evaluations.values()
        shared = [
            name
            for name, one in first._scored.items()
            if all(name in other._scored and other._scored[name].measures_like(one) for other in others)
        ]
        return list(dict.fromkeys([self._settings.metric, *shared]))

    def _ranked(self) -> list[str]:
        return sorted(self._evaluations, key=lambda name: -self._scored(name).estimate)

    def to_frame(self) -> Any:
        """Return a pandas table with a row for each estimator: its scores, their bounds, and its mean times.

        For the tests, ``pandas.DataFrame(comparison.pairs)`` works.
        """
        rows = []
        for name, evaluation in self._evaluations.items():
            row: dict[str, Any] = {"estimator": name}
            for metric in self._metric_names():
                found = estimate_interval(self._scored(name, metric), self._settings.confidence_level)[0]
                row |= {metric: found.estimate, f"{metric}_low": found.low, f"{metric}_high": found.high}
            record = evaluation._record
            rows.append(row | {"fit_time": record.fit_times.mean(), "predict_time": record.predict_times.mean()})
        return import_extra("pandas", "pandas").DataFrame(rows)

    def methods_text(self) -> str:
        """Return a paragraph for a paper that says exactly what was run."""
        settings, names, test = self._settings, list(self._evaluations), self.pairs[0].method
        records = [evaluation._record for evaluation in self._evaluations.values()]
        scored = [self._scored(names[0], metric) for metric in self._metric_names()]
        sentences = [
            f"We compared {join_words(names, most=100)} on identical splits.",
            methods.data_sentence(records[0]),
            f"Performance was estimated {methods.splits_in_words(records[0])}",
            *(text for pair in zip(names, records, strict=True) for text in methods.tuning_sentences(*pair)),
            methods.scores_sentences(scored, settings.confidence_level),
            f"Differences in {scored[0].metric.title} were tested with the two-sided {TEST_NAMES[test]}, which "
            f"compares {self._subject()}.",
            "Its variance was widened to allow for chance in the sample's class shares." * self._is_widened,
            methods.adjustment_sentence(settings.correction, len(self.pairs), settings.baseline),
            methods.versions_sentence([record.versions for record in records]),
        ]
        return " ".join(filter(None, sentences))

    def save(self, path: str | PathLike[str]) -> None:
        """Write this result to one file, with no pickle, for :func:`load_result`. The final models are left out."""
        from .storage import save_result

        save_result(self, path)

    def _subject(self) -> str:
        test = self.pairs[0].method
        if test == "diebold_mariano":
            return "these forecasts, not the algorithms"
        records = [evaluation._record for evaluation in self._evaluations.values()]
        return "these fitted models" if test in ON_PREDICTIONS else wording.with_tuning("the procedures", records)

    def _ordered_pairs(self) -> list[PairResult]:
        rank = {name: position for position, name in enumerate(self._ranked())}
        return sorted(self.pairs, key=lambda pair: sorted([rank[pair.a], rank[pair.b]]))

    def _lead(self, pair: PairResult) -> float:
        if pair.method not in ("sign", "wilcoxon") or np.isnan(pair.pvalue):
            return pair.difference
        return lead_of(pair.method, self._scored(pair.a).units, self._scored(pair.b).units)

    def _summary(self) -> list[Block]:
        settings, level, ranked = self._settings, self._settings.confidence_level, self._ranked()
        metrics, pairs = self._metric_names(), self._ordered_pairs()
        scored = [self._scored(ranked[0], metric) for metric in metrics]
        header = ["", *(f"{wording.directed_title(one.metric)} [{format_level(level)} CI]" for one in scored)]
        rows = [[name, *(wording.score_cell(self._scored(name, m), level) for m in metrics)] for name in ranked]
        main = scored[0].metric
        title = f"{main.title}, {TEST_NAMES[pairs[0].method]}{wording.adjustment(settings.correction, len(pairs))}"
        return [
            wording.headline([evaluation._record for evaluation in self._evaluations.values()]),
            TextTable(header, rows),
            wording.pair_table(title, pairs, main.sign, level, keep_order=settings.baseline is not None),
            "",
            wording.verdict(pairs, level, [self._lead(pair) for pair in pairs]),
            f"The test compares {self._subject()}.{' Its intervals are not adjusted.' * (len(pairs) > 1)}",
            f"Scores: {wording.interval_names(scored)}.",
            *wording.note_lines(self.notes),
        ]

    def __repr__(self) -> str:
        return f"<Comparison of {join_words(self._evaluations)} by {self._settings.metric}, {self.pairs[0].method}>"


def compare(
    evaluations: Mapping[str, Evaluation], metric: Any, settings: Settings, estimators: Mapping[str, Any]
) -> Comparison:
    """Test the pairs on ``metric``, which replaces that of ``settings``."""
    check_confidence_level(settings.confidence_level)
    family = family_of(list(evaluations), settings.baseline, settings.correction)
    evaluations, name = _with_metric(evaluations, metric)
    scored = _matched({key: evaluation._metric(name) for key, evaluation in evaluations.items()})
    evaluations = {key: _with_scored(evaluation, scored[key]) for key, evaluation in evaluations.items()}
    first = next(iter(scored.values()))
    test, notes = choose_test(settings.test, first.record.design, first.metric, first.record.target)
    notes += _many_folds(test, first)
    pairs = []
    for a, b in family:
        with quietly():
            pair, remarks = run_test(test, (a, b), scored[a], scored[b], settings.confidence_level)
        pairs.append(pair)
        notes += remarks
    if test == "guarded_t" and first.record.design.is_stratified:
        pairs, remarks = _allowing_for_class_shares(pairs, scored, settings)
        notes += remarks
    for note in notes:
        if note.code == "undefined_test":
            warnings.warn(note.message, ReliabilityWarning, stacklevel=3)
    unique_notes = tuple(dict.fromkeys(notes))
    settings = replace(settings, metric=name)
    return Comparison(evaluations, settings, adjusted(pairs, settings.correction), unique_notes, dict(estimators))


def _many_folds(test: str, scored: Scored) -> Sequence[Note]:
    design = scored.record.design
    if test != "guarded_t" or design.kind != "kfold" or design.n_folds < _MANY_FOLDS or design.n_repeats == 1:
        return []
    message = "With 10 or more folds the guarded test can be too liberal for unstable learners. Five folds are safer."
    return [Note("many_folds", message)]


def _allowing_for_class_shares(
    pairs: list[PairResult], scored: dict[str, Scored], settings: Settings
) -> tuple[list[PairResult], list[Note]]:
    """The default test widens its variance where that changes a verdict. One asked for by name keeps its formula."""
    level = 1 - settings.confidence_level
    if not any(pair.pvalue < level for pair in pairs):
        return pairs, []
    wider = [widened(pair, scored[pair.a], scored[pair.b], settings.confidence_level) for pair in pairs]
    notes = [
        Note(
            _WIDENED if settings.test == "auto" else "liberal_test",
            f"{narrow.a} and {narrow.b} trade one class against another, so their difference depends on the class "
            f"shares: p is {format_pvalue(narrow.adjusted_pvalue)} if this sample's are taken as fixed "
            f'(test="guarded_t"), and {format_pvalue(wide.adjusted_pvalue)} allowing for chance in them (test="auto"). '
            'A metric such as "uar" does not depend on them.',
        )
        for narrow, wide in zip(adjusted(pairs, settings.correction), adjusted(wider, settings.correction), strict=True)
        if narrow.adjusted_pvalue < level <= wide.adjusted_pvalue
    ]
    return wider if notes and settings.test == "auto" else pairs, notes


def _with_scored(evaluation: Evaluation, scored: Scored) -> Evaluation:
    name = scored.metric.name
    if evaluation._scored.get(name) is scored:
        return evaluation
    record, earlier = evaluation._record, evaluation._scored.get(name)
    if earlier is not None and record.tuning and record.tuning.metric == name and not scored.measures_like(earlier):
        record = record.without_tuning_metric()  # another scorer has taken its name
    return Evaluation(record, {**evaluation._scored, name: scored}, evaluation._main)


def _with_metric(evaluations: Mapping[str, Evaluation], metric: Any) -> tuple[dict[str, Evaluation], str]:
    if metric is None:
        metric = next(iter(evaluations.values()))._main
    if not isinstance(metric, str) and not callable(metric):
        raise ValueError(f"metric must be one metric name or one scorer; got {metric!r}.")
    completed = {}
    for key, evaluation in evaluations.items():
        if isinstance(metric, str) and metric in evaluation._scored:
            completed[key] = evaluation
        else:
            completed[key] = _with_scored(evaluation, evaluation.rescore(metric)._metric(None))
    return completed, metric if isinstance(metric, str) else "score"


def _matched(scored: dict[str, Scored]) -> dict[str, Scored]:
    """Refuse scores that are not comparable, and pool all of them if any had to be pooled."""
    (first_name, first), *others = scored.items()
    for name, other in others:
        ours, theirs = first.record, other.record
        aspects = {
            "targets": np.array_equal(ours.target.y, theirs.target.y),
            "splits": ours.pairs == theirs.pairs,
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
    reason = next(filter(None, (one.pooled_because for one in scored.values())), None)
    if reason is None:
        return scored
    return {name: one if one.pooled_because else one.pooled("another estimator's is") for name, one in scored.items()}


def _are_equal(first: Any, second: Any) -> bool:
    return first is second or (first is not None and second is not None and np.array_equal(first, second))
