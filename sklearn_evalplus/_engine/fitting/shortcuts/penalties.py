"""Ridge and the lasso: one piece of work for many penalties.

A ridge fit is nearly all Gram matrix. Each ``alpha`` then gets the Cholesky solve that scikit-learn would give it:
for usual grids that is as fast as one eigendecomposition, and unlike one it keeps scikit-learn's rounding.
"""

import copy
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.linalg import lapack
from sklearn.base import clone, is_classifier
from sklearn.linear_model import ElasticNet, Lasso, Ridge, RidgeClassifier, enet_path
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import validate_data

from ...._data.arrays import Array, RowSet, is_sparse
from ._interface import Declined, Fitted, Shortcut, Work, ascending, is_positive
from ._linear import RowSpace, exact_output_of

_WORST_CONDITION = 1e9
_TOLERANCE = 1e-11


class RidgePath(Shortcut):
    """Serves ``alpha``."""

    name = "one Gram matrix"
    classes = (Ridge, RidgeClassifier)
    varied = ("alpha",)
    known = "class_weight copy_X fit_intercept max_iter positive random_state solver tol"
    takes_weights = True

    def conditions(self, estimator: Any) -> dict[str, Any]:
        is_direct = estimator.solver in ("auto", "cholesky") and estimator.positive is False
        return {
            "the solver is not Cholesky's": is_direct,
            "alpha is not a positive number": is_positive(estimator.alpha),
        }

    def size_of(self, work: Work) -> float:
        return work.n_cells * min(len(work.y), work.n_cells / len(work.y))

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        if is_sparse(work.inputs.train()) or (work.y.ndim > 1 and is_classifier(members[0])):
            raise Declined("the input is sparse, or the target is multilabel")
        alphas = ascending(members, "alpha")
        # One real fit, of the worst-conditioned member, checks the inputs and then this very arithmetic.
        reference = work.fit(clone(members[alphas[0][0]]))
        yield Fitted(alphas[0][0], partial(work.respond, reference), reference)
        if reference.coef_.dtype != np.float64:
            raise Declined("the input is in single precision")
        system = _System(reference, work)
        coefficients, _ = system.solve(alphas[0][1], must_be_conditioned=False)
        if not np.allclose(coefficients.T, reference.coef_, rtol=0, atol=_TOLERANCE * np.abs(reference.coef_).max()):
            raise Declined("the problem is ill-conditioned")
        part = cache(lambda rows: validate_data(reference, work.inputs.part(rows), reset=False))
        has_labels = is_classifier(reference)

        def respond(coefficients: Array, intercept: Array, method: str, rows: RowSet) -> Array:
            if coefficients.shape[1] == 1:
                coefficients = coefficients[:, 0]
            scores: Array = part(rows) @ coefficients + intercept
            if method == "predict" and has_labels:
                return exact_output_of(method, scores.reshape(len(scores), -1), reference.classes_)
            return scores

        for member, alpha in alphas[1:]:
            try:
                solution = system.solve(alpha)
            except Declined:
                continue
            yield Fitted(member, partial(respond, *solution), reference, may_round=lambda rows: True)

    def solve_targets(self, members: list[Any], work: Work, targets: Array) -> Iterator[Callable[[RowSet], Array]]:
        """One eigendecomposition serves every target and every ``alpha``."""
        if getattr(members[0], "class_weight", None) is not None:
            raise Declined("the rows' weights depend on the target")
        space, Y = RowSpace(work, is_centred=members[0].fit_intercept), targets[:, None].astype(float)
        space.require_conditioned(min(member.alpha for member in members))
        if is_classifier(members[0]):
            Y = np.where(np.arange(int(targets.max() == 1), targets.max() + 1)[:, None] == Y, 1.0, -1.0)
        means = Y.mean(axis=2) * members[0].fit_intercept
        products = ((Y - means[:, :, None]).reshape(-1, Y.shape[2]) @ space.coordinates).reshape(*means.shape, -1)
        for member in members:
            yield partial(space.outputs, products / (space.values + member.alpha), means)


