"""Reply to a plan's open requests, from the checkpoint or by running tasks, under one progress bar."""

import math
import multiprocessing
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, TypeVar

from .._validation import check_option, is_integer, is_number
from .candidates import Candidate
from .checkpoint import Checkpoint
from .fitting.process import WarningKey, noticing_interrupts, recording_warnings, reissue
from .fitting.shortcuts._interface import ShortcutId
from .fitting.task import TaskResult, task_of
from .fitting.walk import Task
from .parallel import DaskPool, JoblibPool, open_pool, spread
from .plan import Context, Fit, Plan, Rounds

_SECONDS_BEFORE_SHOWING = 2
T = TypeVar("T")


def _is_watched() -> bool:
    if multiprocessing.parent_process() is not None or threading.current_thread() is not threading.main_thread():
        return False
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel") or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    """Counts candidates on training sets, whether fitted, served by a shortcut or read from a checkpoint.

    The ``notice`` is written when the bar is due, also to a log, so that a leaking run can be stopped early.
    """

    def __init__(self, progress: bool | str, notice: str) -> None:
        self._delay = _SECONDS_BEFORE_SHOWING if progress == "auto" else 0
        self._is_on = _is_watched() if progress == "auto" else bool(progress)
        self._bar: Any = None
        self._lock = threading.Lock()
        self._timer = threading.Timer(self._delay, print, [notice], {"end": "", "file": sys.stderr, "flush": True})
        if notice and progress is True:
            self._timer.run()
        elif notice and progress:
            self._timer.start()

    def expect(self, restored: int, to_come: int) -> None:
        if not self._is_on:
            return
        if self._bar is None:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "IProgress not found")  # it falls back to a text bar
                from tqdm.auto import tqdm
            # Shared work arrives in bursts, so only the mean rate gives a steady estimate.
            self._bar = tqdm(
                total=restored + to_come, initial=restored, unit="fit", delay=self._delay, smoothing=0, miniters=1
            )
        else:
            self._bar.total = self._bar.n + restored + to_come
            self._bar.initial += restored
            self.advance(restored)

    def advance(self, n_fits: int) -> None:
        if self._bar is not None:
            with self._lock:
                self._bar.update(n_fits)

    def close(self) -> None:
        self._timer.cancel()
        if self._bar is not None:
            self._bar.close()


@dataclass(frozen=True)
class RunOptions:
    """The arguments that decide how a run is made, and not what it gives."""

    n_jobs: int | None = None
    share_work: bool | str = True
    error_score: float | str = math.nan
    progress: bool | str = "auto"
    checkpoint: str | PathLike[str] | None = None

    def __post_init__(self) -> None:
        check_option("share_work", self.share_work, [True, False, "approximate"])
        check_option("progress", self.progress, ["auto", True, False])
        if self.n_jobs is not None and (not is_integer(self.n_jobs) or self.n_jobs == 0):
            raise ValueError(f"n_jobs must be None or a non-zero integer (-1 for all cores); got {self.n_jobs!r}.")
        if self.error_score != "raise" and not is_number(self.error_score):
            raise ValueError(f'error_score must be a number or "raise"; got {self.error_score!r}.')
        if self.checkpoint is not None and not isinstance(self.checkpoint, str | PathLike):
            raise TypeError(f"checkpoint must be the path of a file, or None; got {self.checkpoint!r}.")


@dataclass
class Executor:
    """The workers, the checkpoint and the progress bar of one run."""

    options: RunOptions
    pool: JoblibPool | DaskPool
    checkpoint: Checkpoint | None
    progress: Progress
    caught: Counter[WarningKey]
    verdicts: dict[ShortcutId, bool] = field(default_factory=dict)  # whether each shortcut passed its trial

    def run(self, plan: Plan, procedures: Sequence[Rounds[T]], n_plans_to_follow: int = 0) -> list[T]:
        """Advance all procedures in step, so that they share each round's fits, and return what they return."""
        results: dict[int, T] = {}
        n_asked = 0
        while len(results) < len(procedures):
            for position, procedure in enumerate(procedures):
                if position not in results:
                    try:
                        next(procedure)
                    except StopIteration as end:
                        results[position] = end.value
            n_later = plan.close_round()
            asked = [(fit, fit.open_requests) for fits in plan.unfinished() for fit in fits]
            n_asked += len(asked)
            self._run_round(plan, n_later + n_plans_to_follow * (n_asked + n_later))
            for fit, requests in asked:
                fit.times_fitted += any(fit.reply(request).is_own_fit for request in requests)
        return [results[position] for position in range(len(procedures))]

    def _run_round(self, plan: Plan, n_later: int) -> None:
        batches = plan.unfinished()
        n_asked = sum(map(len, batches))
        if self.checkpoint is not None and batches:
            self.checkpoint.restore([fit for fits in batches for fit in fits])
            batches = plan.unfinished()
        n_open = sum(map(len, batches))
        self.progress.expect(n_asked - n_open, n_open + n_later)
        if not batches:
            return
        batches = spread(batches, self.pool.n_workers)
        tasks = [task_of(number, fits) for number, fits in enumerate(batches)]
        waiting: dict[int, TaskResult] = {}  # until the shortcuts that served them have passed their trials
        shortcuts = ({s.shortcut_id for fit in fits for s in fit.candidate.steps if s.shortcut} for fits in batches)
        todo = self._with_trials(tasks, shortcuts)
        while todo:
            with closing(self.pool.run(todo)) as arrivals:
                for results in arrivals:
                    for result in results:
                        self._record_verdicts(result, tasks[result.number])
                    waiting |= {result.number: result for result in results}
                    accepted = [one for one in waiting.values() if all(map(self.verdicts.get, one.verdicts))]
                    self._accept([waiting.pop(result.number) for result in accepted], batches)
            # What is left was served by a shortcut that failed its trial, or that served only outside of it.
            is_refuted = {n: any(self.verdicts.get(one) is False for one in waiting[n].verdicts) for n in waiting}
            again = self._with_trials([tasks[n] for n in waiting], (result.verdicts for result in waiting.values()))
            todo = [task for task in again if task.on_trial or is_refuted[task.number]]
            for task in todo:
                del waiting[task.number]

    def _with_trials(self, tasks: list[Task], shortcuts: Iterable[Iterable[ShortcutId]]) -> list[Task]:
        """Put each untried shortcut on trial in the first task that may use it."""
        refuted = frozenset(shortcut for shortcut, passed in self.verdicts.items() if not passed)
        assigned, marked = set(self.verdicts), []
        for task, own in zip(tasks, shortcuts, strict=True):
            marked.append(task._replace(on_trial=frozenset(own) - assigned, refuted=refuted))
            assigned |= marked[-1].on_trial
        return marked

    def _record_verdicts(self, result: TaskResult, task: Task) -> None:
        for shortcut, passed in result.verdicts.items():
            if passed is not None:
                self.verdicts[shortcut] = passed
            if passed is False:
                self.caught[UserWarning, _failed_trial(shortcut, task)] = 1

    def _accept(self, results: list[TaskResult], batches: list[list[Fit]]) -> None:
        for result in results:
            for fit, replies in zip(batches[result.number], result.replies, strict=True):
                fit.replies.update(zip(fit.open_requests, replies, strict=True))
        if self.checkpoint is not None:  # in one write, so that a slow disk does not fall ever further behind
            self.checkpoint.store([fit for result in results for fit in batches[result.number]])
        for result in results:
            self.caught.update(result.warnings)
            self.progress.advance(0 if result.is_counted else len(result.replies))
            if self.options.error_score == "raise":
                failures = [failure for replies in result.replies for reply in replies for failure in reply.failures]
                if failures:
                    raise failures[0].traced()


