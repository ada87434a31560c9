"""One tree serves every ``ccp_alpha``, and every limit on its size that it did not reach."""

import math
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor

from ...._data import Array, RowSet
from ...._validation import is_number
from ._interface import INVALID, Declined, Fitted, Work, first_unmet
from ._limits import (
    Ensemble,
    GrowsTrees,
    Limits,
    has_valid_limits,
    or_unlimited,
    serve_by_limits,
    size_of_tree,
    tree_limits,
)

_NEAR = 1e-11


class Trees(GrowsTrees):
    """Serves ``max_depth``, ``max_leaf_nodes`` and ``ccp_alpha``."""

    name = "tree limits and pruning"
    classes = (DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor)
    varied = ("max_depth", "max_leaf_nodes", "ccp_alpha")
    known = """categorical_features class_weight criterion max_features min_impurity_decrease min_samples_leaf
        min_samples_split min_weight_fraction_leaf monotonic_cst random_state splitter"""

    def refusal(self, estimator: Any) -> str | None:
        return first_unmet(
            {
                "it has categorical features": getattr(estimator, "categorical_features", None) is None,
                INVALID: has_valid_limits(estimator) and is_number(estimator.ccp_alpha) and estimator.ccp_alpha >= 0,
            }
        )

    def limits_of(self, members: list[Any]) -> list[Limits]:
        """Return the limits under which each member's tree is grown."""
        return [tree_limits(member) for member in members]

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        if work.y.ndim > 1 and is_classifier(members[0]):
            raise Declined("the target has several columns")
        limits = self.limits_of(members)

        def fit(member: int) -> Ensemble:
            depth = limits[member][0]
            tree = clone(members[member]).set_params(ccp_alpha=0.0, max_depth=None if depth == math.inf else depth)
            grown = GrownTree(work.fit(tree), lambda rows: tree.apply(work.inputs.part(rows, own=True)))

            def respond(served: int, method: str, rows: RowSet) -> Array:
                return grown.respond(or_unlimited(members[served].max_depth), members[served].ccp_alpha, method, rows)

            return Ensemble(tree, respond, lambda: np.array([size_of_tree(tree)]))

        return serve_by_limits([(own, 1) for own in limits], fit)


class CutTrees(Trees):
    """Serves every ``max_depth`` by cutting the deepest tree. A separate fit may break ties in another way."""

    name = "cut trees"
    is_approximate = True

    def limits_of(self, members: list[Any]) -> list[Limits]:
        depth = max(or_unlimited(member.max_depth) for member in members)
        return [(depth, or_unlimited(member.max_leaf_nodes)) for member in members]


class GrownTree:
    """A fitted, unpruned tree, which predicts as if it were cut at a depth and then pruned."""

    def __init__(self, tree: Any, apply: Callable[[RowSet], Array]) -> None:
        self._tree, self._nodes = tree, tree.tree_
        self._has_classes = is_classifier(tree)
        self._leaves_of = cache(apply)
        self._latest_ends: dict[tuple[float, float], Array] = {}  # a candidate's questions come together

    @cached_property
    def _levels(self) -> list[Array]:
        """The inner nodes at each depth."""
        left, right = self._nodes.children_left, self._nodes.children_right
        levels, nodes = [], np.zeros(1, dtype=np.intp)
        while len(nodes := nodes[left[nodes] >= 0]):
            levels.append(nodes)
            nodes = np.concatenate([left[nodes], right[nodes]])
        return levels

    def _find_ends(self, depth: float, ccp_alpha: float) -> Array:
        """Return, for each node, the node at which a row that is bound for it stops."""
        nodes = self._nodes
        left, right = nodes.children_left, nodes.children_right
        kept = self._levels[: int(min(depth, len(self._levels)))]
        is_split = np.zeros(nodes.node_count, dtype=bool)
        costs = nodes.impurity * nodes.weighted_n_node_samples / nodes.weighted_n_node_samples[0] + ccp_alpha
        doubt = _NEAR * costs[0]
        is_doubtful = np.zeros(nodes.node_count, dtype=bool)
        for level in reversed(kept):  # the cheapest subtree, from the leaves up
            below = costs[left[level]] + costs[right[level]]
            is_split[level] = (below < costs[level]) | (ccp_alpha == 0)
            is_doubtful[level] = (np.abs(below - costs[level]) <= doubt) & (ccp_alpha > 0)
            costs[level] = np.minimum(below, costs[level])
        ends = np.arange(nodes.node_count)
        for level in self._levels:
            is_reached = ends[level] == level
            if (is_reached & is_doubtful[level]).any():
                raise Declined("rounding would decide whether a branch is pruned")
            stopped = level[~(is_reached & is_split[level])]
            ends[left[stopped]] = ends[right[stopped]] = ends[stopped]
        return ends

    def respond(self, depth: float, ccp_alpha: float, method: str, rows: RowSet) -> Array:
        ends = self._leaves_of(rows)
        if ccp_alpha or depth < self._nodes.max_depth:
            if (depth, ccp_alpha) not in self._latest_ends:
                self._latest_ends = {(depth, ccp_alpha): self._find_ends(depth, ccp_alpha)}
            ends = self._latest_ends[depth, ccp_alpha][ends]
        values: Array = self._nodes.value[ends]
        if not self._has_classes:
            return values[:, 0, 0] if self._tree.n_outputs_ == 1 else values[:, :, 0]
        if method not in ("predict", "predict_proba"):
            raise Declined(f"a metric reads {method}")
        return (
            values[:, 0] if method == "predict_proba" else np.asarray(self._tree.classes_[values[:, 0].argmax(axis=1)])
        )