class _System:
    """The normal equations, centred and weighted as scikit-learn does it."""

    def __init__(self, reference: Any, work: Work) -> None:
        X = np.asarray(work.inputs.train(own=True), dtype=float)
        Y, weights = _targets_and_weights(reference, work)
        self._X_mean, self._Y_mean = np.zeros(X.shape[1]), np.zeros(Y.shape[1:])
        if reference.fit_intercept:
            self._X_mean, self._Y_mean = _mean(X, weights), _mean(Y, weights)
            X = np.subtract(X, self._X_mean, out=X if X.flags.writeable else None)
            Y = Y - self._Y_mean
        Y = Y.reshape(len(Y), -1)
        if weights is not None:
            X = np.multiply(X, np.sqrt(weights)[:, None], out=X if X.flags.writeable else None)
            Y = Y * np.sqrt(weights)[:, None]
        is_wide = X.shape[1] > X.shape[0]
        self._dual_basis = X.T if is_wide else None
        self._gram: Array = X @ X.T if is_wide else X.T @ X
        self._right: Array = Y if is_wide else X.T @ Y
        self._norm = np.abs(self._gram).sum(axis=0).max()

    def solve(self, alpha: float, must_be_conditioned: bool = True) -> tuple[Array, Array]:
        matrix = self._gram.copy().T
        matrix.flat[:: len(matrix) + 1] += alpha
        factor, solution, problem = lapack.dposv(matrix, self._right, overwrite_a=True)
        if problem:
            raise Declined("the problem is ill-conditioned")
        # alpha bounds the least eigenvalue, which mostly spares the estimate.
        is_doubtful = must_be_conditioned and self._norm > _WORST_CONDITION * alpha
        if is_doubtful and lapack.dpocon(factor, self._norm + alpha)[0] < 1 / _WORST_CONDITION:
            raise Declined("the problem is ill-conditioned")
        coefficients = solution if self._dual_basis is None else self._dual_basis @ solution
        return coefficients, self._Y_mean - self._X_mean @ coefficients


def _mean(values: Array, weights: Array | None) -> Array:
    return np.asarray(values.mean(axis=0) if weights is None else weights @ values / weights.sum())


def _targets_and_weights(reference: Any, work: Work) -> tuple[Array, Array | None]:
    if not is_classifier(reference):
        return work.y.astype(float), work.sample_weight
    if len(reference.classes_) < 2:
        raise Declined("the training rows have one class")
    signs = np.where(work.y[:, None] == np.unique(work.y), 1.0, -1.0)
    weights = np.ones(len(signs)) if work.sample_weight is None else work.sample_weight
    if reference.class_weight:
        weights = weights * compute_sample_weight(reference.class_weight, work.y)
    return signs[:, 1:] if signs.shape[1] == 2 else signs, weights


class WarmPath(Shortcut):
    """Serves ``alpha`` of the lasso and the elastic net. Each starts from the solution before, so it is approximate."""

    name = "warm path"
    classes = (ElasticNet, Lasso)
    varied = ("alpha",)
    known = "copy_X fit_intercept l1_ratio max_iter positive precompute random_state selection tol warm_start"
    takes_weights = True
    is_approximate = True

    def conditions(self, estimator: Any) -> dict[str, Any]:
        return {"alpha is not a positive number": is_positive(estimator.alpha)}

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
        gram = {"precompute": X.T @ X, "Xy": X.T @ y} if X.shape[0] > X.shape[1] else {"precompute": False}
        settings = {name: getattr(first, name) for name in ("l1_ratio", "max_iter", "positive", "selection", "tol")}
        settings["random_state"] = copy.deepcopy(first.random_state)
        alphas = np.array([alpha for _, alpha in order], dtype=float)
        _, coefficients, _ = enet_path(X, y, alphas=alphas, check_input=False, **gram, **settings)

        @cache
        def predicted(rows: RowSet) -> Array:
            part = validate_data(first, work.inputs.part(rows), reset=False)
            return np.asarray((part - X_mean) @ coefficients + y_mean)

        def respond(position: int, method: str, rows: RowSet) -> Array:
            return predicted(rows)[:, position]

        for position, (member, _) in enumerate(order):
            yield Fitted(member, partial(respond, position), first)
