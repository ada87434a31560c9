"""Fit the candidates of one training set, walking their steps as a tree so that a common prefix is fitted once."""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import nullcontext, suppress
from functools import cache, partial
from typing import Any, NamedTuple

from sklearn import config_context
from sklearn.base import clone

from ..._data.arrays import RowSet, as_values, copy_of, group_by, take_metadata
from ..._data.responses import ask
from ..._data.targets import Dataset
from ..._estimators import is_sampler, seeded, unseeded_components
from ..._scoring.stand_in import RESPONSE_METHODS
from ..._splitters._draw import SplitRule
from ..._validation import fixed_seed
from ..candidates import Step
from ..plan import Context, DataVariant, Failure, Fit, Reply, ShortcutUse
from .inputs import Prefix, TransformedInputs
from .own_splits import fit_by_rule, needs_rule
from .process import WarningLog, prediction_limit, threads_for
from .replies import Predictor, reply_to
from .shortcuts import Fitted, Work
from .shortcuts._interface import Declined, ShortcutId, TrialOutputs, agrees


class Task(NamedTuple):
    """Fits on one training set, which one worker makes together."""

    number: int
    fits: list[Fit]  # copies that hold only their open requests
    on_trial: frozenset[ShortcutId] = frozenset()
    refuted: frozenset[ShortcutId] = frozenset()  # these failed their trial, and must not be used


def fit_step(
    model: Any, is_final: bool, X: Any, y: Any, arguments: dict[str, Any], rule: SplitRule | None = None
) -> Any:
    """Fit one step, and return what the next step trains on."""
    if not is_final and hasattr(model, "fit_transform"):  # not always fit, then transform: TargetEncoder cross-fits
        return fit_by_rule(model, "fit_transform", X, y, arguments, rule)
    fit_by_rule(model, "fit", X, y, arguments, rule)
    return None if is_final else model.transform(X)


class Node(NamedTuple):
    """The fits that have the same next step."""

    step: Step
    is_final: bool
    fits: list[Fit]

    def obstacle(self) -> str | None:
        """Return why the step's shortcut cannot serve these fits; None if it can, and "" if none was expected."""
        shortcut = self.step.shortcut
        if shortcut is None or not (shortcut.serves_last_step if self.is_final else shortcut.serves_transformer):
            return ""
        requests = [request for fit in self.fits for request in fit.replies]
        if any(request.needs_model and request.rows is not None for request in requests):
            return "a scorer needs the fitted model"
        if any(request.needs_model or (request.must_be_exact and shortcut.is_approximate) for request in requests):
            return ""
        return None


