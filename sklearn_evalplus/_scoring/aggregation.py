"""The one place that decides how the predictions of several splits become one score."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._data import Array, Responses, RowSet, Target
from .._splitters._rebalance import LEAST_SHARE_MIXED, share_in_mixed_parts
from .._target_kinds import VALUES
from ..metrics._counts import divide
from .formulas import WithinParts, without
from .metric import Metric
from .pooling import Tested, pooled_score, pseudo_values, quietly, score_or_nan, weighty_classes
from .ranking import scores_of_class, share_a_scale
from .regression import Line
from .stand_in import SCORE_METHODS

UNEQUAL = "the test parts differ much in size"
IN_PIECES = "the splits cut the subgroup into small pieces"
MEANS = ("mean", "by_rows", "within_parts")  # the kinds that average the parts' scores

NO_COMMON_LEVEL = (
    "the splits' models differ in their level, which would bias it if they were pooled, and the test parts are too "
    "small to measure it within them. Use fewer folds."
)
AGGREGATION_NAMES = {
    "mean": "mean over splits",
    "pooled": "on pooled predictions",
    "one_scale": "on the pooled predictions of models that share a scale",
    "by_rows": "as the mean over splits, weighted by their test rows",
    "levelled": "from comparisons of rows within each part, taken together",
    "within_parts": "within the parts that hold every class",
    "rebalanced": "on the pooled predictions of models whose training sets were cut to equal class counts",
    "undefined": "undefined for these splits",
    "failed": "undefined for these rows",
}


class Aggregation(NamedTuple):
    """A way to combine the splits, and why it is not their mean.

    ``"pooled"`` scores each repeat's predictions together. That would mix the scales of several models in a ranking
    metric, which is therefore averaged ``"by_rows"``, or taken ``"within_parts"`` that hold every class, or pooled over
    models fitted on ``"rebalanced"`` training sets, or left ``"undefined"``. A slope is ``"levelled"`` if the models
    differ in their level. A ranking in a subgroup, or of several labels, is pooled if the models have ``"one_scale"``.
    A subgroup's score, or a calibration measure, may have ``"failed"``.
    """

    kind: str = "mean"
    reason: str | None = None
    is_by_size: bool = False  # within parts, each counts by its size and not by its pairs, which grow with the square


def choose_aggregation(
    metric: Metric,
    aggregate: str,
    target: Target,
    parts: Sequence[RowSet],
    *,
    known: RowSet | None = None,
    responses: Sequence[Responses] | None = None,
    is_undefined_on_a_part: bool = False,
    can_rebalance: bool = False,
) -> Aggregation:
    """Return how to combine the parts, under the user's ``aggregate``. Only the labels of the ``known`` rows are read.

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
    if reason is None:
        return Aggregation()
    if metric.is_ranking and isinstance(metric.formula, WithinParts):
        return Aggregation("levelled", reason)
    if not metric.is_ranking or not target.n_classes:
        return Aggregation("pooled", reason)
    counts = np.array([target.class_counts(metric.counted(part.array())) for part in parts])
    share_mixed = share_in_mixed_parts(counts)
    if can_rebalance and share_mixed < LEAST_SHARE_MIXED:
        return Aggregation("rebalanced", reason)
    return Aggregation("within_parts" if share_mixed else "undefined", reason)


def are_unequal(parts: Sequence[RowSet]) -> bool:
    """Return whether a mean over these parts would let a few rows count as much as many."""
    sizes = [part.size for part in parts]
    return len(sizes) > 1 and bool(max(sizes) > 2 * min(sizes) or np.median(sizes) == 1)


def is_biased_by_pieces(aggregation: Aggregation, metric: Metric, tested: Tested) -> bool:
    """Return whether a subgroup's score is a mean over chance pieces of it, each too small for the metric."""
    if aggregation.kind not in MEANS or not metric.is_biased_on_few_rows or max(tested.repeat_sizes) == 1:
        return False
    groups = tested.target.groups  # a part that is one site or subject is a piece of its own, as in the whole run
    return groups is None or any(np.ptp(groups[part.array()]) for part in tested.parts)


def for_subgroup(aggregation: Aggregation, metric: Metric, tested: Tested, has_one_scale: bool) -> Aggregation:
    """Return the aggregation that takes a subgroup's pieces together, if that is needed and sound."""
    if metric.needs_estimator or not is_biased_by_pieces(aggregation, metric, tested):
        return aggregation
    if not metric.is_ranking:
        return Aggregation("pooled", IN_PIECES)
    return Aggregation("one_scale", IN_PIECES) if has_one_scale else aggregation


def for_pooled_labels(aggregation: Aggregation, has_one_scale: bool) -> Aggregation:
    """Return what becomes of a ranking of several labels that would have to be pooled."""
    reason = (
        f"{aggregation.reason}, and the splits' models are not seen to share a scale. Use fewer folds or by_label(); "
        'aggregate="pooled" gives a score that can be far too low.'
    )
    return aggregation._replace(kind="one_scale") if has_one_scale else Aggregation("failed", reason)


