"""One tuning: every candidate on some (train, validation) splits, the choice among them, and its results."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

import numpy as np
from scipy import stats

from .._data.arrays import Array, Responses, RowSet, Split
from .._data.targets import Target
from .._engine.candidates import Candidate
from .._engine.plan import DataVariant, Failure, Fit, Plan, Reply, Request, Rounds, TrainingSet
from .._scoring.aggregation import Aggregation, for_tuning, planned_aggregation
from .._scoring.metric import Metric, score_or_nan
from .._scoring.rows import Outputs, TestRows
from .._scoring.stand_in import SCORE_METHODS
from .._splitters._subsets import can_rebalance, rebalanced
from .._validation import is_integer, quietly, warn_caller
from ..exceptions import CandidateFailedWarning, EvaluationError
from .decision import Decision, DecisionRule

_MOST_CAUSES_SHOWN = 5


def best(means: Array, split_scores: Callable[[int], Array]) -> int:
    return int(np.flatnonzero(means == np.nanmax(means))[0])


def within_one_standard_error(means: Array, split_scores: Callable[[int], Array]) -> int:
    leader = best(means, split_scores)
    scores = split_scores(leader)
    standard_error = np.nan_to_num(scores.std(ddof=1) / np.sqrt(len(scores)))
    return int(np.argmax(means >= means[leader] - standard_error))


# Each rule gets the candidates' mean scores, NaN for one that failed, and a function for one's scores by split.
SELECTIONS = {"best": best, "one_se": within_one_standard_error}


@dataclass(frozen=True, eq=False)
class Rules:
    """What all the tunings of one estimator have in common."""

    candidates: list[Candidate]
    target: Target
    variant: DataVariant
    aggregate: str
    selection: str | Callable[["Tuner"], int]
    scores_training: bool
    decision: DecisionRule | None


class Tuner:
    """The first of ``metrics`` chooses. Only the labels of the ``known`` rows decide whether one is pooled."""

    def __init__(self, rules: Rules, splits: list[Split], metrics: Sequence[Metric], known: RowSet | None) -> None:
        self.rules, self.splits, self.metrics = rules, splits, metrics
        self._parts, self._known = [split.test for split in splits], known
        self.aggregations = {metric.slot: self._aggregation_of(metric) for metric in metrics}
        self.all_fits: set[Fit] = set()
        self._asked: dict[bool, list[tuple[list[Fit], list[Request]]]] = {}  # by whether rebalanced, then by split
        self.means: Array = np.empty(0)  # of the first metric
        self.winner = 0
        self._decisions: dict[int, Decision] = {}

    def _aggregation_of(self, metric: Metric, reason: str | None = None) -> Aggregation:
        rules, known = self.rules, self._known and self._known.array()
        rows = TestRows.of(rules.target, self.splits, metric.sample_weight)
        plan = partial(planned_aggregation, metric, rules.aggregate, rows, known=known, reason=reason)
        aggregation = plan(can_rebalance=True)
        if aggregation.is_rebalanced and not can_rebalance(self.splits, rules.target):
            aggregation = plan()
        if aggregation.is_mean and len(rows.parts) < len(self.splits) and not metric.needs_estimator:
            return Aggregation(reason="a part has no weight")  # the others are averaged
        return for_tuning(aggregation, metric, rules.aggregate, rows)

    def is_averaged(self, metric: Metric) -> bool:
        """Return whether the metric is the plain mean of a score for every split."""
        return self.aggregations[metric.slot] == Aggregation()

    def _is_rebalanced(self, metric: Metric) -> bool:
        return self.aggregations[metric.slot].is_rebalanced

    def _is_decided(self, metric: Metric) -> bool:
        return self.rules.decision is not None and self.rules.decision.changes(metric)

    def _is_scored_by_workers(self, metric: Metric) -> bool:
        return self.is_averaged(metric) and not self._is_decided(metric)

    def _needs(self) -> Iterator[tuple[bool, TrainingSet, list[Request]]]:
        for_decision = ["predict", *SCORE_METHODS] if self.rules.decision else []
        for is_rebalanced in (False, True):
            metrics = [metric for metric in self.metrics if self._is_rebalanced(metric) == is_rebalanced]
            if not metrics and (is_rebalanced or not for_decision):
                continue
            trains = [split.train for split in self.splits]
            if is_rebalanced:
                trains = rebalanced(trains, self.rules.target, metrics[0].sample_weight)
            scored = [metric for metric in metrics if self._is_scored_by_workers(metric)]
            stored = [method for metric in metrics if metric not in scored for method in metric.wanted_methods]
            undecided = [metric for metric in metrics if not self._is_decided(metric)]
            for train, test in zip(trains, self._parts, strict=True):
                requests = [Request.of(test, scored, stored + for_decision)]
                if self.rules.scores_training:
                    stored_of_training = for_decision if undecided != metrics else []
                    requests.append(Request.of(self.rules.target.labelled(train), undecided, stored_of_training))
                yield is_rebalanced, TrainingSet(train, self.rules.variant), requests

    def announce(self, plan: Plan) -> None:
        for _, train, requests in self._needs():
            plan.expect(self.rules.candidates, train, requests, of_just_one=False)

    def request(self, plan: Plan) -> None:
        self._asked, self._decisions = {}, {}
        for is_rebalanced, train, requests in self._needs():
            fits = [plan.request(candidate, train, requests) for candidate in self.rules.candidates]
            self._asked.setdefault(is_rebalanced, []).append((fits, requests))
            self.all_fits.update(fits)

    def choose(self, plan: Plan) -> Rounds[bool]:
        """Set the winner, once the requests are answered. Return whether any candidate was usable."""
        metric = self.metrics[0]
        self.means = self.mean_scores(metric)
        is_undefined = np.isnan(self.means).all() or np.isposinf(self.means).any()
        if is_undefined and self.is_averaged(metric) and not any(self.failures(metric)):
            self.aggregations[metric.slot] = self._aggregation_of(metric, "it is undefined on a part")
            if not self.is_averaged(metric):
                # Only the scores show this, and the predictions were not kept: the one case that repeats fits.
                self.request(plan)
                yield
                self.means = self.mean_scores(metric)
        if np.isnan(self.means).all():
            return False
        rule = self.rules.selection
        self.winner = rule(self) if callable(rule) else SELECTIONS[rule](self.means, self._split_values)
        return True

    def decision(self, candidate: int) -> Decision:
        """Return the calibration and the threshold that this candidate's validation predictions give."""
        assert self.rules.decision is not None
        if candidate not in self._decisions:
            responses = [fits[candidate].reply(requests[0]).responses for fits, requests in self._asked[False]]
            rows = TestRows.of(self.rules.target, self.splits, self.rules.decision.sample_weight, Outputs(responses))
            self._decisions[candidate] = self.rules.decision.fit_to(rows)
        return self._decisions[candidate]

    def replies(self, candidate: int, metric: Metric, of_training: bool = False) -> list[Reply]:
        """Return a candidate's reply on each split, from the fits that this metric scores."""
        asked = self._asked[self._is_rebalanced(metric)]
        return [fits[candidate].reply(requests[1 if of_training else 0]) for fits, requests in asked]

    def table(self, read: Callable[[Reply], Any], metric: Metric | None = None, of_training: bool = False) -> Array:
        """Return one number from each reply, as candidates by splits."""
        metric, positions = metric or self.metrics[0], range(len(self.rules.candidates))
        return np.array([[read(reply) for reply in self.replies(i, metric, of_training)] for i in positions])

    def failures(self, metric: Metric | None = None) -> Iterator[tuple[Fit, Failure]]:
        """Yield the failures that concern this metric, or all of them."""
        for position in range(len(self.rules.candidates)):
            for fits, requests in (one for asked in self._asked.values() for one in asked):
                reply = fits[position].reply(requests[0])
                failure = next(iter(reply.failures), None) if metric is None else reply.failure_for(metric)
                if failure is not None:
                    yield fits[position], failure

    def _responses(self, candidate: int, metric: Metric, of_training: bool = False) -> list[Responses]:
        responses = [reply.responses for reply in self.replies(candidate, metric, of_training)]
        return list(map(self.decision(candidate).apply, responses)) if self._is_decided(metric) else responses

    def _rows(self, metric: Metric, responses: list[Responses]) -> TestRows:
        return TestRows.of(self.rules.target, self.splits, metric.sample_weight, Outputs(responses))

    def _score_here(
        self, candidate: int, metric: Metric, score: Callable[[list[Responses]], Any], of_training: bool = False
    ) -> Any:
        """Score a candidate's stored predictions, and return NaN if the candidate or the scoring failed."""
        replies = self.replies(candidate, metric)
        if any(reply.failure for reply in replies):
            return np.nan
        try:
            return score(self._responses(candidate, metric, of_training))
        except Exception as error:
            replies[0].scores[metric.slot] = Failure.of(error)
            return np.nan

    def split_scores(self, metric: Metric, of_training: bool = False) -> Array:
        """Return the scores as a table of candidates by splits."""
        if self._is_scored_by_workers(metric) or (of_training and not self._is_decided(metric)):
            return self.table(lambda reply: reply.score(metric), metric, of_training)

        target = self.rules.target
        parts = [target.labelled(split.train) for split in self.splits] if of_training else self._parts

        def by_part(responses: list[Responses]) -> list[float]:
            return [score_or_nan(metric, target, part.array(), one) for part, one in zip(parts, responses, strict=True)]

        scores = np.empty((len(self.rules.candidates), len(self.splits)))
        with quietly():
            for candidate in range(len(scores)):
                scores[candidate] = self._score_here(candidate, metric, by_part, of_training)
        return scores

    def mean_scores(self, metric: Metric) -> Array:
        """Return each candidate's score over all splits; NaN for one that failed anywhere."""
        if self.is_averaged(metric):
            return np.asarray(self.split_scores(metric).mean(axis=1))

        def combined(responses: list[Responses]) -> float:
            return self.aggregations[metric.slot].score(metric, self._rows(metric, responses))

        return np.array([self._score_here(i, metric, combined) for i in range(len(self.rules.candidates))])

    def _split_values(self, candidate: int) -> Array:
        metric = self.metrics[0]
        if self.is_averaged(metric):
            return np.asarray(self.split_scores(metric)[candidate])
        rows = self._rows(metric, self._responses(candidate, metric))
        return self.aggregations[metric.slot].part_values(metric, rows)


