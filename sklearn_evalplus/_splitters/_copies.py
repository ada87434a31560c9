"""Copies of a row, as upsampling or a careless join makes them, found by hashing."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from .._data.arrays import Array, Split, codes_by_appearance, is_sparse, n_columns, take_columns, with_natural_dtype
from .._data.targets import Dataset
from .._validation import import_extra

_CELLS_AT_ONCE = 1 << 17
_PROBED_COLUMNS = 8
_MOST_SHUFFLED_COLUMNS = 50
_FEW_CONFLICTS = 0.5  # for each copied row, times the chance that two rows differ in their target
_TIMES_CHANCE = 4  # shuffled columns lose their correlation, and so tie less often than real ones
_MANY = 0.1  # of the distinct rows, or of those of one class
_LEAST_COPIED_ROWS, _LEAST_DISTINCT_ROWS = 3, 16
ARE_DISTINCT_CASES = "If equal rows are different cases, say so with groups=np.arange(len(y))."


def find_copies(X: Any, y: Array, strata: Array | None) -> Array | None:
    """Return a number for each row that only its copies share, or None if the data have few or no copies.

    A copy equals its row in features and target. Equal rows are no copies if the features are too coarse to tell cases
    apart: rows with the same features often differ in their target, or about as many would be equal by chance.
    ``strata`` number the classes. Each is looked at by itself, since upsampling copies only the rare one.
    """
    try:
        X = _as_table(X)
        hashes = _row_hashes(X)
    except (TypeError, ValueError):  # rows that cannot be hashed
        return None
    distinct, features = np.unique(hashes, return_inverse=True)
    if not _LEAST_DISTINCT_ROWS <= len(distinct) <= len(y) - _LEAST_COPIED_ROWS:
        return None
    labels = _hash_numbers(y.reshape(len(y), -1) if y.dtype.kind in "biuf" else _codes_of_cells(y))
    strata = np.zeros(len(y), dtype=np.intp) if strata is None else strata
    _, firsts, copies, sizes = np.unique(_mix(hashes) + labels, True, True, True)
    has_conflict = np.bincount(features[firsts])[features[firsts]] > 1  # its features also come with another target
    _, label_codes, label_counts = np.unique(labels, return_inverse=True, return_counts=True)
    share_unlike = 1 - label_counts[label_codes[firsts]] / len(y)
    n_distinct, n_copied, n_conflicts, n_unlike = (
        np.bincount(strata[firsts], counts)
        for counts in (None, (sizes > 1) & ~has_conflict, has_conflict, share_unlike)
    )
    has_many = n_copied >= np.maximum(_MANY * n_distinct, _LEAST_COPIED_ROWS)
    has_many &= n_conflicts * n_distinct <= _FEW_CONFLICTS * n_copied * n_unlike
    if not has_many.any():
        return None
    is_beyond_chance = np.bincount(strata) - n_distinct >= _TIMES_CHANCE * _repeats_by_chance(X, labels, strata)
    return copies if (has_many & is_beyond_chance).any() else None


def unparted(copies: Array, splits: Sequence[Split], strata: Array | None) -> Array:
    """Refuse given splits that part many copies. Return the copies, without the few links that the splits cut."""
    strata = np.zeros(len(copies), dtype=np.intp) if strata is None else strata
    is_tested, is_parted = np.zeros((2, len(copies)), dtype=bool)
    for train, test in ((split.train.array(), split.test.array()) for split in splits):
        is_tested[test] = True
        is_parted[test[np.isin(copies[test], copies[train], kind="table")]] = True
    n_parted, n_tested = np.bincount(strata, is_parted), np.bincount(strata, is_tested)
    if (n_parted >= np.maximum(_MANY / 2 * n_tested, 2)).any():
        raise ValueError(
            f"cv puts copies of a row on both sides of a split, which would leak: {is_parted.sum()} test rows, the "
            f"first at position {is_parted.argmax()}, equal a training row in features and target. Drop the copies, "
            f"and upsample inside the pipeline; or pass an int as cv, which keeps them together. {ARE_DISTINCT_CASES}"
        )
    return np.where(np.isin(copies, copies[is_parted]), len(copies) + np.arange(len(copies)), copies)


def holds_rows_of(table: Any, data: Dataset) -> bool:
    """Return whether more rows of a table equal one of X than new rows would, as far as X's own repeats show."""
    try:  # a learner may have been given its rows in another container, or in single precision
        both = [
            one.astype(np.float32) if is_sparse(one) else np.asarray(one, dtype=np.float32) for one in (data.X, table)
        ]
        joined = sparse.vstack(list(map(sparse.csr_array, both))) if any(map(is_sparse, both)) else np.concatenate(both)
    except (TypeError, ValueError):
        joined = np.concatenate([np.asarray(one, dtype=object) for one in (data.X, table)])
    ours, theirs = np.split(_row_hashes(_as_table(joined)), [data.n])
    sizes = np.unique(ours, return_counts=True)[1]
    has_copies = find_copies(data.X, data.target.y, data.target.strata) is not None
    by_chance = 0 if has_copies else len(theirs) * sizes[sizes > 1].sum() / data.n
    return bool(np.isin(theirs, ours).sum() > by_chance + 3 * np.sqrt(by_chance))


