"""Answer a plan's open questions: from the checkpoint where possible, otherwise by running tasks."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from os import PathLike
from typing import Any

from .._validation import check_flag, check_option, is_integer, is_number
from .candidates import Candidate
from .checkpoint.keys import Checkpoint
from .context import Context
from .fitting.captured import WarningKey, collect_warnings, noticing_interrupts, reissue
from .fitting.task import Job, Report, Task, group_by
from .parallel.backends import DaskPool, JoblibPool, open_pool
from .plan import Fit, Plan, Ticket
from .progress import Progress

_TASKS_PER_WORKER = 8


@dataclass(frozen=True)
class RunOptions:
    n_jobs: int | None = None
    share_work: bool = True
    error_score: float | str = math.nan
    progress: bool | str = "auto"
    checkpoint: str | PathLike[str] | None = None

    def __post_init__(self) -> None:
        check_flag("share_work", self.share_work)
        check_option("progress", self.progress, ["auto", True, False])
        if self.n_jobs is not None and (not is_integer(self.n_jobs) or self.n_jobs == 0):
            raise ValueError(f"n_jobs must be None or a non-zero integer (-1 for all cores); got {self.n_jobs!r}.")
        if self.error_score != "raise" and not is_number(self.error_score):
            raise ValueError(f'error_score must be a number or "raise"; got {self.error_score!r}.')
        if self.checkpoint is not None and not isinstance(self.checkpoint, str | PathLike):
            raise TypeError(f"checkpoint must be the path of a file, or None; got {self.checkpoint!r}.")


@dataclass
class Executor:
    plan: Plan
    options: RunOptions
    pool: JoblibPool | DaskPool
    checkpoint: Checkpoint | None
    progress: Progress
    caught: Counter[WarningKey]

    def run(self, fits_to_follow: int = 0) -> None:
        asked = [(fit, fit.open_questions) for fits in self.plan.unfinished() for fit in fits]
        self._answer(fits_to_follow)
        for fit, questions in asked:
            fit.times_fitted += any(Ticket(fit, question).answer.is_own_fit for question in questions)

    def _answer(self, fits_to_follow: int) -> None:
        batches = list(self.plan.unfinished())
        n_asked = sum(map(len, batches))
        if self.checkpoint is not None and batches:
            self.checkpoint.restore([fit for fits in batches for fit in fits])
            batches = list(self.plan.unfinished())
        n_open = sum(map(len, batches))
        self.progress.expect(n_asked - n_open, n_open + fits_to_follow)
        if not batches:
            return
        batches = spread(batches, self.pool.n_workers)
        tasks = [
            Task(number, fits[0].train, [Job(i, fit.candidate, fit.open_questions) for i, fit in enumerate(fits)])
            for number, fits in enumerate(batches)
        ]
        with closing(self.pool.run(tasks)) as arrivals:
            for reports in arrivals:
                for report in reports:
                    for fit, job in zip(batches[report.number], tasks[report.number].jobs, strict=True):
                        fit.answers.update(zip(job.questions, report.answers[job.position], strict=True))
                if self.checkpoint is not None:  # in one write, so that a slow disk does not fall ever further behind
                    self.checkpoint.store([fit for report in reports for fit in batches[report.number]])
                for report in reports:
                    self._take_note_of(report)

    def _take_note_of(self, report: Report) -> None:
        self.caught.update(report.warnings)
        self.progress.advance(0 if report.is_counted else len(report.answers))
        if self.options.error_score == "raise":
            for failure in (f for answers in report.answers.values() for a in answers for f in a.failures):
                raise failure.traced()


@contextmanager
def open_executor(context: Context, candidates: list[Candidate], options: RunOptions) -> Iterator[Executor]:
    def stop() -> None:
        context.is_stopped = True

    with ExitStack() as stack:
        checkpoint = None
        if options.checkpoint is not None:
            checkpoint = stack.enter_context(closing(Checkpoint(options.checkpoint, context, candidates)))
        progress = stack.enter_context(closing(Progress(options.progress)))
        context.on_fits = progress.advance
        stack.enter_context(noticing_interrupts(stop))
        caught = stack.enter_context(collect_warnings(context.warning_filters))
        if checkpoint is None or checkpoint.is_empty:
            _prepare_shortcuts(context, candidates)
        pool = stack.enter_context(open_pool(context, options.n_jobs))
        stack.callback(stop)  # threads cannot be killed, but they look at this between fits
        yield Executor(Plan(options.share_work), options, pool, checkpoint, progress, caught)
    reissue(caught)


def _prepare_shortcuts(context: Context, candidates: list[Candidate]) -> None:
    """Do the work that serves every training set here, once, and not in each worker."""
    for step in {candidate.steps[0] for candidate in candidates if len(candidate.steps) > 1}:
        if step.shortcut is not None:
            try:
                step.shortcut.prepare(step.estimator, context.X, context.memory)
            except Exception:  # the fits will meet the same fault, and report it
                continue


def spread(batches: list[list[Fit]], n_workers: int) -> list[list[Fit]]:
    """Cut training sets' fits into more tasks where there are too few to keep the workers busy."""
    if n_workers == 1:
        return batches
    wanted = math.ceil(_TASKS_PER_WORKER * n_workers / len(batches))
    # Cutting between different first steps repeats no work.
    batches = [piece for fits in batches for piece in _deal(_branches(fits, 0), wanted)]
    # Cutting deeper repeats the common prefix, which is free only on workers that would stand idle.
    wanted = n_workers // len(batches)
    if wanted < 2:
        return batches
    pieces = []
    for fits in batches:
        depths = range(max(len(fit.candidate.steps) for fit in fits))
        cuts = [_branches(fits, depth) for depth in depths]
        even = (cut for cut in cuts if len(cut) % wanted == 0 or len(cut) >= 4 * wanted)
        # As a last resort a shortcut's family is cut too: the shortcut may well decline.
        pieces += _deal(next(even, cuts[-1] if len(cuts[-1]) >= wanted else [[fit] for fit in fits]), wanted)
    return pieces


def _branches(fits: list[Fit], depth: int) -> list[list[Fit]]:
    def branch(fit: Fit) -> Any:
        *prefix, step = fit.candidate.steps[: depth + 1]
        return *prefix, step.family

    return group_by(fits, branch)


def _deal(branches: list[list[Fit]], n_pieces: int) -> list[list[Fit]]:
    """Back and forth, since the cost of a fit tends to rise or fall along a grid."""
    pieces: list[list[Fit]] = [[] for _ in range(min(n_pieces, len(branches)))]
    for i, fits in enumerate(branches):
        lap, seat = divmod(i, len(pieces))
        pieces[-1 - seat if lap % 2 else seat] += fits
    return pieces
