"""The nested procedure for many permuted targets at once, on splits that are the same for all of them."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._data.arrays import Array, Responses, RowSet
from .._data.responses import has_response
from .._engine.candidates import Candidate
from .._engine.fitting.many_targets import IS_SETTLED, SCORES
from .._engine.fitting.shortcuts._interface import Shortcut
from .._engine.plan import DataVariant, Plan, Request, Rounds, TrainingSet
from .._estimators import unseeded_components
from .._scoring.aggregation import Aggregation, planned_aggregation
from .._scoring.metric import Metric
from .._scoring.rows import Outputs, TestRows
from .._scoring.scores import Scores
from .._validation import quietly
from .collect import predictions_of
from .prepare import Run
from .procedure import Outcome, Procedure
from .tuner import SELECTIONS, Tuner

_MOST_CELLS = 1_000_000  # targets times rows in a batch
_BATCH, _BATCH_OF_SOLVED = 50, 250


class TargetScores(NamedTuple):
    """The outcome for one target."""

    score: float
    inner_means: Array  # outer splits by candidates
    responses: list[Responses]


def batch_size(outcome: Outcome, metric: Metric) -> int:
    """Return how many targets to take together, or 0 if they would share no work or have to be run one by one."""
    procedure, steps = outcome.procedure, [candidate.steps for candidate in outcome.procedure.candidates]
    shortcuts = [own[-1].shortcut for own in steps if all(step.ignores_target for step in own[:-1])]
    are_solved = [one is not None and type(one).solve_targets is not Shortcut.solve_targets for one in shortcuts]
    shares = any(are_solved) or any(one and one.shares_across_targets for one in shortcuts)
    shares |= any(len(own) > 1 and own[0].ignores_target for own in steps)
    is_plain = procedure.decision is None and procedure.search.choose is None
    is_plain &= all(one.methods and not one.needs_estimator for one in (metric, procedure.tuning_metric))
    is_plain &= not any(one.is_rebalanced for one in _aggregations(procedure, metric, _views(procedure, metric)))
    is_plain &= not any(np.isnan(tuner.means).any() for tuner in outcome.inner)
    is_plain &= not unseeded_components(step.estimator for own in steps for step in own if not step.ignores_target)
    is_solved = len(shortcuts) == len(steps) and all(are_solved)
    most = _BATCH_OF_SOLVED if is_solved else _BATCH
    return max(2, min(most, _MOST_CELLS // len(procedure.target.y))) if shares and is_plain else 0


def _views(procedure: Procedure, metric: Metric) -> list[TestRows]:
    outer, weights = procedure.outer.splits, procedure.tuning_metric.sample_weight
    inner = (TestRows.of(procedure.target, splits, weights) for splits in procedure.inner or [])
    return [TestRows.of(procedure.target, outer, metric.sample_weight), *inner]


def _aggregations(procedure: Procedure, metric: Metric, views: list[TestRows]) -> Iterator[Aggregation]:
    """Yield how the splits are combined in the outer loop, then in each inner one. ``views`` may be of any target."""
    inner = ((procedure.tuning_metric, split.train.array()) for split in procedure.outer.splits)
    for view, (own, known) in zip(views, [(metric, None), *inner], strict=False):
        weight_of = view.weight_of if own.sample_weight is None else own.sample_weight
        rows = replace(view, target=procedure.target, weight_of=weight_of)
        found = planned_aggregation(own, procedure.goals.aggregate, rows, known=known, can_rebalance=True)
        yield found._replace(reason=None)


def nested_cv_of_targets(
    outcome: Outcome, metric: Metric, run: Run, orders: Array, plan: Plan
) -> Rounds[list[TargetScores | None]]:
    """Repeat the outcome's procedure for the target that each row of ``orders`` gives. None is for one that needs a
    run of its own: a fit failed, rounding could decide, or its splits have to be combined in another way.
    """
    procedure, everyone = outcome.procedure, tuple(range(len(orders)))
    permuted = [procedure.permuted(order, run.data) for order in orders]
    metrics = [one.metrics[[own.slot for own in procedure.metrics].index(metric.slot)] for one in permuted]
    views = _views(procedure, metric)
    variant, kinds = DataVariant(permutation=RowSet.of(orders.ravel())), list(_aggregations(procedure, metric, views))
    is_settled = np.array([list(_aggregations(*one, views)) == kinds for one in zip(permuted, metrics, strict=True)])

    def request(candidate: Candidate, train: RowSet, wanted: Request) -> Callable[[], Responses]:
        fit = plan.request(candidate, TrainingSet(train, variant), [wanted])

        def responses() -> Responses:
            found = dict(fit.reply(wanted).responses)
            is_settled[list(wanted.targets or ())] &= found.pop(IS_SETTLED, False)
            return found

        return responses

    def validations(tuner: Tuner) -> list[list[Callable[[], Responses]]]:
        tuning, candidates = procedure.tuning_metric, procedure.candidates
        scored, stored = ([tuning], ()) if tuner.is_averaged(tuning) else ([], _methods_read(tuning, candidates))
        wanted = [(train, Request.of(test, scored, stored)._replace(targets=everyone)) for train, test in tuner.splits]
        return [[request(candidate, train, one) for train, one in wanted] for candidate in candidates]

    asked = [validations(tuner) for tuner in outcome.inner]
    yield
    means = np.zeros((len(orders), len(procedure.outer.splits), len(procedure.candidates)))
    winners = np.zeros(means.shape[:2], dtype=np.intp)
    for split, (tuner, by_candidate) in enumerate(zip(outcome.inner, asked, strict=True)):
        replies = [[read() for read in by_split] for by_split in by_candidate]
        for position in np.flatnonzero(is_settled).tolist():
            means[position, split], winners[position, split] = _choice(tuner, permuted[position], replies, position)
    is_settled &= np.isfinite(means).all(axis=(1, 2))

    tests = {}
    for split, (loop, outer) in enumerate(zip(procedure.loops, procedure.outer.splits, strict=True)):
        for winner in np.unique(winners[is_settled, split]):
            chosen = tuple(np.flatnonzero(is_settled & (winners[:, split] == winner)).tolist())
            methods = _methods_read(metric, procedure.candidates)
            wanted = Request.of(outer.test, [], ["predict", *methods], is_test=True)._replace(targets=chosen)
            tests[split, chosen] = request(procedure.candidates[winner], loop.train, wanted)
    yield
    responses: list[list[Responses]] = [[] for _ in orders]
    for (_, chosen), read in tests.items():
        stacked = read()
        for place, position in enumerate(chosen):
            responses[position].append({method: one[place] for method, one in stacked.items()})
    true = predictions_of(outcome, run)
    found: list[TargetScores | None] = [None] * len(orders)
    for position in np.flatnonzero(is_settled).tolist():
        with quietly(), suppress(ValueError):
            predictions = replace(true, target=permuted[position].target, outputs=Outputs(responses[position]))
            score = Scores.compute(predictions, metrics[position]).estimate_or_pooled
            found[position] = TargetScores(score, means[position], responses[position])
    return found


def _methods_read(metric: Metric, candidates: list[Candidate]) -> tuple[str, ...]:
    """Return only the metric's first method if every candidate has it. Another may tie where that does not."""
    all_have_it = all(has_response(one.estimator, metric.methods[0]) for one in candidates)
    return metric.methods[:1] if all_have_it else metric.methods


