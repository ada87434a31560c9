"""Nested subsets of a training set: whole groups, in the shares of the classes and of the inner validation parts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._data import Array, RowSet, Split, Target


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

        def cut(part: RowSet) -> RowSet:
            rows = part.array()
            return RowSet.of(rows[is_kept[rows]])

        train = cut(self.split.train)
        self._check(self.split.train, train, "a training set")
        inner = [(pair.train, Split(cut(pair.train), cut(pair.test))) for pair in self.inner]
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
    return np.arange(len(target.y)) if target.groups is None else target.groups


def _interleaved(order: Array, strata: Array) -> Array:
    """Mix the strata so that every start of the result holds each of them, in about their overall shares. Each keeps
    its own order.
    """
    codes = np.unique(strata[order], return_inverse=True)[1]
    counts, ranks = np.bincount(codes), np.empty(len(order))
    ranks[np.argsort(codes, kind="stable")] = np.arange(len(order))
    ranks -= (np.cumsum(counts) - counts)[codes]
    return order[np.argsort(np.where(ranks > 0, (ranks + 0.5) / counts[codes], 0), kind="stable")]
