"""Partial least squares finds its components one after another, so a smaller model is the start of a larger one."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression

from ...._data import Array, RowSet
from ._interface import INVALID, Declined, Fitted, Shortcut, Work, ascending, first_unmet, is_count
from ._linear import RowSpace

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

    def solve_targets(self, members: list[Any], work: Work, targets: Array) -> Iterator[Callable[[RowSet], Array]]:
        """With one column in ``y``, each component is a few products, which all targets take together."""
        space, most = RowSpace(work, is_scaled=members[0].scale), max(member.n_components for member in members)
        if most > len(space.values):
            raise Declined("the data have fewer components than the grid asks for")
        space.require_conditioned(0)
        means = targets.mean(axis=1, keepdims=True)
        # On the principal axes, the product of two scores is a sum weighted by the axes' sums of squares.
        covariances = (targets - means) @ space.coordinates
        rotations: list[Array] = []
        solutions = [0 * covariances]
        for _ in range(most):
            rotation = covariances
            for earlier in rotations:
                rotation = rotation - earlier * (earlier * space.values * rotation).sum(axis=1, keepdims=True)
            rotations.append(rotation / np.sqrt(rotation**2 @ space.values)[:, None])
            step = rotations[-1] * (rotations[-1] * covariances).sum(axis=1, keepdims=True)
            covariances = covariances - step * space.values
            solutions.append(solutions[-1] + step)
        for member in members:
            yield partial(space.outputs, solutions[member.n_components][:, None], means)
