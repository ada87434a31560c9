"""One procedure, repeated whole on permuted targets or on smaller training sets."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from .._data import Array, Dataset, RowSet, read_only
from .._engine.plan import DataVariant
from .._results.evaluation import Evaluation
from .._scoring.pooling import quietly
from .._splitters._permutations import Permutations
from .._splitters._subsets import Subsets
from .._validation import is_integer
from ..exceptions import EvaluationError
from .collect import collect, evaluation_of, predictions_of
from .failures import warn_of_failures
from .prepare import Run, draw_inner_splits
from .procedure import Procedure
from .run import run_together, started

_PERMUTATIONS_PER_WORKER = 4  # in one plan, so that no worker waits for a round's last fit


@contextmanager
def _said_to_be(place: str) -> Iterator[None]:
    try:
        yield
    except EvaluationError as error:
        raise type(error)(f"{place}: {error}") from error


def run_permutations(run: Run, permutations: Permutations, n_permutations: int, seed: int) -> tuple[Evaluation, Array]:
    """The evaluation on the true target, and the main metric's score on each permuted one."""
    scores: list[float] = []
    with started(run) as (executor, (procedure,)):
        (outcome,) = run_together([procedure], executor, n_plans_to_follow=n_permutations)
        evaluation = collect(run, [outcome])[procedure.name]
        if math.isnan(evaluation.score()):
            raise EvaluationError("The score is undefined for these splits, so it cannot be tested. Use fewer folds.")
        n_workers = executor.pool.n_workers
        size = 1 if n_workers == 1 else _PERMUTATIONS_PER_WORKER * n_workers
        for start in range(0, n_permutations, size):
            # A stream for each, so that a run with more permutations resumes from the checkpoint of one with fewer.
            streams = (np.random.default_rng([seed, i]) for i in range(start, min(start + size, n_permutations)))
            batch = [_permuted(procedure, run.data, permutations.draw(rng)) for rng in streams]
            with _said_to_be("With permuted targets, of which none may be left out"):
                outcomes = run_together(batch, executor, (n_permutations - start - 1) // size)
                with quietly():
                    scores += [evaluation_of(one, predictions_of(one, run)).score() for one in outcomes]
    warn_of_failures({procedure.name: outcome.tuners} if outcome.inner else {})
    return evaluation, read_only(scores)


def _permuted(procedure: Procedure, data: Dataset, order: Array) -> Procedure:
    data = replace(data, target=data.target.permuted(order))
    outer = procedure.outer.drawn_again(data)
    (inner,) = draw_inner_splits({"": procedure.search}, outer, data).values()
    variant = DataVariant(permutation=RowSet.of(order))
    return replace(procedure, target=data.target, outer=outer, inner=inner, variant=variant)


def run_sizes(run: Run, train_sizes: Array, seed: int) -> list[Evaluation]:
    """``train_sizes`` ascend, and are shares if they are floats. Those that give the same subsets count once."""
    (whole,) = run.procedures
    subsets = [
        Subsets.of(split, whole.inner[i] if whole.inner else [], whole.target, np.random.default_rng([seed, i]))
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
