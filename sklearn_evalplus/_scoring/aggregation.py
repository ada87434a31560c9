"""How the predictions of several splits become one score. Only this module knows the kinds of aggregation."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data.arrays import Array, Responses
from .._data.targets import VALUES, Target
from .._splitters._subsets import LEAST_SHARE_MIXED, share_in_mixed_parts
from .._validation import quietly
from ..exceptions import EvaluationError
from ..metrics._counts import divide
from .formulas import Formula, Slope, WithinParts, without
from .metric import Metric, score_or_nan
from .ranking import Line, scores_of_class, share_a_scale
from .rows import TestRows, take_responses, units_by_content
from .stand_in import SCORE_METHODS

_MOST_GAP = 0.5  # standard errors between the mean and the pooled score
_N_BLOCKS = 20
_MEANS = ("mean", "by_rows", "within_parts")
_UNEQUAL, _IN_PIECES = "the test parts differ much in size", "the splits cut the subgroup into pieces"
_UNLIKE = "the splits' models differ much in how boldly they predict, so they cannot be pooled"
_FAR = "that is over half a standard error from the mean"
NO_COMMON_LEVEL = (
    "the splits' models differ in their level, which would bias it if they were pooled, and the test parts are too "
    "small to measure it within them. Use fewer folds."
)
_WORDS = {
    "mean": "averaged over the splits",
    "by_rows": "averaged over the splits by their test rows",
    "within_parts": "taken within the parts that hold every class",
    "by_label": "taken for each label within the parts in which it varies",
    "pooled": "pooled over the splits",
    "one_scale": "pooled over models that share a scale",
    "rebalanced": "pooled over models whose training sets were cut to equal class counts",
    "levelled": "taken from comparisons of rows within each part",
    "undefined": "undefined for these splits",
    "failed": "undefined for these rows",
}


class Piece(NamedTuple):
    """Rows that are scored together, and how much their score counts in the whole."""

    rows: Array
    responses: Responses
    share: float
    factors: Array | None = None  # multiply the rows' weights


class Aggregation(NamedTuple):
    """A way to combine the splits, and why it is not their mean.

    Pooling scores each repeat's predictions together. That would mix the scales of several models in a ranking metric,
    and their levels in a slope, so those have kinds of their own.
    """

    kind: str = "mean"
    reason: str | None = None
    is_by_size: bool = False  # within parts, each counts by its size and not by its pairs, which grow with the square

    @classmethod
    def pooled(cls, reason: str | None = None) -> "Aggregation":
        return cls("pooled", reason)

    @classmethod
    def failed(cls, reason: str) -> "Aggregation":
        return cls("failed", reason)

    @property
    def is_mean(self) -> bool:
        """Whether it is scikit-learn's plain mean."""
        return self.kind == "mean"

    @property
    def is_of_unlike_models(self) -> bool:
        return self.reason == _UNLIKE

    @property
    def scores_parts(self) -> bool:
        """Whether its pieces are the test parts, and not the repeats."""
        return self.kind in _MEANS

    @property
    def is_defined(self) -> bool:
        return self.kind not in ("undefined", "failed")

    @property
    def has_failed(self) -> bool:
        """Whether there is no score for the stored reason alone, and not for want of a way to rank the rows."""
        return self.kind == "failed"

    @property
    def is_rebalanced(self) -> bool:
        """Whether it reads the predictions of other models, fitted on training sets with equal class counts."""
        return self.kind == "rebalanced"

    @property
    def is_levelled(self) -> bool:
        return self.kind == "levelled"

    @property
    def words(self) -> str:
        return _WORDS[self.kind]

    def mixes_scales(self, metric: Metric) -> bool:
        """Return whether it ranks rows by the scores of different models, which can reverse the classes' order."""
        return self.kind == "pooled" and metric.is_ranking

    def view(self, rows: TestRows) -> TestRows:
        """Return the view with the responses that this aggregation reads."""
        if self.is_rebalanced and rows.outputs.rebalanced:
            return replace(rows, outputs=rows.outputs._replace(on_test_rows=rows.outputs.rebalanced))
        return rows

    def pieces(self, metric: Metric, rows: TestRows) -> list[Piece]:
        """Return the sets of rows whose scores are averaged. The shares add up to 1."""
        if not self.scores_parts:
            repeats = rows.repeats if self.is_defined else []
            return [Piece(repeat.rows, repeat.responses, 1 / len(repeats)) for repeat in repeats]
        shares, factors = self._part_shares(rows), None
        if self.kind == "within_parts" and metric.traits.has_positive_class:
            # The parts that hold a rare class have more than their share of it, which would flatter a precision.
            factors = divide((masses := rows.class_masses()).sum(axis=0), masses, 0.0)
        return [
            Piece(part, responses, shares[i], None if factors is None else factors[i][rows.target.codes[part]])
            for i, (part, responses) in enumerate(rows.by_part())
        ]

    def _part_shares(self, rows: TestRows) -> Array:
        sizes = np.ones(len(rows.parts)) if self.is_mean else np.bincount(rows.part_numbers, rows.weights)
        if self.kind == "within_parts":  # its pairs of rows of different classes, or 0 if it lacks a class
            masses = rows.class_masses()
            pairs = (sizes**2 - (masses**2).sum(axis=1)) / (sizes if self.is_by_size else 1)
            sizes = pairs * masses[:, masses.any(axis=0)].all(axis=1)
        return divide(sizes, sizes.sum(), 0.0)

    def score(self, metric: Metric, rows: TestRows, by_part: Array | None = None) -> float:
        """Return the score of all splits together. ``by_part`` has the parts' own scores, if those are known."""
        if self.kind == "by_label":
            return _score_by_label(metric, rows)
        if not self.is_defined:
            return math.nan
        values, shares = self._values(metric, rows, by_part)
        return float(divide(values @ shares, shares.sum()) if self.kind in _MEANS[1:] else values.mean())

    def _values(self, metric: Metric, rows: TestRows, by_part: Array | None) -> tuple[Array, Array]:
        """Return the pieces' scores and shares."""
        if by_part is not None and self.kind in ("mean", "by_rows"):
            return by_part, self._part_shares(rows)
        if self.is_levelled:
            values = [metric.sign * formula_of(metric).one(*self.formula_inputs(metric, one)) for one in rows.repeats]
            return np.array(values), np.ones(len(values))
        methods = [one.keys() & set(metric.methods) for one in rows.outputs.on_test_rows]
        if not self.scores_parts and all(methods) and not set.intersection(*methods):
            raise ValueError(
                "it has to be pooled, but some splits chose a model with only probabilities and others one with only "
                "decision values, which cannot be ranked together. Compare those models separately, or use fewer folds."
            )
        pieces, target = self.pieces(metric, rows), rows.target
        shares = np.array([one.share for one in pieces])
        if self.kind != "within_parts":
            return np.array([metric.score(target, one.rows, one.responses) for one in pieces]), shares
        with quietly():
            scores = np.array([one.share and score_or_nan(metric, target, *one[:2], one.factors) for one in pieces])
        if shares.any() and np.isnan(scores[shares > 0]).all():
            metric.score(target, *pieces[shares.argmax()][:2])  # raises the cause, if there is one
        return np.nan_to_num(scores), np.where(np.isnan(scores), 0.0, shares)

    def part_values(self, metric: Metric, rows: TestRows, by_part: Array | None = None) -> Array:
        """Return a value for each part, with the whole score as their mean and a spread like that of split scores.

        Unless they are the parts' own scores, they are the jackknife's pseudo-values.
        """
        if self.is_mean:
            return self._values(metric, rows, by_part)[0]
        if self.scores_parts:
            values, shares = self._values(metric, rows, by_part)
            left_out = divide(values @ shares - values * shares, without(shares.sum(), shares))
            effects = (len(values) - 1) * (left_out.mean() - left_out)
        elif self.is_levelled:  # the sum of a part's influences is what leaving it out would change
            by_row = (formula_of(metric).left_out(*self.formula_inputs(metric, one)) for one in rows.repeats)
            sums = (
                len(one.parts) * np.bincount(one.part_numbers, own.mean() - own)
                for one, own in zip(rows.repeats, by_row, strict=True)
            )
            effects = metric.sign * np.concatenate(list(sums))
        elif self.is_defined and self.kind != "by_label":
            with quietly():
                effects = np.concatenate([_pseudo_values(metric, repeat) for repeat in rows.repeats])
        else:
            return np.full(len(rows.parts), np.nan)
        return np.asarray(self.score(metric, rows, by_part) + effects - effects.mean())

    def weights(self, rows: TestRows) -> Array:
        """Return the weights under which all entries, scored together, count as they do in this aggregation."""
        weights, parts = rows.weights, rows.part_numbers
        if self.is_mean:  # every part counts the same, whatever its size
            totals = np.bincount(parts, weights)
            return np.asarray(weights * (totals.mean() / totals)[parts])
        if not self.scores_parts or not rows.target.n_classes:
            return weights
        masses, codes = rows.class_masses(), rows.target.codes[rows.rows]
        if self.kind == "by_rows":  # a part's own class shares must not rank it above another
            expected = np.outer(masses.sum(axis=1), masses.sum(axis=0)) / masses.sum()
            return np.asarray(weights * divide(expected, masses, 0.0)[parts, codes])
        is_mixed = masses[:, masses.any(axis=0)].all(axis=1)
        by_class = divide(masses.sum(axis=0), masses[is_mixed].sum(axis=0), 0.0)
        return np.asarray(weights * is_mixed[parts] * by_class[codes])

    def formula_inputs(self, metric: Metric, repeat: TestRows) -> tuple[Array, Array, Array]:
        """Return the truth, the response and the weights with which a formula takes one repeat's entries together.

        Entries that this aggregation leaves out are missing; ``weights(repeat)`` is 0 for those.
        """
        formula, weights = formula_of(metric), self.weights(repeat)
        inputs = metric.read(repeat.target, repeat.rows, repeat.responses)
        if inputs is None:
            raise ValueError("its predictions are not all numbers.")
        truth, response, parts, weights = (one[weights > 0] for one in (*inputs, repeat.part_numbers, weights))
        if self.is_levelled and isinstance(formula, WithinParts):
            response = formula.levelled(truth, response, parts, weights)
        elif self.scores_parts and parts.any():
            response = formula.on_one_scale(truth, response, parts, weights)
        return truth, response, weights


