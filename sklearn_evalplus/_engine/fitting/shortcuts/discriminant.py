"""Shrinkage LDA on wide data, without ever forming the features' covariance.

That is a diagonal matrix plus one whose rank is at most the number of rows, so Woodbury's identity inverts it.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import linalg, special
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from ...._data.arrays import Array, RowSet
from ...._validation import is_number
from ._interface import Declined, Fitted, Shortcut, Work, first_unmet
from ._linear import WORST_CONDITION, RowSpace, dense, require_wide, served_classifier


class WideDiscriminant(Shortcut):
    """Serves ``shrinkage``."""

    name = "the space of the rows"
    classes = (LinearDiscriminantAnalysis,)
    varied = ("shrinkage",)
    known = "solver"
    fewest_members = 1
    alters_every_fit = True

    def refusal(self, estimator: Any) -> str | None:
        shrinkage = estimator.shrinkage
        is_shrunk = shrinkage == "auto" or (is_number(shrinkage) and 0 < shrinkage <= 1)
        return first_unmet({"it has no shrinkage": is_shrunk and estimator.solver in ("lsqr", "eigen")})

    def size_of(self, work: Work) -> float:
        return work.n_cells * len(work.y)

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        require_wide(work)
        X, (classes, codes) = dense(work.inputs.train()), np.unique(work.y, return_inverse=True)
        if work.y.ndim > 1 or len(classes) < 2 or np.bincount(codes).min() < 2:
            raise Declined("a class has fewer than two rows")
        means = np.array([X[codes == code].mean(axis=0) for code in range(len(classes))])
        deviations, shares = X - means[codes], np.bincount(codes) / len(X)
        gram = cache(lambda: deviations @ deviations.T)

        def margins_of(coefficients: Array, intercepts: Array, rows: RowSet) -> Array:
            return np.asarray(dense(work.inputs.part(rows)) @ coefficients.T + intercepts)

        for position, member in enumerate(members):
            if member.shrinkage == "auto":
                shrinkages, diagonal = _ledoit_wolf(deviations, means, codes)
                products = (deviations / diagonal) @ deviations.T
            else:
                shrinkages, diagonal = (
                    np.full(len(classes), member.shrinkage),
                    member.shrinkage * gram().trace() / X.size,
                )
                products = gram() / diagonal
            roots = np.sqrt((1 - shrinkages[codes]) / len(X))
            middle = np.eye(len(X)) + roots[:, None] * products * roots
            if not middle.trace() * np.max(diagonal) < WORST_CONDITION * np.min(diagonal):
                continue
            solved = linalg.solve(middle, roots[:, None] * (deviations @ (means / diagonal).T), assume_a="pos")
            coefficients = (means - (solved.T * roots) @ deviations) / diagonal
            intercepts = np.log(shares) - (means * coefficients).sum(axis=1) / 2
            if np.abs(intercepts).max() > WORST_CONDITION:  # features far from 0 make margins that nearly cancel
                continue
            if len(classes) == 2:
                coefficients, intercepts = np.diff(coefficients, axis=0), np.diff(intercepts)
            yield served_classifier(position, member, classes, partial(margins_of, coefficients, intercepts))

    def solve_targets(self, members: list[Any], work: Work, targets: Array) -> Iterator[Callable[[RowSet], Array]]:
        """With two classes, the scatter within them is the total one, which no target changes, less one product."""
        if targets.max() > 1 or any(member.shrinkage == "auto" for member in members):
            raise Declined("it has several classes, or a shrinkage that depends on the target")
        space, n = RowSpace(work), targets.shape[1]
        shares = targets.mean(axis=1, keepdims=True)
        balance = shares * (1 - shares)
        gaps = (targets - shares) @ space.coordinates / (n * balance)  # between the classes' means
        variance = (space.values.sum() / n - balance * (gaps**2).sum(axis=1, keepdims=True)) / space.X.shape[1]
        for shrinkage in (member.shrinkage for member in members):
            if space.values[0] / n > WORST_CONDITION * shrinkage * variance.min():
                raise Declined("the problem is ill-conditioned")
            directions = gaps / ((1 - shrinkage) * space.values / n + shrinkage * variance)
            directions /= 1 - (1 - shrinkage) * balance * (directions * gaps).sum(axis=1, keepdims=True)
            middles = (0.5 - shares) * (directions * gaps).sum(axis=1, keepdims=True)
            yield partial(space.outputs, directions[:, None], special.logit(shares) - middles)


def _ledoit_wolf(deviations: Array, means: Array, codes: Array) -> tuple[Array, Array]:
    """Return each class's shrinkage, found on standardised features, and the diagonal that they add together."""
    shrinkages, diagonal = np.zeros(len(means)), np.zeros(deviations.shape[1])
    for code, mean in enumerate(means):
        own = deviations[codes == code]
        is_constant, scales = ~np.ptp(own, axis=0).astype(bool), own.std(axis=0)
        if (~is_constant & (scales < 1e-7 * np.abs(mean))).any():
            raise Declined("a feature is almost constant")
        scales[is_constant] = 1
        gram = (own / scales) @ (own / scales).T
        variance, squares = gram.trace() / own.size, (gram**2).sum() / len(own) ** 2
        distance = squares / own.shape[1] - variance**2
        noise = ((gram.diagonal() ** 2).mean() - squares) / own.size
        shrinkages[code] = min(noise, distance) / distance
        diagonal += len(own) / len(codes) * shrinkages[code] * variance * scales**2
    if not diagonal.min() > 0:
        raise Declined("the problem is ill-conditioned")
    return shrinkages, diagonal
