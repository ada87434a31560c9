"""The variance of a score, or of a difference, from each row's influence on it. ``doc/methods.md`` has the rule."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._data.arrays import Array, codes_by_appearance
from ..._scoring.aggregation import formula_of
from ..._scoring.catalogue import UNBOUNDED
from ..._scoring.formulas import RowMean, RSquared, absolute_error, squared_error
from ..._scoring.metric import Metric, score_or_nan
from ..._scoring.rows import TestRows, take_responses
from ..._scoring.scores import Scores, needs_scorer, once
from ..._validation import quietly
from ...metrics._counts import divide
from ...stats._types import paired_differences, spread_of
from ..estimate import Estimate, Undefined, Variation, by_cosines, independent_units
from . import splits
from .by_scorer import influences_by_scorer, level_variance, one_row_effect, pooled_scale

_WITH_TRAINING = 1.25  # times A + T
_WITHOUT_TRAINING = 2  # times A and the variance from the level of the log-odds, where T is not known
_MOST_OVERLAP = 0.1  # of the periods, by which rows may lie after the start of their group
_FEW_GROUPS, _FEW_GROUPS_BY_SCORER = 20, 60


TOO_RARE = "it is undefined once one row or group is left out. A class is too rare, or there are too few."
NEEDS_PREDICTIONS = "predictions that are all of one kind, and a scorer that reads only those, in any order"
_HEAVIEST = 0.8  # Hill's index, above which a sample cannot bound a mean
_BY_CHANCE = 3  # over the root of the number of losses read: an index that light tails seldom give
UNBOUNDED_LOSS = (
    "a few errors are so much larger than the rest that the sample cannot bound their mean. Look at those rows, or "
    "score the logarithm of the target, or use the median absolute error."
)


class Influence(NamedTuple):
    """How much each unit, a tested row or group, moves the score."""

    values: Array  # repeats by units: the signed score minus that without the unit, centred
    units: Array  # their ids


def lacks_influence(rows: TestRows, metric: Metric) -> str | None:
    """Return what the influence variance needs of the splits and does not have here, or None."""
    is_met = rows.design.kind in ("kfold", "leave_one_out", "holdout", "time_series")
    return None if is_met else "folds that each repeat divides the same rows among, a holdout, or windows in time"


def has_influence(scores: Scores) -> bool:
    if lacks_influence(scores.rows, scores.metric) or math.isnan(scores.estimate):
        return False
    return scores.formula_inputs is not None or (scores.metric.formula is None and influence_of(scores).values.size > 0)


@once
def influence_of(scores: Scores) -> Influence:
    rows = scores.rows
    ids = np.zeros(rows.count_units(), dtype=np.intp)
    ids[rows.units] = rows.unit_of[rows.rows]
    if scores.metric.formula is None:
        return Influence(influences_by_scorer(scores), ids)
    with quietly():
        repeats = map(replace, rows.repeats)  # copies, so that what each caches is freed
        values = np.array([np.bincount(one.units, _entry_influences(scores, one)) for one in repeats])
    numbers = rows.distinct_repeats
    return Influence(np.array([values[numbers == number].mean(axis=0) for number in np.unique(numbers)]), ids)


def _entry_influences(scores: Scores, repeat: TestRows) -> Array:
    metric, is_used = scores.metric, scores.aggregation.weights(repeat) > 0
    influences = np.zeros(len(is_used))
    if not is_used.any():
        return influences
    truth, response, weights = scores.aggregation.formula_inputs(metric, repeat)
    left_out = formula_of(metric).left_out(truth, response, weights)
    if spread_of(left_out) != 0 or np.isnan(left_out).any():
        influences[is_used] = metric.sign * (left_out.mean() - left_out)
    if scores.aggregation.is_mean and metric.traits.is_skill:  # each part is measured against its own spread
        spreads = [truth[repeat.part_numbers == part].var() for part in range(len(repeat.parts))]
        influences *= np.mean(divide(truth.var(), np.array(spreads), 1.0))
    return influences


@needs_scorer("on_all_rows")
def on_all_rows(scores: Scores) -> Array:
    """Return each split's model's score on all tested rows, its training rows included; empty if that is not known."""
    rows = scores.rows
    by_split = (take_responses(responses, rows.distinct) for responses in rows.outputs.on_all_rows or ())
    try:
        return np.array([score_or_nan(scores.metric, rows.target, rows.distinct, one) for one in by_split])
    except AttributeError:  # some split's model lacks the method
        return np.empty(0)


def _between_units(values: Array) -> float:
    """Return A, the jackknife variance: that of the score if the fitted models stayed as they are."""
    n_units = values.shape[1]
    return float(n_units / (n_units - 1) * (values.mean(axis=0) ** 2).sum()) if n_units > 1 else math.nan


def knows_training(scores: Scores) -> bool:
    return len(on_all_rows(scores)) == len(scores.rows.parts) and bool(np.isfinite(on_all_rows(scores)).all())


def variation_of(values: Array, both: Sequence[Scores]) -> Variation:
    """Return the variation of one score, or of the difference of two, from its units' influences."""
    rows = both[0].rows
    if rows.periods is not None:
        starts = np.unique(rows.unit_of[rows.distinct])
        lateness = starts.searchsorted(rows.periods[rows.rows], side="right") - 1 - rows.units
        if rows.is_grouped and (len(starts) == 1 or lateness.mean() > _MOST_OVERLAP * len(starts)):
            raise Undefined("its groups overlap in time. Leave groups out if they are the series of a panel.")
        return by_cosines(values.mean(axis=0))
    df = max(1, min(rows.count_units() - 1, 2 * (independent_units(both[0]) - 1)))
    return Variation(_with_training(_between_units(values), both), df)