def have_one_scale(tested: Tested) -> bool:
    """Return whether, in most repeats, the parts' models share a scale: for two classes, or for every label."""
    target, shared = tested.target, []
    for repeat in tested.repeats() if target.n_classes == 2 or target.is_multilabel else ():
        (rows, responses), part_numbers = repeat.joined(), repeat.part_numbers()
        columns: list[tuple[Array, Array]] = []
        for given in (responses[method] for method in SCORE_METHODS if method in responses):
            if target.is_multilabel:
                columns += zip(target.y[rows].T, given.T, strict=True)
            else:
                columns.append((target.codes[rows], scores_of_class(given, 1)))
        shared.append(bool(columns) and all(share_a_scale(y == 1, scores, part_numbers) for y, scores in columns))
    return 2 * sum(shared) > len(shared)


def for_outer_parts(aggregation: Aggregation, metric: Metric, tested: Tested) -> Aggregation:
    """Return what ``aggregate="auto"`` makes of the aggregation that would tune, for the score that is reported."""
    if aggregation.kind == "within_parts":
        return aggregation._replace(is_by_size=are_unequal(tested.parts))
    if aggregation.kind == "mean" and are_unequal(tested.parts) and "sums" not in metric.options:
        aggregation = Aggregation("by_rows" if metric.is_ranking or metric.needs_estimator else "pooled", UNEQUAL)
    if aggregation.kind == "pooled" and isinstance(metric.formula, WithinParts):
        for inputs in _inputs_by_repeat(metric, tested):
            if not metric.formula.share_a_level(*inputs):
                return Aggregation("levelled", "the parts' models differ in their level")
    elif (
        aggregation.kind == "pooled"
        and metric.is_ranking
        and tested.target.kind == VALUES
        and tested.target.y.ndim == 1
    ):
        for repeat in tested.repeats():  # the user's own measure, which cannot be taken within the parts
            rows, responses = repeat.joined()
            if not Line().share_a_level(
                tested.target.y[rows], responses["predict"], repeat.part_numbers(), metric.weights_of(rows)
            ):
                return Aggregation("failed", NO_COMMON_LEVEL)
    return aggregation


def _inputs_by_repeat(metric: Metric, tested: Tested) -> Iterator[tuple[Array, Array, Array, Array]]:
    """Yield the formula's truth and response, and each row's part and weight."""
    for repeat in tested.repeats():
        rows, responses = repeat.joined()
        if (responses.keys() & set(metric.methods) or metric.horizon) and (
            inputs := metric.read(tested.target, rows, responses)
        ):
            yield *inputs, repeat.part_numbers(), metric.weights_of(rows)


def combined_score(metric: Metric, tested: Tested, aggregation: Aggregation, by_split: Array | None = None) -> float:
    """Return the score of all splits together. ``by_split`` has their own scores, if those are known."""
    if aggregation.kind in MEANS:
        values, weights = _weighted_parts(metric, tested, aggregation, by_split)
        return float(values.mean() if aggregation.kind == "mean" else divide(values @ weights, weights.sum()))
    if aggregation.kind == "levelled":
        formula = metric.formula
        assert isinstance(formula, WithinParts)
        by_repeat = [
            formula.one(truth, formula.levelled(truth, response, part_numbers, weights), weights)
            for truth, response, part_numbers, weights in _inputs_by_repeat(metric, tested)
        ]
        return metric.sign * float(np.mean(by_repeat))
    return math.nan if aggregation.kind in ("undefined", "failed") else pooled_score(metric, tested)


def split_stand_ins(metric: Metric, tested: Tested, aggregation: Aggregation, by_split: Array | None = None) -> Array:
    """Return a value for each split, with the combined score as their mean and a spread like that of split scores."""
    if aggregation.kind in ("by_rows", "within_parts"):
        values, weights = _weighted_parts(metric, tested, aggregation, by_split)
        whole = divide(values @ weights, weights.sum())
        effects = whole - divide(values @ weights - values * weights, without(weights.sum(), weights))
        return np.asarray(whole + (len(values) - 1) * (effects - effects.mean()))
    if aggregation.kind in ("undefined", "failed"):
        return np.full(len(tested.parts), np.nan)
    if aggregation.kind == "levelled":  # the sum of a part's influences is what leaving it out would change
        assert isinstance(metric.formula, WithinParts)
        by_part = []
        for truth, response, part_numbers, weights in _inputs_by_repeat(metric, tested):
            left_out = metric.formula.left_out(
                truth, metric.formula.levelled(truth, response, part_numbers, weights), weights
            )
            by_part.append((part_numbers.max() + 1) * np.bincount(part_numbers, left_out.mean() - left_out))
        return np.asarray(combined_score(metric, tested, aggregation) + metric.sign * np.concatenate(by_part))
    return pseudo_values(metric, tested)


