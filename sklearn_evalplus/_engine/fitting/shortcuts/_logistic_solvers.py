"""One step along the path of a logistic regression. A solution is features, and then the intercept, by outputs.

scikit-learn's solvers gain almost nothing from ``warm_start``. These use the curvature at the solution before.
"""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, optimize, sparse, special
from sklearn import config_context
from sklearn.linear_model import enet_path

from ...._data import Array
from ....metrics._counts import divide
from ._interface import Declined

_MOST_STEPS = 300
_MOST_NEWTON_STEPS = 30
_MOST_WHITENED_COLUMNS = 400
_GRADIENT = 1e-3  # in the whitened coordinates, of the mean loss
_DECREASE = 1e-4  # of the objective
_FEATURES_ADDED = 20


@dataclass(frozen=True, eq=False)
class Problem:
    """One training set, with a last column for the intercept."""

    X: Array
    centre: Array  # which was subtracted from the features
    codes: Array
    weights: Array
    has_free_intercept: bool

    @cached_property
    def is_penalised(self) -> Array:
        return np.append(np.ones(self.X.shape[1] - 1), float(not self.has_free_intercept))

    @cached_property
    def single(self) -> Array:
        """X in single precision, which is twice as fast, and exact enough for the tolerance."""
        return self.X.astype(np.float32)

    def loss_and_probabilities(self, margins: Array) -> tuple[float, Array]:
        """Return the loss and the probabilities. Those and ``margins`` are outputs by rows; two classes have one
        output.
        """
        if len(margins) == 1:
            losses = np.logaddexp(0, margins[0]) - self.codes * margins[0]
            return float(self.weights @ losses), special.expit(margins)
        shifted = margins - margins.max(axis=0)
        odds = np.exp(shifted)
        totals = odds.sum(axis=0)
        losses = np.log(totals) - shifted[self.codes, np.arange(len(totals))]
        return float(self.weights @ losses), odds / totals


def solve_smooth(problem: Problem, strength: float, guesses: list[Array]) -> Array:
    """Solve with an L2 penalty, by L-BFGS from the best guess, in coordinates in which the curvature there is about
    1.
    """
    X, single, total = problem.X, problem.single, problem.weights.sum()
    penalty = strength * problem.is_penalised
    tried = [problem.loss_and_probabilities(guess.T.astype(np.float32) @ single.T) for guess in guesses]
    best = np.argmin(
        [loss + penalty @ (guess**2).sum(axis=1) / 2 for guess, (loss, _) in zip(guesses, tried, strict=True)]
    )
    start, probabilities = guesses[best], tried[best][1]
    truth = problem.codes == (np.arange(start.shape[1])[:, None] if start.shape[1] > 1 else np.ones((1, 1)))
    curvature = problem.weights * (probabilities * (1 - probabilities)).mean(axis=0) + 1e-8
    if X.shape[1] <= _MOST_WHITENED_COLUMNS:
        factor = linalg.cholesky(((X.T * curvature) @ X + np.diag(penalty)) / total, lower=True)
        whiten: Any = linalg.solve_triangular(factor, np.eye(len(factor)), lower=True)
    else:
        whiten = sparse.diags(np.sqrt(total / (curvature @ X**2 + penalty)))

    weights, targets = problem.weights.astype(np.float32), truth.astype(np.float32)

    def solution_at(step: Array) -> Array:
        return np.asarray(start + whiten.T @ step.reshape(start.shape))

    def objective(step: Array) -> tuple[float, Array]:
        solution = solution_at(step)
        loss, probabilities = problem.loss_and_probabilities(solution.T.astype(np.float32) @ single.T)
        pull = penalty[:, None] * solution
        gradient = (((probabilities - targets) * weights) @ single).T + pull
        return (loss + (pull * solution).sum() / 2) / total, (whiten @ gradient).ravel() / total

    options: Any = {"gtol": _GRADIENT, "ftol": 1e-7, "maxiter": _MOST_STEPS, "maxcor": 6}
    found = optimize.minimize(objective, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options)
    if found.nit >= _MOST_STEPS:
        raise Declined("the path did not converge")
    return solution_at(found.x)


def solve_sparse(problem: Problem, strength: float, l1_ratio: float, start: Array) -> Array:
    """Solve two classes with an L1 penalty, by Newton steps that are each a weighted elastic net on the active
    features.
    """
    X, weights, is_penalised = problem.X, problem.weights, problem.is_penalised

    def objective(solution: Array) -> tuple[float, Array]:
        loss, probabilities = problem.loss_and_probabilities((X @ solution)[None])
        penalty = is_penalised @ (l1_ratio * np.abs(solution) + (1 - l1_ratio) / 2 * solution**2)
        return loss + strength * float(penalty), probabilities[0]

    solution = start[:, 0]
    value, probabilities = objective(solution)
    decrease = math.inf
    for _ in range(_MOST_NEWTON_STEPS):
        residuals = weights * (problem.codes - probabilities)
        excess = np.where(solution == 0, np.abs(residuals @ X) / (strength * l1_ratio) - 1, 0) * is_penalised
        if decrease <= _DECREASE * value and excess.max() <= 0.02:
            return np.asarray(solution[:, None])
        entering = np.argsort(-excess)[: max(_FEATURES_ADDED, np.count_nonzero(solution))]
        active = np.union1d(np.flatnonzero(solution * is_penalised), entering[excess[entering] > 0])
        curvature = weights * np.maximum(probabilities * (1 - probabilities), 1e-6)
        step = _newton_target(problem, active, curvature, residuals, solution, (strength, l1_ratio)) - solution
        for _ in range(20):  # halve it until it descends
            next_value, next_probabilities = objective(solution + step)
            if next_value <= value:
                break
            step /= 2
        decrease, solution, value, probabilities = value - next_value, solution + step, next_value, next_probabilities
    raise Declined("the path did not converge")


def _newton_target(
    problem: Problem, active: Array, curvature: Array, residuals: Array, solution: Array, penalty: tuple[float, float]
) -> Array:
    """Return the minimum of the quadratic approximation, with the other features at 0."""
    X, target = problem.X[:, active], np.zeros(len(solution))
    working = problem.X @ solution + divide(residuals, curvature, 0.0)
    X_mean, y_mean = np.zeros(len(active)), 0.0
    if problem.has_free_intercept:
        X_mean, y_mean = curvature @ X / curvature.sum(), curvature @ working / curvature.sum()
    if len(active):
        roots = np.sqrt(curvature)
        X, y = np.asfortranarray((X - X_mean) * roots[:, None]), (working - y_mean) * roots
        with warnings.catch_warnings(), config_context(skip_parameter_validation=True):
            warnings.simplefilter("ignore")  # the next step goes on from wherever this one stops
            found = enet_path(
                X,
                y,
                l1_ratio=penalty[1],
                alphas=np.array([penalty[0] / len(y)]),
                precompute=np.ascontiguousarray(X.T @ X),
                Xy=X.T @ y,
                coef_init=solution[active],
                check_input=False,
                max_iter=100,
            )
        target[active] = found[1][:, 0]
    if problem.has_free_intercept:
        target[-1] = y_mean - X_mean @ target[active]
    return target
