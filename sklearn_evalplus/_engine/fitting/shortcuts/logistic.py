"""Logistic regression for many penalties: exactly on wide data, and approximately along a path.

scikit-learn's solvers gain almost nothing from ``warm_start``, so the path's use the curvature at the solution before.
They minimise the same objective, but stop elsewhere within its tolerance. A solution is the features' coefficients,
and then the intercept, by outputs.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from scipy import linalg, optimize, sparse, special
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, enet_path
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import validate_data

from ...._data.arrays import Array, RowSet, is_sparse
from ...._validation import is_number, quietly
from ....metrics._counts import divide
from ._interface import INVALID, Declined, Fitted, Shortcut, Work, are_flags, has_valid_seed, is_count
from ._linear import WORST_CONDITION, RowSpace, output_of, served_classifier

_MOST_PATH_STEPS = 300
_MOST_NEWTON_STEPS = 30
_MOST_WHITENED_COLUMNS = 400
_GRADIENT = 1e-3  # in the whitened coordinates, of the mean loss
_DECREASE = 1e-4  # of the objective
_FEATURES_ADDED = 20
_LEAST_WIDTH = 2
# Each step of L-BFGS enlarges the rounding errors. Beyond the first number of steps, their size is measured.
_SAFE_STEPS, _MOST_STEPS = 40, 70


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
        """Return the loss and the probabilities. Like ``margins`` they are outputs by rows; two classes have one."""
        if len(margins) == 1:
            losses = np.logaddexp(0, margins[0]) - self.codes * margins[0]
            return float(self.weights @ losses), special.expit(margins)
        shifted = margins - margins.max(axis=0)
        odds = np.exp(shifted)
        totals = odds.sum(axis=0)
        losses = np.log(totals) - shifted[self.codes, np.arange(len(totals))]
        return float(self.weights @ losses), odds / totals


def solve_smooth(problem: Problem, strength: float, guesses: list[Array]) -> Array:
    """Solve with an L2 penalty by L-BFGS, from the best guess, in coordinates in which its curvature is about 1."""
    X, single, total = problem.X, problem.single, problem.weights.sum()
    penalty = strength * problem.is_penalised
    tried = [problem.loss_and_probabilities(guess.T.astype(np.float32) @ single.T) for guess in guesses]
    values = [loss + penalty @ (guess**2).sum(axis=1) / 2 for guess, (loss, _) in zip(guesses, tried, strict=True)]
    best = np.argmin(values)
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

    options: Any = {"gtol": _GRADIENT, "ftol": 1e-7, "maxiter": _MOST_PATH_STEPS, "maxcor": 6}
    found = optimize.minimize(objective, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options)
    if found.nit >= _MOST_PATH_STEPS:
        raise Declined("the path did not converge")
    return solution_at(found.x)


def solve_sparse(problem: Problem, strength: float, l1_ratio: float, start: Array) -> Array:
    """Solve two classes with an L1 penalty. Each Newton step is a weighted elastic net on the active features."""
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
        # Should it not converge, the next step goes on from wherever it stops.
        with quietly(), config_context(skip_parameter_validation=True):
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


class LogisticPath(Shortcut):
    """Serves ``C``, or ``alpha``."""

    name = "warm path"
    classes = (LogisticRegression,)
    varied = ("C", "alpha")
    known = """class_weight dual fit_intercept intercept_scaling l1_ratio max_iter multi_class n_jobs penalty
        random_state solver tol verbose warm_start"""
    takes_weights = True
    is_approximate = True

    def conditions(self, estimator: Any) -> dict[str, Any]:
        return {
            "the penalty is not a positive number": 0 < _strength(estimator) < math.inf,
            "it has no penalty": getattr(estimator, "penalty", "") is not None,
            "multi_class is set": getattr(estimator, "multi_class", "deprecated") in ("deprecated", "auto"),
        }

    def size_of(self, work: Work) -> float:
        return 30 * work.n_cells

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        if is_sparse(work.inputs.train()):
            raise Declined("the input is sparse")
        order = sorted(range(len(members)), key=lambda member: -_strength(members[member]))
        l1_ratio, is_binary = _l1_ratio(members[0]), len(np.unique(work.y)) == 2
        if not is_binary and (l1_ratio or members[0].solver == "liblinear"):
            raise Declined("it has several classes, and an L1 penalty or liblinear")
        first = work.fit(clone(members[order[0]]))  # the cheapest fit, which checks the data and the parameters
        problem = _problem_of(first, work)
        solution = np.vstack([first.coef_.T, first.intercept_ + first.coef_ @ problem.centre]).astype(float)
        solution[-1] /= problem.X[0, -1] or 1
        part = cache(lambda rows: validate_data(first, work.inputs.part(rows), reset=False) - problem.centre)

        def respond(solution: Array, method: str, rows: RowSet) -> Array:
            margins = part(rows) @ solution[:-1] + solution[-1] * problem.X[0, -1]
            return output_of(method, margins, first.classes_)

        before = solution
        for member in order:
            strength = _strength(members[member])
            if member != order[0] and l1_ratio:
                solution = solve_sparse(problem, strength, l1_ratio, solution)
            elif member != order[0]:  # on a grid of even steps, the path mostly goes on as it went
                before, solution = solution, solve_smooth(problem, strength, [solution, 2 * solution - before])
            yield Fitted(member, partial(respond, solution), first)


class WideLogistic(LogisticPath):
    """Serves ``C``, or ``alpha``, exactly: L-BFGS takes the same steps in the space of the rows, which is smaller."""

    name = "the space of the rows"
    is_approximate = False
    fewest_members = 1
    shares_across_targets = alters_every_fit = True

    def conditions(self, estimator: Any) -> dict[str, Any]:
        is_dual = getattr(estimator, "dual", False) not in (False, "deprecated")
        is_plain = estimator.solver in ("auto", "lbfgs") and not (_l1_ratio(estimator) or is_dual or estimator.verbose)
        is_valid = is_count(estimator.max_iter) and is_number(estimator.tol) and estimator.tol >= 0
        is_valid &= are_flags(estimator.fit_intercept, estimator.warm_start) and has_valid_seed(estimator)
        is_valid &= estimator.class_weight in (None, "balanced") or isinstance(estimator.class_weight, dict)
        return super().conditions(estimator) | {
            "the solver is not L-BFGS with an L2 penalty": is_plain,
            INVALID: is_valid,
        }

    def size_of(self, work: Work) -> float:
        return work.n_cells * len(work.y)

    def serve(self, members: list[Any], work: Work) -> Iterator[Fitted]:
        shape, (classes, codes) = work.inputs.train_shape(), np.unique(work.y, return_inverse=True)
        if len(shape) != 2 or shape[1] < _LEAST_WIDTH * shape[0]:
            raise Declined(f"there are fewer than {_LEAST_WIDTH} features for each row")
        if len(classes) != 2 or work.y.ndim > 1:
            raise Declined("there are not two classes")
        space, weights = work.once("space", lambda: RowSpace(work, is_centred=False)), _weights(members[0], work)
        if space.values[0] > WORST_CONDITION * space.values[-1]:
            raise Declined("the problem is ill-conditioned")

        def margins_of(solution: Array, rows: RowSet) -> Array:
            return np.asarray(space.coordinates_of(rows) @ solution[:-1, None] + solution[-1])

        for position, member in enumerate(members):
            solution = _as_lbfgs_would(member, space, codes, weights)
            if solution is not None:
                yield served_classifier(position, member, classes, partial(margins_of, solution))


def _as_lbfgs_would(member: Any, space: RowSpace, codes: Array, weights: Array, jitter: float = 0.0) -> Array | None:
    """Return the coefficients and then the intercept; None if that takes so many steps that rounding shows."""
    coordinates = space.coordinates * (1 + jitter * np.cos(np.arange(len(codes))))[:, None]
    design = np.column_stack([coordinates, np.full(len(codes), float(member.fit_intercept))])
    penalty = np.append(np.full(len(space.values), _strength(member) / weights.sum()), 0)
    shares = weights / weights.sum()
    gradient, tolerance = np.empty(len(penalty)), member.tol

    def objective(solution: Array) -> tuple[float, Array]:
        margins = design @ solution
        gradient[:] = (shares * (special.expit(margins) - codes)) @ design + penalty * solution
        return shares @ (np.logaddexp(0, margins) - codes * margins) + penalty @ solution**2 / 2, gradient.copy()

    def is_flat() -> bool:  # the one rule that depends on the basis: the largest entry among the features' own
        may_be = abs(gradient[-1]) <= tolerance and gradient[:-1] @ gradient[:-1] <= tolerance**2 * space.X.shape[1]
        return bool(may_be and np.abs(space.basis @ gradient[:-1] @ space.X).max() <= tolerance)

    def stop_if_flat(xk: Any) -> None:
        if is_flat():
            raise StopIteration

    start, most = np.zeros(len(penalty)), min(_MOST_STEPS, member.max_iter)
    objective(start)
    if is_flat():
        return None
    options: Any = {"maxiter": most, "maxls": 50, "gtol": 0, "ftol": 64 * np.finfo(float).eps}
    found = optimize.minimize(objective, start, method="L-BFGS-B", jac=True, callback=stop_if_flat, options=options)
    if found.nit >= most or not is_flat():
        return None
    if found.nit > _SAFE_STEPS and not jitter:
        again = _as_lbfgs_would(member, space, codes, weights, jitter=1e-14)
        if again is None or np.abs(design @ (again - found.x)).max() > 1e-10 * np.abs(design @ found.x).max():
            return None
    return np.asarray(found.x)


def _weights(estimator: Any, work: Work) -> Array:
    classes, codes = np.unique(work.y, return_inverse=True)
    weights = np.ones(len(codes)) if work.sample_weight is None else work.sample_weight
    if estimator.class_weight is None:
        return weights
    by_class = compute_class_weight(estimator.class_weight, classes=classes, y=work.y, sample_weight=work.sample_weight)
    return np.asarray(weights * by_class[codes])


def _strength(estimator: Any) -> float:
    """Return what multiplies the penalty beside the summed loss: ``alpha``, which is ``1 / C``."""
    cost, alpha = getattr(estimator, "C", "deprecated"), getattr(estimator, "alpha", None)
    if isinstance(cost, str):
        return float(alpha) if cost == "deprecated" and alpha is not None and is_number(alpha) else math.nan
    return 1 / cost if is_number(cost) and cost else math.nan


def _l1_ratio(estimator: Any) -> float:
    by_penalty = {"l1": 1.0, "l2": 0.0}  # the older parameter overrules the ratio
    return float(by_penalty.get(getattr(estimator, "penalty", ""), estimator.l1_ratio or 0.0))


def _problem_of(first: Any, work: Work) -> Problem:
    X, codes = np.asarray(work.inputs.train(), dtype=float), np.unique(work.y, return_inverse=True)[1]
    weights = _weights(first, work)
    is_penalised = first.solver == "liblinear"  # it treats the intercept as one more feature
    scaling = getattr(first, "intercept_scaling", 1)
    constant = scaling if is_penalised and is_number(scaling) else 1.0
    centre = X.mean(axis=0) if first.fit_intercept and not is_penalised else np.zeros(X.shape[1])
    with_constant = np.column_stack([X - centre, np.full(len(X), constant if first.fit_intercept else 0.0)])
    return Problem(with_constant, centre, codes, weights, has_free_intercept=first.fit_intercept and not is_penalised)
