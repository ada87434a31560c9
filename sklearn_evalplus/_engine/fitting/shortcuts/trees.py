"""Trees and forests: one fit serves every ``ccp_alpha``, every limit on size that it did not reach, and fewer trees.

A forest's trees do not depend on each other, so under a tighter limit only those that reached it are grown again.
"""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import islice
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor
from sklearn.utils.validation import validate_data

from ...._data.arrays import Array, RowSet, is_sparse
from ...._validation import is_number
from ._interface import INVALID, Declined, Fitted, Shortcut, Work, is_count

_NEAR = 1e-11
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


class Trees(GrowsTrees):
    """Serves ``max_depth``, ``max_leaf_nodes`` and ``ccp_alpha``."""

    name = "tree limits and pruning"
    classes = (DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor)
    varied = ("max_depth", "max_leaf_nodes", "ccp_alpha")
    known = """categorical_features class_weight criterion max_features min_impurity_decrease min_samples_leaf
        min_samples_split min_weight_fraction_leaf monotonic_cst random_state splitter"""

    def conditions(self, estimator: Any) -> dict[str, Any]:
        return {
            "it has categorical features": getattr(estimator, "categorical_features", None) is None,
            INVALID: has_valid_limits(estimator) and is_number(estimator.ccp_alpha) and estimator.ccp_alpha >= 0,
        }

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        if work.y.ndim > 1 and is_classifier(members[0]):
            raise Declined("the target has several columns")
        limits = [tree_limits(member) for member in members]  # under which each member's tree is grown
        if self.is_approximate:  # all are cut from one tree
            deepest = max(depth for depth, _ in limits)
            limits = [(deepest, leaves) for _, leaves in limits]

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


class Forests(GrowsTrees):
    """Serves ``n_estimators``, ``max_depth`` and ``max_leaf_nodes`` of random forests and extra trees."""

    name = "shared trees"
    classes = (RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor)
    varied: ClassVar[tuple[str, ...]] = ("n_estimators", "max_depth", "max_leaf_nodes")
    known = """bootstrap categorical_features ccp_alpha class_weight criterion max_features max_samples
        min_impurity_decrease min_samples_leaf min_samples_split min_weight_fraction_leaf monotonic_cst n_jobs
        oob_score random_state verbose warm_start"""

    def conditions(self, estimator: Any) -> dict[str, Any]:
        return {
            "it has categorical features": getattr(estimator, "categorical_features", None) is None,
            INVALID: is_count(estimator.n_estimators) and has_valid_limits(estimator),
        }

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        if work.y.ndim > 1 and is_classifier(members[0]):
            raise Declined("the target has several columns")
        fitted: list[_Forest] = []

        def fit(member: int) -> Ensemble:
            trees = fitted[0].trees_for(members[member]) if fitted else None
            if trees is None:
                fitted[:] = [_Forest(work.fit(clone(members[member])), work)]
            forest = fitted[0]
            own = trees or forest.model.estimators_
            votes = cache(lambda rows: _RunningVote(forest, own, rows))

            def respond(served: int, method: str, rows: RowSet) -> Array:
                return forest.output(method, votes(rows).mean_of(members[served].n_estimators))

            def reached() -> Array | None:  # a pruned tree does not show how far it had grown
                return None if forest.model.ccp_alpha else np.array(list(map(size_of_tree, own)))

            return Ensemble(forest.model, respond, reached)

        return serve_by_limits([(tree_limits(member), member.n_estimators) for member in members], fit)


class CutForests(Forests):
    """Serves every ``max_depth`` by cutting the trees of the deepest forest."""

    name = "cut trees"
    varied = ("n_estimators", "max_depth")
    known = f"{Forests.known} max_leaf_nodes"
    is_approximate = True

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        if work.y.ndim > 1 and is_classifier(members[0]):
            raise Declined("the target has several columns")
        deepest = max(members, key=tree_limits)
        forest = _Forest(work.fit(clone(deepest).set_params(n_estimators=max(m.n_estimators for m in members))), work)
        trees = [GrownTree(tree, partial(forest.leaves_of, tree)) for tree in forest.model.estimators_]

        def respond(member: Any, method: str, rows: RowSet) -> Array:
            depth = or_unlimited(member.max_depth)
            votes = [tree.respond(depth, 0.0, forest.method, rows) for tree in trees[: member.n_estimators]]
            return forest.output(method, np.mean(votes, axis=0))

        return (Fitted(position, partial(respond, member), forest.model) for position, member in enumerate(members))


