"""Boosters: the model with the most rounds holds every model with fewer."""

import copy
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.base import clone

from ...._data.arrays import Array, RowSet
from ...._estimators import lightgbm_values
from ...._validation import is_integer
from ..stopping import MOST_ROWS_WITHOUT_STOPPING
from ._interface import INVALID, Declined, Fitted, Shortcut, Work, ascending, is_count
from .trees import Ensemble, GrowsTrees, has_valid_limits, or_unlimited, serve_by_limits, size_of_tree, tree_limits

_STOPS_EARLY = "it stops early"
_XGBOOST_DEPTH = 6  # for max_depth=None
_LIGHTGBM_LEAVES = 131072


class GradientBoosting(GrowsTrees):
    """Serves the number of stages of gradient boosting, and limits that no tree reached."""

    name = "boosting rounds and tree limits"
    classes = (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
    varied = ("n_estimators", "max_depth", "max_leaf_nodes")
    known = """alpha ccp_alpha criterion init learning_rate loss max_features min_impurity_decrease min_samples_leaf
        min_samples_split min_weight_fraction_leaf n_iter_no_change random_state subsample tol validation_fraction
        verbose warm_start"""

    def conditions(self, estimator: Any) -> dict[str, Any]:
        is_valid = is_count(estimator.n_estimators) and has_valid_limits(estimator)
        return {INVALID: is_valid, _STOPS_EARLY: estimator.n_iter_no_change is None}

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        def fit(member: int) -> Ensemble:
            longest = work.fit(clone(members[member]))

            def respond(served: int, method: str, rows: RowSet) -> Any:
                model = copy.copy(longest)
                model.estimators_ = longest.estimators_[: members[served].n_estimators]
                return work.respond(model, method, rows, own=True)

            def reached() -> Array | None:
                if longest.ccp_alpha:  # a pruned tree does not show how far it had grown
                    return None
                return np.array([np.max(list(map(size_of_tree, stage)), axis=0) for stage in longest.estimators_])

            return Ensemble(longest, respond, reached)

        return serve_by_limits([(tree_limits(member), member.n_estimators) for member in members], fit)


class AdaBoost(Shortcut):
    """Serves ``n_estimators`` of AdaBoost."""

    name = "boosting rounds"
    classes = (ensemble.AdaBoostClassifier, ensemble.AdaBoostRegressor)
    varied = ("n_estimators",)
    known = "algorithm estimator learning_rate loss random_state"
    takes_weights = True

    def conditions(self, estimator: Any) -> dict[str, Any]:
        return {INVALID: is_count(estimator.n_estimators)}

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        sizes = ascending(members, "n_estimators")
        longest = work.fit(clone(members[sizes[-1][0]]))
        # The staged methods round differently from predict, so the real method runs, on remembered votes.
        voters: dict[RowSet, list[_Remembering]] = defaultdict(lambda: [_Remembering(e) for e in longest.estimators_])

        def respond(size: int, method: str, rows: RowSet) -> Any:
            model = copy.copy(longest)
            model.estimators_, model.estimator_weights_ = voters[rows][:size], longest.estimator_weights_[:size]
            return work.respond(model, method, rows, own=True)

        for member, size in sizes:
            yield Fitted(member, partial(respond, size), longest)


class _Remembering:
    """A voter that predicts one part only once."""

    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator
        self._prediction: Array | None = None

    def predict(self, X: Any) -> Array:
        if self._prediction is None:
            self._prediction = self._estimator.predict(X)
        return self._prediction


class HistogramBoosting(Shortcut):
    """Serves ``max_iter`` of histogram boosting, and limits that no tree can have reached."""

    name = "boosting rounds and tree limits"
    classes = (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)
    varied = ("max_iter", "max_depth", "max_leaf_nodes")
    known = """categorical_features class_weight early_stopping interaction_cst l2_regularization learning_rate loss
        max_bins max_features min_samples_leaf monotonic_cst n_iter_no_change quantile random_state scoring tol
        validation_fraction verbose warm_start"""
    takes_weights = True

    def conditions(self, estimator: Any) -> dict[str, Any]:
        is_valid = is_count(estimator.max_iter) and has_valid_limits(estimator)
        return {INVALID: is_valid, _STOPS_EARLY: estimator.early_stopping in ("auto", False)}

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        def fit(member: int) -> Ensemble:
            if members[member].early_stopping and len(work.y) > MOST_ROWS_WITHOUT_STOPPING:
                raise Declined(_STOPS_EARLY)
            longest = work.fit(clone(members[member]))
            if longest.do_early_stopping_:
                raise Declined(_STOPS_EARLY)
            stages: dict[tuple[str, RowSet], Iterator[tuple[int, Array]]] = {}
            latest: dict[tuple[str, RowSet], tuple[int, Array]] = {}

            def respond(served: int, method: str, rows: RowSet) -> Array:
                key = method, rows
                if key not in stages:
                    stages[key] = enumerate(getattr(longest, f"staged_{method}")(work.inputs.part(rows)), start=1)
                while key not in latest or latest[key][0] < members[served].max_iter:
                    latest[key] = next(stages[key])
                return np.array(latest[key][1])

            def reached() -> Array:
                # Its trees are private, so the most that the rows allow stands for their size.
                n_leaves = min(len(work.y) // longest.min_samples_leaf, or_unlimited(longest.max_leaf_nodes))
                return np.array([[n_leaves - 1, n_leaves]])

            return Ensemble(longest, respond, reached)

        return serve_by_limits([(tree_limits(member), member.max_iter) for member in members], fit)


class XGBoost(Shortcut):
    """Serves ``n_estimators``, and a ``max_depth`` that no tree reached."""

    name = "boosting rounds and tree limits"
    classes = ("xgboost.XGBClassifier", "xgboost.XGBRegressor")
    varied = ("n_estimators", "max_depth")
    known = """base_score booster callbacks colsample_bylevel colsample_bynode colsample_bytree device
        early_stopping_rounds enable_categorical eval_metric feature_types feature_weights gamma grow_policy
        importance_type interaction_constraints learning_rate max_bin max_cat_threshold max_cat_to_onehot max_delta_step
        max_leaves min_child_weight missing monotone_constraints multi_strategy n_jobs num_parallel_tree objective
        random_state reg_alpha reg_lambda sampling_method scale_pos_weight subsample tree_method validate_parameters
        verbosity eta nthread seed use_label_encoder"""
    takes_weights = True

    def is_unset(self, estimator: Any, name: str, value: Any) -> bool:
        return value is None

    def conditions(self, estimator: Any) -> dict[str, Any]:
        rounds, depth = estimator.n_estimators, estimator.max_depth
        return {
            f"booster={estimator.booster!r} revises earlier rounds": estimator.booster in (None, "gbtree"),
            "it stops early, or has callbacks": not estimator.early_stopping_rounds and not estimator.callbacks,
            "it has its own objective": not callable(estimator.objective),
            INVALID: (rounds is None or is_count(rounds)) and (depth is None or is_count(depth, 0)),
        }

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        def fit(member: int) -> Ensemble:
            model = work.fit(clone(members[member]))

            def respond(served: int, method: str, rows: RowSet) -> Any:
                n_rounds = int(members[served].get_num_boosting_rounds())
                return getattr(model, method)(work.inputs.part(rows, own=True), iteration_range=(0, n_rounds))

            def reached() -> Array | None:
                # The exact method prunes what it has grown, and a dump shows no trees with several outputs.
                may_prune = model.tree_method not in (None, "auto", "hist", "approx")
                if may_prune or model.multi_strategy == "multi_output_tree":
                    return None
                booster = model.get_booster()
                first = _depths_by_round(booster[:1])
                is_hopeless = first[0, 0] >= max((depth for depth in depths if depth < depths[member]), default=0)
                return first if is_hopeless else _depths_by_round(booster)  # a dump of every tree is costly

            return Ensemble(model, respond, reached)

        depths = [_XGBOOST_DEPTH if member.max_depth is None else or_unlimited(member.max_depth) for member in members]
        sizes = [((depth,), member.get_num_boosting_rounds()) for depth, member in zip(depths, members, strict=True)]
        return serve_by_limits(sizes, fit)


class LightGBM(Shortcut):
    """Serves ``n_estimators``, and a ``num_leaves`` or ``max_depth`` that no tree reached."""

    name = "boosting rounds and tree limits"
    classes = ("lightgbm.LGBMClassifier", "lightgbm.LGBMRegressor")
    varied = ("n_estimators", "num_leaves", "max_depth")
    # Any other keyword is declined, since it may be an alias of the rounds, a limit or early stopping.
    known = """boosting_type class_weight colsample_bytree importance_type learning_rate min_child_samples
        min_child_weight min_split_gain n_jobs objective random_state reg_alpha reg_lambda subsample subsample_for_bin
        subsample_freq
        bagging_fraction bagging_freq data_sample_strategy deterministic extra_trees feature_fraction
        feature_fraction_bynode force_col_wise force_row_wise is_unbalance lambda_l1 lambda_l2 max_bin metric
        min_data_in_bin min_data_in_leaf min_gain_to_split num_threads path_smooth scale_pos_weight seed verbose
        verbosity"""
    takes_weights = True

    def fixed(self, estimator: Any) -> dict[str, Any]:
        # set_params also copies every value into a private dict.
        return {name: value for name, value in estimator.get_params().items() if name not in self.varied}

    def conditions(self, estimator: Any) -> dict[str, Any]:
        kind = estimator.boosting_type
        has_valid_leaves = is_count(estimator.num_leaves, 2) and estimator.num_leaves <= _LIGHTGBM_LEAVES
        return {
            f"boosting_type={kind!r} revises earlier rounds": str(kind).lower() in ("gbdt", "gbrt", "goss"),
            "it has its own objective": not callable(estimator.objective),
            INVALID: is_count(estimator.n_estimators) and has_valid_leaves and is_integer(estimator.max_depth),
        }

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        def fit(member: int) -> Ensemble:
            model = work.fit(clone(members[member]))

            def respond(served: int, method: str, rows: RowSet) -> Any:
                n_rounds = int(members[served].n_estimators)
                # A round that finds no split adds no tree. With sampling, a later round may, so trees are not rounds.
                has_gaps = model.booster_.current_iteration() < model.n_estimators and _samples(model)
                if has_gaps and n_rounds < model.n_estimators:
                    raise Declined("some rounds added no tree")
                return getattr(model, method)(work.inputs.part(rows, own=True), num_iteration=n_rounds)

            def reached() -> Array:
                booster = model.booster_
                trees = re.findall(r"^left_child=(.*)\nright_child=(.*)$", booster.model_to_string(), re.MULTILINE)
                sizes = [_size_of_tree(left.split(), right.split()) for left, right in trees]
                return np.asarray(np.reshape(sizes, (booster.current_iteration(), -1, 2)).max(axis=1))

            return Ensemble(model, respond, reached)

        sizes = [((or_unlimited(member.max_depth), member.num_leaves), member.n_estimators) for member in members]
        return serve_by_limits(sizes, fit)


def _samples(lightgbm: Any) -> bool:
    """Return whether the rounds draw rows, columns or thresholds at random."""
    settings = lightgbm.get_params()
    shares = ("subsample", "bagging_fraction", "colsample_bytree", "feature_fraction", "feature_fraction_bynode")
    uses_goss = "goss" in lightgbm_values(lightgbm, "boosting_type data_sample_strategy")
    return uses_goss or bool(settings.get("extra_trees")) or any(settings.get(name, 1) != 1 for name in shares)


def _depths_by_round(booster: Any) -> Array:
    depths = [max(map(len, re.findall(r"\n(\t*)", tree)), default=0) for tree in booster.get_dump()]
    return np.asarray(np.reshape(depths, (booster.num_boosted_rounds(), -1)).max(axis=1, keepdims=True))


def _size_of_tree(left_children: list[str], right_children: list[str]) -> tuple[int, int]:
    """Return a tree's depth and number of leaves. Nodes follow their parents, and leaves have negative numbers."""
    depths = {"0": 0}
    for node, children in enumerate(zip(left_children, right_children, strict=True)):
        depths.update(dict.fromkeys(children, depths[str(node)] + 1))
    return max(depths.values()), len(left_children) + 1
