"""Fit the candidates of one training set to many permuted targets, sharing all work that does not read them.

A request names its targets. Each array in the reply's ``responses`` has a first axis for them: under ``SCORES`` the
one metric's values, and under ``IS_SETTLED`` whether the answer stands. One that does not is left to a run of its own.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._data.arrays import Array, RowSet, group_by
from ..candidates import Step
from ..plan import Context, DataVariant, Failure, Fit, Reply, Request
from .inputs import Prefix
from .process import WarningLog, threads_for
from .shortcuts._interface import has_near_ties
from .shortcuts._linear import is_close_call, output_of
from .walk import Node, Task, Walk

SCORES, IS_SETTLED = "scores", "is_settled"


class TargetsWalk(Walk):
    """Fits the steps that ignore the target once, and the rest for all targets at once or for each in turn."""

    def __init__(self, context: Context, task: Task, log: WarningLog) -> None:
        self.variant = task.fits[0].train.variant
        assert self.variant.permutation is not None
        self.orders = self.variant.permutation.array().reshape(-1, len(context.target.y))
        self.has_target = False
        super().__init__(context, task, log)

    def see(self, variant: DataVariant) -> None:
        super().see(variant if self.has_target else variant._replace(permutation=None))

    def descend(self, fits: list[Fit], prefix: Prefix) -> None:
        if self.has_target:
            super().descend(fits, prefix)
            return
        depth = len(prefix.models)
        is_last = {fit: depth + 1 == len(fit.candidate.steps) for fit in fits}
        shared = [fit for fit in fits if not is_last[fit] and fit.candidate.steps[depth].ignores_target]
        others = [fit for fit in fits if fit not in shared]
        for siblings in group_by(others, lambda fit: is_last[fit] and fit.candidate.steps[depth].sibling_key):
            if not (is_last[siblings[0]] and self._solve_at_once(siblings, prefix)):
                self._fit_in_turn(siblings, prefix)
        super().descend(shared, prefix)

    def _given_y(self, prefix: Prefix) -> Any:
        return super()._given_y(prefix) if self.has_target else None

    def _solve_at_once(self, fits: list[Fit], prefix: Prefix) -> bool:
        """Return whether a shortcut solved these last steps for all targets together."""
        nodes, target = [Node(fit.candidate.steps[-1], True, [fit]) for fit in fits], self.target
        step = nodes[0].step
        is_plain = "sample_weight" not in self.metadata and target.y.ndim == 1 and not step.arguments
        if step.shortcut is None or step.shortcut_id in self.task.refuted or not is_plain:
            return False
        donors = self.orders[:, self.train]
        targets = target.codes[donors] if target.n_classes else target.y[donors].astype(float)
        if not all(((targets == code).sum(axis=1) > 1).all() for code in range(target.n_classes)):
            return False
        work = self._work(nodes, prefix)
        try:
            with threads_for(step.shortcut.size_of(work)):
                solutions = step.shortcut.solve_targets([node.step.estimator for node in nodes], work, targets)
                replies = [
                    [self._solved(node.step, one, outputs) for one in node.fits[0].replies]
                    for node, outputs in zip(nodes, solutions, strict=True)
                ]
        except Exception as error:  # if a fit is at fault, the plain one reports that
            Failure.of(error)
            return False
        for fit, own in zip(fits, replies, strict=True):
            self._finish(fit, own)
        return True

    def _solved(self, step: Step, request: Request, outputs_of: Callable[[RowSet], Array]) -> Reply:
        assert request.rows is not None
        chosen, classes = list(request.targets or ()), self.target.classes
        outputs, metrics = outputs_of(request.rows)[chosen], [self.metrics[slot] for slot in request.slots]
        is_settled = np.isfinite(outputs).all(axis=(1, 2))
        outputs, responses = np.nan_to_num(outputs), {}
        wanted = [*request.stored, *(method for metric in metrics for method in metric.methods)]
        for method in (method for method in wanted if hasattr(step.estimator, method)):
            responses[method] = output_of(method, outputs, classes) if len(classes) else outputs[..., 0]
            if method == "predict" and len(classes):
                is_settled &= ~is_close_call(outputs).any(axis=1)
            elif any(metric.may_rank for metric in metrics or self.metrics.values()):
                is_settled &= ~has_near_ties(responses[method])
            if metrics and not request.stored:  # a metric reads only the first method that the model has
                break
        if metrics:
            scores = metrics[0].score_targets(self.target, self.orders[chosen][:, request.rows.array()], responses)
            responses = {SCORES: scores}
        return Reply(responses={**responses, IS_SETTLED: is_settled})

    def _fit_in_turn(self, fits: list[Fit], prefix: Prefix) -> None:
        by_target: dict[tuple[Fit, Request], list[Reply]] = defaultdict(list)
        prefix.inputs.memo, self.has_target = {}, True
        for position, order in enumerate(self.orders):
            asked = {fit: [one for one in fit.replies if position in (one.targets or ())] for fit in fits}
            singles = {fit: Fit(fit.candidate, fit.train, dict.fromkeys(own)) for fit, own in asked.items() if own}
            if singles:
                self.see(self.variant._replace(permutation=RowSet.of(order)))
                self.descend(list(singles.values()), prefix)
            for fit, single in singles.items():
                self.uses.pop(single, None)
                for request, reply in zip(asked[fit], self.replies.pop(single), strict=True):
                    by_target[fit, request].append(reply)
        prefix.inputs.memo, self.has_target = None, False
        self.see(self.variant)
        for fit in fits:
            self._finish(fit, [self._stacked(request, by_target[fit, request]) for request in fit.replies])

    def _stacked(self, request: Request, replies: list[Reply]) -> Reply:
        by_target = [
            {SCORES: np.array(reply.score(self.metrics[request.slots[0]]))} if request.slots else reply.responses
            for reply in replies
        ]
        fullest = max(by_target, key=len)
        is_settled = [
            not reply.failures and one.keys() == fullest.keys() for reply, one in zip(replies, by_target, strict=True)
        ]
        stacked = {name: np.array([one.get(name, fullest[name]) for one in by_target]) for name in fullest}
        return Reply(responses={**stacked, IS_SETTLED: np.array(is_settled)})
