"""Shuffles of the target that keep the structure of the groups."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from .._data import Array, Target, codes_by_appearance


@dataclass(frozen=True, eq=False)
class Permutations:
    """``scheme`` is "rows", "between_groups" or "within_groups"."""

    scheme: str
    values: Array  # a code for each row's target
    groups: Array  # codes; one group if there are none

    @classmethod
    def of(cls, target: Target) -> "Permutations":
        columns = [codes_by_appearance(column) for column in target.y.reshape(len(target.y), -1).T]
        values = np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel()
        if target.groups is None:
            return cls("rows", values, np.zeros_like(values))
        firsts = np.unique(target.groups, return_index=True)[1]
        is_constant = np.array_equal(values, values[firsts][target.groups])
        return cls("between_groups" if is_constant else "within_groups", values, target.groups)

    def draw(self, rng: np.random.Generator) -> Array:
        """For each row, the row whose target it gets."""
        if self.scheme == "between_groups":
            return np.asarray(rng.permutation(np.unique(self.groups, return_index=True)[1])[self.groups])
        order = np.empty(len(self.groups), dtype=np.intp)
        order[np.argsort(self.groups, kind="stable")] = np.lexsort((rng.random(len(order)), self.groups))
        return order

    def count(self) -> float:
        """The number of distinct targets that can be drawn, up to 1e18."""
        values, blocks = self.values, self.groups
        if self.scheme == "between_groups":
            values = values[np.unique(self.groups, return_index=True)[1]]
            blocks = np.zeros_like(values)
        ties = np.unique(np.column_stack([blocks, values]), axis=0, return_counts=True)[1]
        logarithm = gammaln(np.bincount(blocks) + 1).sum() - gammaln(ties + 1).sum()
        return float(round(math.exp(min(logarithm, math.log(1e18)))))

    def share_of_fixed_rows(self) -> float:
        """Of those whose target no shuffle can change, because their whole group has the same."""
        if self.scheme != "within_groups":
            return 0.0
        n_values = np.bincount(np.unique(np.column_stack([self.groups, self.values]), axis=0)[:, 0])
        return float(np.mean(n_values[self.groups] == 1))
