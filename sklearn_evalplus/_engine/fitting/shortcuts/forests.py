"""A forest of n trees is the first n trees of a larger one with the same seed."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.utils.validation import validate_data

from ...._data import Array, RowSet
from ...._validation import is_integer
from ._interface import Declined, Fitted, Shortcut, Work, ascending


class Forests(Shortcut):
    """Serves ``n_estimators`` of random forests and extra trees."""

    classes = (RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor)
    varied = ("n_estimators",)
    known = """bootstrap categorical_features ccp_alpha class_weight criterion
        max_depth max_features max_leaf_nodes max_samples
        min_impurity_decrease min_samples_leaf min_samples_split min_weight_fraction_leaf monotonic_cst n_jobs
        oob_score random_state verbose warm_start"""
    takes_weights = True

    def accepts(self, estimator: Any) -> bool:
        is_numeric = getattr(estimator, "categorical_features", None) is None  # the forest encodes categories itself
        return is_numeric and is_integer(estimator.n_estimators) and estimator.n_estimators >= 1

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        if work.y.ndim > 1 and is_classifier(members[0]):
            return
        sizes = ascending(members, "n_estimators")
        forest = work.fit(clone(members[sizes[-1][0]]))
        votes: dict[RowSet, _RunningVote] = {}

        def respond(size: int, method: str, rows: RowSet) -> Array:
            if method not in ("predict", "predict_proba"):
                raise Declined
            if rows not in votes:
                votes[rows] = _RunningVote(forest, work.inputs.part(rows))
            mean = votes[rows].mean_of(size)
            return forest.classes_.take(mean.argmax(axis=1)) if method == "predict" and is_classifier(forest) else mean

        for member, size in sizes:
            yield Fitted(member, partial(respond, size), forest)


class _RunningVote:
    """The mean response of a forest's first trees, extended as more are asked for."""

    def __init__(self, forest: Any, X: Any) -> None:
        # Missing values raise here unless the first tree's own check lets them through.
        self._X = validate_data(forest, X, dtype=np.float32, accept_sparse="csr", ensure_all_finite=False, reset=False)
        self._trees = forest.estimators_
        self._method = "predict_proba" if is_classifier(forest) else "predict"
        self._total, self._count = getattr(self._trees[0], self._method)(self._X).copy(), 1

    def mean_of(self, size: int) -> Array:
        for tree in self._trees[self._count : size]:
            self._total += getattr(tree, self._method)(self._X, check_input=False)
        self._count = size
        return np.asarray(self._total / size)