def formula_of(metric: Metric) -> Formula:
    assert metric.formula is not None
    return metric.formula


def _pseudo_values(metric: Metric, repeat: TestRows) -> Array:
    k, whole = len(repeat.parts), metric.score(repeat.target, repeat.rows, repeat.responses)
    return np.asarray(k * whole - (k - 1) * _scores_without(metric, repeat, repeat.part_numbers))


def _scores_without(metric: Metric, repeat: TestRows, blocks: Array) -> Array:
    """Return the pooled score without each block of entries."""
    kept = (np.flatnonzero(blocks != block) for block in range(blocks.max() + 1))
    return np.array(
        [score_or_nan(metric, repeat.target, repeat.rows[own], take_responses(repeat.responses, own)) for own in kept]
    )


def _score_by_label(metric: Metric, rows: TestRows) -> float:
    """Return the mean over the labels of a ranking that compares only rows of one part."""
    binary, values, weights = replace(metric, n_classes=2, is_vectorised=True, options={"positive": 1}), [], []
    for column, labels in enumerate(rows.target.y.T):
        responses = [{metric.methods[0]: metric.response_of(one)[:, column]} for one in rows.outputs.on_test_rows]
        own = replace(rows.with_responses(responses), target=Target(labels, True, declared_classes=np.arange(2)))
        if own.class_masses().all(axis=1).any():
            values.append(Aggregation("within_parts").score(binary, own))
            weights.append(own.class_masses()[:, 1].sum() if metric.options.get("average") == "weighted" else 1)
    return float(np.average(values, weights=weights))


