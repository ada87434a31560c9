"""PCA, partial least squares and discriminant analysis: one decomposition serves many settings."""

import copy
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import linalg, special
from sklearn import get_config
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB

from ...._data.arrays import Array, RowSet
from ...._validation import is_number
from ._interface import INVALID, Declined, Fitted, Shortcut, Work, are_flags, ascending, has_valid_seed, is_count
from ._linear import WORST_CONDITION, RowSpace, dense, served_classifier

# A change in the last digits of the input stays one in these. A tree or an iterative solver could make more of it.
_SMOOTH = {GaussianNB, LinearDiscriminantAnalysis, LinearRegression, Ridge, RidgeClassifier}
_LEAST_GAP = 1e-5  # between two components' variances, as a share of the largest
_WORST_CONDITION = 1e4
_TOLERANCE = 1e-11


class PrincipalComponents(Shortcut):
    """Serves ``n_components``."""

    name = "one decomposition"
    classes = (PCA,)
    varied = ("n_components",)
    known = "copy random_state svd_solver whiten"
    serves_last_step, serves_transformer = False, True
    alters_every_fit = True

    def conditions(self, estimator: Any) -> dict[str, Any]:
        size, is_plain = estimator.n_components, vars(estimator).keys() <= estimator.get_params().keys()
        return {
            "its solver is not exact": estimator.svd_solver in ("auto", "full", "covariance_eigh"),
            "n_components is not a count or a share": is_count(size) or (is_number(size) and 0 < size < 1),
            "set_output is used": is_plain and get_config()["transform_output"] == "default",
            INVALID: are_flags(estimator.whiten) and has_valid_seed(estimator),
            "copy is off": estimator.copy is True,
        }

    def size_of(self, work: Work) -> float:
        return work.n_cells * min(work.inputs.train_shape())

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        shape = dense(work.inputs.train()).shape
        solvers = {i: _solver(member, *shape) for i, member in enumerate(members) if member.n_components <= min(shape)}
        served = {i: members[i] for i, solver in solvers.items() if solver != "randomized"}
        if not served:
            raise Declined('its solver is randomized on these data; svd_solver="full" is exact')
        solver = solvers[next(iter(served))]
        if solver == "full" and shape[1] > shape[0] and work.later_steps <= _SMOOTH:
            yield from _by_gram_matrix(served, work)
        if served:
            yield from _by_one_fit(served, solver, work)


def _solver(member: Any, n_rows: int, n_features: int) -> str:
    if member.svd_solver != "auto":
        return str(member.svd_solver)
    if n_features <= 1000 and n_rows >= 10 * n_features:
        return "covariance_eigh"
    is_few = 1 <= member.n_components < 0.8 * min(n_rows, n_features)
    return "randomized" if is_few and max(n_rows, n_features) > 500 else "full"


def _count(member: Any, shares: Array) -> int:
    size = member.n_components
    return int(size if size >= 1 else shares.cumsum().searchsorted(size, side="right") + 1)


def _by_one_fit(members: dict[int, Any], solver: str, work: Work) -> Iterator[Fitted]:
    """Cut a real fit, which gives a separate fit's numbers to the last bit."""
    whole = clone(next(iter(members.values()))).set_params(n_components=None, svd_solver=solver)
    output = whole.fit_transform(work.inputs.train(own=True))
    for position, member in members.items():
        model, size = copy.copy(whole), _count(member, whole.explained_variance_ratio_)
        model.components_ = np.array(whole.components_[:size])
        model.explained_variance_ = whole.explained_variance_[:size]
        own = output[:, :size].copy(order="K") if solver == "full" else model.transform(work.inputs.train())
        yield Fitted(position, partial(work.respond, model), model, own)


def _by_gram_matrix(members: dict[int, Any], work: Work) -> Iterator[Fitted]:
    """Serve those members whose components are well apart, and take them out of ``members``."""
    space = RowSpace(work)
    n_clear = int(np.argmin(np.append(-np.diff(space.values, append=0) > _LEAST_GAP * space.values[0], False)))
    shares = space.values / space.values.sum()
    sizes = {i: size for i, one in members.items() if (size := _count(one, shares)) <= n_clear}
    most = max(sizes.values(), default=0)
    axes = space.basis[:, :most].T @ space.X
    signs = np.sign(axes[np.arange(most), np.abs(axes).argmax(axis=1)])
    if (np.abs(axes.max(axis=1) + axes.min(axis=1)) < 1e-9).any():  # rounding would decide a sign
        return

    def respond(factors: Array, method: str, rows: RowSet) -> Array:
        return np.asarray(space.coordinates_of(rows)[:, : len(factors)] * factors)

    for position, size in sizes.items():
        member = members.pop(position)
        factors = signs[:size] / (np.sqrt(space.values[:size] / (len(space.X) - 1)) if member.whiten else 1)
        yield Fitted(position, partial(respond, factors), member, space.coordinates[:, :size] * factors)


class Components(Shortcut):
    """Serves ``n_components``."""

    name = "leading components"
    classes = (PLSRegression,)
    varied = ("n_components",)
    known = "copy max_iter scale tol"

    def conditions(self, estimator: Any) -> dict[str, Any]:
        return {INVALID: is_count(estimator.n_components)}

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


class WideDiscriminant(Shortcut):
    """Serves ``shrinkage``. The covariance is diagonal plus low rank, so Woodbury's identity inverts it."""

    name = "the space of the rows"
    classes = (LinearDiscriminantAnalysis,)
    varied = ("shrinkage",)
    known = "solver"
    fewest_members = 1
    alters_every_fit = True

    def conditions(self, estimator: Any) -> dict[str, Any]:
        shrinkage = estimator.shrinkage
        is_shrunk = shrinkage == "auto" or (is_number(shrinkage) and 0 < shrinkage <= 1)
        return {"it has no shrinkage": is_shrunk and estimator.solver in ("lsqr", "eigen")}

    def size_of(self, work: Work) -> float:
        return work.n_cells * len(work.y)

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        shape = work.inputs.train_shape()
        if len(shape) != 2 or shape[1] <= shape[0]:
            raise Declined("there are no more features than rows")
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
                shrinkages = np.full(len(classes), member.shrinkage)
                diagonal = member.shrinkage * gram().trace() / X.size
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