def _with_training(between: float, both: Sequence[Scores]) -> float:
    """Add to A, of one score or of the difference of two, the chance in the rows that the models were trained on."""
    rows = both[0].rows
    if rows.design.kind == "holdout" or (len(both) > 1 and not between):  # fixed models, or two that vary as one
        return between

    def by_level() -> float:
        return _WITHOUT_TRAINING * (between + sum(level_variance(one).sum() * pooled_scale(one) ** 2 for one in both))

    def by_models(by_model: list[Array]) -> float:
        scores = by_model[0] if len(both) == 1 else paired_differences(by_model[0], by_model[1])
        by_repeat = np.split(scores, np.cumsum(rows.repeat_sizes)[:-1])
        return _WITH_TRAINING * (between + float(np.mean([(len(own) - 1) * own.var() for own in by_repeat])))

    if not all(map(knows_training, both)):
        return by_level()
    by_model, choices = [on_all_rows(one) * pooled_scale(one) for one in both], list(map(choices_of, both))
    if not np.any(choices):
        return by_models(by_model)
    # Candidates differ in how much they memorise, which moves their scores on all rows but not those on new ones.
    within = [own - (np.bincount(by, own) / np.bincount(by))[by] for own, by in zip(by_model, choices, strict=True)]
    return min(by_models(by_model), max(by_models(within), by_level()))


def choices_of(scores: Scores) -> Array:
    """Return a number for each part, which is the same for parts whose tuning chose the same parameters."""
    chosen = scores.predictions.described().best_params
    return codes_by_appearance(np.array([repr(chosen[split]) for split in scores.rows.split_positions]))


def estimate(a: Scores, b: Scores | None) -> Estimate:
    """Return the estimate of ``a``, or of ``a`` minus ``b``."""
    both = [a] if b is None else [a, b]
    if not all(map(has_influence, both)):
        raise Undefined(f'it needs {NEEDS_PREDICTIONS}. Use "guarded_t".')
    values, units = influence_of(a)
    if b is not None:
        values, rounding = values - influence_of(b).values, 1e-9 * np.abs(values).max()
        values = values * (not np.abs(values).max() <= rounding)
    variance, df, design_effect = variation_of(values, both)
    if math.isnan(variance):
        is_short = a.rows.periods is not None and len(units) < 4
        raise Undefined("it needs at least four tested periods." if is_short else TOO_RARE)
    if all(map(has_biased_parts, both)):  # a gap of under half a standard error changes nothing
        variance = max(variance, 0.75 * variance + (_bias_of_parts(a) - (_bias_of_parts(b) if b else 0)) ** 2)
    if needs_guarding(a, is_difference=b is not None):
        guarded = splits.estimate("guarded", a, b)
        variance, df = max(variance, guarded.variance), min(df, guarded.df or df)
    unseen = unseen_loss(a, b, values)
    unseen = unseen and unseen * design_effect
    found = Estimate.of(a, b, "influence", variance, df, influences=values, units=units, unseen_loss=unseen)
    return with_floor(found, a, b)


