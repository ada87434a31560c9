"""Kernel machines and nearest neighbours: one table of pairs of rows serves many settings.

libsvm is iterative, so it must be given the very same numbers. It rounds each kernel value to single precision,
which hides the difference between its arithmetic and ours, except for a value that lies almost on a rounding boundary.
Those few are recomputed in libsvm's own way.
"""

import copy
import math
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.linalg.blas import ddot
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVC, SVR
from sklearn.utils import check_array

from ...._data.arrays import Array, RowSet, is_sparse
from ...._validation import is_number
from ._interface import INVALID, Declined, Fitted, Shortcut, Work, ascending, is_count, is_positive

_MOST_BYTES = 2**29  # for the kernel, the distances if gamma varies, and what is kept of the scored rows
# With more rows than these, and for each member than these, libsvm wins by computing only the rows that it needs.
_LEAST_ROWS, _ROWS_FOR_EACH_FEATURE = 2000, 25
_ROWS_AT_ONCE, _SCORED_CELLS_AT_ONCE = 64, 2**20
_MOST_RECOMPUTED = 5000
_EPSILON = np.finfo(float).eps
# Looking a little further shows where a run of tied distances ends.
_EXTRA_NEIGHBOURS = 6
_ROUNDING_STEPS = 200


class SharedKernel(Shortcut):
    """Serves ``C``, ``epsilon`` and ``gamma``."""

    name = "one kernel matrix"
    classes = (SVC, SVR)
    varied = ("C", "epsilon", "gamma")
    known = """break_ties cache_size class_weight coef0 decision_function_shape degree kernel max_iter
        probability random_state shrinking tol verbose"""
    fewest_members = 3
    shares_across_targets = alters_every_fit = True

    def conditions(self, estimator: Any) -> dict[str, Any]:
        has_gamma = estimator.gamma in ("scale", "auto") or is_positive(estimator.gamma)
        has_tube = is_number(estimator.epsilon) and 0 <= estimator.epsilon < math.inf
        return {
            "the kernel is neither RBF nor linear": estimator.kernel in ("rbf", "linear"),
            "probability is on": getattr(estimator, "probability", False) in (False, "deprecated"),
            "break_ties is on": not getattr(estimator, "break_ties", False),
            INVALID: has_gamma and is_positive(estimator.C) and has_tube,
        }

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
            own_respond = partial(respond, model, gammas[position])
            yield Fitted(position, own_respond, model, may_round=may_round, is_own_fit=True)


def _dense(X: Any) -> Array:
    return np.asarray(check_array(X, dtype=np.float64, order="C"))


