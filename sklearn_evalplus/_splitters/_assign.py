"""Give each row the number of its part. Without a generator, the rows keep their order."""

import math
from typing import Any

import numpy as np

from .._data import Array
from .._validation import is_integer, is_number
from ._base import Layout
from ._groups import balance_groups, cut_groups_in_order


def assign_folds(layout: Layout, n_folds: int, rng: np.random.Generator | None, looseness: float = 0.0) -> Array:
    """Return each row's fold. Without groups or shuffling, these are the folds of ``KFold`` or ``StratifiedKFold``."""
    layout.require_units(n_folds, "folds")
    if layout.groups is not None:
        return _assign_groups(layout, np.full(n_folds, layout.n / n_folds), rng, looseness)
    strata = _strata_or_one(layout)
    counts = np.zeros((strata.max() + 1, n_folds), dtype=np.intp)
    np.add.at(counts, (np.sort(strata), np.arange(layout.n) % n_folds), 1)
    return _deal(strata, counts, rng)


def assign_holdout(layout: Layout, sizes: dict[str, float], rng: np.random.Generator | None) -> Array:
    """Return each row's part: 0 for training, then the named ``sizes`` in their order."""
    layout.require_units(len(sizes) + 1, "non-empty parts")
    held = [int(size) if is_integer(size) else math.ceil(size * layout.n - 1e-9) for size in sizes.values()]
    if min(held) < 1 or sum(held) >= layout.n:
        raise ValueError(f"With {layout.n} rows, {sizes} leave a part empty. Use other sizes or more data.")
    if layout.groups is not None:
        return _assign_groups(layout, np.array([layout.n - sum(held), *held]), rng)
    strata = _strata_or_one(layout)
    left = np.bincount(strata)
    columns: list[Array] = []
    for size in reversed(held):
        columns.insert(0, _apportion(size, left, rng))
        left = left - columns[0]
    return _deal(strata, np.column_stack([left, *columns]), rng)


def check_sizes(**sizes: Any) -> None:
    for name, size in sizes.items():
        if not (size >= 1 if is_integer(size) else is_number(size) and 0 < size < 1):
            raise ValueError(
                f"{name} must be a fraction between 0 and 1, or a row count of at least 1, so that no part is "
                f"empty; got {size!r}."
            )
    if sum(size for size in sizes.values() if not is_integer(size)) >= 1 - 1e-12:
        raise ValueError(f"{sizes} leave the training part empty. They must add up to less than 1.")


def _strata_or_one(layout: Layout) -> Array:
    return np.zeros(layout.n, dtype=np.intp) if layout.strata is None else layout.strata


def _apportion(total: int, available: Array, rng: np.random.Generator | None) -> Array:
    """Share ``total`` rows among the strata by largest remainder."""
    shares, remainders = np.divmod(available.astype(np.int64) * total, available.sum())
    tie_break = np.arange(len(available)) if rng is None else rng.permutation(len(available))
    shares[np.lexsort((tie_break, -remainders))[: total - shares.sum()]] += 1
    return np.asarray(shares)


def _deal(strata: Array, counts: Array, rng: np.random.Generator | None) -> Array:
    """Hand out each stratum's rows, ``counts[stratum, part]`` to each part."""
    order = np.arange(len(strata)) if rng is None else rng.permutation(len(strata))
    parts = np.empty(len(strata), dtype=np.intp)
    dealt = np.repeat(np.tile(np.arange(counts.shape[1]), len(counts)), counts.ravel())
    parts[order[np.argsort(strata[order], kind="stable")]] = dealt
    return parts


def _assign_groups(layout: Layout, sizes: Array, rng: np.random.Generator | None, looseness: float = 0.0) -> Array:
    assert layout.groups is not None
    if rng is None and layout.strata is None:
        return np.take(cut_groups_in_order(np.bincount(layout.groups), sizes), layout.groups)
    strata = _strata_or_one(layout)
    counts = np.zeros((layout.groups.max() + 1, strata.max() + 1))
    np.add.at(counts, (layout.groups, strata), 1)
    return np.take(balance_groups(counts, sizes / layout.n, rng, looseness), layout.groups)
