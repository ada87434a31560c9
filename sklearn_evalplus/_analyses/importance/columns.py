"""Naming the columns of X, and replacing some of them, in the container that they came in."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..._data import Array, is_sparse, take_rows, with_natural_dtype
from ..._validation import is_integer, suggestion


def with_columns(X: Any) -> Any:
    """Return X as a table whose columns can be shuffled, or refuse it."""
    if isinstance(X, list | tuple) and len({np.shape(row) for row in X}) == 1 and np.ndim(X[0]):
        return with_natural_dtype(np.array(X, dtype=object))
    is_known = isinstance(X, np.ndarray) or is_sparse(X) or hasattr(X, "iloc") or hasattr(X, "with_columns")
    if not is_known or len(X.shape) < 2:
        raise TypeError(
            f"X must have columns to shuffle, as an array, a sparse matrix or a pandas or polars table does; got "
            f"{type(X).__name__}. For texts, fit on a table with the text in a column, through a ColumnTransformer."
        )
    return X


def column_names(X: Any) -> list[Any]:
    return list(X.columns) if hasattr(X, "columns") else [f"x{position}" for position in range(X.shape[1])]


def read_features(features: Any, X: Any) -> tuple[list[Any], list[list[int]]]:
    """Return the name of each feature, and the positions of its columns."""
    names = column_names(X)
    if features is None:
        return names, [[position] for position in range(len(names))]
    if not isinstance(features, Mapping) or not features:
        raise TypeError(f'features must map a name to its columns, as in {{"age": ["age"]}}; got {features!r}.')
    positions = defaultdict(list)
    for position, name in enumerate(names):
        positions[name].append(position)

    def find(column: Any, feature: Any) -> list[int]:
        if column in positions and not isinstance(column, bool | np.bool_):
            return positions[column]
        if is_integer(column) and 0 <= column < len(names) and not any(map(is_integer, names)):
            return [int(column)]
        raise ValueError(
            f"features[{feature!r}] has {column!r}, which is neither the name nor the position of one of the "
            f"{len(names)} columns of X.{suggestion(column, names)}"
        )

    columns = []
    for feature, given in features.items():
        listed = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
        if not listed:
            raise ValueError(f"features[{feature!r}] has no columns. Give it some, or leave it out.")
        columns.append(sorted({position for column in listed for position in find(column, feature)}))
    return list(features), columns


def with_borrowed_columns(X: Any, rows: Array, columns: list[int], donors: Array) -> Any:
    """Return these rows of X, with the donor rows' values in these columns."""
    own = take_rows(X, rows)
    if is_sparse(X):
        # Not by multiplying with a mask, since 0 times NaN is NaN.
        is_borrowed = np.isin(np.arange(X.shape[1]), columns)
        own, lent = own.tocsr(), take_rows(X, donors).tocsr()
        own.data[is_borrowed[own.indices]] = 0
        lent.data[~is_borrowed[lent.indices]] = 0
        mixed = own + lent
        mixed.eliminate_zeros()
        return mixed
    if isinstance(X, np.ndarray):
        own[:, columns] = X[np.ix_(donors, columns)]
        return own
    if not hasattr(X, "iloc"):
        return own.with_columns([X.to_series(column).gather(donors) for column in columns])
    own = own.copy(deep=False)
    for column in columns:
        own.isetitem(column, X.iloc[donors, column].set_axis(own.index))
    return own
