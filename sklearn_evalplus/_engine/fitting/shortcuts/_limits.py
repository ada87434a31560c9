"""A limit on the size of trees changes nothing if no tree reached it."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...._data import Array, RowSet
from ._interface import Fitted, Shortcut, is_count

Limits: TypeAlias = tuple[float, ...]  # such as the depth and the number of leaves; infinite where there is none


class Ensemble(NamedTuple):
    """A fitted model of some rounds, in each of which it added trees."""

    model: Any
    respond: Callable[[int, str, RowSet], Any]  # for the member at this position
    reached: Callable[[], Array | None]  # rounds by limits: the size of each round's largest tree; None if not known


def or_unlimited(limit: Any) -> float:
    return math.inf if limit is None or limit <= 0 else limit


def serve_by_limits(sizes: Sequence[tuple[Limits, int]], fit: Callable[[int], Ensemble]) -> Iterator[Fitted]:
    """Fit the loosest and longest member, let it answer for all that it can, and go on with the rest.

    ``sizes`` has each member's limits and number of rounds, and ``fit`` fits the member at a position.
    """
    left = sorted(range(len(sizes)), key=lambda member: sizes[member], reverse=True)
    while left:
        own_limits, own_rounds = sizes[left[0]]
        ensemble = fit(left[0])
        reached = ensemble.reached() if any(sizes[member][0] != own_limits for member in left) else None
        served = [
            member
            for member in left
            if sizes[member][1] <= own_rounds and _are_alike(own_limits, *sizes[member], reached)
        ]
        for member in sorted(served, key=lambda member: sizes[member][1]):
            yield Fitted(member, partial(ensemble.respond, member), ensemble.model, is_own_fit=member == left[0])
        left = [member for member in left if member not in served]


def _are_alike(own_limits: Limits, limits: Limits, n_rounds: int, reached: Array | None) -> bool:
    if limits == own_limits or reached is None:
        return limits == own_limits
    # Strictly below: a tree that just meets its limit has not tried its last leaves, so has drawn fewer numbers.
    is_unreached = reached[:n_rounds].max(axis=0, initial=0) < np.minimum(own_limits, limits)
    return bool((np.equal(own_limits, limits) | is_unreached).all())


def tree_limits(estimator: Any) -> Limits:
    return or_unlimited(estimator.max_depth), or_unlimited(estimator.max_leaf_nodes)


def has_valid_limits(estimator: Any) -> bool:
    depth, leaves = estimator.max_depth, estimator.max_leaf_nodes
    return (depth is None or is_count(depth)) and (leaves is None or is_count(leaves, 2))


def size_of_tree(tree: Any) -> tuple[int, int]:
    return tree.tree_.max_depth, tree.tree_.n_leaves


class GrowsTrees(Shortcut):
    """For estimators made of scikit-learn's decision trees, whose ``max_depth`` and ``max_leaf_nodes`` may vary."""

    takes_weights = True

    def fixed(self, estimator: Any) -> dict[str, Any]:
        # With any limit on the leaves, nodes are split in another order.
        return {**super().fixed(estimator), "is_depth_first": estimator.max_leaf_nodes is None}
