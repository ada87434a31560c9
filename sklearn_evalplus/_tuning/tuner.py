"""One tuning: every candidate on some (train, validation) pairs, and the choice among them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._data import Array, Pair, RowSet, Target
from .._engine.candidates import Candidate
from .._engine.plan import Answer, Failure, Fit, Plan, Question, Ticket
from .._scoring import pooling
from .._scoring.metric import Metric
from .._splitters._design import count_repeats
from .selection import select


def question_for(rows: RowSet, metrics: Sequence[Metric], stored: Sequence[str] = ()) -> Question:
    slots = tuple(dict.fromkeys(metric.slot for metric in metrics))
    return Question(rows, slots, tuple(dict.fromkeys(stored)), any(metric.is_live for metric in metrics))


def score_in(answer: Answer, metric: Metric) -> float:
    value = answer.scores.get(metric.slot)
    return np.nan if value is None or isinstance(value, Failure) else metric.pick(value)


def failure_in(answer: Answer, metric: Metric) -> Failure | None:
    value = answer.scores.get(metric.slot)
    return answer.failure or (value if isinstance(value, Failure) else None)


class Search:
    """The first metric chooses. ``pooled`` gives, by slot, the reason why a metric is pooled."""

    def __init__(
        self,
        candidates: list[Candidate],
        pairs: list[Pair],
        metrics: Sequence[Metric],
        pooled: dict[str, str],
        target: Target,
        scores_training: bool,
    ) -> None:
        self.candidates, self.pairs, self.metrics, self.pooled = candidates, pairs, metrics, pooled
        self._target, self.scores_training = target, scores_training
        self.tickets: list[list[list[Ticket]]] = []  # by pair, then by candidate
        self.fits: set[Fit] = set()

    def ask(self, plan: Plan, only_if_planned: bool = False) -> None:
        """With ``only_if_planned``, add the questions to fits that exist anyway, to be collected by a later call."""
        averaged = [metric for metric in self.metrics if metric.slot not in self.pooled]
        stored = [method for metric in self.metrics if metric.slot in self.pooled for method in metric.wanted_methods]
        tickets = []
        for train, test in self.pairs:
            questions = [question_for(test, averaged, stored)]
            if self.scores_training:
                questions.append(question_for(train, self.metrics))
            wanted = [c for c in self.candidates if not only_if_planned or plan.has(c, train)]
            tickets.append([plan.ask(candidate, train, *questions) for candidate in wanted])
        if not only_if_planned:
            self.tickets = tickets
            self.fits |= {asked[0].fit for row in tickets for asked in row}

    def answers(self, candidate: int, of_training: bool = False) -> list[Answer]:
        return [row[candidate][of_training].answer for row in self.tickets]

    def table(self, read: Any, of_training: bool = False) -> Array:
        """One number from each answer, as candidates by pairs."""
        return np.array(
            [[read(answer) for answer in self.answers(c, of_training)] for c in range(len(self.candidates))]
        )

    @cached_property
    def _pooling(self) -> tuple[list[RowSet], int]:
        parts = [pair.test for pair in self.pairs]
        return parts, count_repeats(parts)

    def split_scores(self, metric: Metric) -> Array:
        if metric.slot not in self.pooled:
            return self.table(lambda answer: score_in(answer, metric))
        scores = np.full((len(self.candidates), len(self.pairs)), np.nan)
        with pooling.quietly():
            for c, p in np.ndindex(scores.shape):
                responses = self.tickets[p][c][0].answer.responses
                if responses.keys() & set(metric.wanted_methods):
                    scores[c, p] = pooling.score_or_nan(metric, self._target, self.pairs[p].test.array(), responses)
        return scores

    def means(self, metric: Metric) -> Array:
        """NaN for a candidate that failed anywhere."""
        if metric.slot not in self.pooled:
            return np.asarray(self.split_scores(metric).mean(axis=1))
        means = np.full(len(self.candidates), np.nan)
        for c in range(len(self.candidates)):
            answers = self.answers(c)
            if not any(answer.failure for answer in answers):
                try:
                    means[c] = self._pool(pooling.pooled_score, metric, c)
                except Exception as error:
                    answers[0].scores[metric.slot] = Failure.of(error)
        return means

    def _pool(self, function: Any, metric: Metric, candidate: int) -> Any:
        parts, n_repeats = self._pooling
        return function(metric, self._target, parts, [a.responses for a in self.answers(candidate)], n_repeats)

    def first_failed(self) -> Ticket | None:
        tickets = (row[c][0] for c in range(len(self.candidates)) for row in self.tickets)
        return next((ticket for ticket in tickets if failure_in(ticket.answer, self.metrics[0])), None)

    def choose(self, means: Array, rule: str) -> int:
        metric = self.metrics[0]

        def split_scores(candidate: int) -> Array:
            if metric.slot in self.pooled:
                return np.asarray(self._pool(pooling.pseudo_values, metric, candidate))
            return np.array([score_in(answer, metric) for answer in self.answers(candidate)])

        return select(means, rule, split_scores)
