"""How many independent observations stand behind a score."""

import math

import numpy as np

from .._data import Array, codes_by_appearance
from .._scoring.formulas import is_right
from .._scoring.rows import TestRows
from .._store.scores import Scores
from .._target_kinds import SURVIVAL
from ..metrics._survival import events_by


def degrees_of_freedom(rows: TestRows) -> int:
    return max(1, min(int(rows.distinct_splits.max()) + 1, rows.count_units()) - 1)


def independent_units(scores: Scores) -> int:
    """Count the tested units: those of the rarest class for a class-wise metric, those with events for survival."""
    rows, metric = scores.rows, scores.metric
    if rows.target.kind == SURVIVAL:
        return rows.count_units(rows.distinct[events_by(rows.target.y[rows.distinct], metric.horizon)])
    return int(min(filter(None, units_by_class(rows)))) if metric.is_class_wise else rows.count_units()


def units_by_class(rows: TestRows) -> Array:
    return np.array(list(map(rows.count_units, _by_class(rows))))


def _by_class(rows: TestRows) -> list[Array]:
    codes = rows.target.codes[rows.distinct]
    return [rows.distinct[codes == code] for code in range(rows.target.n_classes)]


def most_rows(scores: Scores) -> float:
    """Return the size of a test set of independent rows that would tell as much as all the tested rows at best."""
    rows, metric, value = scores.rows, scores.metric, scores.value
    if rows.target.kind == SURVIVAL and metric.is_ranking:  # as for an AUC with that many positives
        return 4.0 * independent_units(scores)
    if not rows.target.is_classification and metric.function is not None and not metric.is_share:
        return math.inf  # it is no count of rows, so it may be surer than any
    if not metric.is_class_wise:
        return effective_rows(rows, rows.distinct)
    positive = metric.ratio_class
    if metric.ratio in ("recall", "specificity"):
        return effective_rows(rows, _by_class(rows)[positive if metric.ratio == "recall" else 1 - positive])
    if metric.ratio == "precision":
        flagged = np.bincount(rows.rows, rows.responses["predict"] == rows.target.classes[positive])
        ever = np.flatnonzero(flagged)
        return len(ever) and effective_rows(rows, ever) * float(np.mean(flagged[ever] / np.bincount(rows.rows)[ever]))
    sizes = np.array([effective_rows(rows, members) for members in _by_class(rows)])
    sizes = sizes[metric.options.get("labels", slice(None))]
    if not sizes.any():
        return 0.0
    if metric.traits.may_favour_a_class:
        return float(sizes[sizes > 0].min())
    n_classes, imprecision = (sizes > 0).sum(), (1 / sizes[sizes > 0]).sum()
    # These also move with the class shares, by up to p(1 - p) for each unit of log odds, which stratifying hides.
    follows_shares = metric.traits.follows_class_shares
    from_shares = value * (1 - value) * 4 if follows_shares and metric.options.get("average") != "micro" else 0
    most = float(n_classes**2 / imprecision / (1 + from_shares))
    if metric.ratio in ("f", "jaccard") and value < 1:  # near 0, it is no surer than the recall
        return min(most, float(sizes[positive]) / (1 - value) ** 2)
    return most


def effective_rows(rows: TestRows, members: Array) -> float:
    """Return Kish's effective number of these rows, divided by the design effect of their groups."""
    weights = rows.weight_of[members]
    return len(members) and float(weights.sum() ** 2 / (weights**2).sum()) / _design_effect(rows, members)


def _design_effect(rows: TestRows, members: Array) -> float:
    """Return by what factor groups raise the variance of the share of right rows: from 1 to the rows in a group."""
    largest, effects = len(members) / rows.count_units(members), []
    if largest == 1 or rows.responses["predict"].shape[1:] != rows.target.y.shape[1:]:  # or several quantiles
        return largest
    is_overlapping = rows.design.kind in ("subsampling", "bootstrap")
    for tested, responses in rows.by_part() if is_overlapping else ((one.rows, one.responses) for one in rows.repeats):
        is_member = np.isin(tested, members)
        right = is_right(rows.target.y[tested], responses["predict"]).reshape(len(tested), -1).mean(axis=1)[is_member]
        by_group = codes_by_appearance(rows.unit_of[tested][is_member])
        if not len(right) or np.ptp(right) == 0 or not by_group.any():
            effects.append(largest)
            continue
        sums, residuals = np.bincount(by_group, right - right.mean()), right - right.mean()
        effects.append(len(sums) / (len(sums) - 1) * (sums**2).sum() / (residuals**2).sum())
    return float(np.clip(np.mean(effects), 1, largest))
