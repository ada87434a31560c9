"""Scores that no longer need their scorer, which cannot be saved and may not pickle."""

import math
from dataclasses import replace

from .._scoring.recognise import scorer_name
from .._scoring.scores import Scores
from .variances.bootstrap import resampled
from .variances.by_scorer import level_variance, one_row_effect
from .variances.influence import has_influence, on_all_rows
from .variances.seeds import by_seed
from .variances.splits import part_values, share_slopes


def detached(scores: Scores) -> Scores:
    """Return a copy without the scorer, which has first computed all that inference may want of it."""
    design, metric = scores.rows.design, scores.metric
    if scorer_name(metric, scores.rows.target):  # it is made again from that name
        return scores
    if scores.formula_inputs is None and not math.isnan(scores.estimate):
        needed = [by_seed if scores.rows.n_seeds else part_values, on_all_rows, share_slopes]
        needed += [one_row_effect, level_variance] * has_influence(scores) + [resampled] * (
            design.kind == "holdout" and design.tests_rows_once and not design.is_ordered
        )
        for compute in needed:
            compute(scores)
    return replace(scores, metric=metric.without_scorer())
