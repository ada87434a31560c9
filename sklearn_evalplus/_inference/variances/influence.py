"""The variance of a score, or of a difference, from each row's influence on it. ``doc/methods.md`` has the rule."""

import math
from typing import NamedTuple

import numpy as np

from ..._data import Array
from ..._scoring.aggregation import class_masses
from ..._scoring.formulas import RowMean, squared_error
from ..._scoring.metric import Metric
from ..._scoring.pooling import Tested, quietly
from ..._splitters._design import Design
from ..._store.scores import Scores
from ...metrics._counts import divide
from ...stats._differences import spread_of
from ..estimate import Estimate, Undefined
from ..information import independent_units
from . import splits

_ONE_REPEAT = 2.25  # times the variance between units, since one repeat cannot show what training adds
_FEW_GROUPS = 20


class Influence(NamedTuple):
    """Arrays of repeats by units, which are the tested rows or groups."""

    values: Array  # the signed score minus that without the unit, centred
    folds: Array
    units: Array  # their ids
    tilt: float  # how far the score moves when the rows on which the models waver go to one class


def lacks_influence(design: Design, metric: Metric) -> str | None:
    """Return what the influence variance needs and does not have here, or None."""
    if design.kind not in ("kfold", "leave_one_out", "holdout"):
        return "folds that each repeat divides the same rows among, or a holdout"
    return None if metric.formula is not None else f"a metric whose formula is known, not {metric.title}"


def has_influence(scores: Scores) -> bool:
    return not lacks_influence(scores.predictions.design, scores.metric) and scores.formula_inputs is not None


def influence_of(scores: Scores) -> Influence:
    if "influence" not in scores.cache:
        with quietly():
            scores.cache["influence"] = _influence(scores)
    influence: Influence = scores.cache["influence"]
    return influence


def _influence(scores: Scores) -> Influence:
    target, metric, n_repeats = scores.predictions.target, scores.metric, scores.predictions.design.n_repeats
    counted = metric.counted(scores.predictions.tested_rows)
    values, folds, labels = (np.zeros((n_repeats, len(counted)), dtype=kind) for kind in (float, np.intp, np.intp))
    assert scores.formula_inputs is not None
    start = 0
    for position, repeat in enumerate(scores.tested.repeats()):
        rows, part_numbers = np.concatenate([part.array() for part in repeat.parts]), repeat.part_numbers()
        truth, response = (given[start : start + len(rows)] for given in scores.formula_inputs)
        start += len(rows)
        weights = _row_weights(scores, repeat, rows)
        is_counted = np.ones(len(rows), dtype=bool) if metric.weights is None else metric.weights[rows] > 0
        places = counted.searchsorted(rows[is_counted])
        by_row = np.zeros(len(rows))
        used = weights > 0
        if used.any():
            by_row[used] = _row_influence(scores, truth[used], response[used], part_numbers[used], weights[used])
        values[position, places], folds[position, places] = by_row[is_counted], part_numbers[is_counted]
        if metric.n_classes and metric.methods == ("predict",):
            labels[position, places] = response[is_counted]
    repeats = scores.predictions.distinct_repeats
    if repeats.max() + 1 < n_repeats:  # repeats on the same folds are no new evidence
        firsts, n_repeats = np.unique(repeats, return_index=True)[1], repeats.max() + 1
        values = np.array([values[repeats == repeat].mean(axis=0) for repeat in range(n_repeats)])
        folds, labels = folds[firsts], labels[firsts]
    wavering = values - values.mean(axis=0)
    has_labels = metric.n_classes > 0 and metric.methods == ("predict",) and n_repeats > 1
    tilt = ((np.bincount(labels.ravel(), wavering.ravel()) / (n_repeats - 1)) ** 2).sum() / 2 if has_labels else 0.0
    ids = counted
    if target.groups is not None:
        ids, firsts, units = np.unique(target.groups[counted], return_index=True, return_inverse=True)
        values, folds = np.array([np.bincount(units, repeat) for repeat in values]), folds[:, firsts]
    return Influence(values, folds, ids, float(tilt))


def _row_weights(scores: Scores, repeat: Tested, rows: Array) -> Array:
    """Return the weights under which the pooled rows count as they do in the estimate."""
    metric, part_numbers = scores.metric, repeat.part_numbers()
    weights = np.ones(len(rows)) if metric.weights is None else metric.weights[rows]
    if scores.is_mean:  # every part counts the same, whatever its size
        totals = np.bincount(part_numbers, weights)
        return np.asarray(weights * divide(totals.mean(), totals, 0.0)[part_numbers])
    if scores.aggregation.kind == "within_parts":
        masses = class_masses(metric, repeat)
        is_mixed = masses[:, masses.any(axis=0)].all(axis=1)
        to_overall_shares = divide(masses.sum(axis=0), masses[is_mixed].sum(axis=0), 0.0)
        return np.asarray(weights * is_mixed[part_numbers] * to_overall_shares[repeat.target.codes[rows]])
    return weights


def _row_influence(scores: Scores, truth: Array, response: Array, part_numbers: Array, weights: Array) -> Array:
    formula = scores.metric.formula
    assert formula is not None
    if scores.aggregation.kind in ("mean", "within_parts") and part_numbers.any():
        response = formula.on_one_scale(truth, response, part_numbers, weights)
    left_out = formula.left_out(truth, response, weights)
    if spread_of(left_out) == 0 and not np.isnan(left_out).any():
        return np.zeros(len(left_out))
    influence = scores.metric.sign * (left_out.mean() - left_out)
    if scores.is_mean and scores.metric.known.is_skill:  # each part is measured against its own spread
        influence *= np.mean(
            [divide(truth.var(), truth[part_numbers == k].var(), 1.0) for k in np.unique(part_numbers)]
        )
    return np.asarray(influence)


def variance_from(influence: Influence) -> float:
    values, folds, _, tilt = influence
    (n_repeats, n_units), n_folds = values.shape, int(folds.max()) + 1
    if n_units < 2:
        return math.nan
    mean, unbias = values.mean(axis=0), n_units / (n_units - 1)
    between = float(unbias * (mean**2).sum())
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


def estimate(a: Scores, b: Scores | None) -> Estimate:
    """Return the estimate of ``a``, or of ``a`` minus ``b``. A difference's variance comes from the differences of the
    influences.
    """
    if not all(has_influence(one) for one in (a, b or a)):
        raise Undefined('the predictions are not all of one kind. Use "guarded_t".')
    influence = influence_of(a) if b is None else _difference(influence_of(a), influence_of(b))
    variance, n_rarest = variance_from(influence), independent_units(a.predictions, a.metric)
    if math.isnan(variance):
        raise Undefined("it is undefined once one row or group is left out. A class is too rare.")
    df: float = max(1, min(len(influence.units) - 1, 2 * (n_rarest - 1)))
    if a.predictions.target.groups is not None and n_rarest < _FEW_GROUPS and a.predictions.design.kind != "holdout":
        guarded = splits.estimate("guarded", a, b)  # sums over a few groups are too unsteady to stand alone
        variance, df = max(variance, guarded.variance), min(df, guarded.df or df)
    influences, formula, unseen = influence.values.mean(axis=0), a.metric.formula, None
    if b is None and a.metric.range == (0, math.inf) and isinstance(formula, RowMean):
        unseen = float((a.metric.sign * influences).max()) * (2 if formula.per_row is squared_error else 1)
    return Estimate.of(
        a, b, "influence", variance, df, influences=influences, units=influence.units, unseen_loss=unseen
    )