def raise_failure(what: str, fit: Fit, failure: Failure, target: Target) -> NoReturn:
    kind = _WrongTypeError if isinstance(failure.error, TypeError) else EvaluationError
    raise kind(f"{what}. {_explained(fit, failure, target)}") from failure.traced()


def _explained(fit: Fit, failure: Failure, target: Target) -> str:
    cause = failure.in_words(fit.candidate)
    rows = fit.train.rows.array()
    missing = target.classes[target.class_counts(rows) == 0].tolist() if target.n_classes else []
    if target.is_multilabel and (is_constant := ~np.ptp(target.y[rows] * 1, axis=0).astype(bool)).any():
        label = target.columns[int(is_constant.argmax())]
        return f"The label {label!r} is on no training row, or on all, which may be the cause: leave it out. {cause}"
    if not missing:
        return cause
    return (
        f"Class {', '.join(map(repr, missing))} is missing from the training set, which may be the cause: merge "
        f"it with another class, or collect more rows of it. {cause}"
    )


def causes_of_failure(tuners: Sequence[Tuner]) -> Counter[str]:
    causes = {fit: _explained(fit, failure, t.rules.target) for t in tuners for fit, failure in t.failures()}
    return Counter(causes.values())


def warn_of_failures(tuners_by_name: Mapping[str, Sequence[Tuner]]) -> None:
    lines = []
    for name, tuners in tuners_by_name.items():
        causes = causes_of_failure(tuners)
        lines += [f"{name}: {count} fits: {cause}" for cause, count in causes.most_common(_MOST_CAUSES_SHOWN)]
        if len(causes) > _MOST_CAUSES_SHOWN:
            lines.append(f"{name}: {len(causes) - _MOST_CAUSES_SHOWN} more causes")
        if not causes and any(np.isnan(tuner.means).any() for tuner in tuners):
            lines.append(f"{name}: {tuners[0].metrics[0].name!r} was NaN for some candidates")
    if lines:
        head = 'Some candidates failed, and were not chosen where they did. Pass error_score="raise" to debug.'
        warn_caller(CandidateFailedWarning("\n".join([head, *lines])))


