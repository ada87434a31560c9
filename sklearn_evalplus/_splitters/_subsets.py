"""Subsets of a training set: with equal class counts (Austin, Pe'er and Korem 2025), or nested and ever smaller.

Leaving out a positive row leaves fewer positives to train on, so that model scores every row lower. Pooled, such scores
rank the classes the wrong way round. Leaving out a few more rows, at random, takes that effect away.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._data.arrays import Array, RowSet, Split
from .._data.targets import Target
from ._design import least_gap

_SEED = 0
LEAST_SHARE_MIXED = 0.5  # of the rarest class, in test parts that hold every class


def can_rebalance(splits: Sequence[Split], target: Target) -> bool:
    """Return whether training sets may be cut to equal class counts: each has every class, and is not in time order."""
    if not target.n_classes or target.periods is not None or least_gap(splits, np.arange(len(target.y))) >= 0:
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
    return np.asarray(np.min([target.class_counts(train.array(), weights) for train in trains], axis=0))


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
        excess = target.class_counts(rows, weights) - masses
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
    cut = [_within(loop, rows, len(target.y)) for loop, rows in zip(loops, kept, strict=True)]
    if not all(loop.splits and _have_every_class(loop.splits, target) for loop in cut):
        return loops
    return _evened(cut, target, weights) if any(betray_test_class(one.splits, target) for one in cut) else cut


def _have_every_class(splits: Sequence[Split], target: Target) -> bool:
    validated = np.concatenate([split.test.array() for split in splits])
    return all(target.class_counts(rows).all() for rows in (validated, *(split.train.array() for split in splits)))


def _within(loop: Loop, kept: RowSet, n_rows: int) -> Loop:
    is_kept = np.bincount(kept.array(), minlength=n_rows) > 0
    splits = (Split(train.where(is_kept), test.where(is_kept)) for train, test in loop.splits)
    return Loop(loop.train.where(is_kept), [split for split in splits if split.test.size])


def _evened(loops: Sequence[Loop], target: Target, weights: Array | None) -> list[Loop]:
    masses, evened = least_masses([split.train for loop in loops for split in loop.splits], target, weights), []
    for loop in loops:
        *trains, own = rebalanced([*(split.train for split in loop.splits), loop.train], target, weights, masses)
        evened.append(Loop(own, [Split(train, split.test) for train, split in zip(trains, loop.splits, strict=True)]))
    return evened


@dataclass(frozen=True, eq=False)
class Subsets:
    """One outer split, and the order in which the groups of its training set come in."""

    split: Split
    inner: Sequence[Split]
    target: Target
    order: Array  # of the groups, or of the rows if there are none
    totals: Array  # the number of rows, once each has come in

    @classmethod
    def of(cls, split: Split, inner: Sequence[Split], target: Target, rng: np.random.Generator) -> "Subsets":
        rows, unit_of_row = split.train.array(), _units(target)
        units, members, sizes = np.unique(unit_of_row[rows], return_inverse=True, return_counts=True)
        if target.periods is not None:  # the latest come first
            return cls(split, [], target, units[::-1], np.cumsum(sizes[::-1]))
        strata = np.zeros(len(units), dtype=np.intp)
        if target.n_classes:  # a group counts for the rarest class that it holds
            commonness = np.argsort(np.argsort(target.class_counts(rows), kind="stable"))
            strata += target.n_classes
            np.minimum.at(strata, members, np.append(commonness, target.n_classes)[target.codes[rows]])
        part_of_unit = np.full(len(target.y), -1)
        for position, pair in reversed(list(enumerate(inner))):
            part_of_unit[unit_of_row[pair.test.array()]] = position
        order = _interleaved(rng.permutation(len(units)), strata * (len(inner) + 1) + part_of_unit[units])
        order = _interleaved(order, strata)
        return cls(split, inner, target, units[order], np.cumsum(sizes[order]))

    def cut_to(self, size: float) -> tuple[Split, list[Split]]:
        """Return the outer split and its inner ones, with about ``size`` training rows."""
        units = _units(self.target)
        is_kept = np.isin(units, self.order[: np.abs(self.totals - size).argmin() + 1], kind="table")
        train = self.split.train.where(is_kept)
        self._check(self.split.train, train, "a training set")
        inner = [(pair.train, Split(pair.train.where(is_kept), pair.test.where(is_kept))) for pair in self.inner]
        inner = [(whole, pair) for whole, pair in inner if pair.test.size]
        if len(inner) < min(2, len(self.inner)):
            raise ValueError("the inner loop has too few validation parts")
        for whole, pair in inner:
            self._check(whole, pair.train, "a training set of the inner loop")
        return Split(train, self.split.test), [pair for _, pair in inner]

    def _check(self, whole: RowSet, part: RowSet, what: str) -> None:
        if part.size < min(2, whole.size):
            raise ValueError(f"{what} has fewer than 2 rows")
        if self.target.n_classes:
            had, has = (self.target.class_counts(rows.array()) > 0 for rows in (whole, part))
            if lost := self.target.classes[had & ~has].tolist():
                raise ValueError(f"{what} has no row of class {lost[0]!r}")


def _units(target: Target) -> Array:
    return next(one for one in (target.periods, target.groups, np.arange(len(target.y))) if one is not None)


def _interleaved(order: Array, strata: Array) -> Array:
    """Mix the strata, each in its own order, so that any start of the result has them in about their shares."""
    codes = np.unique(strata[order], return_inverse=True)[1]
    counts, ranks = np.bincount(codes), np.empty(len(order))
    ranks[np.argsort(codes, kind="stable")] = np.arange(len(order))
    ranks -= (np.cumsum(counts) - counts)[codes]
    return order[np.argsort(np.where(ranks > 0, (ranks + 0.5) / counts[codes], 0), kind="stable")]
