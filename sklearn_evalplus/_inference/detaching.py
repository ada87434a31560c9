"""Scores that no longer need their scorer, which cannot be saved and may not pickle."""

import math
from dataclasses import replace

from .._scoring.recognise import scorer_name
from .._scoring.scores import Scores
from .tests import row_losses
from .variances.bootstrap import replicates_by_scorer
from .variances.by_scorer import one_row_effect
from .variances.class_shares import slopes_by_scorer
from .variances.influence import has_influence, on_all_rows
from .variances.seeds import by_seed
from .variances.splits import part_values


def detached(scores: Scores) -> Scores:
    """Return a copy without the scorer, which has first computed all that inference may want of it."""
    design, metric = scores.rows.design, scores.metric
    if scorer_name(metric, scores.rows.target):  # it is made again from that name
        return scores
    if scores.formula_inputs is None and not math.isnan(scores.estimate):
        needed = [by_seed if scores.rows.n_seeds else part_values, on_all_rows, slopes_by_scorer]
        needed += [one_row_effect] * has_influence(scores) + [replicates_by_scorer] * (
            design.kind == "holdout" and design.tests_rows_once
        )
        for compute in needed + [row_losses] * (metric.has_row_losses and design.is_ordered and design.tests_rows_once):
            compute(scores)
    return replace(scores, metric=metric.without_scorer())