class _Forest:
    """A fitted forest, whose trees can be asked, and grown again, one by one."""

    def __init__(self, model: Any, work: Work) -> None:
        self.model, self._work = model, work
        self.method = "predict_proba" if is_classifier(model) else "predict"
        self._parts: dict[RowSet, Any] = {}  # a cached method would be a cycle, and keep the forest alive

    def _checked(self, X: Any) -> Any:
        return validate_data(self.model, X, dtype=np.float32, accept_sparse="csr", ensure_all_finite=False, reset=False)

    def part(self, rows: RowSet) -> Any:
        if rows not in self._parts:
            X = self._checked(self._work.inputs.part(rows))
            self.model.estimators_[0].predict(X)  # missing values raise here unless a tree's check lets them through
            self._parts[rows] = X
        return self._parts[rows]

    def leaves_of(self, tree: Any, rows: RowSet) -> Array:
        return np.asarray(tree.tree_.apply(self.part(rows)))

    def vote_of(self, tree: Any, rows: RowSet) -> Array:
        values: Array = tree.tree_.predict(self.part(rows))
        if self.method == "predict_proba":
            return values
        return values[:, 0] if self.model.n_outputs_ == 1 else values[:, :, 0]

    def output(self, method: str, mean: Array) -> Array:
        if method not in ("predict", "predict_proba"):
            raise Declined(f"a metric reads {method}")
        return mean if method == self.method else np.asarray(self.model.classes_.take(mean.argmax(axis=1)))

    def trees_for(self, member: Any) -> list[Any] | None:
        """Return the trees of a forest with tighter limits, or None if it needs a fit of its own."""
        model, limits = self.model, tree_limits(member)
        is_within = member.n_estimators <= model.n_estimators and np.less_equal(limits, tree_limits(model)).all()
        if not is_within or model.ccp_alpha or model.n_jobs not in (None, 1) or self._training is None:
            return None
        is_same = np.equal(limits, tree_limits(model))
        return [
            tree if (is_same | np.less(size_of_tree(tree), limits)).all() else self._regrown(self._training, i, member)
            for i, tree in enumerate(model.estimators_[: member.n_estimators])
        ]

    @cached_property
    def _training(self) -> tuple[Array, Array, list[Array]] | None:
        """What the trees were grown on, if growing the first of them again gives the very same tree."""
        model, work = self.model, self._work
        X = self._checked(work.inputs.train())
        if work.sample_weight is not None or getattr(model, "class_weight", None) or is_sparse(X) or np.isnan(X).any():
            return None
        y = np.unique(work.y, return_inverse=True)[1] if self.method == "predict_proba" else work.y
        training = X, y.astype(float), model.estimators_samples_
        again, first = self._regrown(training, 0, model).tree_, model.estimators_[0].tree_
        compared = ("feature", "threshold", "value")
        is_same = all(np.array_equal(getattr(again, name), getattr(first, name)) for name in compared)
        return training if is_same else None

    def _regrown(self, training: tuple[Array, Array, list[Array]], position: int, member: Any) -> Any:
        X, y, drawn = training
        tree = copy.copy(self.model.estimators_[position])
        tree.max_depth, tree.max_leaf_nodes = member.max_depth, member.max_leaf_nodes
        weights = np.bincount(drawn[position], minlength=len(y)).astype(float) if self.model.bootstrap else None
        with config_context(skip_parameter_validation=True):
            return tree.fit(X, y, sample_weight=weights, check_input=False)


class _RunningVote:
    """The mean response of a forest's first trees, extended as more are asked for."""

    def __init__(self, forest: _Forest, trees: list[Any], rows: RowSet) -> None:
        self._votes = (forest.vote_of(tree, rows) for tree in trees)
        self._total, self._count = next(self._votes).copy(), 1

    def mean_of(self, size: int) -> Array:
        for vote in islice(self._votes, size - self._count):
            self._total += vote
        self._count = size
        return np.asarray(self._total / size)
