"""Fits as data, and what their tasks need. The same candidate on the same ordered rows is always the same fit."""

import math
import traceback
import warnings
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, TypeVar

from sklearn import get_config
from sklearn.pipeline import Pipeline

from .._data.arrays import Responses, RowSet
from .._data.targets import Target
from .._estimators import is_estimator
from .._scoring.metric import Metric
from .candidates import Candidate

T = TypeVar("T")


class DataVariant(NamedTuple):
    """Which of a run's data a fit sees."""

    features: int = 0  # the position of its X among the run's
    permutation: RowSet | None = None  # the rows from which the targets are taken; for several targets, end to end


class TrainingSet(NamedTuple):
    """With the candidate, this identifies a fit."""

    rows: RowSet
    variant: DataVariant = DataVariant()


class Request(NamedTuple):
    """What is wanted of one fitted candidate."""

    rows: RowSet | None  # to predict
    slots: tuple[str, ...] = ()  # the metrics to compute on these rows
    stored: tuple[str, ...] = ()  # the responses to send back, of those that the model has
    needs_model: bool = False  # whether a really fitted estimator must exist, for a scorer or for the user
    keeps_model: bool = False
    must_be_exact: bool = False  # so that no approximate shortcut may answer
    may_fail: bool = False  # the run can do without the reply
    targets: tuple[int, ...] | None = None  # which of the variant's, if it has several: see fitting/many_targets.py

    @classmethod
    def of(
        cls, rows: RowSet, metrics: Sequence[Metric], stored: Sequence[str] = (), is_test: bool = False
    ) -> "Request":
        slots = tuple(dict.fromkeys(metric.slot for metric in metrics))
        needs_model = any(metric.needs_estimator for metric in metrics)
        return cls(rows, slots, tuple(dict.fromkeys(stored)), needs_model, must_be_exact=is_test)


THE_MODEL = Request(None, needs_model=True, keeps_model=True)


@dataclass(frozen=True)
class Failure:
    """An error of the user's code, in a form that can travel from a worker."""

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
        """Return the error, and for a pipeline the step that raised it."""
        is_pipeline = isinstance(candidate.estimator, Pipeline)
        for name, part in candidate.estimator.get_params().items() if is_pipeline else ():
            if is_estimator(part) and repr(part) == self.step:
                return f"In the step {name!r} ({type(part).__name__}): {self.summary}"
        return self.summary

    def traced(self) -> BaseException:
        """Return the error, with the traceback that it lost as a note."""
        self.error.__notes__ = [f"It was raised here:\n{self.trace}"]
        return self.error

    def __reduce__(self) -> tuple[Any, ...]:
        error = self.error
        try:
            type(error)(*error.args)  # what unpickling will do
        except Exception:
            error = RuntimeError(self.summary)
        return Failure, (error, self.summary, self.trace, self.step)


class ShortcutUse(NamedTuple):
    """A shortcut that served a step of a fit, or that declined to."""

    estimator: str
    shortcut: str
    declined: str = ""  # the reason


@dataclass(slots=True)
class Reply:
    """What a fitted candidate gave for one request."""

    scores: dict[str, Any] = field(default_factory=dict)  # slot -> a number, a dict of numbers or a Failure
    responses: Responses = field(default_factory=dict)
    failure: Failure | None = None  # of the fit, or of predicting at all
    fit_time: float = math.nan
    predict_time: float = math.nan
    is_own_fit: bool = True  # False if a shortcut served it from another candidate's fit
    chosen: dict[str, Any] | None = None  # the best_params_ of a search that was fitted whole
    stopped_at: int | None = None  # the best iteration of an early stopping
    model: Any = None
    shortcuts: tuple[ShortcutUse, ...] = ()

    @property
    def failures(self) -> list[Failure]:
        return [value for value in (self.failure, *self.scores.values()) if isinstance(value, Failure)]

    def score(self, metric: Metric) -> float:
        """Return the metric's value, or NaN if it failed."""
        value = self.scores.get(metric.slot)
        return math.nan if value is None or isinstance(value, Failure) else metric.pick(value)

    def failure_for(self, metric: Metric) -> Failure | None:
        value = self.scores.get(metric.slot)
        return self.failure or (value if isinstance(value, Failure) else None)


@dataclass(eq=False, slots=True)
class Fit:
    """One candidate on one training set, with all that was requested of it."""

    candidate: Candidate
    train: TrainingSet
    replies: dict[Request, Reply | None] = field(default_factory=dict)
    times_fitted: int = 0  # in this run, or in the one that left its replies in the checkpoint

    @property
    def open_requests(self) -> list[Request]:
        return [request for request, reply in self.replies.items() if reply is None]

    def reply(self, request: Request) -> Reply:
        reply = self.replies[request]
        assert reply is not None, "the plan has not been run"
        return reply


class Plan:
    """All the fits of a run."""

    def __init__(self, share_work: bool | str) -> None:
        self._share_work = share_work
        self._fits: dict[TrainingSet, dict[object, Fit]] = {}
        self._expected: list[tuple[Sequence[Candidate], TrainingSet, Sequence[Request], bool]] = []

    def request(self, candidate: Candidate, train: TrainingSet, requests: Sequence[Request]) -> Fit:
        fits = self._fits.setdefault(train, {})
        key = candidate.key if self._share_work else len(fits)
        if key not in fits:
            fits[key] = Fit(candidate, train)
        for request in requests:
            fits[key].replies.setdefault(request, None)
        return fits[key]

    def expect(
        self, candidates: Sequence[Candidate], train: TrainingSet, requests: Sequence[Request], of_just_one: bool
    ) -> None:
        """Announce requests of a later round, to be made of all these candidates or of just one.

        Models are dropped after each task. So a fit that this round makes anyway replies to them at once.
        """
        self._expected.append((candidates, train, requests, of_just_one))

    def close_round(self) -> int:
        """Attach the expected requests to this round's fits, and return the number of fits that are still to come."""
        later: set[object] = set()
        for position, (candidates, train, requests, of_just_one) in enumerate(self._expected):
            planned = self._fits.get(train, {})
            for candidate in candidates:
                if candidate.key in planned and planned[candidate.key].open_requests:
                    self.request(candidate, train, requests)
            for i, candidate in enumerate(candidates[:1] if of_just_one else candidates):
                if candidate.key not in planned:
                    later.add((candidate.key, train) if self._share_work else (position, i))
        self._expected = []
        return len(later)

    def unfinished(self) -> list[list[Fit]]:
        """Return the fits that have open requests, by training set."""
        batches = ([fit for fit in fits.values() if None in fit.replies.values()] for fits in self._fits.values())
        return [fits for fits in batches if fits]


# Work that takes several rounds of fits: it adds requests to the plan, and yields to have them answered.
Rounds: TypeAlias = Generator[None, None, T]


def _current_filters() -> list[Any]:
    # With context-aware warnings (Python 3.14), the module's own list is not the one in force.
    return list(getattr(warnings, "_get_filters", lambda: warnings.filters)())


@dataclass(eq=False)
class Context:
    """The data, metrics and settings of one run."""

    feature_sets: list[Any]  # each is an X
    target: Target
    metadata: dict[str, Any]  # fit parameters, for all rows
    metrics: dict[str, Metric]  # by slot
    share_work: bool | str
    memory: dict[Any, Any] = field(default_factory=dict)  # what a process keeps for the whole run
    config: dict[str, Any] = field(default_factory=get_config)
    warning_filters: list[Any] = field(default_factory=_current_filters)
    is_stopped: bool = False
    on_fits: Callable[[int], None] | None = None  # reports progress from tasks in the caller's own process

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "on_fits": None}