def planned_aggregation(
    metric: Metric,
    aggregate: str,
    rows: TestRows,
    *,
    known: Array | None = None,
    reason: str | None = None,
    can_rebalance: bool = False,
) -> Aggregation:
    """Return the mean, unless the targets alone show it to be undefined, or ``reason`` says why it is.

    Of the rows that are not tested, only the ``known`` ones are read. By default those are all.
    """
    if aggregate == "mean" or metric.needs_estimator or len(rows.parts) < 2:
        return Aggregation()
    if aggregate == "pooled":
        return Aggregation.pooled("it was asked for")
    reason = why_no_mean(metric, rows, known) or reason
    if reason is None:
        return Aggregation()
    if metric.is_ranking and isinstance(metric.formula, WithinParts):
        return Aggregation("levelled", reason)
    if not metric.is_ranking or not rows.target.n_classes:
        return Aggregation.pooled(reason)
    share_mixed = share_in_mixed_parts(np.array([rows.target.class_counts(part) for part in rows.parts]))
    if can_rebalance and share_mixed < LEAST_SHARE_MIXED:
        return Aggregation("rebalanced", reason)
    return Aggregation("within_parts" if share_mixed else "undefined", reason)


def for_tuning(planned: Aggregation, metric: Metric, aggregate: str, rows: TestRows) -> Aggregation:
    """Return an aggregation by which candidates can be chosen, also where the planned one would report no score."""
    if aggregate == "auto" and planned.mixes_scales(metric) and rows.target.is_multilabel:
        if not any(np.ptp(rows.target.y[part] * 1, axis=0).any() for part in rows.parts):
            raise ValueError(
                f"No label varies within a validation part, so {metric.title} cannot tune. Use fewer folds."
            )
        return planned._replace(kind="by_label")
    return planned if planned.is_defined else planned._replace(kind="pooled")  # the outer scores stay honest


