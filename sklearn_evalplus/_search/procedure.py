"""The nested procedure: tune in each training set, test the winners, then tune and refit on all rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import TimeSeriesSplit

from .._data.arrays import Array, Responses, RowSet, Split
from .._data.targets import ALWAYS_LARGE, Dataset, Target
from .._engine.candidates import Candidate
from .._engine.plan import THE_MODEL, DataVariant, Fit, Plan, Reply, Request, Rounds, TrainingSet
from .._inference.variances.splits import MOST_SETS, with_classes_doubled
from .._scoring.aggregation import planned_aggregation
from .._scoring.metric import Metric
from .._scoring.rows import TestRows
from .._splitters._draw import OuterSplits, is_ready_made
from .._splitters._subsets import Loop, can_rebalance, for_decision, nested_for_decision, rebalanced
from .._validation import is_integer
from ..exceptions import EvaluationError
from .decided import DecidedClassifier
from .decision import Decision, DecisionRule
from .search import Search
from .tuner import Rules, Tuner, chosen_by, raise_failure

_MOST_FOLDS, _MOST_CELLS = 20, 5_000_000  # for predicting all rows with each fold's model


@dataclass(frozen=True)
class Goals:
    """What the caller wants of a run, beyond the outer scores."""

    aggregate: str = "auto"
    tuning_name: str | None = None  # the metric that tunes every estimator
    refit: bool = False
    scores_training: bool = False
    keeps_models: bool = False
    varies_rows: bool = False  # it will be repeated on other targets or training sets, which may have to be pooled


@dataclass(frozen=True, eq=False)
class Procedure:
    """A search with its candidates built and its splits drawn."""

    name: str
    search: Search
    goals: Goals
    settings: list[dict[str, Any]]  # the parameters of each candidate
    candidates: list[Candidate]
    metrics: Sequence[Metric]
    tuning_metric: Metric
    target: Target
    outer: OuterSplits
    inner: list[list[Split]] | None  # by outer split; None if nothing is tuned
    final: list[Split] | None  # what tunes the model that ships, if that is neither the outer nor the inner splits
    decision: DecisionRule | None
    is_multimetric: bool
    variant: DataVariant = field(default_factory=DataVariant)

    @property
    def final_tuning_is_inner(self) -> bool:
        """Whether the final model is tuned on inner splits, as it must be if the only outer split is the test set."""
        return self.inner is not None and self.outer.design.kind == "holdout"

    @cached_property
    def loops(self) -> list[Loop]:
        """For each outer split, the training rows of the model that is tested, and the splits that tune it."""
        if self.decision is None:
            return self._whole_loops
        return nested_for_decision(self.outer.splits, self._whole_loops, self.target, self.decision.sample_weight)

    @property
    def _whole_loops(self) -> list[Loop]:
        inner = self.inner or [[] for _ in self.outer.splits]
        return [
            Loop(splits[0].train if splits and not self.search.merge_validation else outer.train, splits)
            for outer, splits in zip(self.outer.splits, inner, strict=True)
        ]

    @cached_property
    def final_loop(self) -> Loop:
        """The training rows of the model that ships, and the splits that tune it."""
        splits = self.inner[0] if self.inner and self.final_tuning_is_inner else self.final or self.outer.splits
        loop = Loop(RowSet.of(self.target.in_time_order(np.arange(len(self.target.y)))), splits)
        if self.decision is None:
            return loop
        cut = for_decision(loop, self.target, self.decision.sample_weight)
        return cut._replace(splits=self.loops[0].splits) if self.final_tuning_is_inner else cut

    @property
    def is_rebalanced(self) -> bool:
        """Whether training sets were cut for the sake of a threshold or calibration."""
        return self.loops != self._whole_loops

    def permuted(self, order: Array, data: Dataset) -> "Procedure":
        """Return the procedure on the same splits, with each row's target taken from the row that ``order`` gives."""
        moved = replace(self, target=self.target.permuted(order), variant=DataVariant(permutation=RowSet.of(order)))
        if data.sample_weight is None:
            return moved
        weights = self.target.weights_after(order, data.sample_weight)
        weighted = {metric: metric.with_weights(weights) for metric in (*self.metrics, self.tuning_metric)}
        return replace(
            moved,
            metrics=[weighted[metric] for metric in self.metrics],
            tuning_metric=weighted[self.tuning_metric],
            decision=self.decision and replace(self.decision, sample_weight=weights),
        )

    @cached_property
    def training_requests(self) -> list[Request]:
        """What each fold's model gives on its training rows. Its score on all rows shows how much training moves it.

        On large data, inference does without it.
        """
        design, n = self.outer.design, len(self.target.y)
        is_wanted = design.kind == "kfold" and self.variant.permutation is None and n < ALWAYS_LARGE
        is_wanted = is_wanted and not self.target.is_large(self.tuning_metric.sample_weight)
        is_small = design.n_folds <= _MOST_FOLDS and design.n_splits * n * max(self.target.n_classes, 1) <= _MOST_CELLS
        sides = zip(self.loops, self.outer.splits, strict=True)
        if not (is_wanted and is_small and all(loop.train.size + split.test.size == n for loop, split in sides)):
            return []
        requests = (Request.of(loop.train, [], _stored_methods(self), is_test=True) for loop in self.loops)
        return [request._replace(may_fail=True) for request in requests]

    def share_requests(self, split: int) -> list[Request]:
        """Scorers that need the model, on test rows with other class shares, which stratified splits never show."""
        metrics, design = [metric for metric in self.metrics if metric.needs_estimator], self.outer.design
        if not metrics or split >= MOST_SETS or design.kind == "holdout" or self.variant.permutation is not None:
            return []
        rows = self.outer.splits[split].test.array()
        drawn = with_classes_doubled(self.target, rows) if design.is_stratified else ()
        return [Request.of(RowSet.of(rows[one]), metrics, is_test=True)._replace(may_fail=True) for one in drawn]


