"""Partial least squares finds its components one after another, so a smaller model is the start of a larger one."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression

from ...._data import Array, RowSet
from ._interface import INVALID, Declined, Fitted, Shortcut, Work, ascending, first_unmet, is_count

_WORST_CONDITION = 1e4
_TOLERANCE = 1e-11


class Components(Shortcut):
    """Serves ``n_components``."""

    name = "leading components"
    classes = (PLSRegression,)
    varied = ("n_components",)
    known = "copy max_iter scale tol"

    def refusal(self, estimator: Any) -> str | None:
        return first_unmet({INVALID: is_count(estimator.n_components)})

    def size_of(self, work: Work) -> float:
        return work.n_cells

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        sizes = [pair for pair in ascending(members, "n_components") if pair[1] <= min(work.inputs.train_shape())]
        largest = work.fit(clone(members[sizes[-1][0]]))
        if largest.coef_.dtype != np.float64:
            raise Declined("the input is in single precision")
        if np.linalg.cond(largest.x_loadings_.T @ largest.x_weights_) > _WORST_CONDITION:
            raise Declined("the data have fewer components than the grid asks for")
        deviations = work.y.reshape(len(work.y), -1).std(axis=0, ddof=1) if largest.scale else np.ones(1)
        loadings = largest.y_loadings_.T * np.where(deviations == 0, 1, deviations)

        @cache
        def by_size(rows: RowSet) -> Array:
            """Rows by components by targets."""
            components = np.asarray(largest.transform(work.inputs.part(rows, own=True)))
            predicted = (components[:, :, None] * loadings).cumsum(axis=1) + largest.intercept_
            real = largest.predict(work.inputs.part(rows, own=True)).reshape(rows.size, -1)
            if np.abs(predicted[:, -1] - real).max() > _TOLERANCE * np.abs(real).max():
                raise Declined("the problem is ill-conditioned")
            return np.asarray(predicted)

        def respond(size: int, method: str, rows: RowSet) -> Array:
            return by_size(rows)[:, size - 1].copy()

        for member, size in sizes:
            yield Fitted(member, partial(respond, size), largest, may_round=lambda rows: True)
