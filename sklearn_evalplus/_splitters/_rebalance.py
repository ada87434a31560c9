"""Training sets with equal class counts (Austin, Pe'er and Korem 2025).

Leaving out a positive row leaves fewer positives to train on, so that model scores every row lower. Pooled, such scores
rank the classes the wrong way round. Leaving out a few more rows, at random, takes that effect away.
"""

from collections.abc import Sequence

import numpy as np

from .._data import Array, RowSet, Split, Target

_SEED = 0


def can_rebalance(splits: Sequence[Split], target: Target) -> bool:
    """Not if a training set lacks a class, nor for time-ordered splits, whose training sets are meant to differ."""
    if not target.n_classes or all(train.array().max() < test.array().min() for train, test in splits):
        return False
    is_present = np.array([target.class_counts(split.train.array()) > 0 for split in splits])
    return bool((is_present == is_present[0]).all())


def rebalanced(trains: Sequence[RowSet], target: Target, weights: Array | None) -> list[RowSet]:
    """Cut each class of each training set to the least that any of them has, by whole groups as far as possible."""
    weights = np.ones(len(target.y)) if weights is None else weights
    units = np.arange(len(target.y)) if target.groups is None else target.groups
    masses = np.array(
        [np.bincount(target.codes[rows], weights[rows], target.n_classes) for rows in map(RowSet.array, trains)]
    )
    rng, cut = np.random.default_rng(_SEED), []
    for train, excess in zip(trains, masses - masses.min(axis=0), strict=True):
        rows = train.array()
        order = np.argsort(rng.random(units.max() + 1)[units[rows]], kind="stable")
        is_kept = np.ones(len(rows), dtype=bool)
        for code in np.flatnonzero(excess):
            members = order[target.codes[rows[order]] == code]
            own = weights[rows[members]]
            is_kept[members[:-1][(own.cumsum() - own / 2 < excess[code])[:-1]]] = False
        cut.append(RowSet.of(rows[is_kept]))
    return cut