def _as_table(X: Any) -> Any:
    """Return X in a container with columns, if it has a few, so that its own container makes no difference."""
    if is_sparse(X):
        return X.toarray() if X.shape[1] <= _MOST_SHUFFLED_COLUMNS else X.tocsr()
    if isinstance(X, list | tuple) and isinstance(X[0], list | tuple | np.ndarray | int | float):
        table = np.array(X, dtype=object)
        return table if table.size and isinstance(table.flat[0], str) else with_natural_dtype(table)
    return X[:, None] if isinstance(X, np.ndarray) and X.ndim == 1 and X.dtype.kind in "biuf" else X


def _codes_of_cells(y: Array) -> Array:
    return codes_by_appearance(y.ravel()).reshape(len(y), -1)


def _repeats_by_chance(X: Any, labels: Array, strata: Array) -> Array:
    """Return, by stratum, how many rows repeat another once the target and each column are shuffled within it."""
    width = n_columns(X) or 0
    if not 0 < width <= _MOST_SHUFFLED_COLUMNS:
        return np.zeros(strata.max() + 1)
    rng, in_order = np.random.default_rng(0), np.sort(strata)
    hashes = in_order.astype(np.uint64)
    for cells in (labels, *(_row_hashes(take_columns(X, np.array([column]))) for column in range(width))):
        # Sorted first, so that the order of the rows changes nothing.
        hashes = _mix(hashes + cells[np.lexsort((cells, strata))][np.lexsort((rng.random(len(strata)), in_order))])
    return np.bincount(strata) - np.bincount(in_order[np.unique(hashes, return_index=True)[1]])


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
    return _mix(codes_by_appearance(np.fromiter(map(_hashable, X), dtype=object)).astype(np.uint64))


def _hashable(cell: Any) -> Any:
    if isinstance(cell, np.ndarray | list | tuple | dict):
        return tuple(map(_hashable, cell.items() if isinstance(cell, dict) else cell))
    return cell if cell == cell else None  # each NaN has a hash of its own


def _mix(bits: Array) -> Array:
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray(bits ^ (bits >> np.uint64(29)))


def _hash_numbers(table: Array) -> Array:
    factors = np.random.default_rng(0).integers(2**63, size=table.shape[1], dtype=np.uint64) | np.uint64(1)
    step = max(1, _CELLS_AT_ONCE // max(1, table.shape[1]))
    blocks = (np.array(table[start : start + step], dtype=float, order="C") for start in range(0, len(table), step))
    return np.concatenate([(_mix(block.view(np.uint64)) * factors).sum(axis=1) for block in blocks])
