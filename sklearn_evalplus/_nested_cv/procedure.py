"""The nested procedure, for all the estimators of a run in one plan.

1. Fit the inner loops, and choose a candidate for each outer split.
2. Fit on the outer training sets: the choices, to be tested, and every candidate, for the final tuning.
3. Refit the final choice on all rows.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from .._data import Array, Pair, RowSet, Target
from .._engine.candidates import Candidate
from .._engine.context import Context
from .._engine.execute import Executor, RunOptions, open_executor
from .._engine.plan import Failure, Fit, Plan, Question, Ticket
from .._scoring.metric import Metric
from .._scoring.pooling import reason_to_pool
from .._scoring.stand_in import RESPONSE_METHODS
from .._tuning.tuner import Search, failure_in, question_for
from .._validation import warn_caller
from ..exceptions import CandidateFailedWarning, EvaluationError

_MOST_CAUSES_SHOWN = 5


class _WrongTypeError(EvaluationError, TypeError):
    """scikit-learn's convention is that input of the wrong type raises a TypeError."""


@dataclass(frozen=True, eq=False)
class Procedure:
    """One estimator's part in a run, with its splits drawn."""

    name: str
    candidates: list[Candidate]
    outer: list[Pair]
    inner: list[list[Pair]] | None  # by outer split; None if nothing is tuned
    final: list[Pair] | None  # the pairs of the final tuning; None if no final model is wanted
    metrics: Sequence[Metric]
    tuning_metric: Metric
    aggregate: str = "auto"
    selection: str = "best"
    merge_validation: bool = True
    scores_training: bool = False
    keeps_models: bool = False


@dataclass(eq=False)
class Choice:
    search: Search
    place: str
    means: Array = field(default_factory=lambda: np.empty(0))
    winner: int = 0


