"""Rows that are identical in features and target, found by hashing in linear time."""

import math
from typing import Any

import numpy as np

from .._data import Array, Dataset, Split, codes_by_appearance, is_sparse, n_columns, take_columns
from .._validation import import_extra

_CELLS_AT_ONCE = 1 << 17
_PROBED_COLUMNS = 8
_MOST_SHUFFLED_COLUMNS = 50
_FEW_CONFLICTS = 0.1  # of those that chance would give


def share_of_copied_rows(data: Dataset, pairs: list[Split]) -> float:
    """Return the mean share of a split's test rows that have an identical row in its training part.

    It is 0 if the features are too coarse to tell different cases apart: rows with the same features often differ in
    their target, or about as many would be alike by chance.
    """
    try:
        hashes = _row_hashes(data.X)
    except (TypeError, ValueError):  # a container whose rows cannot be hashed gets no note
        return 0.0
    if len(np.unique(hashes)) == data.n:
        return 0.0
    y = data.target.y
    labels = _hash_numbers(y.reshape(data.n, -1) if y.dtype.kind in "biuf" else codes_by_appearance(y)[:, None])
    kinds = np.unique(_mix(hashes) + labels, return_inverse=True)[1]
    features = np.unique(hashes, return_inverse=True)[1]
    n_alike = np.bincount(features)[features] - 1
    differs = 1 - (np.bincount(kinds)[kinds] - 1)[n_alike > 0] / n_alike[n_alike > 0]
    by_chance = 1 - (np.unique(labels, return_counts=True)[1] ** 2).sum() / data.n**2
    if differs.mean() > _FEW_CONFLICTS * by_chance or 2 * _copies_by_chance(data.X, labels) > data.n - kinds.max() - 1:
        return 0.0
    return float(
        np.mean([np.isin(kinds[test.array()], kinds[train.array()], kind="table").mean() for train, test in pairs])
    )


def _copies_by_chance(X: Any, labels: Array) -> int:
    """Return how many rows repeat another once each column is shuffled among the rows with one target."""
    if is_sparse(X) or (n_columns(X) or math.inf) > _MOST_SHUFFLED_COLUMNS:
        return 0
    rng, hashes = np.random.default_rng(0), np.sort(labels)
    for column in range(X.shape[1]):
        order = np.lexsort((rng.random(len(labels)), labels))
        hashes = _mix(hashes + _row_hashes(take_columns(X, np.array([column])))[order])
    return len(hashes) - len(np.unique(hashes))


def _row_hashes(X: Any) -> Array:
    if hasattr(X, "iloc"):
        return np.asarray(import_extra("pandas", "pandas").util.hash_pandas_object(X, index=False))
    if hasattr(X, "hash_rows"):
        return np.asarray(X.hash_rows())
    if is_sparse(X):
        sums = np.cumsum(_mix(_mix(X.data.astype(float).view(np.uint64)) + X.indices.astype(np.uint64)))
        return np.asarray(np.diff(np.append(np.uint64(0), sums)[X.indptr]))
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        table = X.reshape(len(X), -1)
        # A few columns mostly tell all rows apart.
        probe = _hash_numbers(table[:, :: max(1, table.shape[1] // _PROBED_COLUMNS)])
        return probe if len(np.unique(probe)) == len(X) else _hash_numbers(table)
    return np.array([hash(_hashable(row)) for row in X], dtype=np.int64).view(np.uint64)


def _hashable(row: Any) -> Any:
    if isinstance(row, np.ndarray):
        return tuple(row.ravel().tolist())
    return tuple(row.items() if isinstance(row, dict) else row) if isinstance(row, list | dict) else row


def _mix(bits: Array) -> Array:
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray(bits ^ (bits >> np.uint64(29)))


def _hash_numbers(table: Array) -> Array:
    factors = np.random.default_rng(0).integers(2**63, size=table.shape[1], dtype=np.uint64) | np.uint64(1)
    step = max(1, _CELLS_AT_ONCE // max(1, table.shape[1]))
    blocks = (np.array(table[start : start + step], dtype=float, order="C") for start in range(0, len(table), step))
    return np.concatenate([(_mix(block.view(np.uint64)) * factors).sum(axis=1) for block in blocks])
