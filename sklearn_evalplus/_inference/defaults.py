"""The only place that resolves "auto". It always gives a name that a user can pass back for the same numbers."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from .._scoring.catalogue import UNBOUNDED
from .._scoring.metric import Metric
from .._scoring.ranking import RocAuc
from .._scoring.rows import TestRows
from .._scoring.scores import Scores
from .._splitters._design import Design
from .._validation import quietly
from .estimate import Estimate, Undefined
from .tests import PAIR_TESTS
from .variances import bootstrap, estimate_by
from .variances.influence import has_influence, has_training_term, influence_of

_MOST_ROWS_TO_RESAMPLE = 10_000  # beyond this the influence variance is as good, and far cheaper


def default_interval(scores: Scores) -> str:
    design = scores.rows.design
    if scores.rows.n_seeds:
        return "seeds_t"
    if design.kind != "holdout":
        # The mean of R2 over folds is biased, which only the wider guarded interval covers.
        if (
            has_influence(scores)
            and not scores.metric.traits.is_skill
            and (scores.metric.formula or influence_of(scores).values.any())
        ):
            return "training_t" if has_training_term(scores) else "influence_t"
        return "guarded_shares_t" if _differ("guarded", "guarded_shares", [(scores, None)]) else "guarded_t"
    if proportion_of(scores) is not None:
        return "wilson"
    if has_delong(scores):
        return "delong_t"
    n_test = design.n_test if scores.predictions.subgroup is None else len(scores.rows.of_sample)
    if _is_beyond_resampling(n_test, scores.metric) and has_influence(scores):
        return "influence_t"
    if scores.metric.range == UNBOUNDED:  # percentiles stay inside a range that is not known
        return "bootstrap_shares" if bootstrap.from_shares(scores, None) else "bootstrap"
    return "bootstrap_t"


def default_estimate(scores: Scores) -> Estimate:
    """Return the score with the variance of its default interval; on one test set, with the influence variance."""
    if math.isnan(scores.estimate):
        raise Undefined(scores.aggregation.reason or "its score is undefined.")
    if scores.rows.design.kind == "holdout" and not scores.rows.n_seeds:
        return estimate_by("influence" if has_influence(scores) else "bootstrap", scores)
    return estimate_by(default_interval(scores).removesuffix("_t"), scores)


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


def _is_beyond_resampling(n_test: float, metric: Metric) -> bool:
    return n_test > _MOST_ROWS_TO_RESAMPLE or metric.formula is None or not metric.formula.is_resampled


def planned_test(rows: TestRows, metric: Metric, may_use_influence: bool = True) -> str:
    """Return the first test that applies, of those that suit the design. This needs no predictions."""
    design, target = rows.design, rows.target
    if rows.n_seeds:
        return "seeds_t"
    is_holdout, is_grouped = design.kind == "holdout", rows.is_grouped
    # The labelled rows of a holdout may just be in file order.
    names = [] if is_grouped or (is_holdout and target.is_classification) else ["diebold_mariano"]
    if not is_holdout:
        names += ["influence_t", "guarded_t"]
    elif not is_grouped:
        names += ["mcnemar", "delong"]
    if _is_beyond_resampling(design.n_test, metric):
        names += ["influence_t"]
    names = [name for name in names if may_use_influence or name != "influence_t"]
    return next((name for name in names if not PAIR_TESTS[name].obstacle(rows, metric)), "bootstrap")


def default_test(pairs: Sequence[tuple[Scores, Scores]]) -> str:
    """Return the planned test, or its wider variant if that gives other numbers for any pair."""
    first = min((one for pair in pairs for one in pair), key=lambda one: one.metric.is_share)
    rows, metric = first.rows, first.metric
    if any(one.rows.n_seeds for pair in pairs for one in pair):
        return "seeds_t"
    is_unread = any(one.formula_inputs is None for pair in pairs for one in pair)
    if is_unread and rows.design.kind != "time_series":  # the formula cannot read some of these predictions
        metric = replace(metric, is_vectorised=False)
    name = planned_test(rows, metric)
    if name == "influence_t" and not all(
        has_influence(one) or math.isnan(one.estimate) for pair in pairs for one in pair
    ):
        name = planned_test(rows, metric, may_use_influence=False)
    if name == "influence_t" and any(all(map(has_training_term, pair)) for pair in pairs):
        return "training_t"
    if name == "guarded_t" and _differ("guarded", "guarded_shares", pairs):
        return "guarded_shares_t"
    if name == "bootstrap" and (bootstrap.draws_differ(metric) or _differ("fixed_bootstrap", "bootstrap", pairs)):
        return "bootstrap_shares"
    return name


def default_correction(test: str, asked_test: str, design: Design, n_pairs: int, baseline: str | None) -> str:
    """Return Tukey's range for all pairs on folds, and otherwise Holm's method."""
    is_on_folds = design.kind != "holdout" and PAIR_TESTS[test].source not in (None, "seeds")
    is_measured = test not in ("guarded_t", "corrected_t") or asked_test == "auto"
    return "tukey" if is_on_folds and is_measured and baseline is None and n_pairs > 1 else "holm"


def _differ(plain: str, wider: str, pairs: Sequence[tuple[Scores, Scores | None]]) -> bool:
    for a, b in pairs:
        try:
            is_defined = not math.isnan(a.estimate + (b or a).estimate)
            if is_defined and estimate_by(plain, a, b).variance != estimate_by(wider, a, b).variance:
                return True
        except Undefined:
            continue
    return False
