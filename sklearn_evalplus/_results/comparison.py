"""Several estimators on the same splits, and whether they differ."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from .._format.numbers import join_words
from .._format.tables import Block
from .._inference.comparing import Settings, matched, run_test, run_tests
from .._inference.pairs import PairResult, find_pair, pairs_to_test
from .._inference.tests import PAIR_TESTS
from .._report.comparison import ComparisonReport
from .._report.wording import gathered_notes
from .._store.aligning import Mismatch, aligned, check_same_pairing
from .._store.archive import FORMAT_VERSION
from .._store.documents import dump_fields, dump_notes, load_fields, load_notes
from .._store.predictions import Note
from .._store.scores import Scores
from .._store.upgrades import upgraded, was_widened
from .._validation import check_confidence_level, check_name
from ..stats import BayesianResult
from ..stats._folds import posterior
from .base import Result
from .evaluation import Evaluation

_SETTINGS = "metric test baseline correction confidence_level is_widened adjustment"
_PAIR = "a b difference low high statistic pvalue adjusted_pvalue method df adjusted_low adjusted_high"


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result, kind="comparison"):
    """The evaluations of several estimators on matched splits, with a test of each pair. Print it for a summary.

    It comes from :func:`compare_estimators`, :func:`compare_evaluations` or :func:`load_result`. ``to_frame()`` has
    a row for each estimator. For the tests, use ``pandas.DataFrame(comparison.pairs)``.

    Attributes
    ----------
    pairs : tuple
        For each tested pair: ``a``, ``b``, ``difference`` (``a`` minus ``b``; positive favours ``a``), its unadjusted
        bounds ``low`` and ``high``, ``statistic``, ``pvalue``, ``method`` and ``df``; and, adjusted for the number of
        pairs, ``adjusted_pvalue``, ``adjusted_low`` and ``adjusted_high``.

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
    def correction(self) -> str | None:
        """The adjustment that was applied for the number of pairs, as ``correction=`` takes it."""
        return self._settings.adjustment

    @property
    def notes(self) -> tuple[Note, ...]:
        """The notes on the tests, then those of the evaluations, with the estimators that they concern."""
        return self._test_notes + gathered_notes(self._evaluations)

    def _scores(self, name: str, metric: str | None = None) -> Scores:
        check_name("estimator", name, list(self._evaluations))
        return self._evaluations[name]._metric(metric or self._settings.metric)

    def pair(self, a: str, b: str) -> PairResult:
        """Return the test of ``a`` minus ``b``, in either order.

        Parameters
        ----------
        a : str
            The name of one estimator.
        b : str
            The name of the other.

        Returns
        -------
        PairResult
            With the members that ``Comparison.pairs`` lists.
        """
        first, second = self._scores(a), self._scores(b)
        found = find_pair(self.pairs, a, b)
        if found.a == a:
            return found
        if PAIR_TESTS[found.method].is_directed:
            return found.turned(-found.statistic)
        return found.turned(run_test(found.method, (a, b), first, second)[0].statistic)

    def retest(self, test: str | None = None, metric: Any = None) -> "Comparison":
        """Return the comparison under another test or metric, with no refit. What is left out stays as it was.

        A metric that was not computed is scored from the stored predictions; the tuning stays that of the run.

        Parameters
        ----------
        test : str, optional
            A test that :func:`compare_estimators` knows.
        metric : str or scorer, optional
            The metric to test.

        Returns
        -------
        Comparison
            A new comparison of the same predictions.
        """
        settings = self._settings
        if test is None and metric is None:
            return self
        return compare(
            self._evaluations,
            settings.metric if metric is None else metric,
            replace(settings, test=test or settings.test),
            self._estimators,
        )

    def by_group(self, combine: str = "mean") -> "Comparison":
        """Compare one decision for each group, such as a speaker or a patient. Nothing is refitted.

        Parameters
        ----------
        combine : {"mean", "vote"}, default="mean"
            As in :meth:`Evaluation.by_group`.

        Returns
        -------
        Comparison
            With the groups as its rows.
        """
        evaluations = {name: one.by_group(combine) for name, one in self._evaluations.items()}
        return compare(evaluations, self._settings.metric, self._settings, self._estimators)

    def bayesian(self, a: str, b: str, *, rope: float) -> BayesianResult:
        """Return the probabilities that ``a`` is better than ``b``, worse, or within ``rope`` of it.

        It uses the variance of this comparison's test. If that is an exact or a rank test, it uses the guarded one.

        Parameters
        ----------
        a : str
            The name of one estimator.
        b : str
            The name of the other.
        rope : float
            The half-width of the region of practical equivalence, in the metric's units.

        Returns
        -------
        BayesianResult
            With ``p_better``, ``p_equivalent`` and ``p_worse``.
        """
        first, second = self._scores(a), self._scores(b)
        if first.predictions.design.kind == "holdout":
            raise ValueError("The Bayesian test needs the scores of several splits, and a holdout has one.")
        method = self.pairs[0].method
        if PAIR_TESTS[method].source is None:
            method = "guarded_shares_t" if self._settings.test == "auto" else "guarded_t"
        if method == "guarded_t" and self._settings.is_widened:
            method = "guarded_shares_t"
        result, notes = run_test(method, (a, b), first, second)
        if math.isnan(result.standard_error) or (first.mixes_scales and math.isnan(self.pairs[0].pvalue)):
            raise ValueError((notes or self._test_notes)[-1].message)
        return posterior(result, rope)

    def _metric_names(self) -> list[str]:
        """Return the names of the metrics that mean the same in every evaluation, the tested one first."""
        first, *others = self._evaluations.values()
        shared = [
            name
            for name, one in first._scores.items()
            if all(name in other._scores and other._scores[name].measures_like(one) for other in others)
        ]
        return list(dict.fromkeys([self._settings.metric, *shared]))

    @property
    def _report(self) -> ComparisonReport:
        metrics = self._metric_names()
        scores = {name: [self._scores(name, metric) for metric in metrics] for name in self._evaluations}
        return ComparisonReport(scores, self.pairs, self._settings)

    def _frame(self) -> list[dict[str, Any]]:
        return list(self._report.rows())

    def _methods(self) -> list[str]:
        return self._report.methods()

    def _summary(self) -> list[Block]:
        return self._report.summary()

    def _dump_tests(self) -> dict[str, Any]:
        return {
            "settings": dump_fields(self._settings, _SETTINGS),
            "pairs": [dump_fields(pair, _PAIR) for pair in self.pairs],
            "notes": dump_notes(self._test_notes),
        }

    def _document(self) -> dict[str, Any]:
        evaluations = [{"name": name, **one._document()} for name, one in self._evaluations.items()]
        return {"evaluations": evaluations, **self._dump_tests()}

    @classmethod
    def _from_document(cls, document: Mapping[str, Any]) -> "Comparison":
        return cls(
            {entry["name"]: Evaluation._from_document(entry) for entry in document["evaluations"]},
            Settings(**load_fields(document["settings"], _SETTINGS)),
            tuple(PairResult(**load_fields(pair, _PAIR)) for pair in document["pairs"]),
            load_notes(document["notes"]),
            document.get("estimators", {}),
        )

    def __getstate__(self) -> dict[str, Any]:
        evaluations = [{"name": name, **one.__getstate__()} for name, one in self._evaluations.items()]
        document = {"evaluations": evaluations, **self._dump_tests(), "estimators": self._estimators}
        return {"kind": self._kind, "version": FORMAT_VERSION, **document}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "version" in state:
            state = vars(self._from_document(upgraded(state)))
        else:  # release 0.1.0 pickled the fields
            old = state["_settings"]
            is_widened = was_widened([note.code for note in state["_test_notes"]])
            state = {**state, "_settings": replace(old, is_widened=is_widened, adjustment=old.correction)}
        vars(self).update(state)

    def __repr__(self) -> str:
        return f"<Comparison of {join_words(self._evaluations)} by {self._settings.metric}, {self.pairs[0].method}>"