def reported_aggregation(
    metric: Metric, aggregate: str, rows: TestRows, by_part: Array | None, run_has_one_scale: bool | None = None
) -> Aggregation:
    """Return how the outer splits are combined. ``run_has_one_scale`` is given if the rows are a subgroup.

    A metric that is no ranking gets scikit-learn's mean, unless that is undefined, or a part lacks a class that it
    needs, or the mean is over half a standard error from the pooled score. In a subgroup it is always pooled.
    """
    if max(rows.repeat_sizes) == 1:  # one test part, perhaps for each of several seeds
        return Aggregation()
    is_undefined = by_part is not None and not np.isfinite(by_part).all()
    reason = "it is undefined on a part" if is_undefined else _undefined_precision(metric, rows)
    planned = planned_aggregation(metric, aggregate, rows, reason=reason, can_rebalance=bool(rows.outputs.rebalanced))
    grows_with_rows = metric.traits.is_sum or metric.function == "max_error"
    if aggregate != "auto" or (grows_with_rows and not is_undefined):
        return planned if aggregate != "auto" else Aggregation()
    if metric.is_ranking or metric.needs_estimator:
        return _without_pooling(planned, metric, rows, run_has_one_scale)
    pooled = Aggregation.pooled(planned.reason or (None if run_has_one_scale is None else _IN_PIECES))
    if isinstance(metric.formula, Slope) and not _in_every_repeat(metric.formula.share_a_spread, metric, rows):
        return Aggregation("mean", _UNLIKE) if planned.is_mean else Aggregation.failed(f"{_UNLIKE}. Use fewer folds.")
    if isinstance(metric.formula, WithinParts) and not _in_every_repeat(metric.formula.share_a_level, metric, rows):
        pooled = pooled._replace(kind="levelled")
    if pooled.reason is not None:
        return pooled
    if by_part is None or not _is_far_from(float(by_part.mean()), pooled, metric, rows):
        return Aggregation()
    return pooled._replace(reason=_FAR)


def _without_pooling(
    planned: Aggregation, metric: Metric, rows: TestRows, run_has_one_scale: bool | None
) -> Aggregation:
    """Return the aggregation of a metric whose predictions cannot simply be pooled."""
    target = rows.target
    # A precision's mean over small pieces is biased, and a share of pairs is not. A whole site is no chance piece.
    is_in_pieces = metric.traits.has_positive_class and any(rows.count_units(part) > 1 for part in rows.parts)
    if run_has_one_scale and is_in_pieces and planned.scores_parts and not rows.design.is_ordered:
        return Aggregation("one_scale", _IN_PIECES)
    if planned.is_mean:
        return Aggregation("by_rows", _UNEQUAL) if are_unequal(rows) else planned
    if planned.kind != "pooled":
        return planned._replace(is_by_size=planned.kind == "within_parts" and are_unequal(rows))
    if target.is_multilabel:
        if have_one_scale(rows) if run_has_one_scale is None else run_has_one_scale:
            return planned._replace(kind="one_scale")
        return Aggregation.failed(
            f"{planned.reason}, and the splits' models are not seen to share a scale. Use fewer folds or by_label(); "
            'aggregate="pooled" gives a score that can be far too low.'
        )
    if target.kind == VALUES and target.y.ndim == 1:  # the user's own measure, which cannot be taken within the parts
        inputs = ((target.y[one.rows], one.responses["predict"], one.part_numbers, one.weights) for one in rows.repeats)
        if not all(Line().share_a_level(*one) for one in inputs):
            return Aggregation.failed(NO_COMMON_LEVEL)
    return planned


