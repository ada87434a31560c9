"""One matrix of distances, or one linear kernel, serves every ``C`` and ``gamma`` of a support vector machine.

The solver is iterative, so it must be given the very same numbers. libsvm rounds each kernel value to single precision,
which hides the difference between its arithmetic and ours, except for a value that lies almost on a rounding boundary.
Those few are recomputed in libsvm's own way.
"""

import copy
import math
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.linalg.blas import ddot
from sklearn import config_context
from sklearn.svm import SVC, SVR
from sklearn.utils import check_array

from ...._data.arrays import Array, RowSet, is_sparse
from ...._validation import is_number
from ._interface import INVALID, Declined, Fitted, Shortcut, Work, first_unmet

_MOST_BYTES = 2**29  # for the kernel, the distances if gamma varies, and what is kept of the scored rows
# With more rows than these, and for each member than these, libsvm wins by computing only the rows that it needs.
_LEAST_ROWS, _ROWS_FOR_EACH_FEATURE = 2000, 25
_ROWS_AT_ONCE, _SCORED_CELLS_AT_ONCE = 64, 2**20
_MOST_RECOMPUTED = 5000
_EPSILON = np.finfo(float).eps


class SharedKernel(Shortcut):
    """Serves ``C``, ``epsilon`` and ``gamma``."""

    name = "one kernel matrix"
    classes = (SVC, SVR)
    varied = ("C", "epsilon", "gamma")
    known = """break_ties cache_size class_weight coef0 decision_function_shape degree kernel max_iter
        probability random_state shrinking tol verbose"""
    fewest_members = 3
    shares_across_targets = alters_every_fit = True

    def refusal(self, estimator: Any) -> str | None:
        has_gamma = estimator.gamma in ("scale", "auto") or (
            is_number(estimator.gamma) and 0 < estimator.gamma < math.inf
        )
        cost, tube = estimator.C, estimator.epsilon
        return first_unmet(
            {
                "the kernel is neither RBF nor linear": estimator.kernel in ("rbf", "linear"),
                "probability is on": getattr(estimator, "probability", False) in (False, "deprecated"),
                "break_ties is on": not getattr(estimator, "break_ties", False),
                INVALID: has_gamma
                and is_number(cost)
                and 0 < cost < math.inf
                and is_number(tube)
                and 0 <= tube < math.inf,
            }
        )

    def size_of(self, work: Work) -> float:
        return work.n_cells * len(work.y)

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        if is_sparse(work.inputs.train()):
            raise Declined("the input is sparse")
        (n, n_features), is_linear = work.inputs.train_shape(), members[0].kernel == "linear"
        keeps_distances = not is_linear and (len({member.gamma for member in members}) > 1 or work.memo is not None)
        spare_bytes = _MOST_BYTES - 8 * n * n * (1 + keeps_distances)
        if spare_bytes < 0 or n > max(_LEAST_ROWS, _ROWS_FOR_EACH_FEATURE * n_features * len(members)):
            raise Declined("there are too many rows")
        kernels = work.once("kernels", lambda: _Kernels(work, keeps_distances, spare_bytes))
        gammas = [None if is_linear else kernels.gamma_of(member) for member in members]

        def respond(model: Any, gamma: float | None, method: str, rows: RowSet) -> Array:
            if model.kernel == "linear":
                return _linear_response(model, method, kernels.part(rows))
            return np.concatenate([_response(model, method, *block) for block in kernels.of_part(rows, gamma)])

        for count, position in enumerate(sorted(range(len(members)), key=lambda position: gammas[position] or 0)):
            model = copy.copy(members[position])
            model.kernel = "precomputed"
            try:
                kernel = kernels.of_training(gammas[position])
            except Declined:
                continue
            # The first fit has checked all that the members share.
            with config_context(assume_finite=True, skip_parameter_validation=bool(count) or work.memo is not None):
                model.fit(kernel, work.given_y())
            if is_linear and work.memo is None:  # it becomes the model that a separate fit gives, to the last bit
                model.kernel, model.support_vectors_ = "linear", kernels.X[model.support_]
                model.shape_fit_, model.n_features_in_ = kernels.X.shape, n_features
            may_round = None if model.kernel == "linear" else lambda rows: True
            yield Fitted(
                position, partial(respond, model, gammas[position]), model, may_round=may_round, is_own_fit=True
            )