def compare(
    evaluations: Mapping[str, Evaluation], metric: Any, settings: Settings, estimators: Mapping[str, Any]
) -> Comparison:
    """Test the pairs on ``metric``, which replaces that of ``settings``."""
    check_confidence_level(settings.confidence_level)
    pairs_to_test(list(evaluations), settings.baseline, settings.correction)
    evaluations, name = _with_metric(_on_common_rows(evaluations), metric)
    scores = matched({key: evaluation._metric(name) for key, evaluation in evaluations.items()})
    evaluations = {key: _with_scores(evaluation, scores[key]) for key, evaluation in evaluations.items()}
    pairs, notes, settings = run_tests(scores, replace(settings, metric=name))
    return Comparison(evaluations, settings, pairs, tuple(notes), dict(estimators))


def _on_common_rows(evaluations: Mapping[str, Evaluation]) -> dict[str, Evaluation]:
    """Return the evaluations with their rows and folds in one order. Tables from elsewhere may list them in any."""
    given = {name: one._predictions for name, one in evaluations.items()}

    def precedence(name: str) -> tuple[bool, bool, bool, int]:
        """Return the choice must not depend on the order of the entries."""
        one = given[name]
        names = one.row_names
        return (
            one.log is not None,
            names is None,
            names is not None and names.dtype.kind in "iuf",
            one.target.y.itemsize,
        )

    reference, common = max(given, key=precedence), dict(evaluations)
    tables = [name for name in given if given[name].log is None and name != reference]
    named = [name for name in tables if given[name].row_names is not None and given[reference].row_names is None]
    for name in tables:
        other = reference
        try:
            predictions, scores = aligned(given[name], evaluations[name]._scores, given[reference])
            if name in named[1:]:
                check_same_pairing(given[name], given[other := named[0]], given[reference])
        except Mismatch as aspect:
            raise ValueError(
                f"{name} and {other} have different {aspect}, so their scores are not paired. Pass the same rows, "
                "folds, groups and weights for both, and row= if their order differs."
            ) from None
        common[name] = Evaluation(predictions, scores, evaluations[name]._main, evaluations[name]._notes)
    return common


def _with_scores(evaluation: Evaluation, scores: Scores) -> Evaluation:
    name = scores.metric.name
    if evaluation._scores.get(name) is scores:
        return evaluation
    predictions, earlier = evaluation._predictions, evaluation._scores.get(name)
    if (
        earlier is not None
        and predictions.tuning
        and predictions.tuning.metric == name
        and not scores.measures_like(earlier)
    ):
        predictions = predictions.with_tuning_metric("")  # another scorer has taken its name
    return Evaluation(predictions, {**evaluation._scores, name: scores}, evaluation._main)


def _with_metric(evaluations: Mapping[str, Evaluation], metric: Any) -> tuple[dict[str, Evaluation], str]:
    if metric is None:
        metric = next(iter(evaluations.values()))._main
    if not isinstance(metric, str) and not callable(metric):
        raise ValueError(f"metric must be one metric name or one scorer; got {metric!r}.")
    completed = {}
    for key, evaluation in evaluations.items():
        if isinstance(metric, str) and metric in evaluation._scores:
            completed[key] = evaluation
        else:
            try:
                completed[key] = _with_scores(evaluation, evaluation.rescore(metric)._metric(None))
            except ValueError as error:
                raise type(error)(f"{key}: {error}") from error
    return completed, metric if isinstance(metric, str) else "score"