def _failed_trial(shortcut: ShortcutId, task: Task) -> str:
    step = next(step for fit in task.fits for step in fit.candidate.steps if step.shortcut_id == shortcut)
    assert step.shortcut is not None
    unknown = ", ".join(step.shortcut.unknown(step.estimator))
    cause = f" This release of sklearn_evalplus does not know {shortcut.estimator}'s {unknown}." if unknown else ""
    return (
        f"The shortcut {shortcut.shortcut!r} gave other predictions than a plain fit of {shortcut.estimator}, so it "
        f"was not used. The results are right, but took longer.{cause}"
    )


@contextmanager
def open_executor(
    context: Context, candidates: Mapping[Candidate, int], options: RunOptions, notice: str
) -> Iterator[Executor]:
    """Start the workers, the checkpoint and the progress bar. ``candidates`` maps each one to the number of its X."""

    def stop() -> None:
        context.is_stopped = True

    caught: Counter[WarningKey] = Counter()
    with ExitStack() as stack:
        checkpoint = None
        if options.checkpoint is not None:
            checkpoint = stack.enter_context(closing(Checkpoint(options.checkpoint, context, list(candidates))))
        progress = stack.enter_context(closing(Progress(options.progress, notice)))
        context.on_fits = progress.advance
        stack.enter_context(noticing_interrupts(stop))
        log = stack.enter_context(recording_warnings(context.warning_filters))
        if checkpoint is None or checkpoint.is_empty:
            _prepare_shortcuts(context, candidates)
        pool = open_pool(context, options.n_jobs, stack)
        stack.callback(stop)  # threads cannot be killed, but they look at this between fits
        yield Executor(options, pool, checkpoint, progress, caught)
    reissue(caught + log.take())


def _prepare_shortcuts(context: Context, candidates: Mapping[Candidate, int]) -> None:
    """Do the work that serves every training set here, once, and not in each worker."""
    for step, features in {(one.steps[0], features) for one, features in candidates.items() if len(one.steps) > 1}:
        if step.shortcut is not None:
            try:
                step.shortcut.prepare(step.estimator, context.feature_sets[features], context.memory)
            except Exception:  # the fits will meet the same fault, and report it
                continue
