"""The columns of X: their names, how to replace some in their own container, and which of them a model selected."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import OneHotEncoder

from .._data.arrays import Array, is_sparse, take_rows, with_natural_dtype
from .._estimators import components_in, is_estimator, is_sampler, is_search, is_skipped, stops_early
from .._search.decided import DecidedClassifier
from .._validation import is_integer, suggestion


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


def with_borrowed_columns(X: Any, columns: list[int], rows: Array, donors: Array) -> Any:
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


class Untraceable(Exception):
    """The message names a step whose output cannot be traced back to single columns."""


def _unwrapped(step: Any) -> Any:
    if is_search(step):
        return _unwrapped(step.best_estimator_)
    return _unwrapped(step.estimator_) if stops_early(step) or isinstance(step, DecidedClassifier) else step


def _components(step: Any) -> list[Any]:
    if isinstance(step, Pipeline):
        return [component for _, component in step.steps]
    if isinstance(step, ColumnTransformer):
        return [component for _, component, _ in step.transformers_]
    return [component for _, component in step.transformer_list] if isinstance(step, FeatureUnion) else []


def selects(step: Any) -> bool:
    step = _unwrapped(step)
    if components := _components(step):
        return any(map(selects, components))
    return is_estimator(step) and any(hasattr(component, "get_support") for component in components_in(step))


def selected_columns(model: Any, names: list[Any]) -> Array:
    """Return whether anything made from each column is left after the model's last selection."""
    return np.isin(np.arange(len(names)), _origins(model, np.arange(len(names)), is_last=True))


def _origins(step: Any, origins: Array, is_last: bool) -> Array:
    """Return the column of X behind each output of a step, given the column behind each of its inputs.

    Unless a selection follows, only which of them occur matters.
    """
    step = _unwrapped(step)
    if is_skipped(step) or (is_sampler(step) and not hasattr(step, "transform")):
        return origins
    if isinstance(step, str):  # "drop"
        return origins[:0]
    if isinstance(step, ColumnTransformer):
        inputs = [
            (component, origins[_positions(step, columns, len(origins))])
            for _, component, columns in step.transformers_
        ]
        return np.concatenate([_origins(component, own, is_last) if len(own) else own for component, own in inputs])
    if isinstance(step, FeatureUnion):
        return np.concatenate([_origins(component, origins, is_last) for component in _components(step)])
    if isinstance(step, Pipeline):
        components = _components(step)
        while is_last and components and not selects(components[-1]):  # nothing after the last selection matters
            components = components[:-1]
        for position, component in enumerate(components, start=1):
            origins = _origins(component, origins, is_last and position == len(components))
        return origins
    if hasattr(step, "get_support"):
        return np.asarray(origins[step.get_support()])
    if is_last and not selects(step):
        return origins
    return np.asarray(origins[_inputs_by_name(step, len(origins))])


def _positions(step: ColumnTransformer, columns: Any, n_inputs: int) -> Array:
    names = list(getattr(step, "feature_names_in_", ()))
    if isinstance(columns, slice) and (isinstance(columns.start, str) or isinstance(columns.stop, str)):
        start, stop = columns.start or names[0], columns.stop or names[-1]
        return np.arange(names.index(start), names.index(stop) + 1)
    if not isinstance(columns, slice):
        columns = [names.index(name) if isinstance(name, str) else name for name in np.atleast_1d(columns).tolist()]
    return np.asarray(np.arange(n_inputs)[columns])


def _inputs_by_name(step: Any, n_inputs: int) -> list[int]:
    """Return the input behind each output, for a step that keeps its columns' names, or one-hot encodes them."""
    names = list(getattr(step, "feature_names_in_", [f"x{position}" for position in range(n_inputs)]))
    try:
        outputs = list(step.get_feature_names_out(names))
    except (AttributeError, ValueError):
        raise Untraceable(type(step).__name__) from None
    position_of = {name: position for position, name in enumerate(names)}
    if isinstance(step, OneHotEncoder):
        sources = [[name for name in names if output.startswith(f"{name}_")] for output in outputs]
        outputs = [own[0] if len(own) == 1 else None for own in sources]
    if selects(step) or not position_of.keys() >= set(outputs):
        raise Untraceable(type(step).__name__)
    return [position_of[output] for output in outputs]


def nogueira_stability(selected: Array) -> float:
    """Return Nogueira's stability of a table of splits by columns; NaN with one split, or if none or all are kept."""
    share = selected.mean()
    if len(selected) < 2 or share in (0, 1):
        return math.nan
    return float(1 - selected.var(axis=0, ddof=1).mean() / (share * (1 - share)))
