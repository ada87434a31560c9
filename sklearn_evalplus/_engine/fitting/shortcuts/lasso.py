"""Along a path of falling ``alpha``, each solution starts from the one before.

It then stops elsewhere within the solver's tolerance than a separate fit does, so this is approximate.
"""

import copy
import math
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import ElasticNet, Lasso, enet_path
from sklearn.utils.validation import validate_data

from ...._data import Array, RowSet, is_sparse
from ...._validation import is_number
from ._interface import Declined, Fitted, Shortcut, Work, ascending, first_unmet


class WarmPath(Shortcut):
    """Serves ``alpha`` of the lasso and the elastic net."""

    name = "warm path"
    classes = (ElasticNet, Lasso)
    varied = ("alpha",)
    known = "copy_X fit_intercept l1_ratio max_iter positive precompute random_state selection tol warm_start"
    takes_weights = True
    is_approximate = True

    def refusal(self, estimator: Any) -> str | None:
        return first_unmet(
            {"alpha is not a positive number": is_number(estimator.alpha) and 0 < estimator.alpha < math.inf}
        )

    def size_of(self, work: Work) -> float:
        return work.n_cells

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        if is_sparse(work.inputs.train()) or work.y.ndim > 1:
            raise Declined("the input is sparse, or the target has several columns")
        order = ascending(members, "alpha")[::-1]
        first = work.fit(clone(members[order[0][0]]))  # the cheapest fit, which checks the data and the parameters
        X, y = np.array(work.inputs.train(), dtype=float, order="F"), work.y.astype(float)
        weights = np.ones(len(y)) if work.sample_weight is None else work.sample_weight
        X_mean, y_mean = (weights @ values / weights.sum() for values in (X, y))
        if not first.fit_intercept:
            X_mean, y_mean = 0.0, 0.0
        X -= X_mean
        X *= np.sqrt(weights / weights.mean())[:, None]
        y = (y - y_mean) * np.sqrt(weights / weights.mean())
        is_tall = X.shape[0] > X.shape[1]
        _, coefficients, _ = enet_path(
            X,
            y,
            alphas=np.array([alpha for _, alpha in order], dtype=float),
            precompute=X.T @ X if is_tall else False,
            Xy=X.T @ y if is_tall else None,
            check_input=False,
            **{name: getattr(first, name) for name in ("l1_ratio", "max_iter", "positive", "selection", "tol")},
            random_state=copy.deepcopy(first.random_state),
        )

        @cache
        def predicted(rows: RowSet) -> Array:
            return np.asarray(
                (validate_data(first, work.inputs.part(rows), reset=False) - X_mean) @ coefficients + y_mean
            )

        def respond(position: int, method: str, rows: RowSet) -> Array:
            return predicted(rows)[:, position]

        for position, (member, _) in enumerate(order):
            yield Fitted(member, partial(respond, position), first)
