"""Fit the candidates of one training set, walking their steps as a tree so that a common prefix is fitted once."""

import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import nullcontext
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

from sklearn import config_context

from ..._data import RowSet, take_metadata
from ..candidates import Candidate, Step
from ..context import Context
from ..plan import Answer, Failure, Question
from .captured import WarningKey, collect_warnings, was_interrupted
from .inputs import Path, SlicedInputs, TransformedInputs
from .replies import Examiner
from .shortcuts import Fitted, Work
from .threads import threads_for

T = TypeVar("T")


class Job(NamedTuple):
    position: int
    candidate: Candidate
    questions: list[Question]


class Task(NamedTuple):
    number: int
    train: RowSet
    jobs: list[Job]


class Report(NamedTuple):
    number: int
    answers: dict[int, list[Answer]]  # by the job's position
    warnings: Counter[WarningKey]
    is_counted: bool  # whether progress has already been told


def run_task(context: Context, task: Task) -> Report:
    with config_context(**context.config), collect_warnings(context.warning_filters) as caught:
        walk = _Walk(context, task, caught)
        for jobs in group_by(task.jobs, lambda job: job.candidate.is_pairwise):
            inputs = SlicedInputs(context.X, walk.train, jobs[0].candidate.is_pairwise)
            walk.descend(jobs, Path(inputs, inputs))
    return Report(task.number, walk.answers, caught, context.on_fits is not None)


