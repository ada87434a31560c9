"""The one place that decides how the predictions of several splits become one score."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._data import Responses, RowSet, Target
from .metric import Metric
from .pooling import Tested, pooled_score, weighty_classes


class Aggregation(NamedTuple):
    """A way to combine the splits, and why it is not their mean."""

    kind: str = "mean"  # or "pooled"
    reason: str | None = None


def choose_aggregation(
    metric: Metric,
    aggregate: str,
    target: Target,
    parts: Sequence[RowSet],
    *,
    known: RowSet | None = None,
    responses: Sequence[Responses] | None = None,
    is_undefined_on_a_part: bool = False,
) -> Aggregation:
    """``aggregate`` is the user's argument. Only the labels of the ``known`` rows are looked at.

    Some reasons show only once the models have predicted, or the parts have been scored.
    """
    if aggregate == "mean" or metric.needs_estimator or len(parts) < 2:
        return Aggregation()
    if aggregate == "pooled":
        return Aggregation("pooled", "it was asked for")
    reason = why_a_mean_misleads(metric, target, parts, known)
    if reason is None and responses is not None:
        reason = _undefined_precision(metric, target, responses)
    if reason is None and is_undefined_on_a_part:
        reason = "it is undefined on a part"
    return Aggregation() if reason is None else Aggregation("pooled", reason)


def combined_score(metric: Metric, tested: Tested, aggregation: Aggregation) -> float:
    """For any aggregation but the mean."""
    return pooled_score(metric, tested)


def why_a_mean_misleads(
    metric: Metric, target: Target, parts: Sequence[RowSet], known: RowSet | None = None
) -> str | None:
    """Say why these parts cannot be scored one by one."""
    if len(parts) < 2:
        return None
    if all(part.size == 1 for part in parts):
        return "each part is a single row"
    if metric.is_class_wise:
        expected = weighty_classes(metric, target, np.arange(len(target.y)) if known is None else known.array())
        for part in parts:
            lacking = expected & ~weighty_classes(metric, target, part.array())
            if lacking.any():
                return f"a part has no rows of class {target.classes[lacking][0].item()!r}"
    if target.is_multilabel and not metric.is_row_mean and metric.options.get("average") not in ("micro", "samples"):
        varies = np.ptp(target.y[slice(None) if known is None else known.array()].astype(int), axis=0) > 0
        for part in parts:
            labels = target.y[part.array()]
            constant = ~labels.any(axis=0) | (labels.all(axis=0) & metric.known.is_ranking)
            if (varies & constant).any():
                return f"label {np.argmax(varies & constant)} is on no row of a part, or on every row"
    values = (target.y[part.array()] for part in parts)
    if metric.known.is_skill and any((y == y[0]).all() for y in values):
        return "the target does not vary within a part"
    if metric.weights is not None and not all(metric.weights[part.array()].any() for part in parts):
        return "a part has no weight"
    return None


def _undefined_precision(metric: Metric, target: Target, responses: Sequence[Responses]) -> str | None:
    """Say so if a class is predicted in only some parts: the others' precision is 0/0, which would count as 0."""
    is_default = metric.options.get("zero_division", "warn") == "warn" and metric.options.get("average") != "micro"
    if metric.known.ratio != "precision" or metric.formula is None or not is_default:
        return None
    classes = target.classes if metric.positive is None else target.classes[[metric.positive]]
    predicted = np.array([np.isin(classes, split["predict"]) for split in responses])
    patchy = classes[predicted.any(axis=0) & ~predicted.all(axis=0)].tolist()
    return f"it is 0/0 on a part where class {patchy[0]!r} is never predicted" if patchy else None