class _WrongTypeError(EvaluationError, TypeError):
    """scikit-learn's convention is that input of the wrong type raises a TypeError."""


def cv_results(
    tuner: Tuner, params: Sequence[Mapping[str, Any]], metrics: Mapping[str, Metric], error_score: float
) -> dict[str, Any]:
    """Return scikit-learn's ``cv_results_``. ``metrics`` are keyed by their columns' suffix. ``error_score`` is shown
    for a failure, but never ranks.
    """
    results: dict[str, Any] = {}
    for name, read in (("fit_time", lambda a: a.fit_time), ("score_time", lambda a: a.predict_time)):
        times = tuner.table(read)
        results[f"mean_{name}"], results[f"std_{name}"] = times.mean(axis=1), times.std(axis=1)
    for name in dict.fromkeys(name for candidate in params for name in candidate):
        results[f"param_{name}"] = _parameter_column(params, name)
    results["params"] = [dict(candidate) for candidate in params]
    for suffix, metric in metrics.items():
        means = tuner.mean_scores(metric)
        failed = tuner.table(partial(Reply.failure_for, metric=metric), metric).astype(bool)
        _add_scores(results, f"test_{suffix}", np.where(failed, error_score, tuner.split_scores(metric)))
        if not tuner.is_averaged(metric):
            results[f"mean_test_{suffix}"] = np.where(failed.any(axis=1), error_score, means)
        ranks = stats.rankdata(np.where(np.isnan(means), np.inf, -means), method="min")
        results[f"rank_test_{suffix}"] = ranks.astype(np.int32)
        if tuner.rules.scores_training:
            training = tuner.split_scores(metric, of_training=True)
            _add_scores(results, f"train_{suffix}", np.where(failed, error_score, training))
    return results


