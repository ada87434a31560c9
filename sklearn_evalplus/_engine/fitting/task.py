"""Fit the candidates of one training set, walking their steps as a tree so that a common prefix is fitted once."""

import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import nullcontext
from functools import cache, partial
from typing import Any, NamedTuple

from sklearn import config_context

from ..._data import RowSet, group_by, take_metadata
from ..candidates import Step
from ..context import Context
from ..plan import Failure, Fit, Reply
from .captured import WarningKey, WarningLog, recording_warnings
from .inputs import Prefix, SlicedInputs, TransformedInputs
from .replies import Predictor, reply_to
from .shortcuts import Fitted, Work
from .shortcuts._interface import Declined
from .threads import threads_for


class Task(NamedTuple):
    """Fits on one training set, which one worker makes together."""

    number: int
    fits: list[Fit]  # copies that hold only their open requests


class TaskResult(NamedTuple):
    """What comes back from a worker."""

    number: int
    replies: list[list[Reply]]  # by fit, then by request
    warnings: Counter[WarningKey]
    is_counted: bool  # whether the progress bar already knows of these fits


def task_of(number: int, fits: Iterable[Fit]) -> Task:
    return Task(number, [Fit(fit.candidate, fit.train, dict.fromkeys(fit.open_requests)) for fit in fits])


def run_task(context: Context, task: Task, log: WarningLog | None = None) -> TaskResult:
    """``log`` is that of a process whose tasks run in threads, which cannot record warnings themselves."""
    with config_context(**context.config), recording_warnings(context.warning_filters) as own_log:
        walk = _Walk(context, task, log or own_log)
        for fits in group_by(task.fits, lambda fit: fit.candidate.is_pairwise):
            inputs = SlicedInputs(walk.X, walk.train, fits[0].candidate.is_pairwise)
            walk.descend(fits, Prefix(inputs, inputs))
    replies = [walk.replies[fit] for fit in task.fits]
    return TaskResult(task.number, replies, (log or own_log).take(), is_counted=context.on_fits is not None)


def _fit_step(model: Any, is_final: bool, X: Any, y: Any, arguments: dict[str, Any]) -> Any:
    """Return what the next step trains on."""
    if not is_final and hasattr(model, "fit_transform"):  # not always fit, then transform: TargetEncoder cross-fits
        return model.fit_transform(X, y, **arguments)
    model.fit(X, y, **arguments)
    return None if is_final else model.transform(X)


class _Node(NamedTuple):
    """The fits that have the same next step."""

    step: Step
    is_final: bool
    fits: list[Fit]

    def family(self) -> Hashable:
        shortcut = self.step.shortcut
        if shortcut is None or shortcut.is_final != self.is_final:
            return None
        needs_model = any(request.needs_model for fit in self.fits for request in fit.replies)
        return None if needs_model else self.step.family