def group_by(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _fit_step(model: Any, is_final: bool, X: Any, y: Any, arguments: dict[str, Any]) -> Any:
    """Return what the next step trains on."""
    if not is_final and hasattr(model, "fit_transform"):  # not always fit, then transform: TargetEncoder cross-fits
        return model.fit_transform(X, y, **arguments)
    model.fit(X, y, **arguments)
    return None if is_final else model.transform(X)


class _Node(NamedTuple):
    """The jobs that have the same next step."""

    step: Step
    is_final: bool
    jobs: list[Job]

    def family(self) -> Hashable:
        shortcut = self.step.shortcut
        if shortcut is None or shortcut.is_final != self.is_final:
            return None
        needs_model = any(question.needs_model for job in self.jobs for question in job.questions)
        return None if needs_model else self.step.family


class _Walk:
    def __init__(self, context: Context, task: Task, caught: Counter[WarningKey]) -> None:
        self.context, self.caught = context, caught
        self.train = task.train.array()
        self.answers: dict[int, list[Answer]] = {}
        self.shares_models = sum(question.keeps_model for job in task.jobs for question in job.questions) > 1

    def descend(self, jobs: list[Job], path: Path) -> None:
        depth = len(path.models)

        def place(job: Job) -> Hashable:
            steps = job.candidate.steps
            return (steps[depth].key, len(steps) == depth + 1) if self.context.share_work else job.position

        nodes = [
            _Node(same[0].candidate.steps[depth], len(same[0].candidate.steps) == depth + 1, same)
            for same in group_by(jobs, place)
        ]
        plain = [node for family in group_by(nodes, _Node.family) for node in self._try_shortcut(family, path)]
        for node in plain:
            self._fit(node, path, is_last_use=node is plain[-1])

    def _arguments(self, step: Step) -> dict[str, Any]:
        metadata = {name: self.context.metadata[key] for name, key in step.arguments.items()}
        return take_metadata(metadata, self.train, len(self.context.target.y))

    def _fit(self, node: _Node, path: Path, is_last_use: bool) -> None:
        self._stop_if_interrupted()
        valid = self.context.memory.setdefault("steps with valid parameters", set())
        try:
            model, y, arguments = node.step.fresh(), self.context.target.take(self.train), self._arguments(node.step)
            X = path.inputs.train(own=True, is_last_use=is_last_use)
            start = time.perf_counter()
            with config_context(skip_parameter_validation=True) if node.step.key in valid else nullcontext():
                X = _fit_step(model, node.is_final, X, y, arguments)
            seconds = time.perf_counter() - start
            if node.step.is_flat:
                valid.add(node.step.key)
        except Exception as error:
            failure = Failure.of(error)
            for job in node.jobs:
                self._finish(job, [Answer(failure=failure) for _ in job.questions])
            return
        fitted = Fitted(0, lambda method, rows: getattr(model, method)(path.inputs.part(rows, own=True)), model, X)
        further = self._extend(path, node, fitted, seconds)
        del X  # so that the next step can free it
        fitted.output = None
        self._go_on(node, fitted, further)

    def _try_shortcut(self, family: list[_Node], path: Path) -> list[_Node]:
        """Return the nodes that are left for the plain path."""
        step = family[0].step
        if step.shortcut is None or family[0].family() is None or len(family) < step.shortcut.fewest_members:
            return family
        weights = self._arguments(step).get("sample_weight")
        target = self.context.target
        work = Work(path.inputs, target.y[self.train], partial(target.take, self.train), weights, self.context.memory)
        with threads_for(step.shortcut.size_of(work)):
            return self._take(step.shortcut.serve([node.step.estimator for node in family], work), family, path)

    def _take(self, served: Iterator[Fitted], family: list[_Node], path: Path) -> list[_Node]:
        left = dict(enumerate(family))
        shared_seconds = None
        while left:
            self._stop_if_interrupted()
            start = time.perf_counter()
            try:
                fitted = next(served)
            except Exception:  # it is done or it declines; if a fit is at fault, the plain path reports that
                break
            seconds = time.perf_counter() - start + (shared_seconds or 0.0)
            shared_seconds = shared_seconds or seconds
            node = family[fitted.member]
            if not node.is_final:
                fitted.respond = self._or_plain(fitted.respond, node, path)
            is_own_fit = len(left) == len(family) or bool(node.step.shortcut and node.step.shortcut.fits_each_member)
            if self._go_on(node, fitted, self._extend(path, node, fitted, seconds), is_own_fit, may_decline=True):
                del left[fitted.member]
        return list(left.values())

    def _or_plain(self, respond: Callable[[str, RowSet], Any], node: _Node, path: Path) -> Callable[[str, RowSet], Any]:
        """A transformer's shortcut may decline when later steps are already fitted; a real fit then takes over."""

        @cache
        def plain() -> Any:
            model, y = node.step.fresh(), self.context.target.take(self.train)
            _fit_step(model, False, path.inputs.train(own=True), y, self._arguments(node.step))
            return model

        def respond_either_way(method: str, rows: RowSet) -> Any:
            try:
                return respond(method, rows)
            except Exception:
                return getattr(plain(), method)(path.inputs.part(rows, own=True))

        return respond_either_way

    @staticmethod
    def _extend(path: Path, node: _Node, fitted: Fitted, seconds: float) -> Path:
        inputs = path.inputs
        if not node.is_final:
            respond = fitted.respond
            inputs = TransformedInputs(fitted.output, lambda rows: respond("transform", rows), inputs)
        return Path(path.raw, inputs, (*path.models, fitted.model), path.seconds + seconds)

    def _go_on(
        self, node: _Node, fitted: Fitted, path: Path, is_own_fit: bool = True, may_decline: bool = False
    ) -> bool:
        if not node.is_final:
            self.descend(node.jobs, path)
            return True
        for job in node.jobs:
            examiner = Examiner(self.context, job.candidate, fitted, path)
            answers = [examiner.answer(question, is_own_fit, self.shares_models) for question in job.questions]
            if may_decline and examiner.has_failed_to_respond:
                return False
            self._finish(job, answers)
        return True

    def _finish(self, job: Job, answers: list[Answer]) -> None:
        self._stop_if_interrupted()
        self.answers[job.position] = answers
        if self.context.on_fits is not None:
            self.context.on_fits(1)

    def _stop_if_interrupted(self) -> None:
        if self.context.is_stopped or was_interrupted(self.caught):
            raise KeyboardInterrupt