def _choice(tuner: Tuner, procedure: Procedure, replies: list[list[Responses]], position: int) -> tuple[Array, int]:
    """Return the candidates' inner scores for one target, and the winner."""
    metric = procedure.tuning_metric
    aggregation, select = tuner.aggregations[metric.slot], SELECTIONS[procedure.search.selection]
    if tuner.is_averaged(metric):
        table = np.array([[one[SCORES][position] for one in by_split] for by_split in replies])
        means, split_values = table.mean(axis=1), table.__getitem__
        return means, select(means, split_values) if np.isfinite(means).all() else 0
    responses = ([{name: one[name][position] for name in one} for one in by_split] for by_split in replies)
    rows = [TestRows.of(procedure.target, tuner.splits, metric.sample_weight, Outputs(own)) for own in responses]
    try:
        means = np.array([aggregation.score(metric, one) for one in rows])
        return means, select(means, lambda candidate: aggregation.part_values(metric, rows[candidate]))
    except Exception:  # the user's own scorer may raise anything, which a run of its own will report
        return np.full(len(replies), np.nan), 0


def agrees_with(outcome: Outcome, true: Scores, found: TargetScores | None) -> bool:
    """Return whether the true target, taken among the permuted ones, gave what its own run did."""
    if found is None:
        return False
    pairs: list[tuple[Any, Any]] = [(found.score, true.estimate)]
    pairs += zip(found.inner_means, (tuner.means for tuner in outcome.inner), strict=False)
    for ours, theirs in zip(found.responses, true.predictions.responses, strict=True):
        pairs += [(ours[method], theirs[method]) for method in ours if ours[method].dtype.kind == "f"]
    return all(np.allclose(ours, theirs, rtol=0, atol=1e-7 * np.abs(theirs).max() + 1e-12) for ours, theirs in pairs)
