"""What "auto" means for intervals, tests and corrections: a name that a user can pass back for the same numbers."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from .._scoring.metric import Metric
from .._scoring.ranking import RocAuc
from .._scoring.rows import TestRows
from .._scoring.scores import Scores
from .._splitters._design import Design
from .._validation import quietly
from .estimate import Estimate, Undefined
from .tests import PAIR_TESTS
from .variances import estimate_by
from .variances.influence import has_influence, influence_of


def _default_variance(scores: Scores) -> str:
    if scores.rows.n_seeds:
        return "seeds"
    if has_influence(scores) and (scores.metric.formula or influence_of(scores).values.any()):
        return "influence"
    return "bootstrap" if scores.rows.design.kind == "holdout" else "guarded"


def default_interval(scores: Scores) -> str:
    if scores.rows.design.kind == "holdout" and not scores.rows.n_seeds and scores.rows.periods is None:
        if proportion_of(scores) is not None:
            return "wilson"
        if has_delong(scores):
            return "delong_t"
    return f"{_default_variance(scores)}_t"


def default_estimate(scores: Scores) -> Estimate:
    """Return the score with the variance of its default interval, or that which would stand in for an exact one."""
    if math.isnan(scores.estimate):
        raise Undefined(scores.aggregation.reason or "its score is undefined.")
    return estimate_by(_default_variance(scores), scores)


def default_estimates(scores: Mapping[Any, Scores]) -> tuple[dict[Any, Estimate], list[Any]]:
    """Return the estimates by name, and the names of the scores that have none."""
    estimates = {}
    for name, one in scores.items():
        with suppress(Undefined), quietly():
            estimates[name] = default_estimate(one)
    return estimates, [name for name in scores if name not in estimates]


def proportion_of(scores: Scores) -> tuple[int, int] | None:
    """Return the successes and the trials, if the score is a share of independent, unweighted rows."""
    metric = scores.metric
    if not _has_plain_rows(scores) or scores.formula_inputs is None:
        return None
    truth, predicted = scores.formula_inputs
    n = len(truth) if metric.is_share else 0
    if metric.ratio in ("recall", "specificity", "precision"):
        is_positive = (predicted if metric.ratio == "precision" else truth) == metric.ratio_class
        n = int((~is_positive if metric.ratio == "specificity" else is_positive).sum())
    return (round(scores.value * n), n) if n else None


def has_delong(scores: Scores) -> bool:
    return _has_plain_rows(scores) and isinstance(scores.metric.formula, RocAuc) and scores.formula_inputs is not None


def _has_plain_rows(scores: Scores) -> bool:
    return not scores.rows.is_grouped and not scores.rows.is_weighted


def planned_test(rows: TestRows, metric: Metric, may_use_influence: bool = True) -> str:
    """Return the first test that applies, of those that suit the design. This needs no predictions."""
    if rows.n_seeds:
        return "seeds_t"
    if rows.periods is not None:
        return "diebold_mariano" if may_use_influence or rows.design.kind == "holdout" else "guarded_t"
    names = ["mcnemar", "delong"] if rows.design.kind == "holdout" and not rows.is_grouped else []
    names += ["influence_t"] * may_use_influence + ["guarded_t"]
    return next((name for name in names if not PAIR_TESTS[name].obstacle(rows, metric)), "bootstrap")


def default_test(pairs: Sequence[tuple[Scores, Scores]]) -> str:
    """Return the first test that applies, now that it is known what the predictions allow."""
    first = min((one for pair in pairs for one in pair), key=lambda one: one.metric.is_share)
    rows, metric = first.rows, first.metric
    if any(one.rows.n_seeds for pair in pairs for one in pair):
        return "seeds_t"
    is_unread = any(one.formula_inputs is None for pair in pairs for one in pair)
    if is_unread:  # the formula cannot read some of these predictions
        metric = replace(metric, is_vectorised=False)
    may_use_influence = all(has_influence(one) or math.isnan(one.estimate) for pair in pairs for one in pair)
    return planned_test(rows, metric, may_use_influence)


def default_correction(test: str, design: Design, n_pairs: int, baseline: str | None) -> str:
    """Return Tukey's range for all pairs under our own tests on folds, and otherwise Holm's method."""
    is_ours = design.kind != "holdout" and PAIR_TESTS[test].source in ("influence", "guarded")
    return "tukey" if is_ours and baseline is None and n_pairs > 1 else "holm"
