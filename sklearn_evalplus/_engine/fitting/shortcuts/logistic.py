"""Logistic regression for many penalties: exactly on wide data, and approximately along a path.

The path's solvers gain from a warm start. They minimise scikit-learn's objective, but stop elsewhere within its
tolerance.
"""

import math
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import optimize, special
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import validate_data

from ...._data import Array, RowSet, is_sparse
from ...._validation import is_number
from ._interface import INVALID, Declined, Fitted, Shortcut, Work, are_flags, first_unmet, has_valid_seed, is_count
from ._linear import WORST_CONDITION, RowSpace, output_of, served_classifier
from ._logistic_solvers import Problem, solve_smooth, solve_sparse

_LEAST_WIDTH = 2
# Each step of L-BFGS enlarges the rounding errors. Beyond the first number of steps, their size is measured.
_SAFE_STEPS, _MOST_STEPS = 40, 70


class LogisticPath(Shortcut):
    """Serves ``C``, or ``alpha``."""

    name = "warm path"
    classes = (LogisticRegression,)
    varied = ("C", "alpha")
    known = """class_weight dual fit_intercept intercept_scaling l1_ratio max_iter multi_class n_jobs penalty
        random_state solver tol verbose warm_start"""
    takes_weights = True
    is_approximate = True

    def refusal(self, estimator: Any) -> str | None:
        return first_unmet(
            {
                "the penalty is not a positive number": 0 < _strength(estimator) < math.inf,
                "it has no penalty": getattr(estimator, "penalty", "") is not None,
                "multi_class is set": getattr(estimator, "multi_class", "deprecated") in ("deprecated", "auto"),
            }
        )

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

    def refusal(self, estimator: Any) -> str | None:
        is_dual = getattr(estimator, "dual", False) not in (False, "deprecated")
        is_plain = estimator.solver in ("auto", "lbfgs") and not (_l1_ratio(estimator) or is_dual or estimator.verbose)
        is_valid = is_count(estimator.max_iter) and is_number(estimator.tol) and estimator.tol >= 0
        is_valid &= are_flags(estimator.fit_intercept, estimator.warm_start) and has_valid_seed(estimator)
        is_valid &= estimator.class_weight in (None, "balanced") or isinstance(estimator.class_weight, dict)
        return super().refusal(estimator) or first_unmet(
            {"the solver is not L-BFGS with an L2 penalty": is_plain, INVALID: is_valid}
        )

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
    design = np.column_stack(
        [
            space.coordinates * (1 + jitter * np.cos(np.arange(len(codes))))[:, None],
            np.full(len(codes), float(member.fit_intercept)),
        ]
    )
    penalty, shares = (
        np.append(np.full(len(space.values), _strength(member) / weights.sum()), 0),
        weights / weights.sum(),
    )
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
