"""Fits as data. Asking twice for the same candidate on the same ordered rows gives the same fit."""

import math
import traceback
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline

from .._data import Responses, RowSet
from .._estimators import is_estimator
from .candidates import Candidate


class Question(NamedTuple):
    """What is wanted of one fitted candidate."""

    rows: RowSet | None
    slots: tuple[str, ...] = ()  # the metrics to compute on these rows
    stored: tuple[str, ...] = ()  # the responses to send back, of those that the model has
    needs_model: bool = False  # whether a really fitted estimator must exist, for a scorer or for the user
    keeps_model: bool = False


@dataclass(frozen=True)
class Failure:
    error: BaseException
    summary: str
    trace: str
    step: str  # the repr of the outermost estimator, other than a pipeline, that was running

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        # A lost worker or exhausted memory says nothing of the candidate, so it ends the run instead.
        if isinstance(error, MemoryError | BrokenExecutor):
            raise error
        trace = "".join(traceback.format_exception(error))
        running = (frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__))
        step = next((repr(one) for one in running if is_estimator(one) and not isinstance(one, Pipeline)), "")
        # A traceback's frames would keep every training set alive.
        for link in (error, error.__cause__, error.__context__):
            if link is not None:
                link.__traceback__ = None
        return cls(error, f"{type(error).__name__}: {error}", trace, step)

    def in_words(self, candidate: Candidate) -> str:
        """The error, and for a pipeline the step that raised it."""
        is_pipeline = isinstance(candidate.estimator, Pipeline)
        for name, part in candidate.estimator.get_params().items() if is_pipeline else ():
            if is_estimator(part) and repr(part) == self.step:
                return f"In the step {name!r} ({type(part).__name__}): {self.summary}"
        return self.summary

    def traced(self) -> BaseException:
        """The error, with the traceback that it lost as a note."""
        self.error.__notes__ = [f"It was raised here:\n{self.trace}"]
        return self.error

    def __reduce__(self) -> tuple[Any, ...]:
        error = self.error
        try:
            type(error)(*error.args)  # what unpickling will do
        except Exception:
            error = RuntimeError(self.summary)
        return Failure, (error, self.summary, self.trace, self.step)


@dataclass(slots=True)
class Answer:
    scores: dict[str, Any] = field(default_factory=dict)  # slot -> a number, a dict of numbers or a Failure
    responses: Responses = field(default_factory=dict)
    failure: Failure | None = None  # of the fit, or of predicting at all
    fit_time: float = math.nan
    predict_time: float = math.nan
    is_own_fit: bool = True  # False if a shortcut served it from another candidate's fit
    chosen: dict[str, Any] | None = None  # the best_params_ of a search that was fitted whole
    model: Any = None

    @property
    def failures(self) -> list[Failure]:
        return [value for value in (self.failure, *self.scores.values()) if isinstance(value, Failure)]


@dataclass(eq=False, slots=True)
class Fit:
    candidate: Candidate
    train: RowSet
    answers: dict[Question, Answer | None] = field(default_factory=dict)
    times_fitted: int = 0  # in this run, or in the one that left its answers in the checkpoint

    @property
    def open_questions(self) -> list[Question]:
        return [question for question, answer in self.answers.items() if answer is None]


class Ticket(NamedTuple):
    fit: Fit
    question: Question

    @property
    def answer(self) -> Answer:
        answer = self.fit.answers[self.question]
        assert answer is not None, "the plan has not been run"
        return answer


class Plan:
    def __init__(self, share_work: bool) -> None:
        self._share_work = share_work
        self._fits: dict[RowSet, dict[object, Fit]] = {}

    def ask(self, candidate: Candidate, train: RowSet, *questions: Question) -> list[Ticket]:
        fits = self._fits.setdefault(train, {})
        key = candidate.key if self._share_work else len(fits)
        if key not in fits:
            fits[key] = Fit(candidate, train)
        for question in questions:
            fits[key].answers.setdefault(question, None)
        return [Ticket(fits[key], question) for question in questions]

    def has(self, candidate: Candidate, train: RowSet) -> bool:
        return candidate.key in self._fits.get(train, ())

    def unfinished(self) -> Iterator[list[Fit]]:
        """The fits that have open questions, by training set."""
        for fits in self._fits.values():
            unfinished = [fit for fit in fits.values() if None in fit.answers.values()]
            if unfinished:
                yield unfinished