def _in_every_repeat(holds: Callable[..., bool], metric: Metric, rows: TestRows) -> bool:
    readable = (one for one in rows.repeats if one.responses.keys() & set(metric.methods))
    inputs = ((metric.read(rows.target, one.rows, one.responses), one) for one in readable)
    return all(own is None or holds(*own, one.part_numbers, one.weights) for own, one in inputs)


def _is_far_from(mean: float, pooled: Aggregation, metric: Metric, rows: TestRows) -> bool:
    """Return whether a mean over splits is over half a standard error from the pooled score.

    The variance is twice the jackknife's, since training adds about as much again. One typical repeat gives it.
    """
    with quietly():
        try:
            by_repeat = pooled._values(metric, rows, None)[0]
        except (ValueError, AttributeError):  # the splits' models give different kinds of response
            return False
        gap, repeat = abs(by_repeat.mean() - mean), rows.repeats[np.argsort(by_repeat)[len(by_repeat) // 2]]
        if not gap > 1e-12 * abs(mean):
            return bool(np.isnan(gap) and pooled.is_levelled)  # the parts are too small for their own scores too
        if metric.read(rows.target, repeat.rows, repeat.responses) is None:
            units = units_by_content(repeat.units, rows.target.y[repeat.rows], repeat.responses["predict"])
            blocks = np.random.default_rng(0).permutation(units.max() + 1)[units] % _N_BLOCKS
            left_out = _scores_without(metric, repeat, blocks)
        else:
            by_row = formula_of(metric).left_out(*pooled.formula_inputs(metric, repeat))
            left_out = np.bincount(repeat.units, by_row - by_row.mean())
        return bool(gap > _MOST_GAP * math.sqrt(2 * np.nansum((left_out - np.nanmean(left_out)) ** 2)))


def shared_by_all(aggregations: Sequence[Aggregation], views: Sequence[TestRows]) -> list[Aggregation]:
    """Return an aggregation for each of several estimators, so that their scores of one metric are taken in one way."""
    if any(one.is_of_unlike_models for one in aggregations):
        return [Aggregation("mean", _UNLIKE) if one.is_defined else one for one in aggregations]
    # A constant guess has almost no standard error, so it is always far from its mean. It follows the others.
    are_constant = [all(len(np.unique(own["predict"])) == 1 for _, own in rows.by_part()) for rows in views]
    aggregations = [
        Aggregation() if one.reason == _FAR and is_constant and not all(are_constant) else one
        for one, is_constant in zip(aggregations, are_constant, strict=True)
    ]
    kinds = {one.kind for one in aggregations}
    replaces = {  # the first of these kinds that any estimator has is given to those with the kinds beside it
        "levelled": {"pooled", "mean"},
        "pooled": kinds - {"failed"},
        "within_parts": {"mean", "by_rows", "one_scale"},
        "by_rows": {"one_scale"},
        "mean": {"one_scale"},
    }
    for kind, replaced in replaces.items():
        for common in (one._replace(reason="another estimator's is") for one in aggregations if one.kind == kind):
            return [common if one.kind in replaced - {kind} else one for one in aggregations]
    return list(aggregations)


def are_unequal(rows: TestRows) -> bool:
    """Return whether a mean over these parts would let a few rows count as much as many."""
    sizes = list(map(len, rows.parts))
    return len(sizes) > 1 and bool(max(sizes) > 2 * min(sizes) or np.median(sizes) == 1)


def have_one_scale(rows: TestRows) -> bool:
    """Return whether, in most repeats, the parts' models share a scale: for two classes, or for every label."""
    target, shared = rows.target, []
    for repeat in rows.repeats if target.n_classes == 2 or target.is_multilabel else ():
        columns: list[tuple[Array, Array]] = []
        for given in (repeat.responses[method] for method in SCORE_METHODS if method in repeat.responses):
            if target.is_multilabel:
                columns += zip(target.y[repeat.rows].T, given.T, strict=True)
            else:
                columns.append((target.codes[repeat.rows], scores_of_class(given, 1)))
        shared.append(bool(columns) and all(share_a_scale(y == 1, one, repeat.part_numbers) for y, one in columns))
    return max(rows.repeat_sizes) > 1 and 2 * sum(shared) > len(shared)


def why_no_mean(metric: Metric, rows: TestRows, known: Array | None = None) -> str | None:
    """Return why the targets of these parts cannot be scored one by one, or None."""
    return next(_flaws(metric, rows, rows.of_sample if known is None else known[rows.weight_of[known] > 0]), None)


def _flaws(metric: Metric, rows: TestRows, known: Array) -> Iterator[str]:
    target, traits = rows.target, metric.traits
    if traits.is_ranking and len(rows.parts) == len(rows.rows):
        yield "each part is a single row"
    if metric.is_class_wise:
        for label in target.classes[(~rows.class_masses().all(axis=0)) & (target.class_counts(known) > 0)].tolist():
            yield f"a part has no rows of class {label!r}"
    if metric.formula and not target.is_classification:
        yield from filter(None, (metric.formula.why_too_small(target, part) for part in rows.parts))
    if target.is_multilabel and not traits.is_row_mean and _is_by_label(metric):
        varies = np.ptp(target.y[known] * 1, axis=0) > 0
        for labels in (target.y[part] for part in rows.parts):
            for column in np.flatnonzero(varies & (~labels.any(axis=0) | (labels.all(axis=0) & traits.is_ranking))):
                yield f"label {target.columns[column]!r} is on no row of a part, or on every row"
    if traits.is_skill and any((target.y[part] == target.y[part[0]]).all() for part in rows.parts):
        yield "the target does not vary within a part"
    if rows.is_weighted and not traits.is_ranking and not any(np.ptp(rows.weight_of[part]) for part in rows.parts):
        yield "the rows of each part have one weight, which would cancel"


def _is_by_label(metric: Metric) -> bool:
    return metric.options.get("average") not in ("micro", "samples")


def _undefined_precision(metric: Metric, rows: TestRows) -> str | None:
    """Say so if a class is predicted in only some parts: the others' precision is 0/0, which would count as 0."""
    is_default = metric.options.get("zero_division", "warn") == "warn" and metric.options.get("average") != "micro"
    if metric.traits.ratio != "precision" or metric.formula is None or not is_default:
        return None
    classes = rows.target.classes if metric.positive is None else rows.target.classes[[metric.ratio_class]]
    predicted = np.array([np.isin(classes, one["predict"]) for one in rows.outputs.on_test_rows])
    patchy = classes[predicted.any(axis=0) & ~predicted.all(axis=0)].tolist()
    return f"it is 0/0 on a part where class {patchy[0]!r} is never predicted" if patchy else None


def lack_a_class(metric: Metric, rows: TestRows) -> Array:
    """Return, for each part, whether its own score would mislead for want of a class."""
    if not metric.is_class_wise:
        return np.zeros(len(rows.parts), dtype=bool)
    lacking = (rows.target.class_counts(rows.of_sample) > 0) & (rows.class_masses() == 0)
    return np.asarray(lacking[:, metric.options.get("labels", slice(None))].any(axis=1))


def check_tested_classes(metric: Metric, rows: TestRows) -> None:
    """Refuse tested rows that are all of one class, on which guessing that class would score perfectly."""
    target = rows.target
    if target.is_multilabel and metric.function == "roc_auc_score" and _is_by_label(metric):
        for column in np.flatnonzero(np.ptp(target.y[rows.distinct] * 1, axis=0) == 0):
            raise EvaluationError(
                f"{metric.title} is undefined for the label {target.columns[column]!r}, which is on no test row, or on "
                "all. Leave that label out."
            )
    if not metric.is_class_wise or metric.function is None or metric.traits.is_row_mean:
        return
    is_tested = target.class_counts(rows.rows) > 0
    needed = {"recall": metric.positive, "specificity": 1 - (metric.positive or 0)}.get(metric.ratio or "")
    if is_tested.sum() < 2 and (needed is None or not is_tested[needed]):
        raise EvaluationError(
            f"{metric.title} needs test rows of at least two classes, but there are none of class "
            f"{target.classes[~is_tested][0].item()!r}. Use cross-validation, or a larger, stratified test part."
        )