class OuterTest(NamedTuple):
    """The fit of one outer split's winner, and what was requested of it."""

    fit: Fit
    requests: list[Request]  # for the test rows; then, as far as wanted, other rows and the model

    @property
    def on_test_rows(self) -> Reply:
        return self.fit.reply(self.requests[0])

    @property
    def on_training_rows(self) -> Reply:
        return self.fit.reply(self.requests[1])


@dataclass(eq=False)
class Outcome:
    """The tunings and fits that a procedure has made."""

    procedure: Procedure
    inner: list[Tuner]
    final: Tuner | None
    tests: list[OuterTest] = field(default_factory=list)
    rebalanced_tests: list[OuterTest] = field(default_factory=list)  # for a ranking metric, if it needs them
    refit: Fit | None = None

    @property
    def tuners(self) -> list[Tuner]:
        return list(dict.fromkeys([*self.inner, *filter(None, [self.final])]))

    def winner(self, split: int) -> int:
        return self.inner[split].winner if self.inner else 0

    def fits(self) -> set[Fit]:
        tuning = {fit for tuner in self.tuners for fit in tuner.all_fits}
        return tuning | {test.fit for test in self.tests + self.rebalanced_tests} | set(filter(None, [self.refit]))

    def decision(self, split: int) -> Decision | None:
        return self.inner[split].decision(self.winner(split)) if self.procedure.decision else None

    def decided(self, split: int, responses: Responses) -> Responses:
        decision = self.decision(split)
        return responses if decision is None else decision.apply(responses)

    def outer_models(self) -> list[Any]:
        return [self._model_of(test.fit, self.decision(split)) for split, test in enumerate(self.tests)]

    def final_model(self) -> Any:
        assert self.refit is not None
        assert self.final is not None
        return self._model_of(self.refit, self.final.decision(self.final.winner) if self.procedure.decision else None)

    def _model_of(self, fit: Fit, decision: Decision | None) -> Any:
        model, procedure = fit.reply(THE_MODEL).model, self.procedure
        if decision is None:
            return model
        search, outer = procedure.search, procedure.outer
        # The splitter of the final tuning, so that fitting a clone on the same rows gives the same model.
        reusable = (cv for cv in (search.inner_cv, outer.cv) if is_integer(cv) or not is_ready_made(cv))
        cv = next(reusable, 5)
        if is_integer(cv):
            cv = TimeSeriesSplit(int(cv), gap=procedure.target.gap) if outer.design.is_ordered else int(cv)
        rules = {"threshold": search.threshold, "calibration": search.calibration, "cv": cv}
        decided = DecidedClassifier(clone(fit.candidate.estimator), pos_label=procedure.target.pos_label, **rules)
        return decided._with_fitted(model, decision)


