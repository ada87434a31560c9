"""Training sets with equal class counts (Austin, Pe'er and Korem 2025).

Leaving out a positive row leaves fewer positives to train on, so that model scores every row lower. Pooled, such scores
rank the classes the wrong way round. Leaving out a few more rows, at random, takes that effect away.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._data import Array, RowSet, Split, Target

_SEED = 0
LEAST_SHARE_MIXED = 0.5  # of the rarest class, in test parts that hold every class


def can_rebalance(splits: Sequence[Split], target: Target) -> bool:
    """Return whether training sets may be cut to equal class counts: not if one lacks a class, or the splits are in
    time order.
    """
    if not target.n_classes or all(train.array().max() < test.array().min() for train, test in splits):
        return False
    is_present = np.array([target.class_counts(split.train.array()) > 0 for split in splits])
    return bool((is_present == is_present[0]).all())


def share_in_mixed_parts(counts: Array) -> float:
    """Return the share of the rarest class that lies in parts with every class. ``counts`` is parts by classes."""
    counts = counts[:, counts.any(axis=0)]
    return float((counts[counts.all(axis=1)].sum(axis=0) / counts.sum(axis=0))[counts.sum(axis=0).argmin()])


def betray_test_class(splits: Sequence[Split], target: Target) -> bool:
    """Return whether the training sets' class counts give away the class of the test rows, and can be evened out."""
    if len(splits) < 2 or not target.n_classes:
        return False
    counts = np.array([target.class_counts(split.test.array()) for split in splits])
    return share_in_mixed_parts(counts) < LEAST_SHARE_MIXED and can_rebalance(splits, target)


def least_masses(trains: Sequence[RowSet], target: Target, weights: Array | None) -> Array:
    """Return the least weight that each class has in any of these training sets."""
    return np.asarray(np.min([_masses(train.array(), target, weights) for train in trains], axis=0))


def _masses(rows: Array, target: Target, weights: Array | None) -> Array:
    return np.bincount(target.codes[rows], None if weights is None else weights[rows], target.n_classes)[
        : target.n_classes
    ]


def rebalanced(
    trains: Sequence[RowSet], target: Target, weights: Array | None, masses: Array | None = None
) -> list[RowSet]:
    """Cut each class of each training set to ``masses``, by default their least, by whole groups as far as possible."""
    masses = least_masses(trains, target, weights) if masses is None else masses
    weights = np.ones(len(target.y)) if weights is None else weights
    units = np.arange(len(target.y)) if target.groups is None else target.groups
    rng, cut = np.random.default_rng(_SEED), []
    for train in trains:
        rows = train.array()
        excess = _masses(rows, target, weights) - masses
        order = np.argsort(rng.random(units.max() + 1)[units[rows]], kind="stable")
        is_kept = np.ones(len(rows), dtype=bool)
        for code in np.flatnonzero(excess):
            members = order[target.codes[rows[order]] == code]
            own = weights[rows[members]]
            is_kept[members[:-1][(own.cumsum() - own / 2 < excess[code])[:-1]]] = False
        cut.append(RowSet.of(rows[is_kept]))
    return cut


class Loop(NamedTuple):
    """The rows that a model is fitted on, and the (train, validation) splits from which it is tuned."""

    train: RowSet
    splits: list[Split]


def for_decision(loop: Loop, target: Target, weights: Array | None) -> Loop:
    """Return the loop from which a threshold or calibration can be learnt.

    If class counts betray the validation rows, all the models get the same counts: also the one that the decision is
    applied to, whose scores would otherwise be shifted against those that it was learnt from.
    """
    return _evened([loop], target, weights)[0] if betray_test_class(loop.splits, target) else loop


def nested_for_decision(outer: Sequence[Split], loops: list[Loop], target: Target, weights: Array | None) -> list[Loop]:
    """Return each outer split's loop, cut so that no class count that a decision sees depends on the test rows."""
    if not betray_test_class(outer, target):
        return [for_decision(loop, target, weights) for loop in loops]
    kept = rebalanced([split.train for split in outer], target, weights)
    cut = [_within(loop, rows.array()) for loop, rows in zip(loops, kept, strict=True)]
    if not all(loop.splits and _have_every_class(loop.splits, target) for loop in cut):
        return loops
    return _evened(cut, target, weights) if any(betray_test_class(one.splits, target) for one in cut) else cut


def _have_every_class(splits: Sequence[Split], target: Target) -> bool:
    validated = np.concatenate([split.test.array() for split in splits])
    return all(target.class_counts(rows).all() for rows in (validated, *(split.train.array() for split in splits)))


def _within(loop: Loop, kept: Array) -> Loop:
    def cut(part: RowSet) -> RowSet:
        rows = part.array()
        return RowSet.of(rows[np.isin(rows, kept)])

    splits = (Split(cut(split.train), cut(split.test)) for split in loop.splits)
    return Loop(cut(loop.train), [split for split in splits if split.test.size])


def _evened(loops: Sequence[Loop], target: Target, weights: Array | None) -> list[Loop]:
    masses, evened = least_masses([split.train for loop in loops for split in loop.splits], target, weights), []
    for loop in loops:
        *trains, own = rebalanced([*(split.train for split in loop.splits), loop.train], target, weights, masses)
        evened.append(Loop(own, [Split(train, split.test) for train, split in zip(trains, loop.splits, strict=True)]))
    return evened