def _linear_kernel(X: Array) -> Array:
    kernel: Array = X @ X.T
    sizes, n_recomputed = np.abs(X), 0
    for start in range(0, len(X), _ROWS_AT_ONCE):
        end = start + _ROWS_AT_ONCE
        block = kernel[start:end, :end]  # on and below the diagonal
        # Any two orders of summing differ by no more than this.
        doubt = _EPSILON * (X.shape[1] + 2) * (sizes[start:end] @ sizes[:end].T)
        rows, columns = np.nonzero(np.float32(block - doubt) != np.float32(block + doubt))
        n_recomputed += len(rows)
        if n_recomputed > max(_MOST_RECOMPUTED, kernel.size // 100):
            raise Declined("too many kernel values lie on a rounding boundary")
        block[rows, columns] = [ddot(X[start + i], X[j]) for i, j in zip(rows, columns, strict=True)]
        kernel[:start, start:end] = block[:, :start].T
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
        self._latest: dict[RowSet, tuple[float, list[tuple[Array, float]]]] = {}  # a gamma, and its kernels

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

    def of_part(self, rows: RowSet, gamma: float | None) -> Iterable[tuple[Array, float]]:
        """Return the kernel between blocks of these rows and the training rows, and its rounding error in epsilons."""
        if rows not in self._parts and (n_bytes := 16 * rows.size * len(self.X)) <= self._spare_bytes:
            self._spare_bytes -= n_bytes
            self._parts[rows] = list(self._products(rows, gamma is None))
        blocks = self._parts.get(rows) or self._products(rows, gamma is None)
        if gamma is None:
            return blocks
        kernels = ((np.exp(-gamma * products), 1 + gamma * size) for products, size in blocks)
        if rows in self._parts and self._latest.get(rows, (None,))[0] != gamma:  # every C and method reads the same
            self._latest.pop(rows, None)
            self._latest[rows] = gamma, list(kernels)
        return self._latest[rows][1] if rows in self._parts else kernels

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


class Neighbours(Shortcut):
    """Serves ``n_neighbors`` and ``weights``."""

    name = "one neighbour query"
    classes = (KNeighborsClassifier, KNeighborsRegressor)
    varied = ("n_neighbors", "weights")
    known = "algorithm leaf_size metric metric_params n_jobs p"
    shares_across_targets = True

    def conditions(self, estimator: Any) -> dict[str, Any]:
        has_known_weights = estimator.weights in ("uniform", "distance", None)
        return {INVALID: is_count(estimator.n_neighbors), "it has its own weights": has_known_weights}

    def size_of(self, work: Work) -> float:
        return work.n_cells * len(work.y)

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        n = len(work.y)
        if work.y.ndim > 1 and is_classifier(members[0]):
            raise Declined("the target has several columns")
        sizes = [(member, k) for member, k in ascending(members, "n_neighbors") if k <= n]
        # algorithm="auto" turns to brute force from half of the rows on, and its distances round differently.
        for alike in ([s for s in sizes if s[1] < n // 2], [s for s in sizes if s[1] >= n // 2]):
            if alike:
                model = work.fit(clone(members[alike[0][0]]))
                index = _Index(model, work, min(n, alike[-1][1] + _EXTRA_NEIGHBOURS))
                for member, k in alike:
                    by_distance = members[member].weights == "distance"
                    may_round = index.has_ties if by_distance or not is_classifier(model) else None  # counts are exact
                    yield Fitted(member, partial(index.respond, k, by_distance), model, may_round=may_round)


class _Index:
    """A fitted model's nearest neighbours of each part, queried once."""

    def __init__(self, model: Any, work: Work, depth: int) -> None:
        self._model, self._work, self._depth = model, work, depth
        self._has_labels = is_classifier(model)
        self._targets = np.unique(work.y, return_inverse=True)[1] if self._has_labels else work.y
        self._queries: dict[RowSet, tuple[Array, Array, Array]] = {}

    def _query(self, rows: RowSet) -> tuple[Array, Array, Array]:
        """Return the distances, the neighbours' targets, and for each k whether it cuts through a tie that matters."""
        if rows not in self._queries:
            key = self._model.n_neighbors, self._depth, rows
            distances, neighbours, ties = self._work.once(key, partial(self._search, rows))
            targets = self._targets[neighbours]
            self._queries[rows] = distances, targets, self._ambiguous_cuts(ties, targets)
        return self._queries[rows]

    def _search(self, rows: RowSet) -> tuple[Array, Array, Array]:
        X = self._work.inputs.part(rows)
        distances, neighbours = self._model.kneighbors(X, self._depth)
        return distances, neighbours, self._ties(X, distances)

    def has_ties(self, rows: RowSet) -> bool:
        """Return whether any neighbours tie. They may then come in another order, and their sum rounds differently."""
        return bool(self._query(rows)[2].any())

    def _ties(self, X: Any, distances: Array) -> Array:
        """Return whether each neighbour is as far as the next, up to the rounding of any search algorithm."""
        values: Any = X if is_sparse(X) else np.asarray(X)
        error = _ROUNDING_STEPS * np.finfo(np.float32 if values.dtype == np.float32 else float).eps
        gaps, farther = np.diff(distances, axis=1), distances[:, 1:]
        if self._model.effective_metric_ not in ("euclidean", "l2", "sqeuclidean", "nan_euclidean"):
            return np.asarray(gaps <= error * (1 + farther))
        values = values.astype(float)
        squares = values.multiply(values) if is_sparse(values) else np.nan_to_num(values) ** 2
        norms = np.asarray(squares.sum(axis=1)).reshape(-1, 1)  # brute force subtracts numbers of this size
        if self._model.effective_metric_ != "sqeuclidean":
            gaps, farther = gaps * (farther + distances[:, :-1]), farther**2
        return np.asarray(gaps <= error * (norms + farther))

    def _ambiguous_cuts(self, ties: Array, targets: Array) -> Array:
        """Return, for each k, whether it parts tied neighbours whose targets differ or are not all known."""
        differ = (targets[:, 1:] != targets[:, :-1]).reshape(*ties.shape, -1).any(axis=2)
        harmful = ties & differ
        if self._depth < len(self._targets):
            harmful[:, -1] |= ties[:, -1]
        for column in range(1, ties.shape[1]):
            harmful[:, column] |= harmful[:, column - 1] & ties[:, column]
        for column in reversed(range(ties.shape[1] - 1)):
            harmful[:, column] |= harmful[:, column + 1] & ties[:, column]
        return np.append(harmful.any(axis=0), False)

    def respond(self, k: int, by_distance: bool, method: str, rows: RowSet) -> Array:
        distances, targets, ambiguous = self._query(rows)
        if ambiguous[k - 1] or np.isnan(distances).any():
            raise Declined("tied distances could change a prediction")
        targets = np.ascontiguousarray(targets[:, :k])
        weights = _inverse(distances[:, :k]) if by_distance else None
        if self._has_labels:
            return self._vote(targets, weights, method)
        if weights is None:
            return np.asarray(targets.mean(axis=1))
        weights = weights.reshape(weights.shape + (1,) * (targets.ndim - 2))
        return np.asarray((targets * weights).sum(axis=1) / weights.sum(axis=1), dtype=float)

    def _vote(self, labels: Array, weights: Array | None, method: str) -> Array:
        n, n_classes = len(labels), len(self._model.classes_)
        cells = (labels + n_classes * np.arange(n)[:, None]).ravel()
        votes = np.bincount(cells, None if weights is None else weights.ravel(), n * n_classes).reshape(n, n_classes)
        if method == "predict_proba":
            return np.asarray(votes / votes.sum(axis=1, keepdims=True))
        if weights is not None and ((votes >= votes.max(axis=1, keepdims=True) * (1 - 1e-5)).sum(axis=1) > 1).any():
            raise Declined("the order of summing would decide a vote")
        return np.asarray(self._model.classes_.take(votes.argmax(axis=1)))


def _inverse(distances: Array) -> Array:
    """Return weights of one over the distance. Neighbours at distance zero take all of the weight."""
    with np.errstate(divide="ignore"):
        weights = 1.0 / distances
    exact = np.isinf(weights)
    return np.where(exact.any(axis=1, keepdims=True), exact, weights)
