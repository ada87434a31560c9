"""One RBF or linear kernel matrix serves every ``C`` of a support vector machine.

The solver is iterative, so it must be given the very same numbers. libsvm rounds each kernel value to single precision,
which hides the difference between its arithmetic and ours, except for a value that lies almost on a rounding boundary.
Those few are recomputed in libsvm's own way.
"""

import copy
import math
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg.blas import ddot
from scipy.spatial.distance import cdist
from sklearn import config_context
from sklearn.svm import SVC, SVR
from sklearn.utils import check_array

from ...._data import Array, RowSet, is_sparse
from ...._validation import is_number
from ._interface import INVALID, Declined, Fitted, Shortcut, Work, first_unmet

_MOST_ROWS = 2000  # beyond this, libsvm's computing only the rows that it needs wins
_WIDE, _MOST_WIDE_ROWS = 4, 6000  # unless its linear kernel is costly: at most this many rows for each column
_ROWS_AT_ONCE = 256
_MOST_RECOMPUTED = 5000
_EPSILON = np.finfo(float).eps


class SharedKernel(Shortcut):
    """Serves ``C`` and ``epsilon``."""

    name = "one kernel matrix"
    classes = (SVC, SVR)
    varied = ("C", "epsilon")
    known = """break_ties cache_size class_weight coef0 decision_function_shape degree gamma kernel max_iter
        probability random_state shrinking tol verbose"""
    fewest_members = 3
    alters_every_fit = True

    def refusal(self, estimator: Any) -> str | None:
        has_gamma = estimator.gamma in ("scale", "auto") or (is_number(estimator.gamma) and estimator.gamma > 0)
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
        is_linear, n = members[0].kernel == "linear", len(work.y)
        if n > _MOST_ROWS and not (is_linear and n * n <= min(_WIDE * work.n_cells, _MOST_WIDE_ROWS**2)):
            raise Declined("there are too many rows")
        if is_sparse(work.inputs.train()):
            raise Declined("the input is sparse")
        X, gamma = _dense(work.inputs.train()), members[0].gamma
        if isinstance(gamma, str) and not is_linear:
            gamma = 1.0 / (X.shape[1] * (X.var() if gamma == "scale" else 1) or 1.0)
        kernel = _linear_kernel(X) if is_linear else _training_kernel(X, float(gamma))
        parts: dict[RowSet, Array] = {}

        def respond(model: Any, method: str, rows: RowSet) -> Array:
            if rows not in parts:
                part = _dense(work.inputs.part(rows))
                parts[rows] = part if is_linear else np.exp(-gamma * cdist(part, X, "sqeuclidean"))
            return (_linear_response if is_linear else _response)(model, method, parts[rows])

        for position, member in enumerate(members):
            model = copy.copy(member)
            model.kernel = "precomputed"
            # The first fit has checked all that the members share.
            with config_context(assume_finite=True, skip_parameter_validation=True) if position else nullcontext():
                model.fit(kernel, work.given_y())
            if is_linear:  # it becomes the model that a separate fit gives, so libsvm predicts to the last bit
                model.kernel, model.support_vectors_ = "linear", X[model.support_]
                model.shape_fit_, model.n_features_in_ = X.shape, X.shape[1]
            may_round = None if is_linear else lambda rows: True
            yield Fitted(position, partial(respond, model), model, may_round=may_round, is_own_fit=True)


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


def _training_kernel(X: Array, gamma: float) -> Array:
    norms = np.array([ddot(row, row) for row in X])
    kernel: Array = X @ X.T
    kernel *= -2
    kernel += norms[:, None]
    kernel += norms
    np.exp(np.multiply(kernel, -gamma, out=kernel), out=kernel)
    # A bound on the relative difference from libsvm's value, whatever the order of the sums.
    doubt = _EPSILON * (8 + 4 * gamma * norms.max() * (X.shape[1] + 8))
    low, high = (np.multiply(kernel, 1 + side * doubt, out=np.empty(kernel.shape, np.float32)) for side in (-1, 1))
    doubtful = np.flatnonzero(low != high)
    if len(doubtful) > _MOST_RECOMPUTED:
        raise Declined("too many kernel values lie on a rounding boundary")
    for i, j in zip(*np.divmod(doubtful, len(X)), strict=True):
        kernel[i, j] = math.exp(-gamma * (norms[i] + norms[j] - 2 * ddot(X[i], X[j])))
    np.fill_diagonal(kernel, 1.0)  # the one part that libsvm reads in double precision
    return kernel


def _linear_response(model: Any, method: str, X: Array) -> Array:
    """Return a linear SVM's output by one product where that is enough, since libsvm visits every support vector for
    every row.
    """
    if method == "predict" and isinstance(model, SVC) and len(model.classes_) == 2:
        dual, vectors = model.dual_coef_[0], model.support_vectors_
        margins = X @ (dual @ vectors) + model.intercept_[0]
        sizes = np.abs(X) @ (np.abs(dual) @ np.abs(vectors)) + abs(model.intercept_[0])
        if (np.abs(margins) > 4 * _EPSILON * sum(vectors.shape) * sizes).all():
            return np.asarray(model.classes_[(margins > 0).astype(int)])
    return np.asarray(getattr(model, method)(X))


def _response(model: Any, method: str, kernel: Array) -> Array:
    error = 4 * _EPSILON * np.abs(model.dual_coef_).sum()
    if error > 1e-9 and (method != "predict" or not isinstance(model, SVC)):
        raise Declined("C is so large that rounding shows in the margins")
    if len(model.intercept_) == 1:
        # Not a matrix product, which may round equal rows differently and so break their tie.
        margins = (kernel[:, model.support_] * model.dual_coef_[0]).sum(axis=1) + model.intercept_[0]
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