def nested_cv(procedure: Procedure, plan: Plan, refits_beside_tests: bool) -> Rounds[Outcome]:
    """Run the nested loop. With ``refits_beside_tests`` the final winner is known early, and is refitted at once."""
    outcome = Outcome(procedure, *_tuners(procedure))
    _check_decision(procedure)
    candidates, final = procedure.candidates, outcome.final
    late_tuner = None if procedure.final_tuning_is_inner else final
    tests = [_test_needs(procedure, split) for split in range(len(procedure.outer.splits))]
    rebalanced_tests = _rebalanced_needs(procedure)
    all_rows = TrainingSet(procedure.final_loop.train, procedure.variant)

    for tuner in outcome.inner:
        tuner.request(plan)
    for train, requests in tests + rebalanced_tests:  # an inner training set may also be an outer one
        plan.expect(candidates, train, requests, of_just_one=True)
    if late_tuner:
        late_tuner.announce(plan)
    if final:
        plan.expect(candidates, all_rows, [], of_just_one=True)
    yield

    for split, tuner in enumerate(outcome.inner):
        place = "the final tuning" if tuner is final else f"the inner loop of split {split}"
        yield from _choose(tuner, plan, procedure, place)
    for needs, made in ((tests, outcome.tests), (rebalanced_tests, outcome.rebalanced_tests)):
        for split, (train, requests) in enumerate(needs):
            made.append(OuterTest(plan.request(candidates[outcome.winner(split)], train, requests), requests))
    if late_tuner:
        late_tuner.request(plan)
    if final and refits_beside_tests:
        outcome.refit = plan.request(candidates[final.winner], all_rows, [THE_MODEL])
    elif final:
        plan.expect(candidates, all_rows, [], of_just_one=True)
    yield

    for split, test in (*enumerate(outcome.tests), *enumerate(outcome.rebalanced_tests)):
        if failure := next(filter(None, map(test.on_test_rows.failure_for, procedure.metrics)), None):
            raise_failure(f"{procedure.name} failed on outer split {split}", test.fit, failure, procedure.target)
    if final is None:
        return outcome
    if late_tuner and outcome.inner:
        yield from _choose(late_tuner, plan, procedure, "the final tuning")
    if outcome.refit is None:
        outcome.refit = plan.request(candidates[final.winner], all_rows, [THE_MODEL])
        yield
    if failures := outcome.refit.reply(THE_MODEL).failures:
        raise_failure(f"{procedure.name} failed in the refit on all rows", outcome.refit, failures[0], procedure.target)
    return outcome


def _check_decision(procedure: Procedure) -> None:
    if procedure.decision is None:
        return
    loops = {
        f"the inner loop of split {i}": (loop, procedure.outer.splits[i].train)
        for i, loop in enumerate(procedure.loops)
    }
    if procedure.goals.refit:
        loops["the final tuning"] = procedure.final_loop, procedure.final_loop.train
    for place, (loop, known) in loops.items():
        validated = np.concatenate([split.test.array() for split in loop.splits])
        try:
            procedure.decision.check_validation_rows(validated, procedure.target, known.array())
        except ValueError as error:
            raise EvaluationError(f"{procedure.name} can get no threshold or calibration in {place}: {error}") from None


