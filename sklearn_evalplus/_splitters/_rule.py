"""The run's rule for splitting, applied to the rows of one fit."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._data.arrays import Array, RowSet, codes_by_appearance
from .._data.targets import Dataset
from .._validation import is_integer
from ._assign import assign_holdout
from ._base import Layout
from ._copies import find_copies
from ._draw import split_inside
from ._kfold import NestedKFold


def with_copies(data: Dataset) -> Dataset:
    """Return data without groups with each row and its copies as a group, if there are many copies."""
    if data.groups is not None:
        return data
    return replace(data, target=data.target.with_copies(find_copies(data.X, data.target.y, data.target.strata)))


@dataclass(frozen=True, eq=False)
class SplitRule:
    """The rows that one fit gets, and the ways to split them that keep each group, and each row's copies, together.

    The methods take and return positions among these rows.
    """

    data: Dataset
    rows: Array  # in the data; a bootstrap sample has some of them several times

    def take(self, positions: Array) -> "SplitRule":
        return replace(self, rows=self.rows[positions])

    @cached_property
    def units(self) -> Array:
        """A number for each row, which the rows that must stay together share."""
        groups = self.data.target.groups
        return codes_by_appearance(self.rows if groups is None else groups[self.rows])

    @property
    def n_units(self) -> int:
        return int(self.units.max()) + 1

    @property
    def joins_rows(self) -> bool:
        """Whether a plain split of the rows could break the rule."""
        return self.n_units < len(self.rows)

    def folds(self, cv: Any, shuffle: bool = False) -> list[tuple[Array, Array]]:
        """Return the (train, test) pairs of a splitter or of a number of folds: fewer, if a class has fewer units."""
        if is_integer(cv):
            target = self.data.target
            codes = target.codes[self.rows] if target.n_classes else np.zeros(len(self.rows))
            most = min(len(np.unique(self.units[codes == code])) for code in np.unique(codes))
            cv = NestedKFold(
                max(2, min(cv, most)), stratify=bool(target.kind.stratified_by) and "auto", shuffle=shuffle
            )
        splits = split_inside(RowSet.of(self.rows), cv, self.data)
        return [(self._positions_of(train), self._positions_of(test)) for train, test in splits]

    def _positions_of(self, part: RowSet) -> Array:
        return np.flatnonzero(np.isin(self.rows, part.array()))

    def holdout(self, size: float, seed: int | None) -> tuple[Array, Array]:
        """Return the training and the validation rows: stratified and at random, or without a seed the last rows."""
        target, rng = self.data.target, None if seed is None else np.random.default_rng(seed)
        codes = codes_by_appearance(target.codes[self.rows]) if target.n_classes else None
        layout = Layout(len(self.rows), None if rng is None else codes, self.units if self.joins_rows else None)
        is_held_out = assign_holdout(layout, {"validation_size": size}, rng) == 1
        if codes is not None:  # a class must not be left without training rows
            is_held_out &= ~np.isin(self.units, self.units[~np.isin(codes, codes[~is_held_out])])
        if not is_held_out.any():
            raise ValueError("No validation rows can be held out without taking a whole class. Pass more groups.")
        return np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