def needs_guarding(scores: Scores, is_difference: bool = False) -> bool:
    """Return whether the influences alone are known to show too little, so that the guarded variance is a floor."""
    rows, metric = scores.rows, scores.metric
    has_few = rows.is_grouped and independent_units(scores) < (_FEW_GROUPS if metric.formula else _FEW_GROUPS_BY_SCORER)
    is_biased = not is_difference and metric.traits.is_skill and scores.aggregation.is_mean  # as R² is, on small parts
    is_on_folds = rows.design.kind not in ("holdout", "time_series")
    return is_on_folds and (has_few or is_biased or scores.aggregation.is_of_unlike_models)


def has_biased_parts(scores: Scores) -> bool:
    """Return whether it is a mean over parts of average precision or lift, which few positives in a part flatter."""
    is_of_precisions = scores.metric.is_ranking and scores.metric.traits.has_positive_class
    is_mean = scores.aggregation.scores_parts and max(scores.rows.repeat_sizes) > 1
    return is_of_precisions and is_mean and scores.formula_inputs is not None


def _bias_of_parts(scores: Scores) -> float:
    """Return the mean over the parts minus the score of their rows together."""
    inputs = (scores.aggregation.formula_inputs(scores.metric, repeat) for repeat in scores.rows.repeats)
    return scores.value - float(np.mean([formula_of(scores.metric).one(*one) for one in inputs]))


def with_floor(found: Estimate, a: Scores, b: Scores | None) -> Estimate:
    """Allow for one more row of a class that the models never find, which has no influence but would move the score."""
    both, variance = [a] if b is None else [a, b], found.variance
    if (b is not None or a.metric.range == UNBOUNDED) and (variance > 0 or all(map(_misses_a_class, both))):
        least = min(one_row_effect(one).sum() * pooled_scale(one) for one in both) ** 2
        return replace(found, variance=max(variance, least))
    return found


def _misses_a_class(scores: Scores) -> bool:
    if not scores.metric.reads_labels:
        return False
    truth, predicted = scores.rows.target.y[scores.rows.rows], scores.rows.responses["predict"]
    return not np.isin(truth, truth[truth == predicted]).all()


def _unseen_factor(losses: Array, weights: Array) -> float:
    """Return how many times worse than the worst unit that of ten such samples may be (after Weissman 1978).

    It follows Hill's (1975) index of the √n largest mean losses, and is infinite if the sample cannot bound their mean.
    """
    top = np.sort(divide(losses, weights)[losses > 0])
    n_read = min(math.isqrt(len(top)), len(top) - 1)
    if n_read < 1:
        return 1.0
    index = float(np.log(top[-n_read:] / top[-n_read - 1]).mean())
    is_heavy = index > max(_HEAVIEST, _BY_CHANCE / math.sqrt(n_read))
    return math.inf if is_heavy and index > math.log10(top.sum() / top[-1]) else 10**index


@once
def _errors_by_unit(scores: Scores) -> tuple[Array, Array]:
    """Return each unit's sum of squared, or of absolute, errors, and its weight. Other metrics have no errors."""
    formula, inputs, rows = scores.metric.formula, scores.formula_inputs, scores.rows
    error = squared_error if isinstance(formula, RSquared) else getattr(formula, "per_row", None)
    errors = RowMean(error).values(*inputs) if error in (squared_error, absolute_error) and inputs is not None else 0
    return np.bincount(rows.units, rows.weights * errors), np.bincount(rows.units, rows.weights)


def unseen_loss(a: Scores, b: Scores | None, influences: Array) -> float | None:
    """Return what one more unit could add to a mean of losses or to 1 - R²; None for another metric or a difference.

    A difference in mean error that rests on a few huge errors is refused.
    """
    metric, (errors, weights) = a.metric, _errors_by_unit(a)
    factor = _unseen_factor(errors, weights)
    if b is not None:
        others = _errors_by_unit(b)[0]
        is_unbounded = math.isinf(max(factor, _unseen_factor(others, weights)))
        if is_unbounded and math.isinf(_unseen_factor(np.abs(errors - others), weights)):
            raise Undefined(UNBOUNDED_LOSS)
        return None
    if isinstance(metric.formula, RSquared):  # as a share of the target's whole sum of squares
        return float(divide(errors.max(), errors.sum(), 0.0) * (1 - a.value) * factor)
    if metric.range != (0, math.inf) or not isinstance(metric.formula, RowMean):
        return None
    worst = float((metric.sign * influences.mean(axis=0)).max())
    return worst * factor if metric.formula.per_row is squared_error or math.isinf(factor) else worst