class Walk:
    """Goes down the tree of one task's steps, depth first."""

    def __init__(self, context: Context, task: Task, log: WarningLog) -> None:
        self.context, self.task, self.log = context, task, log
        self.verdicts: dict[ShortcutId, bool | None] = {}
        self.train = task.fits[0].train.rows.array()
        self.see(task.fits[0].train.variant)
        self.replies: dict[Fit, list[Reply]] = {}
        self._counted = set(task.fits)  # for the progress bar; a subclass may make more on the way
        self.uses: dict[Fit, list[ShortcutUse]] = defaultdict(list)
        self.shares_models = sum(request.keeps_model for fit in task.fits for request in fit.replies) > 1

    def see(self, variant: DataVariant) -> None:
        """Take the X, the target and the weights of this variant."""
        context = self.context
        self.X, self.target = context.feature_sets[variant.features], context.target
        self.metadata, self.metrics = context.metadata, context.metrics
        if variant.permutation is not None:
            order = variant.permutation.array()
            self.target = context.target.permuted(order)
            if "sample_weight" in context.metadata:
                weights = context.target.weights_after(order, context.metadata["sample_weight"])
                self.metadata = {**context.metadata, "sample_weight": weights}
                self.metrics = {slot: metric.with_weights(weights) for slot, metric in context.metrics.items()}
        self._rule = SplitRule(Dataset(self.X, self.target), self.train)

    def _rule_for(self, step: Step, prefix: Prefix) -> SplitRule | None:
        """Return the rule, if the step has to follow it. After a sampler, such a step has been refused."""
        is_needed = step.may_need_rule and prefix.resampled_y is None and needs_rule(step.estimator, self._rule)
        return self._rule if is_needed else None

    def descend(self, fits: list[Fit], prefix: Prefix) -> None:
        depth = len(prefix.models)

        def place(fit: Fit) -> Hashable:
            steps = fit.candidate.steps
            return (steps[depth].key, len(steps) == depth + 1) if self.context.share_work else fit

        plain, by_key = [], defaultdict(list)
        for same in group_by(fits, place):
            node = Node(same[0].candidate.steps[depth], len(same[0].candidate.steps) == depth + 1, same)
            obstacle = node.obstacle()
            if obstacle is None and self._rule_for(node.step, prefix):
                obstacle = "it splits its rows, or takes their groups"
            if obstacle is None:
                by_key[node.step.sibling_key, node.is_final].append(node)
            else:
                plain.append(node)
            if obstacle:
                self._note_use(node, obstacle)
        for siblings in by_key.values():
            plain += self._try_shortcut(siblings, prefix)
        for node in plain:
            self._fit(node, prefix, is_last_use=node is plain[-1])

    def _arguments(self, step: Step) -> dict[str, Any]:
        metadata = {name: self.metadata[key] for name, key in step.arguments.items()}
        return take_metadata(metadata, self.train, len(self.target.y))

    def _given_y(self, prefix: Prefix) -> Any:
        return self.target.take(self.train) if prefix.resampled_y is None else copy_of(prefix.resampled_y)

    def _fit(self, node: Node, prefix: Prefix, is_last_use: bool) -> None:
        self._stop_if_interrupted()
        valid = self.context.memory.setdefault("steps with valid parameters", set())
        resamples = not (node.is_final or hasattr(node.step.estimator, "transform")) and is_sampler(node.step.estimator)
        try:
            model, y, arguments = node.step.fresh(), self._given_y(prefix), self._arguments(node.step)
            X, rule = prefix.inputs.train(own=True, is_last_use=is_last_use), self._rule_for(node.step, prefix)
            start = time.perf_counter()
            with config_context(skip_parameter_validation=True) if node.step.key in valid else nullcontext():
                if resamples:
                    X, y = fit_by_rule(model, "fit_resample", X, y, arguments, rule)
                else:
                    X = fit_step(model, node.is_final, X, y, arguments, rule)
            seconds = time.perf_counter() - start
            if node.step.is_flat:
                valid.add(node.step.key)
        except Exception as error:
            failure = Failure.of(error)
            for fit in node.fits:
                self._finish(fit, [Reply(failure=failure) for _ in fit.replies])
            return

        def respond(method: str, rows: RowSet) -> Any:
            if resamples:  # a sampler leaves the scored rows alone
                return prefix.inputs.part(rows)
            return ask(model, method, prefix.inputs.part(rows, own=True), **prediction_limit(model))

        fitted = Fitted(0, respond, model, X, is_own_fit=True)
        further = self._extend(prefix._replace(resampled_y=y) if resamples else prefix, node, fitted, seconds)
        del X  # so that the next step can free it
        fitted.output = None
        self._go_on(node, fitted, further, may_decline=False)

    def _try_shortcut(self, siblings: list[Node], prefix: Prefix) -> list[Node]:
        """Return the nodes that are left for plain fits."""
        step, shortcut = siblings[0].step, siblings[0].step.shortcut
        assert shortcut is not None
        serves_many_targets = shortcut.shares_across_targets and prefix.inputs.memo is not None
        if len(siblings) < shortcut.fewest_members and not serves_many_targets:
            for node in siblings if len(siblings) > 1 else []:
                self._note_use(node, f"it pays only from {shortcut.fewest_members} values on")
            return siblings
        if step.shortcut_id in self.task.refuted or self.verdicts.get(step.shortcut_id) is False:
            for node in siblings:
                self._note_use(node, "it failed its trial against a plain fit")
            return siblings
        members = [node.step.fresh() if node.step.has_boosters else node.step.estimator for node in siblings]
        if self._is_on_trial(step) and unseeded_components(members[:1]):  # both sides must draw the same numbers
            seed = fixed_seed(None)
            members = [seeded(member, seed) for member in members]
        work = self._work(siblings, prefix)

        def served() -> Iterator[Fitted]:  # so that an error on starting is met where the later ones are
            yield from shortcut.serve(members, work)

        with threads_for(shortcut.size_of(work)):
            return self._take(served(), siblings, members, prefix)

    def _work(self, siblings: list[Node], prefix: Prefix) -> Work:
        step, memo, depth = siblings[0].step, prefix.inputs.memo, len(prefix.models)
        fits = (fit for node in siblings for fit in node.fits)
        return Work(
            inputs=prefix.inputs,
            y=self.target.y[self.train] if prefix.resampled_y is None else as_values(prefix.resampled_y, "y"),
            given_y=partial(self._given_y, prefix),
            sample_weight=self._arguments(step).get("sample_weight"),
            memory=self.context.memory,
            is_final=siblings[0].is_final,
            memo=None if memo is None else memo.setdefault(step.sibling_key, {}),
            later_steps={type(later.estimator) for fit in fits for later in fit.candidate.steps[depth + 1 :]},
        )

    def _is_on_trial(self, step: Step) -> bool:
        return step.shortcut_id in self.task.on_trial and self.verdicts.get(step.shortcut_id) is None

    def _try(self, fitted: Fitted, member: Any, node: Node, prefix: Prefix) -> None:
        """Record whether a served step agrees with a plain fit of ``member``. If it declines, the next is tried."""
        assert node.step.shortcut is not None
        rows = next(request.rows for fit in node.fits for request in fit.replies if request.rows is not None)
        served = {}
        for method in RESPONSE_METHODS[:3] if node.is_final else ["transform"]:
            if not node.is_final or hasattr(fitted.model, method):
                with suppress(Exception):
                    served[method] = fitted.respond(method, rows)
        if not served:  # so it has stood in for nothing
            return
        methods = list(served)
        if not node.is_final:
            served["fit_transform"] = fitted.output

        def fit_plainly(with_other_seed: bool) -> TrialOutputs:
            model = clone(member)
            if with_other_seed and hasattr(model, "random_state"):
                model.random_state = 2**31 - 2
            X, y = prefix.inputs.train(own=True), self._given_y(prefix)
            outputs = {"fit_transform": fit_step(model, node.is_final, X, y, self._arguments(node.step))}
            return outputs | {name: getattr(model, name)(prefix.inputs.part(rows, own=True)) for name in methods}

        try:
            self.verdicts[node.step.shortcut_id] = agrees(served, fit_plainly, node.step.shortcut.is_approximate)
        except Exception as error:  # the shortcut answered where a plain fit fails
            Failure.of(error)
            self.verdicts[node.step.shortcut_id] = False

    def _take(self, served: Iterator[Fitted], siblings: list[Node], members: list[Any], prefix: Prefix) -> list[Node]:
        left, reasons, reason = dict(enumerate(siblings)), {}, "it is not exact for this value"
        shared_seconds = None
        while left:
            self._stop_if_interrupted()
            start = time.perf_counter()
            try:
                fitted = next(served)
            except StopIteration:
                reason = reason if len(siblings) > 1 else ""
                break
            except Exception as error:  # if a fit is at fault, the plain one reports that
                reason = _reason_in(error)
                break
            seconds = time.perf_counter() - start + (0.0 if fitted.is_own_fit else shared_seconds or 0.0)
            if fitted.is_own_fit is None:
                fitted.is_own_fit = len(left) == len(siblings)
            if fitted.is_own_fit or shared_seconds is None:
                shared_seconds = seconds
            node = siblings[fitted.member]
            assert node.step.shortcut is not None
            stands_in = not fitted.is_own_fit or node.step.shortcut.alters_every_fit
            if stands_in and self._is_on_trial(node.step):
                self._try(fitted, members[fitted.member], node, prefix)
            if not node.is_final:
                fitted.respond = self._or_plain(fitted.respond, node, prefix)
            try:
                self._go_on(node, fitted, self._extend(prefix, node, fitted, seconds), may_decline=True)
            except Declined as error:
                reasons[fitted.member] = str(error)
            else:
                self._note_use(left.pop(fitted.member), "")
                if stands_in and node.step.shortcut_id not in self.task.on_trial:
                    self.verdicts[node.step.shortcut_id] = None
        for member, node in left.items():
            if reasons.get(member, reason):
                self._note_use(node, reasons.get(member, reason))
        return list(left.values())

    def _note_use(self, node: Node, declined: str) -> None:
        use = ShortcutUse(*node.step.shortcut_id, declined)
        for fit in node.fits:
            self.uses[fit].append(use)

    def _or_plain(
        self, respond: Callable[[str, RowSet], Any], node: Node, prefix: Prefix
    ) -> Callable[[str, RowSet], Any]:
        """Wrap a transformer's shortcut so that a real fit takes over if it declines after later steps were fitted."""

        @cache
        def plain() -> Any:
            model = node.step.fresh()
            fit_step(model, False, prefix.inputs.train(own=True), self._given_y(prefix), self._arguments(node.step))
            return model

        def respond_either_way(method: str, rows: RowSet) -> Any:
            try:
                return respond(method, rows)
            except Exception:
                return getattr(plain(), method)(prefix.inputs.part(rows, own=True))

        return respond_either_way

    @staticmethod
    def _extend(prefix: Prefix, node: Node, fitted: Fitted, seconds: float) -> Prefix:
        inputs = prefix.inputs
        if not node.is_final:
            respond = fitted.respond
            inputs = TransformedInputs(fitted.output, lambda rows: respond("transform", rows), inputs)
        return prefix._replace(inputs=inputs, models=(*prefix.models, fitted.model), seconds=prefix.seconds + seconds)

    def _go_on(self, node: Node, fitted: Fitted, prefix: Prefix, may_decline: bool) -> None:
        if not node.is_final:
            self.descend(node.fits, prefix)
            return
        for fit in node.fits:
            predictor = Predictor(fit.candidate, fitted, prefix, self.target)
            replies = [reply_to(request, predictor, self.metrics, self.shares_models) for request in fit.replies]
            if may_decline and predictor.error is not None:
                raise Declined(_reason_in(predictor.error))
            for reply in replies:
                reply.is_own_fit = bool(fitted.is_own_fit)
            self._finish(fit, replies)

    def _finish(self, fit: Fit, replies: list[Reply]) -> None:
        self._stop_if_interrupted()
        self.replies[fit] = replies
        if self.context.on_fits is not None and fit in self._counted:
            self.context.on_fits(1)

    def _stop_if_interrupted(self) -> None:
        if self.context.is_stopped or self.log.saw_an_interrupt():
            raise KeyboardInterrupt


def _reason_in(error: Exception) -> str:
    return str(error) if isinstance(error, Declined) else f"it met a {type(error).__name__}"
