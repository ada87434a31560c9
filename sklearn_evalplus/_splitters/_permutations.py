"""Shuffles of the target that keep the structure of the groups."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import gammaln, ndtri
from scipy.stats import rankdata

from .._data.arrays import Array, Split, codes_by_appearance, is_sparse, take_rows, with_natural_dtype
from .._data.targets import Dataset, Target

_ENOUGH_PERMUTATIONS = 10_000
_MOST_ROWS, _MOST_COLUMNS = 5000, 200  # on which weights are checked
_BY_CHANCE, _NEARLY_NONE = 0.001, 0.05
_PLAINLY = 3  # standard errors of a rank correlation


@dataclass(frozen=True, eq=False)
class Permutations:
    """Shuffles of the target among rows or whole groups, each of which stays inside its block."""

    scheme: str  # "rows", "between_groups", "within_groups" or, in time order, "shifts"
    values: Array  # a code for each row's target
    units: Array  # of each row: the row itself, or its group or period if targets move between those
    blocks: Array  # of each row
    is_within_folds: bool = False

    @classmethod
    def of(cls, data: Dataset) -> "Permutations":
        """Return the free shuffles. Rows and groups without weight trade no target with the others."""
        target, weights = data.target, data.sample_weight
        if weights is not None:
            _check_weights(data.X, target, weights)
        values, rows = _codes_of_rows(target.y.reshape(len(target.y), -1).T), np.arange(len(target.y))
        units = rows if target.groups is None else target.groups
        weights = target.is_labelled * (1.0 if weights is None else weights)
        if target.periods is not None:
            return cls("shifts", values, target.periods, 1 * (weights == 0))
        firsts = np.unique(units, return_index=True)[1]
        if not np.array_equal(values, values[firsts][units]):
            return cls("within_groups", values, rows, _codes_of_rows([units, _blocks_by_weight(target, rows, weights)]))
        blocks = _blocks_by_weight(target, firsts, np.bincount(units, weights) / np.bincount(units))
        return cls("rows" if target.groups is None else "between_groups", values, units, blocks[units])

    def within_folds(self, splits: Sequence[Split]) -> "Permutations":
        """Return the shuffles that leave every training set and every test part with the targets that it has."""
        blocks = self.blocks
        for part in (part for split in splits for part in split):
            blocks = _codes_of_rows([blocks, np.bincount(part.array(), minlength=len(blocks))])
        return replace(self, blocks=blocks, is_within_folds=True)

    def loses_little_of(self, free: "Permutations") -> bool:
        """Return whether these shuffles are about as many, and move about as many targets, as the free ones."""
        moves_enough = 1 - self.share_kept() >= 0.75 * (1 - free.share_kept())
        return moves_enough and self.count() >= min(free.count(), _ENOUGH_PERMUTATIONS)

    @cached_property
    def _firsts(self) -> Array:
        """One row of each unit."""
        return np.unique(self.units, return_index=True)[1]

    def draw(self, rng: np.random.Generator) -> Array:
        """Return, for each row, the row whose target it gets."""
        if self.scheme == "shifts":
            order, rows = np.arange(len(self.units)), np.lexsort((self.units, self.blocks))[: (self.blocks == 0).sum()]
            order[rows] = np.roll(rows, -rng.choice(np.unique(self.units[rows], return_index=True)[1]))
            return order
        firsts, blocks = self._firsts, self.blocks[self._firsts]
        if self.scheme == "between_groups" and not (self.is_within_folds or blocks.any()):
            return np.asarray(rng.permutation(firsts)[self.units])
        order = np.empty(len(firsts), dtype=np.intp)
        order[np.argsort(blocks, kind="stable")] = np.lexsort((rng.random(len(order)), blocks))
        return np.asarray(firsts[order][self.units])

    @cached_property
    def _ties(self) -> tuple[Array, Array]:
        """The block, and the number of units, of each pair of a block and a target."""
        pairs, counts = np.unique(np.column_stack([self.blocks, self.values])[self._firsts], axis=0, return_counts=True)
        return pairs[:, 0], counts

    def count(self) -> float:
        """Return the number of distinct targets that can be drawn, up to 1e18."""
        if self.scheme == "shifts":
            return float(len(self._firsts))
        blocks, ties = self._ties
        logarithm = gammaln(np.bincount(blocks, ties) + 1).sum() - gammaln(ties + 1).sum()
        return float(round(math.exp(min(logarithm, math.log(1e18)))))

    def share_kept(self) -> float:
        """Return the share of the units that a shuffle is expected to leave with their own target."""
        blocks, ties = self._ties
        return float((ties**2 / np.bincount(blocks, ties)[blocks]).sum() / ties.sum())

    def share_of_fixed_rows(self) -> float:
        """Return the share of the rows whose target no shuffle can change, because their whole block has the same."""
        return float(np.mean(np.bincount(self._ties[0])[self.blocks] == 1))


def _blocks_by_weight(target: Target, rows: Array, weights: Array) -> Array:
    """Return blocks whose weights lie within a factor of two, unless the weights plainly follow the targets.

    A target that is no class takes its weight along. One that followed the features would then misfit its new row,
    and the true targets would score best by that alone.
    """
    is_counted = weights > 0
    blocks = np.where(is_counted, 0, 1)
    if target.n_classes or not np.ptp(weights):
        return blocks
    if not _follow_the_target(weights[is_counted], target.y[rows[is_counted]]):
        blocks[is_counted] = np.log2(weights[is_counted] / weights.max()).round()
    return codes_by_appearance(blocks)


def _follow_the_target(weights: Array, y: Array) -> bool:
    """Return whether the weights plainly rise or fall with a column of y, or with its distance from the median."""
    ranks = rankdata(weights.astype(np.float32))  # so that rounding breaks no tie
    sides = (side for column in _centred_ranks(y) for side in (column, np.abs(column)))
    correlations = (np.corrcoef(side, ranks)[0, 1] for side in sides if np.ptp(side) and np.ptp(ranks))
    return any(abs(one) * math.sqrt(len(y)) > _PLAINLY for one in correlations)


def _centred_ranks(y: Array) -> list[Array]:
    columns = [y[name] for name in y.dtype.names] if y.dtype.names else y.reshape(len(y), -1).T
    return [rankdata(np.unique(column, return_inverse=True)[1]) - (len(y) + 1) / 2 for column in columns]


def _codes_of_rows(columns: Iterable[Array]) -> Array:
    """Number the distinct rows of a table that is given by its columns."""
    codes = np.zeros(1, dtype=np.intp)
    for column in map(codes_by_appearance, columns):
        codes = codes_by_appearance(codes * len(column) + column)
    return codes


def _check_weights(X: Any, target: Target, weights: Array) -> None:
    """Refuse weights that follow both X and y. No shuffle keeps both ties, so even noise would seem to be skill.

    Rows with about the same target are paired, and their weights and features compared. Weights that move with their
    target must not follow a feature then. Others may, but only in the same way for every target.
    """
    rows = np.arange(len(weights)) if target.groups is None else np.unique(target.groups, return_index=True)[1]
    rows = np.random.default_rng(0).permutation(rows[weights[rows] > 0])[:_MOST_ROWS]
    logs, features = np.log(weights[rows]).astype(np.float32).astype(float), _numeric_columns(take_rows(X, rows))
    if not np.ptp(logs) or any(_is_function_of(logs, one) for one in (*_centred_ranks(target.y[rows]), *features)):
        return
    features = np.vstack([features, np.abs(features) - np.abs(features).mean(axis=1, keepdims=True)])
    move_along = not target.n_classes and _follow_the_target(weights[rows], target.y[rows])
    limit = -ndtri(_BY_CHANCE / 4 / len(features))
    for ranks in _centred_ranks(target.y[rows]):
        if not move_along and _any_beyond(limit, features * ranks):  # X does tell of y, so no alarm is false
            return
        first, second = np.argsort(ranks, kind="stable")[: len(rows) // 2 * 2].reshape(-1, 2).T
        gaps, steps = logs[first] - logs[second], features[:, first] - features[:, second]
        slopes = (steps @ gaps / (steps**2).sum(axis=1).clip(1))[:, None]
        level = ranks[first] - ranks[first].mean()
        slopes_differ = _any_beyond(limit, (gaps - slopes * steps) * steps * level)
        if slopes_differ or (move_along and _any_beyond(limit, gaps * steps)):
            raise ValueError(
                "sample_weight follows both X and y, so a permutation test would find skill in the weights alone. "
                "Leave sample_weight out, or use weights that depend on only one of them."
            )


def _any_beyond(limit: float, terms: Array) -> bool:
    """Return whether the sum of any row of terms is more than this many standard errors from 0."""
    return bool((terms.sum(axis=1) ** 2 > limit**2 * (terms**2).sum(axis=1)).any())


def _numeric_columns(X: Any) -> Array:
    """Return the centred ranks of X's first columns, as columns by rows. Text counts by its sorted order."""
    table = np.asarray(X[:, :_MOST_COLUMNS].toarray() if is_sparse(X) else X, dtype=object)
    columns = map(with_natural_dtype, table.reshape(len(table), -1).T[:_MOST_COLUMNS])
    return np.array([_centred_ranks(one if one.dtype.kind in "biuf" else one.astype(str))[0] for one in columns])


def _is_function_of(values: Array, column: Array) -> bool:
    """Return whether rows that are neighbours in a column have all but the same value."""
    return bool(np.mean(np.diff(values[np.argsort(column, kind="stable")]) ** 2) < _NEARLY_NONE * 2 * values.var())
