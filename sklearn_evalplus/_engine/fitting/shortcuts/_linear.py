"""What the shortcuts of linear models share: the space that the training rows span, and outputs from margins."""

import copy
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy import special
from sklearn.utils import check_array

from ...._data.arrays import Array, RowSet, is_sparse
from ._interface import Declined, Fitted, Work

WORST_CONDITION = 1e6  # beyond this, rounding shows in the ninth digit


def dense(X: Any) -> Array:
    if is_sparse(X):
        raise Declined("the input is sparse")
    array: Array = check_array(X, dtype=[np.float64, np.float32])
    if array.dtype != np.float64:
        raise Declined("the input is in single precision")
    return array


class RowSpace:
    """The training rows' principal axes, largest first, from the smaller of their two Gram matrices."""

    def __init__(self, work: Work, is_centred: bool = True, is_scaled: bool = False) -> None:
        X = dense(work.inputs.train())
        self._inputs, self._scale = work.inputs, None
        self.mean = X.mean(axis=0) if is_centred else np.zeros(X.shape[1])
        self.X = X = X - self.mean if is_centred else X
        if is_scaled:
            deviations = X.std(axis=0, ddof=1)
            self._scale = np.where(deviations == 0, 1, deviations)
            X /= self._scale
        self.is_wide = X.shape[1] > X.shape[0]
        values, vectors = np.linalg.eigh(X @ X.T if self.is_wide else X.T @ X)
        kept = np.flatnonzero(values > 10 * len(values) * np.finfo(float).eps * values[-1])[::-1]
        if not len(kept):
            raise Declined("the features do not vary")
        self.values, vectors = values[kept], vectors[:, kept]  # each axis's sum of squares
        self.least_value = self.values[-1] if len(kept) >= min(len(X) - 1, X.shape[1]) else 0.0
        self.coordinates = vectors * np.sqrt(self.values) if self.is_wide else X @ vectors
        self.basis = vectors / np.sqrt(self.values) if self.is_wide else vectors  # in terms of rows, or of features
        self._parts: dict[RowSet, Array] = {}

    def coordinates_of(self, rows: RowSet) -> Array:
        if rows not in self._parts:
            part = dense(self._inputs.part(rows)) - self.mean
            if self._scale is not None:
                part /= self._scale
            self._parts[rows] = (part @ self.X.T if self.is_wide else part) @ self.basis
        return self._parts[rows]

    def outputs(self, coefficients: Array, intercepts: Array, rows: RowSet) -> Array:
        """Return targets by rows by columns, from coefficients that are targets by columns by axes."""
        products = coefficients.reshape(-1, coefficients.shape[2]) @ self.coordinates_of(rows).T
        return np.asarray((products.reshape(*intercepts.shape, -1) + intercepts[:, :, None]).swapaxes(1, 2))

    def require_conditioned(self, added: float) -> None:
        if self.values[0] > WORST_CONDITION * (self.least_value + added):
            raise Declined("the problem is ill-conditioned")


def _by_class(margins: Array) -> Array:
    return np.concatenate([np.zeros_like(margins), margins], axis=-1) if margins.shape[-1] == 1 else margins


def is_close_call(margins: Array) -> Array:
    """Return, for each row, whether rounding could decide its label."""
    by_class = _by_class(margins)
    return np.asarray((by_class > by_class.max(axis=-1, keepdims=True) - 1e-8).sum(axis=-1) > 1)


def output_of(method: str, margins: Array, classes: Array) -> Array:
    """Return a linear classifier's output. The last axis of ``margins`` has each class, or only the second of two."""
    if method == "predict":
        return np.asarray(classes[_by_class(margins).argmax(axis=-1)])
    if method == "decision_function":
        return margins[..., 0] if len(classes) == 2 else margins
    if method != "predict_proba":
        raise Declined(f"it does not give {method}")
    if len(classes) > 2:
        return np.asarray(special.softmax(margins, axis=-1))
    return np.concatenate([1 - special.expit(margins), special.expit(margins)], axis=-1)


def exact_output_of(method: str, margins: Array, classes: Array) -> Array:
    if method == "predict" and is_close_call(margins).any():
        raise Declined("rounding would decide a label")
    return output_of(method, margins, classes)


def served_classifier(position: int, member: Any, classes: Array, margins_of: Callable[[RowSet], Array]) -> Fitted:
    def respond(method: str, rows: RowSet) -> Array:
        return exact_output_of(method, margins_of(rows), classes)

    model, margins_of = copy.copy(member), cache(margins_of)
    model.classes_ = classes
    return Fitted(position, respond, model, may_round=lambda rows: True)