def part_weights(metric: Metric, tested: Tested, aggregation: Aggregation) -> Array:
    """Return how much each part counts in a mean of the parts' scores."""
    if aggregation.kind == "within_parts":  # its pairs of rows of different classes, or 0 if it lacks a class
        masses = class_masses(metric, tested)
        pairs = masses.sum(axis=1) ** 2 - (masses**2).sum(axis=1)
        pairs = divide(pairs, masses.sum(axis=1), 0.0) if aggregation.is_by_size else pairs
        return np.asarray(pairs * masses[:, masses.any(axis=0)].all(axis=1))
    if aggregation.kind == "mean":
        return np.ones(len(tested.parts))
    return np.array([metric.weights_of(part.array()).sum() for part in tested.parts])


def _weighted_parts(
    metric: Metric, tested: Tested, aggregation: Aggregation, by_split: Array | None
) -> tuple[Array, Array]:
    weights = part_weights(metric, tested, aggregation)
    if aggregation.kind == "within_parts":
        return _within_parts(metric, tested, weights)
    if by_split is None:
        by_split = np.array([metric.score(tested.target, *part) for part in tested.by_part()])
    return by_split, weights


def row_weights(metric: Metric, tested: Tested, aggregation: Aggregation) -> Array:
    """Return the weights under which the parts' rows, end to end, count as they do in the combined score."""
    rows, part_numbers = np.concatenate([part.array() for part in tested.parts]), tested.part_numbers()
    weights = metric.weights_of(rows)
    if aggregation.kind == "mean":  # every part counts the same, whatever its size
        totals = np.bincount(part_numbers, weights)
        return np.asarray(weights * divide(totals.mean(), totals, 0.0)[part_numbers])
    if aggregation.kind not in ("by_rows", "within_parts") or not tested.target.n_classes:
        return weights
    masses, codes = class_masses(metric, tested), tested.target.codes[rows]
    if aggregation.kind == "by_rows":  # a part's own class shares must not rank it above another
        expected = np.outer(masses.sum(axis=1), masses.sum(axis=0)) / masses.sum()
        return np.asarray(weights * divide(expected, masses, 0.0)[part_numbers, codes])
    is_mixed = masses[:, masses.any(axis=0)].all(axis=1)
    to_overall_shares = divide(masses.sum(axis=0), masses[is_mixed].sum(axis=0), 0.0)
    return np.asarray(weights * is_mixed[part_numbers] * to_overall_shares[codes])


def class_masses(metric: Metric, tested: Tested) -> Array:
    """Return the weight of each class in each part."""
    target, by_part = tested.target, []
    for rows in (part.array() for part in tested.parts):
        weights = None if metric.weights is None else metric.weights[rows]
        by_part.append(np.bincount(target.codes[rows], weights, target.n_classes))
    return np.array(by_part, dtype=float)


def _within_parts(metric: Metric, tested: Tested, weights: Array) -> tuple[Array, Array]:
    """Return the score of each part that has a weight, and the weights, with 0 where the score is undefined."""
    masses = class_masses(metric, tested)
    overall = masses.sum(axis=0)
    values = np.zeros(len(weights))
    for position, (rows, responses) in enumerate(tested.by_part()):
        if weights[position]:
            # The parts that hold a rare class have more than their share of it, which would flatter a precision.
            shares = divide(overall, masses[position], 0.0)[tested.target.codes[rows]]
            with quietly():
                factors = shares if metric.known.has_positive_class else None
                values[position] = score_or_nan(metric, tested.target, rows, responses, factors)
    if weights.any() and np.isnan(values[weights > 0]).all():
        metric.score(tested.target, *list(tested.by_part())[weights.argmax()])  # raises the cause, if there is one
    return np.nan_to_num(values), np.where(np.isnan(values), 0.0, weights)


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
    for part in parts if metric.formula and not target.is_classification else ():
        if reason := metric.formula and metric.formula.why_too_small(target, metric.counted(part.array())):
            return reason
    least = metric.known.least_class_size
    if least and min(target.class_counts(part.array()).min() for part in parts) < least:
        return f"a part has fewer than {least} rows of a class, on which it is biased"
    if target.is_multilabel and not metric.is_row_mean and metric.options.get("average") not in ("micro", "samples"):
        varies = np.ptp(target.y[slice(None) if known is None else known.array()].astype(int), axis=0) > 0
        for part in parts:
            labels = target.y[part.array()]
            constant = ~labels.any(axis=0) | (labels.all(axis=0) & metric.known.is_ranking)
            if (varies & constant).any():
                label = target.columns[int(np.argmax(varies & constant))]
                return f"label {label!r} is on no row of a part, or on every row"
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
    classes = target.classes if metric.positive is None else target.classes[[metric.ratio_class]]
    predicted = np.array([np.isin(classes, split["predict"]) for split in responses])
    patchy = classes[predicted.any(axis=0) & ~predicted.all(axis=0)].tolist()
    return f"it is 0/0 on a part where class {patchy[0]!r} is never predicted" if patchy else None