def _dense(X: Any) -> Array:
    return np.asarray(check_array(X, dtype=np.float64, order="C"))


def _linear_kernel(X: Array) -> Array:
    kernel: Array = X @ X.T
    sizes, n_recomputed = np.abs(X), 0
    for start in range(0, len(X), _ROWS_AT_ONCE):
        block = kernel[start : start + _ROWS_AT_ONCE]
        # Any two orders of summing differ by no more than this.
        doubt = _EPSILON * (X.shape[1] + 2) * (sizes[start : start + _ROWS_AT_ONCE] @ sizes.T)
        rows, columns = np.nonzero(np.float32(block - doubt) != np.float32(block + doubt))
        n_recomputed += len(rows)
        if n_recomputed > max(_MOST_RECOMPUTED, kernel.size // 100):
            raise Declined("too many kernel values lie on a rounding boundary")
        block[rows, columns] = [ddot(X[start + i], X[j]) for i, j in zip(rows, columns, strict=True)]
    np.fill_diagonal(kernel, [ddot(row, row) for row in X])  # libsvm reads these in double precision
    return kernel


class _Kernels:
    """The kernels of one training set, one at a time. A ``gamma`` of None stands for the linear kernel."""

    def __init__(self, work: Work, keeps_distances: bool, spare_bytes: int) -> None:
        self.X, self._inputs, self._spare_bytes = _dense(work.inputs.train()), work.inputs, spare_bytes
        self._keeps_distances, self._norms = keeps_distances, np.array([ddot(row, row) for row in self.X])
        self._distances: Array | None = None
        self._kernel, self._gamma = np.empty((0, 0)), math.nan
        self._parts: dict[RowSet, list[tuple[Array, float]]] = {}

    @cached_property
    def _variance(self) -> float:
        return float(self.X.var())

    def gamma_of(self, member: Any) -> float:
        if not isinstance(member.gamma, str):
            return float(member.gamma)
        return 1.0 / (self.X.shape[1] * (self._variance if member.gamma == "scale" else 1) or 1.0)

    def of_training(self, gamma: float | None) -> Array:
        if self._gamma != (gamma or 0.0):
            self._gamma = math.nan  # until it is whole
            self._kernel = _linear_kernel(self.X) if gamma is None else self._rbf_kernel(gamma)
            self._gamma = gamma or 0.0
        return self._kernel

    def _rbf_kernel(self, gamma: float) -> Array:
        X, norms, distances, n_recomputed = self.X, self._norms, self._distances, 0
        if distances is None:
            distances = _squared_distances(X, X, norms, norms)
        kernel = distances
        if self._keeps_distances:
            self._distances, kernel = distances, self._kernel if self._kernel.size else np.empty_like(distances)
        # A bound on the relative difference from libsvm's value, whatever the order of the sums.
        doubt = _EPSILON * (8 + 4 * gamma * norms.max() * (X.shape[1] + 8))
        for start in range(0, len(X), _ROWS_AT_ONCE):  # blocks that stay in the cache, on and below the diagonal
            end = start + _ROWS_AT_ONCE
            block = np.exp(-gamma * distances[start:end, :end])
            low, high = (
                np.multiply(block, 1 + side * doubt, out=np.empty(block.shape, np.float32)) for side in (-1, 1)
            )
            doubtful = np.flatnonzero(low != high)
            n_recomputed += len(doubtful)
            if n_recomputed > max(_MOST_RECOMPUTED, kernel.size // 1000):
                raise Declined("too many kernel values lie on a rounding boundary")
            for i, j in zip(*np.divmod(doubtful, block.shape[1]), strict=True):
                block[i, j] = math.exp(-gamma * (norms[start + i] + norms[j] - 2 * ddot(X[start + i], X[j])))
            kernel[start:end, :end], kernel[:start, start:end] = block, block[:, :start].T
        np.fill_diagonal(kernel, 1.0)  # the one part that libsvm reads in double precision
        return kernel

    def part(self, rows: RowSet) -> Array:
        return _dense(self._inputs.part(rows))

    def of_part(self, rows: RowSet, gamma: float | None) -> Iterator[tuple[Array, float]]:
        """Yield the kernel between blocks of these rows and the training rows, and its rounding error in epsilons."""
        if rows not in self._parts and (n_bytes := 8 * rows.size * len(self.X)) <= self._spare_bytes:
            self._spare_bytes -= n_bytes
            self._parts[rows] = list(self._products(rows, gamma is None))
        for products, size in self._parts.get(rows) or self._products(rows, gamma is None):
            yield (products, size) if gamma is None else (np.exp(-gamma * products), 1 + gamma * size)

    def _products(self, rows: RowSet, is_linear: bool) -> Iterator[tuple[Array, float]]:
        """Yield blocks of dot products, or else of squared distances, each with the largest squared norm."""
        part, X, step = self.part(rows), self.X, max(1, _SCORED_CELLS_AT_ONCE // len(self.X))
        if not is_linear:  # distances lose fewer digits near the origin
            centre = X.mean(axis=0)
            part, X = part - centre, X - centre
        own_norms, norms = (np.einsum("ij,ij->i", one, one) for one in (part, X))
        size = max(own_norms.max(), norms.max())
        for block in (slice(start, start + step) for start in range(0, len(part), step)):
            products = part[block] @ X.T if is_linear else _squared_distances(part[block], X, own_norms[block], norms)
            yield products, size


def _squared_distances(first: Array, second: Array, first_norms: Array, second_norms: Array) -> Array:
    distances: Array = first @ second.T
    distances *= -2
    distances += first_norms[:, None]
    distances += second_norms
    return distances


def _linear_response(model: Any, method: str, X: Array) -> Array:
    """Return a linear SVM's output by one product where possible; libsvm would visit every support vector."""
    if method == "predict" and isinstance(model, SVC) and len(model.classes_) == 2:
        dual, vectors = model.dual_coef_[0], model.support_vectors_
        margins = X @ (dual @ vectors) + model.intercept_[0]
        sizes = np.abs(X) @ (np.abs(dual) @ np.abs(vectors)) + abs(model.intercept_[0])
        if (np.abs(margins) > 4 * _EPSILON * sum(vectors.shape) * sizes).all():
            return np.asarray(model.classes_[(margins > 0).astype(int)])
    return np.asarray(getattr(model, method)(X))


def _response(model: Any, method: str, kernel: Array, rounding: float) -> Array:
    error = 4 * _EPSILON * (np.abs(model.dual_coef_).sum() + rounding * np.linalg.norm(model.dual_coef_))
    if error > 1e-9 and (method != "predict" or not isinstance(model, SVC)):
        raise Declined("C is so large that rounding shows in the margins")
    if len(model.intercept_) == 1:
        coefficients = np.zeros(kernel.shape[1])
        coefficients[model.support_] = model.dual_coef_[0]
        margins = kernel @ coefficients + model.intercept_[0]
    else:
        pairwise = copy.copy(model)
        pairwise.decision_function_shape = "ovo"
        margins = pairwise.decision_function(kernel)
    if not isinstance(model, SVC):
        return np.asarray(margins)
    if np.abs(margins).min() <= 100 * error:
        raise Declined("rounding would decide a vote")
    if margins.ndim > 1:
        return np.asarray(getattr(model, method)(kernel))
    return np.asarray(model.classes_[(margins > 0).astype(int)] if method == "predict" else margins)
