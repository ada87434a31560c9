"""One split into training, validation and test rows."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations
from typing import Any

import numpy as np

from .._data.arrays import Array, as_column, as_ids, as_sliceable, first_leaked, n_rows, take_rows
from .._data.names import check_index_order
from .._validation import check_flag
from ._base import Layout, NestedSplit, SeededSplitter, assign_holdout, check_sizes


class HoldoutSplit(SeededSplitter):
    """Split the rows once into training, validation and test parts.

    .. warning::
        ``GridSearchCV(refit=True)`` refits on every row that it is given, the test rows included, so that model must
        not be scored on the test part. ``NestedCrossValidator(estimator, grid, cv=HoldoutSplit())`` does it right:
        it tunes on the validation part, tests once, and only then refits on everything.

    Parameters
    ----------
    validation_size, test_size : float or int, default=0.2
        Fractions (rounded up) or row counts. With groups, they are kept as closely as the groups allow.
    stratify : "auto" or bool, default="auto"
        ``"auto"`` stratifies class labels when shuffling. ``True`` always stratifies, a continuous target by quantiles.
    shuffle : bool, default=True
        ``False`` cuts the rows in their order: training, validation, test.
    random_state : int, RandomState or None, default=0
        Whatever its value, one splitter object always gives the same split for the same data.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_evalplus import HoldoutSplit
    >>> [len(part) for part in HoldoutSplit(0.25, 0.25).split_three_way(np.zeros((100, 1)))]
    [50, 25, 25]
    """

    n_splits = 1

    def __init__(
        self,
        validation_size: float = 0.2,
        test_size: float = 0.2,
        *,
        stratify: bool | str = "auto",
        shuffle: bool = True,
        random_state: Any = 0,
    ) -> None:
        super().__init__(stratify, random_state)
        check_sizes(validation_size=validation_size, test_size=test_size)
        check_flag("shuffle", shuffle)
        self.validation_size = validation_size
        self.test_size = test_size
        self.shuffle = shuffle

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        """Yield one (train, validation) pair. The test rows are in neither."""
        yield self.split_three_way(X, y, groups)[:2]

    def split_three_way(self, X: Any, y: Any = None, groups: Any = None) -> tuple[Array, Array, Array]:
        """Return the (train, validation, test) positions. No group, nor any copy when shuffling, is in two parts.

        Do not score a ``GridSearchCV(refit=True)`` that was given all rows on the test part: it has been refitted on
        those rows. ``NestedCrossValidator(cv=HoldoutSplit())`` does it right.
        """
        sizes = {"validation_size": self.validation_size, "test_size": self.test_size}
        parts = assign_holdout(self._layout(X, y, groups), sizes, self._rng() if self.shuffle else None)
        return np.flatnonzero(parts == 0), np.flatnonzero(parts == 1), np.flatnonzero(parts == 2)

    def split_nested(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[NestedSplit]:
        """Yield one object with ``train`` (training and validation rows), ``test``, and their pair as ``inner``."""
        train, validation, test = self.split_three_way(X, y, groups)
        yield NestedSplit(np.sort(np.concatenate([train, validation])), test, [(train, validation)])

    def _layout(self, X: Any, y: Any, groups: Any) -> Layout:
        if self.shuffle:
            return super()._layout(X, y, groups)
        return Layout.read(X, y, groups, False if self.stratify == "auto" else self.stratify)


class PredefinedHoldoutSplit(HoldoutSplit):
    """A given partition into training, validation and test rows, such as that of a challenge.

    It is used like :class:`HoldoutSplit`, whose warning about ``GridSearchCV`` applies too.

    Parameters
    ----------
    parts : array-like of shape (n_samples,)
        The name of each row's part.
    names : sequence of three names, default=("train", "validation", "test")
        What the training, validation and test parts are called.

    Examples
    --------
    >>> from sklearn_evalplus import PredefinedHoldoutSplit
    >>> cv = PredefinedHoldoutSplit(["test", "train", "dev", "train"], names=("train", "dev", "test"))
    >>> cv.split_three_way(range(4))
    (array([1, 3]), array([2]), array([0]))
    """

    def __init__(self, parts: Any, *, names: Any = ("train", "validation", "test")) -> None:
        self.parts = parts
        self.names = names
        self._positions()

    def _positions(self) -> tuple[Array, Array, Array]:
        names = [] if isinstance(self.names, str) else list(self.names)
        if len(names) != 3 or len(set(names)) != 3:
            raise ValueError(f"names must be three different names, to train, validate and test; got {self.names!r}.")
        parts = as_column(self.parts, "parts").astype(object)
        found = list(dict.fromkeys(parts.tolist()))
        if set(found) - set(names):
            raise ValueError(
                f"parts holds {found[:10]}, but names is {tuple(names)}. Pass names= with the names of the training, "
                "validation and test parts, and drop any other rows."
            )
        if empty := [name for name in names if name not in found]:
            raise ValueError(
                f"No row is in the part {empty[0]!r}; parts holds {found}. For two parts, pass cv=[(train, test)]."
            )
        train, validation, test = (np.flatnonzero(parts == name) for name in names)
        return train, validation, test

    def split_three_way(self, X: Any, y: Any = None, groups: Any = None) -> tuple[Array, Array, Array]:
        """Return the (train, validation, test) positions. A group in two parts is refused."""
        check_index_order({"X": X, "y": y, "parts": self.parts})
        positions = self._positions()
        if (n_given := sum(map(len, positions))) != n_rows(X):
            raise ValueError(f"parts has {n_given} entries for {n_rows(X)} rows. Pass one for each row.")
        if (codes := self._layout(X, y, groups).groups) is not None:
            for first, second in combinations(positions, 2):
                if (row := first_leaked(codes, second, first)) is not None:
                    group = as_ids(groups, "groups")[[row]].tolist()[0]
                    raise ValueError(f"Group {group!r} is in two of the given parts, which would leak. Keep it in one.")
        return positions

    def _layout(self, X: Any, y: Any, groups: Any) -> Layout:
        return Layout.read(X, y, groups, stratify=False)

    def __repr__(self) -> str:
        sizes = (f"{name}: {len(rows)} rows" for name, rows in zip(self.names, self._positions(), strict=True))
        return f"PredefinedHoldoutSplit({', '.join(sizes)})"


def train_validation_test_split(
    *arrays: Any,
    validation_size: float = 0.2,
    test_size: float = 0.2,
    stratify: Any = None,
    groups: Any = None,
    shuffle: bool = True,
    random_state: Any = 0,
) -> list[Any]:
    """Split arrays, tables or lists into training, validation and test parts.

    Parameters
    ----------
    *arrays : array-like
        Containers with the same number of rows.
    validation_size, test_size : float or int, default=0.2
        Fractions or row counts.
    stratify : array-like, optional
        Labels whose shares every part keeps. Continuous values are stratified by quantiles.
    groups : array-like, optional
        The rows of one group stay in one part.
    shuffle : bool, default=True
        ``False`` cuts the rows in their order.
    random_state : int, RandomState or None, default=0
        The seed.

    Returns
    -------
    list
        The training, validation and test part of each array in turn.

    Examples
    --------
    >>> from sklearn_evalplus import train_validation_test_split
    >>> train_validation_test_split(list("abcde"), shuffle=False)
    [['a', 'b', 'c'], ['d'], ['e']]
    """
    check_index_order({f"array {position}": array for position, array in enumerate(arrays)})
    lengths = [n_rows(array) for array in arrays]
    if len(set(lengths)) != 1:
        raise ValueError(f"Pass one or more arrays of the same length; got lengths {lengths}.")
    if isinstance(stratify, bool | str):
        raise ValueError(f"stratify takes the labels themselves here, as in stratify=y; got {stratify!r}.")
    splitter = HoldoutSplit(
        validation_size, test_size, stratify=stratify is not None, shuffle=shuffle, random_state=random_state
    )
    y = np.zeros(lengths[0]) if stratify is None else stratify  # it helps to find copies of a row
    if stratify is None and len(arrays) > 1:
        with suppress(TypeError, ValueError):
            y = as_column(arrays[1], "y")
    parts = splitter.split_three_way(arrays[0], y, groups)
    return [take_rows(array, rows) for array in map(as_sliceable, arrays) for rows in parts]