def _tuners(procedure: Procedure) -> tuple[list[Tuner], Tuner | None]:
    goals, outer, choose = procedure.goals, procedure.outer.splits, procedure.search.choose
    by_function = choose and partial(chosen_by, choose, procedure.settings, procedure.is_multimetric)
    rules = Rules(
        candidates=procedure.candidates,
        target=procedure.target,
        variant=procedure.variant,
        aggregate=goals.aggregate,
        selection=by_function or procedure.search.selection,
        decision=procedure.decision,
        scores_training=goals.scores_training,
    )
    tuning = [procedure.tuning_metric]
    every_metric = tuning + [metric for metric in procedure.metrics if metric is not procedure.tuning_metric]
    is_final = goals.refit and procedure.final_tuning_is_inner
    inner = [
        Tuner(rules, loop.splits, every_metric if is_final or choose else tuning, known=outer[position].train)
        for position, loop in enumerate(procedure.loops if procedure.inner else [])
    ]
    if not goals.refit:
        return inner, None
    return inner, inner[0] if is_final else Tuner(rules, procedure.final_loop.splits, every_metric, known=None)


def _stored_methods(procedure: Procedure) -> list[str]:
    return [*procedure.target.kind.responses, *(method for metric in procedure.metrics for method in metric.methods)]


def _rebalanced_needs(procedure: Procedure) -> list[tuple[TrainingSet, list[Request]]]:
    target, splits = procedure.target, procedure.outer.splits
    parts = [split.test for split in splits]
    for metric in (metric for metric in procedure.metrics if metric.is_ranking):
        rows = TestRows.of(target, splits, metric.sample_weight)
        aggregation = planned_aggregation(metric, procedure.goals.aggregate, rows, can_rebalance=True)
        if aggregation.is_rebalanced and can_rebalance(splits, target):
            trains = [loop.train for loop in procedure.loops]
            if not procedure.is_rebalanced:
                trains = rebalanced(trains, target, metric.sample_weight)
            requests = ([Request.of(part, [], _stored_methods(procedure), is_test=True)] for part in parts)
            return [(TrainingSet(train, procedure.variant), own) for train, own in zip(trains, requests, strict=True)]
    return []


def _test_needs(procedure: Procedure, split: int) -> tuple[TrainingSet, list[Request]]:
    train = procedure.loops[split].train
    by_estimator = [metric for metric in procedure.metrics if metric.needs_estimator]
    requests = [Request.of(procedure.outer.splits[split].test, by_estimator, _stored_methods(procedure), is_test=True)]
    if procedure.goals.scores_training:
        is_decided, rows = procedure.decision is not None, procedure.target.labelled(train)
        requests.append(
            Request.of(rows, [], _stored_methods(procedure)) if is_decided else Request.of(rows, procedure.metrics)
        )
    requests += procedure.training_requests[split : split + 1]
    requests += procedure.share_requests(split)
    if procedure.goals.keeps_models:
        requests.append(THE_MODEL)
    return TrainingSet(train, procedure.variant), requests


def _choose(tuner: Tuner, plan: Plan, procedure: Procedure, place: str) -> Rounds[None]:
    if (yield from tuner.choose(plan)):
        try:
            if procedure.decision is not None:
                tuner.decision(tuner.winner)
        except ValueError as error:
            raise EvaluationError(f"{procedure.name} can get no threshold or calibration in {place}: {error}") from None
        return
    what, metric = f"{procedure.name} has no usable candidate in {place}", procedure.tuning_metric
    if procedure.is_rebalanced:
        what += " (whose training sets had to be cut to equal class counts; stratified folds would keep them whole)"
    if first := next(tuner.failures(metric), None):
        raise_failure(f"{what}: all {len(tuner.means)} failed", *first, procedure.target)
    raise EvaluationError(f"{what}: {metric.name!r} is NaN for each. Use another metric.")
