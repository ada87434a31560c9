"""How many independent observations stand behind a score."""

import math

import numpy as np

from .._data import Array, codes_by_appearance
from .._scoring.formulas import is_right
from .._scoring.metric import Metric
from .._store.predictions import Predictions
from .._target_kinds import SURVIVAL
from ..metrics._survival import events_by


def degrees_of_freedom(predictions: Predictions) -> int:
    groups = predictions.target.groups
    most = len(predictions.target.y) if groups is None else len(np.unique(groups[predictions.tested_rows]))
    return max(1, min(int(predictions.distinct_splits.max()) + 1, most) - 1)


def independent_units(predictions: Predictions, metric: Metric) -> int:
    """Return the number of tested units. Only those of the rarest class count for a class-wise metric, and only those
    with an event for survival."""
    if predictions.target.kind == SURVIVAL:
        rows = metric.counted(predictions.tested_rows)
        return _count_units(predictions.target.groups, rows[events_by(predictions.target.y[rows], metric.horizon)])
    if not metric.is_class_wise:
        return _count_units(predictions.target.groups, metric.counted(predictions.tested_rows))
    units = units_by_class(predictions, metric)
    return int(units[units > 0].min())


def units_by_class(predictions: Predictions, metric: Metric) -> Array:
    target, rows = predictions.target, metric.counted(predictions.tested_rows)
    return np.array([_count_units(target.groups, rows[target.codes[rows] == c]) for c in range(target.n_classes)])


def _count_units(groups: Array | None, rows: Array) -> int:
    return len(rows) if groups is None else int(np.count_nonzero(np.bincount(groups[rows])))


def most_rows(predictions: Predictions, metric: Metric, value: float) -> float:
    """Return the size of a test set of independent rows that would tell as much as all the tested rows at best."""
    target, rows = predictions.target, predictions.tested_rows
    if (
        target.kind == SURVIVAL and metric.is_ranking
    ):  # as for an AUC with that many positives, and any number of others
        return 4.0 * independent_units(predictions, metric)
    if not target.is_classification and metric.function is not None and not metric.is_share:
        return math.inf  # it is no count of rows, so it may be surer than any
    if not metric.is_class_wise:
        return effective_rows(predictions, metric.weights, rows)
    by_class = [rows[target.codes[rows] == code] for code in range(target.n_classes)]
    positive = metric.ratio_class
    if metric.ratio in ("recall", "specificity"):
        return effective_rows(
            predictions, metric.weights, by_class[positive if metric.ratio == "recall" else 1 - positive]
        )
    if metric.ratio == "precision":
        flagged = np.zeros(len(target.y))
        times = np.zeros(len(target.y))
        for part, responses in zip(predictions.parts, predictions.responses, strict=True):
            flagged[part.array()] += responses["predict"] == target.classes[positive]
            times[part.array()] += 1
        ever = np.flatnonzero(flagged)
        if not len(ever):
            return 0.0
        return effective_rows(predictions, metric.weights, ever) * float(np.mean(flagged[ever] / times[ever]))
    sizes = np.array([effective_rows(predictions, metric.weights, members) for members in by_class])
    sizes = sizes[metric.options.get("labels", slice(None))]
    if not sizes.any():
        return 0.0
    if metric.options.get("may_favour_a_class"):
        return float(sizes[sizes > 0].min())
    n_classes, imprecision = (sizes > 0).sum(), (1 / sizes[sizes > 0]).sum()
    # These also move with the class shares, by up to p(1 - p) for each unit of log odds, which stratifying hides.
    follows_shares = metric.known.follows_class_shares
    from_shares = value * (1 - value) * 4 if follows_shares and metric.options.get("average") != "micro" else 0
    most = float(n_classes**2 / imprecision / (1 + from_shares))
    if metric.ratio in ("f", "jaccard") and value < 1:  # near 0, it is no surer than the recall
        return min(most, float(sizes[positive]) / (1 - value) ** 2)
    return most


def effective_rows(predictions: Predictions, weights: Array | None, rows: Array) -> float:
    """Return Kish's effective number of these rows, divided by the design effect of their groups."""
    weights = np.ones(len(rows)) if weights is None else weights[rows]
    if not weights.any():
        return 0.0
    return float(weights.sum() ** 2 / (weights**2).sum()) / _design_effect(predictions, rows)


def _design_effect(predictions: Predictions, rows: Array) -> float:
    """Return the cluster-robust variance of per-row correctness over its binomial one, kept between 1 and rows per
    group.
    """
    target = predictions.target
    if target.groups is None:
        return 1.0
    largest = len(rows) / _count_units(target.groups, rows)
    wanted = np.zeros(len(target.y), dtype=bool)
    wanted[rows] = True
    effects = []
    all_tested = predictions.tested
    if predictions.design.kind in ("subsampling", "bootstrap"):
        all_tested = all_tested._replace(repeat_sizes=[1] * len(all_tested.parts))
    for tested, responses in (repeat.joined() for repeat in all_tested.repeats()):
        if responses["predict"].shape != target.y[tested].shape:  # several quantiles
            return largest
        right = is_right(target.y[tested], responses["predict"]).reshape(len(tested), -1).mean(axis=1)[wanted[tested]]
        by_group = codes_by_appearance(target.groups[tested][wanted[tested]])
        if not len(right) or np.ptp(right) == 0 or not by_group.any():
            effects.append(largest)
            continue
        sums, residuals = np.bincount(by_group, right - right.mean()), right - right.mean()
        effects.append(len(sums) / (len(sums) - 1) * (sums**2).sum() / (residuals**2).sum())
    return float(np.clip(np.mean(effects), 1, largest))
