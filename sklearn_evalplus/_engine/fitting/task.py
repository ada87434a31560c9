"""What a worker does with a task: the fits of one training set."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from sklearn import config_context

from ..._data.arrays import group_by
from ..plan import Context, Fit, Reply
from .inputs import Prefix, SlicedInputs
from .many_targets import TargetsWalk
from .process import WarningKey, WarningLog, lift_limit, openmp_threads_for, recording_warnings
from .shortcuts._interface import ShortcutId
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
    for fit, uses in walk.uses.items():
        for reply in walk.replies[fit]:
            reply.shortcuts = tuple(uses)
    replies = [walk.replies[fit] for fit in task.fits]
    for fit, own in zip(task.fits, replies, strict=True):
        if any(step.has_boosters for step in fit.candidate.steps):
            lift_limit([reply.model for reply in own])
    return TaskResult(task.number, replies, (log or own_log).take(), context.on_fits is not None, walk.verdicts)