class Outcome:
    """The fits of one procedure, asked for phase by phase."""

    def __init__(self, procedure: Procedure, target: Target) -> None:
        self.procedure, self._target = procedure, target
        self.tests: list[list[Ticket]] = []  # by split: the test rows, the training rows, the model, as far as wanted
        self.refit: Ticket | None = None
        self.final: Choice | None = None
        self.inner: list[Choice] = []
        # A holdout's final tuning is its inner loop.
        self._final_is_inner = procedure.inner is not None and procedure.final is procedure.inner[0]
        tuning = [procedure.tuning_metric]
        if procedure.final is not None:
            metrics = tuning + [metric for metric in procedure.metrics if metric is not procedure.tuning_metric]
            known = procedure.outer[0].train if self._final_is_inner else None
            self.final = Choice(self._search(procedure.final, metrics, known), "the final tuning")
        if self.final is not None and self._final_is_inner:
            self.inner = [self.final]
        elif procedure.inner is not None:
            self.inner = [
                Choice(self._search(pairs, tuning, outer.train), f"the inner loop of split {split}")
                for split, (pairs, outer) in enumerate(zip(procedure.inner, procedure.outer, strict=True))
            ]

    def _search(self, pairs: list[Pair], metrics: Sequence[Metric], known: RowSet | None) -> Search:
        parts, aggregate = [pair.test for pair in pairs], self.procedure.aggregate
        reasons = {
            m.slot: "it was asked for" if aggregate == "pooled" else reason_to_pool(m, self._target, parts, known)
            for m in metrics
            if aggregate != "mean" and not m.is_live
        }
        pooled = {slot: reason for slot, reason in reasons.items() if reason}
        return Search(self.procedure.candidates, pairs, metrics, pooled, self._target, self.procedure.scores_training)

    @property
    def choices(self) -> list[Choice]:
        return self.inner + ([] if self.final is None or self._final_is_inner else [self.final])

    @property
    def late_choices(self) -> list[Choice]:
        return self.choices[len(self.inner) :]

    def winner(self, split: int) -> int:
        return self.inner[split].winner if self.inner else 0

    def tested_on(self, split: int) -> RowSet:
        """The training rows of the model that is tested."""
        procedure = self.procedure
        if procedure.inner is None or procedure.merge_validation:
            return procedure.outer[split].train
        return procedure.inner[split][0].train

    def _test_questions(self, split: int) -> list[Question]:
        procedure = self.procedure
        live = [metric for metric in procedure.metrics if metric.is_live]
        stored = [*RESPONSE_METHODS[: 3 if self._target.is_classification else 1]]
        stored += [method for metric in procedure.metrics for method in metric.methods]
        questions = [question_for(procedure.outer[split].test, live, stored)]
        if procedure.scores_training:
            questions.append(question_for(self.tested_on(split), procedure.metrics))
        if procedure.keeps_models:
            questions.append(Question(None, needs_model=True, keeps_model=True))
        return questions

    def ask_ahead(self, plan: Plan) -> None:
        """An inner training set may also be an outer one. Ask its fits now for what might be wanted later."""
        for split in range(len(self.procedure.outer)):
            train = self.tested_on(split)
            for candidate in self.procedure.candidates:
                if plan.has(candidate, train):
                    plan.ask(candidate, train, *self._test_questions(split))
        for choice in self.late_choices:
            choice.search.ask(plan, only_if_planned=True)

    def ask_tests(self, plan: Plan) -> None:
        for split in range(len(self.procedure.outer)):
            winner = self.procedure.candidates[self.winner(split)]
            self.tests.append(plan.ask(winner, self.tested_on(split), *self._test_questions(split)))
        for choice in self.late_choices:
            choice.search.ask(plan)

    def ask_refit(self, plan: Plan) -> None:
        if self.final is not None:
            winner, rows = self.procedure.candidates[self.final.winner], RowSet.of(np.arange(len(self._target.y)))
            (self.refit,) = plan.ask(winner, rows, Question(None, needs_model=True, keeps_model=True))

    @property
    def knows_final_choice_early(self) -> bool:
        return self.final is None or self._final_is_inner or not self.inner

    def later_fits(self, plan: Plan, share_work: bool) -> set[object]:
        """One token for each fit of the later phases, to give the progress bar its total."""
        candidates, trains = self.procedure.candidates, [self.tested_on(s) for s in range(len(self.procedure.outer))]
        final = [pair.train for choice in self.late_choices for pair in choice.search.pairs]
        if not share_work:
            return {(self, i) for i in range(len(trains) + len(final) * len(candidates) + (self.final is not None))}
        fits: set[object] = {(c.key, train) for train in final for c in candidates if not plan.has(c, train)}
        fits |= {(candidates[0].key, train) for train in trains if not plan.has(candidates[0], train)}
        return fits | (set() if self.final is None else {self})

    def fits(self) -> set[Fit]:
        tuning = {fit for choice in self.choices for fit in choice.search.fits}
        return tuning | {tickets[0].fit for tickets in self.tests} | (set() if self.refit is None else {self.refit.fit})

    def tuning_failures(self) -> Counter[str]:
        causes: dict[Fit, str] = {}
        for choice in self.choices:
            for ticket in (tickets[0] for row in choice.search.tickets for tickets in row):
                for failure in ticket.answer.failures[:1]:
                    causes[ticket.fit] = self._explained(failure, ticket.fit)
        return Counter(causes.values())

    def check_tests(self) -> None:
        for split, (test, *_) in enumerate(self.tests):
            for metric in self.procedure.metrics:
                self.raise_for(test, metric, f"failed on outer split {split}")

    def raise_for(self, ticket: Ticket | None, metric: Metric, what: str) -> None:
        failure = ticket and failure_in(ticket.answer, metric)
        if ticket and failure:
            kind = _WrongTypeError if isinstance(failure.error, TypeError) else EvaluationError
            raise kind(f"{self.procedure.name} {what}. {self._explained(failure, ticket.fit)}") from failure.traced()

    def _explained(self, failure: Failure, fit: Fit) -> str:
        target, cause = self._target, failure.in_words(fit.candidate)
        missing = target.classes[target.class_counts(fit.train.array()) == 0].tolist() if target.n_classes else []
        if not missing:
            return cause
        return (
            f"Class {', '.join(map(repr, missing))} is missing from the training set, which may be the cause: merge "
            f"it with another class, or collect more rows of it. {cause}"
        )


