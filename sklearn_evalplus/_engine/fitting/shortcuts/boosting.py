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
from ...._validation import is_integer
from ._interface import Fitted, Shortcut, Work, ascending

# With early_stopping="auto", histogram boosting stops early above this many rows.
_MOST_ROWS_WITHOUT_EARLY_STOPPING = 10_000


class _Staged(Shortcut):
    """Serves the number of stages from the longest fit."""

    takes_weights = True

    def accepts(self, estimator: Any) -> bool:
        n_stages = getattr(estimator, self.varied[0])
        return is_integer(n_stages) and n_stages >= 1

    def fit_longest(self, members: list[Any], work: Work) -> tuple[list[tuple[int, int]], Any]:
        sizes = ascending(members, self.varied[0])
        return sizes, work.fit(clone(members[sizes[-1][0]]))


class GradientBoosting(_Staged):
    """Serves ``n_estimators`` of gradient boosting."""

    classes = (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
    varied = ("n_estimators",)
    known = """alpha ccp_alpha criterion init learning_rate loss max_depth max_features max_leaf_nodes
        min_impurity_decrease min_samples_leaf min_samples_split min_weight_fraction_leaf n_iter_no_change
        random_state subsample tol validation_fraction verbose warm_start"""

    def accepts(self, estimator: Any) -> bool:
        return super().accepts(estimator) and estimator.n_iter_no_change is None

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        sizes, longest = self.fit_longest(members, work)

        def respond(size: int, method: str, rows: RowSet) -> Any:
            model = copy.copy(longest)
            model.estimators_ = longest.estimators_[:size]
            return getattr(model, method)(work.inputs.part(rows, own=True))

        for member, size in sizes:
            yield Fitted(member, partial(respond, size), longest)


class AdaBoost(_Staged):
    """Serves ``n_estimators`` of AdaBoost."""

    classes = (ensemble.AdaBoostClassifier, ensemble.AdaBoostRegressor)
    varied = ("n_estimators",)
    known = "algorithm estimator learning_rate loss random_state"

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        sizes, longest = self.fit_longest(members, work)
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


class HistogramBoosting(_Staged):
    """Serves ``max_iter`` of histogram boosting."""

    classes = (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)
    varied = ("max_iter",)
    known = """categorical_features class_weight early_stopping interaction_cst l2_regularization learning_rate loss
        max_bins max_depth max_features max_leaf_nodes min_samples_leaf monotonic_cst n_iter_no_change quantile
        random_state scoring tol validation_fraction verbose warm_start"""

    def accepts(self, estimator: Any) -> bool:
        return super().accepts(estimator) and estimator.early_stopping in ("auto", False)

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        if members[0].early_stopping and len(work.y) > _MOST_ROWS_WITHOUT_EARLY_STOPPING:
            return
        sizes, longest = self.fit_longest(members, work)
        if longest.do_early_stopping_:
            return
        stages: dict[tuple[str, RowSet], Iterator[tuple[int, Array]]] = {}

        def respond(size: int, method: str, rows: RowSet) -> Array:
            if (method, rows) not in stages:
                stages[method, rows] = enumerate(getattr(longest, f"staged_{method}")(work.inputs.part(rows)), start=1)
            return np.array(next(output for stage, output in stages[method, rows] if stage == size))

        for member, size in sizes:
            yield Fitted(member, partial(respond, size), longest)
