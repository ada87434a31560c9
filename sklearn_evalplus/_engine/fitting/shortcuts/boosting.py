"""A boosted model of n stages is the first n stages of a longer one, unless it stops early."""

import copy
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.base import clone

from ...._data import Array, RowSet
from ._interface import INVALID, Declined, Fitted, Shortcut, Work, ascending, first_unmet, is_count
from ._limits import Ensemble, GrowsTrees, has_valid_limits, or_unlimited, serve_by_limits, size_of_tree, tree_limits

# With early_stopping="auto", histogram boosting stops early above this many rows.
_MOST_ROWS_WITHOUT_EARLY_STOPPING = 10_000
_STOPS_EARLY = "it stops early"


class GradientBoosting(GrowsTrees):
    """Serves the number of stages of gradient boosting, and limits that no tree reached."""

    name = "boosting rounds and tree limits"
    classes = (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
    varied = ("n_estimators", "max_depth", "max_leaf_nodes")
    known = """alpha ccp_alpha criterion init learning_rate loss max_features min_impurity_decrease min_samples_leaf
        min_samples_split min_weight_fraction_leaf n_iter_no_change random_state subsample tol validation_fraction
        verbose warm_start"""

    def refusal(self, estimator: Any) -> str | None:
        is_valid = is_count(estimator.n_estimators) and has_valid_limits(estimator)
        return first_unmet({INVALID: is_valid, _STOPS_EARLY: estimator.n_iter_no_change is None})

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        def fit(member: int) -> Ensemble:
            longest = work.fit(clone(members[member]))

            def respond(served: int, method: str, rows: RowSet) -> Any:
                model = copy.copy(longest)
                model.estimators_ = longest.estimators_[: members[served].n_estimators]
                return getattr(model, method)(work.inputs.part(rows, own=True))

            def reached() -> Array | None:
                if longest.ccp_alpha:  # a pruned tree does not show how far it had grown
                    return None
                return np.array(
                    [np.max([size_of_tree(tree) for tree in stage], axis=0) for stage in longest.estimators_]
                )

            return Ensemble(longest, respond, reached)

        return serve_by_limits([(tree_limits(member), member.n_estimators) for member in members], fit)


class AdaBoost(Shortcut):
    """Serves ``n_estimators`` of AdaBoost."""

    name = "boosting rounds"
    classes = (ensemble.AdaBoostClassifier, ensemble.AdaBoostRegressor)
    varied = ("n_estimators",)
    known = "algorithm estimator learning_rate loss random_state"
    takes_weights = True

    def refusal(self, estimator: Any) -> str | None:
        return first_unmet({INVALID: is_count(estimator.n_estimators)})

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        sizes = ascending(members, "n_estimators")
        longest = work.fit(clone(members[sizes[-1][0]]))
        # The staged methods round differently from predict, so the real method runs, on remembered votes.
        voters: dict[RowSet, list[_Remembering]] = defaultdict(lambda: [_Remembering(e) for e in longest.estimators_])

        def respond(size: int, method: str, rows: RowSet) -> Any:
            model = copy.copy(longest)
            model.estimators_, model.estimator_weights_ = voters[rows][:size], longest.estimator_weights_[:size]
            return getattr(model, method)(work.inputs.part(rows, own=True))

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

    def refusal(self, estimator: Any) -> str | None:
        is_valid = is_count(estimator.max_iter) and has_valid_limits(estimator)
        return first_unmet({INVALID: is_valid, _STOPS_EARLY: estimator.early_stopping in ("auto", False)})

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        def fit(member: int) -> Ensemble:
            if members[member].early_stopping and len(work.y) > _MOST_ROWS_WITHOUT_EARLY_STOPPING:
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
