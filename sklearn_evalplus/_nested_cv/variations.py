"""One procedure, repeated whole on permuted targets or on smaller training sets."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data import Array, RowSet, read_only
from .._engine.plan import DataVariant, Plan, Rounds
from .._results.evaluation import Evaluation
from .._scoring.pooling import quietly
from .._splitters._permutations import Permutations
from .._splitters._subsets import Subsets
from .._validation import is_integer
from ..exceptions import EvaluationError
from .collect import collect, evaluation_of, predictions_of
from .failures import warn_of_failures
from .prepare import Run, draw_inner_splits
from .procedure import Procedure, nested_cv
from .run import run_together, started

_PERMUTATIONS_PER_WORKER = 4  # in one plan, so that no worker waits for a round's last fit


@contextmanager
def _said_to_be(place: str) -> Iterator[None]:
    try:
        yield
    except EvaluationError as error:
        raise type(error)(f"{place}: {error}") from error


class Shuffle(NamedTuple):
    """How a permutation test shuffles, and what becomes of the splits."""

    permutations: Permutations
    moves_splits: bool = False  # each target takes its place in the splits with it

    @classmethod
    def choose(cls, shuffle: str, run: Run) -> "Shuffle":
        """Choose a shuffle under which the splits suit every permuted target as well as they suit the true one."""
        free, outer = Permutations.of(run.data.target), run.procedures[0].outer
        if shuffle != "within_folds":
            other = replace(run.data, target=run.data.target.permuted(free.draw(np.random.default_rng(0))))
            if not outer.are_fixed(other):
                return cls(free)
        within = free.within_folds(outer.splits)
        if shuffle == "within_folds" or outer.design.is_ordered or (shuffle == "auto" and within.loses_little_of(free)):
            return cls(within)
        return cls(free, moves_splits=free.scheme != "within_groups")

    def applied(self, run: Run, rng: np.random.Generator) -> Procedure:
        (procedure,), order = run.procedures, self.permutations.draw(rng)
        data, outer = replace(run.data, target=run.data.target.permuted(order)), procedure.outer
        if self.moves_splits:
            outer = outer.moved(order, data)
        elif not self.permutations.is_within_folds:
            outer = outer.drawn_again(data)
        (inner,) = draw_inner_splits({"": procedure.search}, outer, data).values()
        if run.data.sample_weight is not None:
            weights = run.data.target.weights_after(order, run.data.sample_weight)
            weighted = {
                metric: metric.with_weights(weights) for metric in (*procedure.metrics, procedure.tuning_metric)
            }
            procedure = replace(
                procedure,
                metrics=[weighted[metric] for metric in procedure.metrics],
                tuning_metric=weighted[procedure.tuning_metric],
                decision=procedure.decision and replace(procedure.decision, sample_weight=weights),
            )
        variant = DataVariant(permutation=RowSet.of(order))
        return replace(procedure, target=data.target, outer=outer, inner=inner, variant=variant)


def run_permutations(run: Run, shuffle: Shuffle, n_permutations: int) -> tuple[Evaluation, Array, list[str]]:
    """Return the evaluation on the true target, the score on each permuted one, and why any of those is NaN."""
    scores: list[float] = []
    causes: list[str] = []

    def score_permuted(position: int, plan: Plan) -> Rounds[float]:
        try:
            # A stream for each, so that a run with more permutations resumes from the checkpoint of one with fewer.
            permuted = shuffle.applied(run, np.random.default_rng([run.seed, position]))
            outcome = yield from nested_cv(permuted, plan, refits_beside_tests=False)
            with quietly():
                return evaluation_of(outcome, predictions_of(outcome, run)).score()
        except ValueError as error:  # such as a training set that is left with one class
            causes.append(str(error))
            return math.nan

    with started(run) as (executor, procedures):
        run = replace(run, procedures=procedures)
        (outcome,) = run_together(procedures, executor, n_plans_to_follow=n_permutations)
        (evaluation,) = collect(run, [outcome]).values()
        if math.isnan(evaluation.score()):
            raise EvaluationError("The score is undefined for these splits, so it cannot be tested. Use fewer folds.")
        n_workers = executor.pool.n_workers
        size = 1 if n_workers == 1 else _PERMUTATIONS_PER_WORKER * n_workers
        for start in range(0, n_permutations, size):
            plan = Plan(run.options.share_work)
            batch = [score_permuted(position, plan) for position in range(start, min(start + size, n_permutations))]
            scores += executor.run(plan, batch, (n_permutations - start - 1) // size)
    warn_of_failures({procedures[0].name: outcome.tuners} if outcome.inner else {})
    return evaluation, read_only(scores), causes


def run_sizes(run: Run, train_sizes: Array) -> list[Evaluation]:
    """``train_sizes`` ascend, and are shares if they are floats. Those that give the same subsets count once."""
    (whole,) = run.procedures
    subsets = [
        Subsets.of(split, whole.inner[i] if whole.inner else [], whole.target, np.random.default_rng([run.seed, i]))
        for i, split in enumerate(whole.outer.splits)
    ]
    by_trains = {}
    for size in train_sizes.tolist():
        smaller = _cut_to(size, whole, subsets)
        by_trains[tuple(smaller.outer.splits)] = smaller
    evaluations: list[Evaluation] = []
    tuners = []
    with started(run) as (executor, (proven,)):
        for n_left, smaller in zip(reversed(range(len(by_trains))), by_trains.values(), strict=True):
            with _said_to_be(f"With {smaller.outer.design.n_train:.0f} training rows"):
                (outcome,) = run_together([replace(smaller, candidates=proven.candidates)], executor, n_left)
                evaluations += collect(run, [outcome]).values()
            tuners += outcome.tuners
    warn_of_failures({whole.name: tuners} if tuners else {})
    return evaluations


def _cut_to(size: float, procedure: Procedure, subsets: Sequence[Subsets]) -> Procedure:
    try:
        cuts = [one.cut_to(size if is_integer(size) else size * one.split.train.size) for one in subsets]
    except ValueError as error:
        raise ValueError(f"The training size {size} is too small: {error}. Start train_sizes higher.") from None
    splits = [split for split, _ in cuts]
    n_train = float(np.mean([len(np.unique(split.train.array())) for split in splits]))
    outer = replace(procedure.outer, splits=splits, design=replace(procedure.outer.design, n_train=n_train))
    return replace(procedure, outer=outer, inner=procedure.inner and [inner for _, inner in cuts])
