"""Scores that no longer need their scorer, which cannot be saved and may not pickle."""

import math
from dataclasses import replace

from .._store.scores import Scores
from .variances.bootstrap import replicates_by_scorer
from .variances.by_scorer import one_row_effect
from .variances.class_shares import slopes_by_scorer
from .variances.influence import has_influence


def detached(scores: Scores) -> Scores:
    """Return a copy without the scorer, which has first computed all that inference may want of it."""
    design, metric = scores.predictions.design, scores.metric
    if scores.formula_inputs is None and not math.isnan(scores.estimate):
        _ = scores.by_seed if design.seeds else scores.split_values
        _ = scores.on_all_rows
        slopes_by_scorer(scores)
        if has_influence(scores):
            one_row_effect(scores)
    if design.tests_rows_once and scores.formula_inputs is None and scores.can_replay:
        if design.kind == "holdout":
            replicates_by_scorer(scores)
        if metric.has_row_losses and design.is_ordered:
            _ = scores.per_row
    weights = {} if metric.weights is None else {"sample_weight": metric.weights}
    return replace(scores, metric=replace(metric, scorer=None, metadata=weights))
