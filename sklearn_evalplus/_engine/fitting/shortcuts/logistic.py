"""Logistic regression along a path of falling penalties, by solvers that gain from a warm start.

They minimise scikit-learn's objective, but stop elsewhere within its tolerance, so this is approximate.
"""

import math
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import special
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import validate_data

from ...._data import Array, RowSet, is_sparse
from ...._validation import is_number
from ._interface import Declined, Fitted, Shortcut, Work, first_unmet
from ._logistic_solvers import Problem, solve_smooth, solve_sparse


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
            return _output(method, margins, first.classes_)

        before = solution
        for member in order:
            strength = _strength(members[member])
            if member != order[0] and l1_ratio:
                solution = solve_sparse(problem, strength, l1_ratio, solution)
            elif member != order[0]:  # on a grid of even steps, the path mostly goes on as it went
                before, solution = solution, solve_smooth(problem, strength, [solution, 2 * solution - before])
            yield Fitted(member, partial(respond, solution), first)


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
    weights = np.ones(len(X)) if work.sample_weight is None else work.sample_weight
    if first.class_weight is not None:
        by_class = compute_class_weight(
            first.class_weight, classes=np.unique(work.y), y=work.y, sample_weight=work.sample_weight
        )
        weights = weights * by_class[codes]
    is_penalised = first.solver == "liblinear"  # it treats the intercept as one more feature
    scaling = getattr(first, "intercept_scaling", 1)
    constant = scaling if is_penalised and is_number(scaling) else 1.0
    centre = X.mean(axis=0) if first.fit_intercept and not is_penalised else np.zeros(X.shape[1])
    with_constant = np.column_stack([X - centre, np.full(len(X), constant if first.fit_intercept else 0.0)])
    return Problem(with_constant, centre, codes, weights, has_free_intercept=first.fit_intercept and not is_penalised)


def _output(method: str, margins: Array, classes: Array) -> Array:
    if method == "decision_function":
        return margins[:, 0] if len(classes) == 2 else margins
    by_class = np.hstack([np.zeros_like(margins), margins]) if len(classes) == 2 else margins
    if method == "predict":
        return np.asarray(classes[by_class.argmax(axis=1)])
    return np.asarray((special.softmax if method == "predict_proba" else special.log_softmax)(by_class, axis=1))
