"""What a worker does with a task, and the trial task for a pipeline with parameters that we do not know."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sklearn import config_context

from ..._data.arrays import RowSet, group_by
from ..._estimators import seeded
from ..._scoring.stand_in import RESPONSE_METHODS
from ..._validation import warn_caller
from ..candidates import Candidate, CandidateBuilder
from ..plan import Context, Fit, Reply, Request, TrainingSet
from .inputs import Prefix, SlicedInputs
from .many_targets import TargetsWalk
from .process import WarningKey, WarningLog, lift_limit, openmp_threads_for, recording_warnings
from .shortcuts._interface import ShortcutId, agrees
from .walk import Task, Walk


class TaskResult(NamedTuple):
    """What comes back from a worker."""

    number: int
    replies: list[list[Reply]]  # by fit, then by request
    warnings: Counter[WarningKey]
    is_counted: bool  # whether the progress bar already knows of these fits
    verdicts: dict[ShortcutId, bool | None]  # for each shortcut that served: whether it passed, or None if not tried


def task_of(number: int, fits: Iterable[Fit]) -> Task:
    return Task(number, [Fit(fit.candidate, fit.train, dict.fromkeys(fit.open_requests)) for fit in fits])


def run_task(context: Context, task: Task, log: WarningLog | None = None) -> TaskResult:
    """Make a task's fits. Tasks that run in threads cannot record warnings, so their process passes ``log``."""
    with config_context(**context.config), recording_warnings(context.warning_filters) as own_log:
        has_targets = next(iter(task.fits[0].replies)).targets is not None
        walk = (TargetsWalk if has_targets else Walk)(context, task, log or own_log)
        for fits in group_by(task.fits, lambda fit: fit.candidate.is_pairwise):
            inputs = SlicedInputs(walk.X, walk.train, fits[0].candidate.is_pairwise)
            with openmp_threads_for(walk.X, len(walk.train)):
                walk.descend(fits, Prefix(inputs, inputs))
    replies = [walk.replies[fit] for fit in task.fits]
    for fit, own in zip(task.fits, replies, strict=True):
        for reply in own:
            reply.shortcuts = tuple(walk.uses[fit])
        if any(step.has_boosters for step in fit.candidate.steps):
            lift_limit([reply.model for reply in own])
    return TaskResult(task.number, replies, (log or own_log).take(), context.on_fits is not None, walk.verdicts)


def proven(candidates: Sequence[Candidate], context: Context, train: TrainingSet, test: RowSet) -> list[Candidate]:
    """Return the candidates, with a pipeline that has unknown parameters set to be fitted whole if it fails a trial."""
    refuted: set[tuple[str, ...]] = set()
    for alike in group_by((c for c in candidates if c.novelties), lambda candidate: candidate.novelties):
        siblings = max(group_by(alike, lambda candidate: tuple(step.sibling_key for step in candidate.steps)), key=len)
        if not _agrees_with_plain_fits(siblings, context, train, test):
            refuted.add(siblings[0].novelties)
            message = (
                f"This release of sklearn_evalplus does not know {', '.join(siblings[0].novelties)}, and shared fits "
                "gave other predictions than plain ones. The fits are made one by one, which is right but slower."
            )
            warn_caller(UserWarning(message))
    whole = CandidateBuilder(share_work=False)
    return [whole.candidate(c.estimator, c.arguments) if c.novelties in refuted else c for c in candidates]


def _agrees_with_plain_fits(siblings: list[Candidate], context: Context, train: TrainingSet, test: RowSet) -> bool:
    estimators = [seeded(candidate.estimator, 0) for candidate in siblings]
    request = Request(test, stored=RESPONSE_METHODS[:3], must_be_exact=True)

    def replies(estimators: list[Any], share_work: bool) -> list[Reply]:
        builder = CandidateBuilder(share_work)
        fits = [Fit(builder.candidate(one, siblings[0].arguments), train, {request: None}) for one in estimators]
        result = run_task(replace(context, share_work=share_work, on_fits=None), Task(0, fits))
        return [reply for (reply,) in result.replies]

    ours, plain = replies(estimators, True)[-1].responses, replies(estimators[-1:], False)[-1].responses
    return ours.keys() == plain.keys() and agrees(ours, lambda _: plain, is_approximate=False)
