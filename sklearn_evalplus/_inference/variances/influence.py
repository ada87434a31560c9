"""The variance of a score, or of a difference, from each row's influence on it. ``doc/methods.md`` has the rule."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._data.arrays import Array
from ..._scoring.aggregation import formula_of
from ..._scoring.catalogue import UNBOUNDED
from ..._scoring.formulas import RowMean, squared_error
from ..._scoring.metric import Metric, score_or_nan
from ..._scoring.rows import TestRows, take_responses
from ..._scoring.scores import Scores, needs_scorer, once
from ..._validation import quietly
from ...metrics._counts import divide
from ...stats._differences import paired_differences, spread_of
from ..estimate import Estimate, Undefined, independent_units
from . import splits
from .by_scorer import (
    distinct_repeats,
    folds_of_units,
    influences_by_scorer,
    one_row_effect,
    pooled_scale,
    tilt_by_scorer,
)

_ONE_REPEAT = 2.25  # times the variance between units, since one repeat cannot show what training adds
_WITH_TRAINING = 1.25  # times the sum of that and the variance that training adds
_MEMORISES = 1.5  # standard errors by which a model's score on all rows may exceed that on its test rows
_FEW_GROUPS, _FEW_GROUPS_BY_SCORER = 20, 60


TOO_RARE = "it is undefined once one row or group is left out. A class is too rare, or there are too few."
NEEDS_PREDICTIONS = "predictions that are all of one kind, and a scorer that reads only those, in any order"


class Influence(NamedTuple):
    """Arrays of repeats by units, which are the tested rows or groups."""

    values: Array  # the signed score minus that without the unit, centred
    folds: Array
    units: Array  # their ids
    tilt: float  # how far the score moves when the rows on which the models waver go to one class


def lacks_influence(rows: TestRows, metric: Metric) -> str | None:
    """Return what the influence variance needs of the splits and does not have here, or None."""
    is_met = rows.design.kind in ("kfold", "leave_one_out", "holdout")
    return None if is_met else "folds that each repeat divides the same rows among, or a holdout"


def lacks_one_repeat(rows: TestRows, metric: Metric) -> str | None:
    return (
        None
        if rows.design.kind == "kfold" and rows.design.n_repeats == 1
        else "a single cross-validation, as with cv=5"
    )


def has_influence(scores: Scores) -> bool:
    if lacks_influence(scores.rows, scores.metric) or math.isnan(scores.estimate):
        return False
    return scores.formula_inputs is not None or (scores.metric.formula is None and influence_of(scores).values.size > 0)


@once
def influence_of(scores: Scores) -> Influence:
    rows, metric, folds = scores.rows, scores.metric, folds_of_units(scores.rows)
    ids = np.zeros(folds.shape[1], dtype=np.intp)
    ids[rows.units] = rows.unit_of[rows.rows]
    if metric.formula is None:
        values = influences_by_scorer(scores)
        tilt = tilt_by_scorer(scores).sum() * pooled_scale(scores) ** 2 if values.size else 0.0
        return Influence(values, folds[: len(values)], ids, tilt)
    with quietly():
        by_row = np.array([_entry_influences(scores, repeat)[np.argsort(repeat.rows)] for repeat in rows.repeats])
    by_row = np.array([by_row[rows.distinct_repeats == number].mean(axis=0) for number in range(len(folds))])
    tilt = 0.0
    if metric.reads_labels and len(by_row) > 1:
        labels = [one.responses["predict"][np.argsort(one.rows)] for one in distinct_repeats(rows)]
        wavering = np.bincount(
            np.unique(labels, return_inverse=True)[1].ravel(), (by_row - by_row.mean(axis=0)).ravel()
        )
        tilt = ((wavering / (len(by_row) - 1)) ** 2).sum() / 2
    units = rows.repeats[0].units[np.argsort(rows.repeats[0].rows)]
    return Influence(np.array([np.bincount(units, own) for own in by_row]), folds, ids, float(tilt))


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


def between_units(influence: Influence) -> float:
    """Return the jackknife variance: that of the score if the fitted models stayed as they are."""
    n_units = len(influence.units)
    return float(n_units / (n_units - 1) * (influence.values.mean(axis=0) ** 2).sum()) if n_units > 1 else math.nan


def variance_from(influence: Influence) -> float:
    values, folds, _, tilt = influence
    (n_repeats, n_units), n_folds = values.shape, int(folds.max()) + 1
    if n_units < 2:
        return math.nan
    mean, unbias = values.mean(axis=0), n_units / (n_units - 1)
    between = between_units(influence)
    if n_folds == 1:  # one fitted model
        return between
    if n_repeats == 1:
        return _ONE_REPEAT * between
    residuals = values - mean
    within = unbias * (residuals**2).sum() / (n_repeats - 1)
    fold_residuals = np.array([np.bincount(k, e, n_folds) for k, e in zip(folds, residuals, strict=True)])
    fold_means = np.array([np.bincount(k, mean, n_folds) for k in folds])
    scale = n_folds / (n_folds - 1) / (n_repeats - 1)
    within_by_folds, coupling = scale * (fold_residuals**2).sum(), scale * (fold_residuals * fold_means).sum()
    # Alone, the coupling's own noise would widen every other interval.
    coupling_noise = math.sqrt(between * within / (n_folds - 1) / (n_repeats - 1))
    wavering = min(between, (n_folds - 1) * within / 2 + 4 * tilt) + tilt / 2
    helping = (n_folds - 1) * max(-coupling - 1.5 * coupling_noise, 0)
    drift = 1.5 * (n_folds - 1) ** 2 * n_repeats / (n_repeats - 1) * max(within_by_folds - 2 * within, 0)
    return float(between + wavering + helping + drift)


def _difference(first: Influence, second: Influence) -> Influence:
    values = first.values - second.values
    if np.abs(values).max() <= 1e-9 * np.abs(first.values).max():  # the two models waver as one
        return first._replace(values=np.zeros_like(values), tilt=0.0)
    return first._replace(values=values, tilt=first.tilt + second.tilt)


def has_training_term(scores: Scores) -> bool:
    """Return whether the folds' models' scores on all rows are known, and are not just what they have memorised."""
    if not has_influence(scores) or not len(on_all_rows(scores)) or scores.metric.traits.is_sum:
        return False
    return bool(
        on_all_rows(scores).mean() - scores.estimate <= _MEMORISES * math.sqrt(between_units(influence_of(scores)))
    )


def estimate(a: Scores, b: Scores | None, source: str = "influence") -> Estimate:
    """Return the estimate of ``a``, or of ``a`` minus ``b``. The source "training" adds the term for one repeat."""
    both = [a] if b is None else [a, b]
    if not all(map(has_influence, both)):
        raise Undefined(f'it needs {NEEDS_PREDICTIONS}. Use "guarded_t".')
    influence = influence_of(a) if b is None else _difference(influence_of(a), influence_of(b))
    variance, n_rarest = variance_from(influence), independent_units(a)
    if math.isnan(variance):
        raise Undefined(TOO_RARE)
    if source == "training" and all(map(has_training_term, both)):
        by_model = on_all_rows(a) if b is None else paired_differences(on_all_rows(a), on_all_rows(b))
        variance = _WITH_TRAINING * (between_units(influence) + (len(by_model) - 1) * by_model.var())
    df = df_of(influence, a)
    formula, is_holdout = a.metric.formula, a.rows.design.kind == "holdout"
    if a.rows.is_grouped and not is_holdout and n_rarest < (_FEW_GROUPS if formula else _FEW_GROUPS_BY_SCORER):
        guarded = splits.estimate("guarded", a, b)  # sums over a few groups are too unsteady to stand alone
        variance, df = max(variance, guarded.variance), min(df, guarded.df or df)
    unseen = None
    if b is None and a.metric.range == (0, math.inf) and isinstance(formula, RowMean):
        unseen = float((a.metric.sign * influence.values.mean(axis=0)).max()) * (
            2 if formula.per_row is squared_error else 1
        )
    found = Estimate.of(
        a, b, source, variance, df, influences=influence.values, units=influence.units, unseen_loss=unseen
    )
    return with_floor(found, a, b)


def df_of(influence: Influence, scores: Scores) -> float:
    return max(1, min(len(influence.units) - 1, 2 * (independent_units(scores) - 1)))


def with_floor(found: Estimate, a: Scores, b: Scores | None) -> Estimate:
    """Allow for one more row of a class that the models never find, which has no influence but would move the score."""
    both, variance = [a] if b is None else [a, b], found.variance
    if (b is not None or a.metric.range == UNBOUNDED) and (variance > 0 or all(map(_misses_a_class, both))):
        return replace(
            found, variance=max(variance, min(one_row_effect(one).sum() * pooled_scale(one) for one in both) ** 2)
        )
    return found


def _misses_a_class(scores: Scores) -> bool:
    if not scores.metric.reads_labels:
        return False
    truth, predicted = scores.rows.target.y[scores.rows.rows], scores.rows.responses["predict"]
    return not np.isin(truth, truth[truth == predicted]).all()