def _add_scores(results: dict[str, Any], name: str, scores: Array) -> None:
    results.update({f"split{split}_{name}": column.copy() for split, column in enumerate(scores.T)})
    with np.errstate(invalid="ignore"):  # an infinite score has no spread
        results[f"mean_{name}"], results[f"std_{name}"] = scores.mean(axis=1), scores.std(axis=1)


def _parameter_column(params: Sequence[Mapping[str, Any]], name: str) -> Any:
    values = [candidate[name] for candidate in params if name in candidate]
    is_numeric = all(isinstance(value, int | float | np.number) for value in values)
    column = np.ma.array(np.zeros(len(params), dtype=np.array(values).dtype if is_numeric else object), mask=True)
    for i, candidate in enumerate(params):
        if name in candidate:
            column[i] = candidate[name]
    return column


def chosen_by(
    refit: Callable[[dict[str, Any]], Any], params: Sequence[Mapping[str, Any]], is_multimetric: bool, tuner: Tuner
) -> int:
    """Ask the user's function, as ``GridSearchCV`` does."""
    metrics: dict[str, Metric] = {}
    for metric in tuner.metrics:
        values = (reply.scores.get(metric.slot) for i in range(len(params)) for reply in tuner.replies(i, metric))
        entries = next((value for value in values if isinstance(value, dict)), None)
        if entries:
            metrics |= {key: replace(metric, key=key) for key in entries}
        elif is_multimetric or metric is tuner.metrics[0]:
            metrics[metric.name if is_multimetric else "score"] = metric
    winner = refit(cv_results(tuner, params, metrics, np.nan))
    if not is_integer(winner):
        raise TypeError(f"best_index_ returned is not an integer: refit must return a position; got {winner!r}.")
    if not 0 <= winner < len(params):
        raise IndexError(f"best_index_ index out of range: refit returned {winner}, for {len(params)} candidates.")
    if np.isnan(tuner.means[winner]):
        raise ValueError(f"refit chose candidate {winner}, which failed. Skip NaN scores, as np.nanargmax does.")
    return int(winner)