class _Walk:
    """Goes down the tree of one task's steps, depth first."""

    def __init__(self, context: Context, task: Task, log: WarningLog) -> None:
        self.context, self.log = context, log
        self.train = task.fits[0].train.rows.array()
        self.X, self.target = context.data(task.fits[0].train.variant)
        self.replies: dict[Fit, list[Reply]] = {}
        self.shares_models = sum(request.keeps_model for fit in task.fits for request in fit.replies) > 1

    def descend(self, fits: list[Fit], prefix: Prefix) -> None:
        depth = len(prefix.models)

        def place(fit: Fit) -> Hashable:
            steps = fit.candidate.steps
            return (steps[depth].key, len(steps) == depth + 1) if self.context.share_work else fit

        nodes = [
            _Node(same[0].candidate.steps[depth], len(same[0].candidate.steps) == depth + 1, same)
            for same in group_by(fits, place)
        ]
        plain = [node for family in group_by(nodes, _Node.family) for node in self._try_shortcut(family, prefix)]
        for node in plain:
            self._fit(node, prefix, is_last_use=node is plain[-1])

    def _arguments(self, step: Step) -> dict[str, Any]:
        metadata = {name: self.context.metadata[key] for name, key in step.arguments.items()}
        return take_metadata(metadata, self.train, len(self.target.y))

    def _fit(self, node: _Node, prefix: Prefix, is_last_use: bool) -> None:
        self._stop_if_interrupted()
        valid = self.context.memory.setdefault("steps with valid parameters", set())
        try:
            model, y, arguments = node.step.fresh(), self.target.take(self.train), self._arguments(node.step)
            X = prefix.inputs.train(own=True, is_last_use=is_last_use)
            start = time.perf_counter()
            with config_context(skip_parameter_validation=True) if node.step.key in valid else nullcontext():
                X = _fit_step(model, node.is_final, X, y, arguments)
            seconds = time.perf_counter() - start
            if node.step.is_flat:
                valid.add(node.step.key)
        except Exception as error:
            failure = Failure.of(error)
            for fit in node.fits:
                self._finish(fit, [Reply(failure=failure) for _ in fit.replies])
            return
        fitted = Fitted(0, lambda method, rows: getattr(model, method)(prefix.inputs.part(rows, own=True)), model, X)
        further = self._extend(prefix, node, fitted, seconds)
        del X  # so that the next step can free it
        fitted.output = None
        self._go_on(node, fitted, further)

    def _try_shortcut(self, family: list[_Node], prefix: Prefix) -> list[_Node]:
        """Return the nodes that are left for the plain path."""
        step = family[0].step
        if step.shortcut is None or family[0].family() is None or len(family) < step.shortcut.fewest_members:
            return family
        weights = self._arguments(step).get("sample_weight")
        target = self.target
        work = Work(prefix.inputs, target.y[self.train], partial(target.take, self.train), weights, self.context.memory)
        with threads_for(step.shortcut.size_of(work)):
            return self._take(step.shortcut.serve([node.step.estimator for node in family], work), family, prefix)

    def _take(self, served: Iterator[Fitted], family: list[_Node], prefix: Prefix) -> list[_Node]:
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
                fitted.respond = self._or_plain(fitted.respond, node, prefix)
            is_own_fit = len(left) == len(family) or bool(node.step.shortcut and node.step.shortcut.fits_each_member)
            if self._go_on(node, fitted, self._extend(prefix, node, fitted, seconds), is_own_fit, may_decline=True):
                del left[fitted.member]
        return list(left.values())

    def _or_plain(
        self, respond: Callable[[str, RowSet], Any], node: _Node, prefix: Prefix
    ) -> Callable[[str, RowSet], Any]:
        """A transformer's shortcut may decline when later steps are already fitted; a real fit then takes over."""

        @cache
        def plain() -> Any:
            model, y = node.step.fresh(), self.target.take(self.train)
            _fit_step(model, False, prefix.inputs.train(own=True), y, self._arguments(node.step))
            return model

        def respond_either_way(method: str, rows: RowSet) -> Any:
            try:
                return respond(method, rows)
            except Exception:
                return getattr(plain(), method)(prefix.inputs.part(rows, own=True))

        return respond_either_way

    @staticmethod
    def _extend(prefix: Prefix, node: _Node, fitted: Fitted, seconds: float) -> Prefix:
        inputs = prefix.inputs
        if not node.is_final:
            respond = fitted.respond
            inputs = TransformedInputs(fitted.output, lambda rows: respond("transform", rows), inputs)
        return Prefix(prefix.raw, inputs, (*prefix.models, fitted.model), prefix.seconds + seconds)

    def _go_on(
        self, node: _Node, fitted: Fitted, prefix: Prefix, is_own_fit: bool = True, may_decline: bool = False
    ) -> bool:
        if not node.is_final:
            self.descend(node.fits, prefix)
            return True
        for fit in node.fits:
            try:
                replies = self._replies(fit, Predictor(fit.candidate, fitted, prefix, self.target), may_decline)
            except Declined:
                return False
            for reply in replies:
                reply.is_own_fit = is_own_fit
            self._finish(fit, replies)
        return True

    def _replies(self, fit: Fit, predictor: Predictor, may_decline: bool) -> list[Reply]:
        replies = [reply_to(request, predictor, self.context.metrics, self.shares_models) for request in fit.replies]
        if may_decline and predictor.has_failed:
            raise Declined
        return replies

    def _finish(self, fit: Fit, replies: list[Reply]) -> None:
        self._stop_if_interrupted()
        self.replies[fit] = replies
        if self.context.on_fits is not None:
            self.context.on_fits(1)

    def _stop_if_interrupted(self) -> None:
        if self.context.is_stopped or self.log.saw_an_interrupt():
            raise KeyboardInterrupt