def run_procedures(procedures: Sequence[Procedure], context: Context, options: RunOptions) -> list[Outcome]:
    outcomes = [Outcome(procedure, context.target) for procedure in procedures]
    candidates = [candidate for procedure in procedures for candidate in procedure.candidates]
    with open_executor(context, candidates, options) as executor:
        plan = executor.plan
        for choice in (choice for outcome in outcomes for choice in outcome.inner):
            choice.search.ask(plan)
        for outcome in outcomes:
            outcome.ask_ahead(plan)
        executor.run(len(set().union(*(outcome.later_fits(plan, options.share_work) for outcome in outcomes))))
        for outcome in outcomes:
            _choose(outcome, outcome.inner, executor)
            outcome.ask_tests(plan)
        # The refits run together, to share their prefixes; beside the tests, if no choice is still open.
        are_refits_early = all(outcome.knows_final_choice_early for outcome in outcomes)
        for outcome in outcomes if are_refits_early else []:
            outcome.ask_refit(plan)
        executor.run(0 if are_refits_early else sum(outcome.final is not None for outcome in outcomes))
        for outcome in outcomes:
            outcome.check_tests()
            if outcome.inner:
                _choose(outcome, outcome.late_choices, executor)
        for outcome in [] if are_refits_early else outcomes:
            outcome.ask_refit(plan)
        executor.run()
    for outcome in outcomes:
        outcome.raise_for(outcome.refit, outcome.procedure.tuning_metric, "failed in the refit on all rows")
    _warn_of_failures(outcomes)
    return outcomes


def _choose(outcome: Outcome, choices: list[Choice], executor: Executor) -> None:
    procedure = outcome.procedure
    metric = procedure.tuning_metric
    for choice in choices:
        search = choice.search
        choice.means = search.means(metric)
        may_pool = procedure.aggregate == "auto" and not metric.is_live and metric.slot not in search.pooled
        if np.isnan(choice.means).all() and may_pool and len(search.pairs) > 1 and search.first_failed() is None:
            # Only the predictions show this, and they were not kept: the one case in which fits are repeated.
            search.pooled[metric.slot] = "it is undefined on a part"
            search.ask(executor.plan)
            executor.run()
            choice.means = search.means(metric)
        if np.isnan(choice.means).all():
            what = f"has no usable candidate in {choice.place}"
            outcome.raise_for(search.first_failed(), metric, f"{what}: all {len(choice.means)} failed")
            raise EvaluationError(f"{procedure.name} {what}: {metric.name!r} is NaN for each. Use another metric.")
        choice.winner = search.choose(choice.means, procedure.selection)


def _warn_of_failures(outcomes: list[Outcome]) -> None:
    lines = []
    for outcome in outcomes:
        name, causes = outcome.procedure.name, outcome.tuning_failures() if outcome.inner else Counter()
        lines += [f"{name}: {count} fits: {cause}" for cause, count in causes.most_common(_MOST_CAUSES_SHOWN)]
        if len(causes) > _MOST_CAUSES_SHOWN:
            lines.append(f"{name}: {len(causes) - _MOST_CAUSES_SHOWN} more causes")
        if not causes and outcome.inner and any(np.isnan(choice.means).any() for choice in outcome.choices):
            lines.append(f"{name}: {outcome.procedure.tuning_metric.name!r} was NaN for some candidates")
    if lines:
        head = 'Some candidates failed, and were not chosen where they did. Pass error_score="raise" to debug.'
        warn_caller(CandidateFailedWarning("\n".join([head, *lines])))
