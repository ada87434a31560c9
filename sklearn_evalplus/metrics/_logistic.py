"""Small logistic regressions, many at once: one for each row of a table of weights."""

import math
from typing import Any

import numpy as np
from scipy import special

from .._data import Array

_NEAR_CERTAIN = 1e-3
_MOST_STEPS = 50


def finite_logits(probabilities: Array) -> Array:
    """Return the logits. An exact 0 counts as 0.001, or as half of the least other probability if that is less; and 1
    likewise.
    """
    probabilities = probabilities.astype(float)
    inner = special.logit(probabilities[(probabilities > 0) & (probabilities < 1)])
    limit = -special.logit(_NEAR_CERTAIN)
    low, high = inner.min(initial=0) - math.log(2), inner.max(initial=0) + math.log(2)
    return np.asarray(np.clip(special.logit(probabilities), min(low, -limit), max(high, limit)))


def fit_logistic(design: Array, truth: Array, weights: Array, offset: Any = 0.0, ridge: float = 0.0) -> Array:
    """Return the coefficients under each row of ``weights``; NaN where there is no finite, unique maximum."""
    n_terms = design.shape[1]
    products = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
    coefficients, is_open = np.zeros((len(weights), n_terms)), np.ones(len(weights), dtype=bool)
    for _ in range(_MOST_STEPS):
        own, current = weights[is_open], coefficients[is_open]
        fitted = special.expit(current @ design.T + offset)
        curvature = ((own * fitted * (1 - fitted)) @ products).reshape(-1, n_terms, n_terms) + ridge * np.eye(n_terms)
        gradient = (own * (truth - fitted)) @ design - ridge * current
        eigenvalues = np.linalg.eigvalsh(curvature)
        is_singular = eigenvalues[:, 0] <= 1e-13 * eigenvalues[:, -1]
        curvature[is_singular] = np.eye(n_terms)
        steps = np.linalg.solve(curvature, gradient[:, :, None])[:, :, 0]
        sizes = np.abs(steps).max(axis=1, keepdims=True)
        steps /= np.maximum(
            sizes / (2 + np.abs(current).max(axis=1, keepdims=True) / 4), 1
        )  # far off, Newton overshoots
        coefficients[is_open] = np.where(is_singular[:, None], np.nan, current + steps)
        is_open[is_open] = ~is_singular & (sizes[:, 0] > 1e-8)
        if not is_open.any():
            break
    return np.where(is_open[:, None], np.nan, coefficients)


def recalibration(
    is_positive: Array, probabilities: Array, weights: Array, with_slope: bool
) -> tuple[Array, Array, Any]:
    """Return the coefficients by row of ``weights``, of which the last is the measure; and the design and the
    offset.
    """
    logits = finite_logits(probabilities)
    design = np.column_stack([np.ones(len(logits)), logits]) if with_slope else np.ones((len(logits), 1))
    offset = 0.0 if with_slope else logits
    coefficients = fit_logistic(design, is_positive, weights, offset)
    has_both = (weights @ is_positive > 0) & (weights @ ~is_positive > 0)
    if with_slope:  # if the scores separate the classes, the slope is infinite
        ends = [
            extreme(np.broadcast_to(logits, weights.shape), axis=1, where=(weights > 0) & members, initial=start)
            for members in (is_positive, ~is_positive)
            for extreme, start in ((np.min, np.inf), (np.max, -np.inf))
        ]
        has_both &= (ends[0] < ends[3]) & (ends[2] < ends[1])
    return np.where(has_both[:, None], coefficients, np.nan), design, offset
