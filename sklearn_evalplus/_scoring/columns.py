"""Formulas for several labels, outputs or classes, each made from the formula for one column."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np

from .._data.arrays import Array
from .._data.targets import Target
from ..metrics._counts import divide
from .formulas import Formula, FromCounts, are_probabilities, or_ones, without
from .ranking import Ranking, RocAuc


@dataclass(frozen=True)
class ByColumn(Formula):
    """The mean of a formula over the columns. One column of classes has a column for each class against the rest."""

    formula: Formula
    average: str = "macro"  # or "weighted", by the rows that have a label; or "micro", with all cells as one column
    is_by_pairs: bool = False  # each class is set against each other one in turn

    def read(self, target: Target, rows: Array, response: Array) -> tuple[Array, Array] | None:
        if (inputs := super().read(target, rows, response)) is None:
            return None
        if target.n_classes:
            truth = inputs[0][:, None] == np.arange(target.n_classes)
            is_scaled = are_probabilities(response, target.n_classes) or not isinstance(self.formula, RocAuc)
            return (truth, response) if is_scaled and response.shape == truth.shape else None
        if isinstance(self.formula, FromCounts):
            return (inputs[0].astype(np.intp), response.astype(np.intp)) if np.isin(response, (0, 1)).all() else None
        if isinstance(self.formula, Ranking):
            return inputs[0] == 1, response
        return self.formula.read(target, rows, response)

    def rounds_alike(self, response: Array, weights: Array | None) -> bool:
        return self.formula.rounds_alike(response, weights)

    def _pieces(self, truth: Array) -> Iterator[tuple[Any, int, Array]]:
        """Yield the rows and the column of each score, and the rows by which a weighted mean counts it."""
        if not self.is_by_pairs:
            yield from ((slice(None), column, labels > 0) for column, labels in enumerate(truth.T))
        for column, other in permutations(range(truth.shape[1]), 2) if self.is_by_pairs else ():
            is_either = truth[:, column] | truth[:, other]
            yield np.flatnonzero(is_either), column, is_either

    def _one(self, truth: Array, response: Array, weights: Array | None, rows: Any, column: int) -> float:
        return self.formula.one(truth[rows, column], response[rows, column], None if weights is None else weights[rows])

    def one(self, truth: Array, response: Array, weights: Array | None) -> float:
        if self.average == "micro":
            by_cell = None if weights is None else weights.repeat(truth.shape[1])
            return self.formula.one(truth.ravel(), response.ravel(), by_cell)
        values, shares = [], []
        for rows, column, members in self._pieces(truth):
            shares.append(float(or_ones(weights, truth) @ members) if self.average == "weighted" else 1.0)
            values.append(shares[-1] and self._one(truth, response, weights, rows, column))
        return float(divide(np.multiply(values, shares).sum(), sum(shares), 0.0))

    def left_out(self, truth: Array, response: Array, weights: Array) -> Array:
        if self.average == "micro":  # to first order, a row's cells add up
            by_cell = self.formula.left_out(truth.ravel(), response.ravel(), weights.repeat(truth.shape[1]))
            whole = self.one(truth, response, weights)
            return np.asarray(whole + (by_cell.reshape(truth.shape) - whole).sum(axis=1))
        total, shares = np.zeros((2, len(truth)))
        for rows, column, members in self._pieces(truth):
            values = np.full(len(truth), whole := self._one(truth, response, weights, rows, column))
            values[rows] = self.formula.left_out(truth[rows, column], response[rows, column], weights[rows])
            share = without(weights @ members, weights * members) if self.average == "weighted" else 1.0
            total += np.where(share, np.nan_to_num(values, nan=whole) * share, 0)  # a label's only row keeps its score
            shares += share
        return divide(total, shares)

    def on_one_scale(self, truth: Array, response: Array, part_numbers: Array, weights: Array) -> Array:
        if self.average == "micro" or self.is_by_pairs:  # these compare other cells than those that would be aligned
            return response
        columns = zip(truth.T, response.T, strict=True)
        return np.column_stack([self.formula.on_one_scale(*one, part_numbers, weights) for one in columns])
