"""The variance of a score, or of a difference, from each row's influence on it. ``doc/methods.md`` has the rule."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._data import Array
from ..._scoring.aggregation import MEANS, row_weights
from ..._scoring.catalogue import UNBOUNDED
from ..._scoring.formulas import RowMean, WithinParts, squared_error
from ..._scoring.metric import Metric
from ..._scoring.pooling import Tested, quietly
from ..._splitters._design import Design
from ..._store.scores import Scores
from ...metrics._counts import divide
from ...stats._differences import paired_differences, spread_of
from ..estimate import Estimate, Undefined
from ..information import independent_units
from . import splits
from .by_scorer import influences_by_scorer, one_row_effect, tilt_by_scorer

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


def lacks_influence(design: Design, metric: Metric) -> str | None:
    """Return what the influence variance needs of the splits and does not have here, or None."""
    is_met = design.kind in ("kfold", "leave_one_out", "holdout")
    return None if is_met else "folds that each repeat divides the same rows among, or a holdout"


def lacks_one_repeat(design: Design, metric: Metric) -> str | None:
    return None if design.kind == "kfold" and design.n_repeats == 1 else "a single cross-validation, as with cv=5"


def has_influence(scores: Scores) -> bool:
    if lacks_influence(scores.predictions.design, scores.metric) or math.isnan(scores.estimate):
        return False
    return scores.formula_inputs is not None or (scores.metric.formula is None and influence_of(scores).values.size > 0)


def influence_of(scores: Scores) -> Influence:
    if "influence" not in scores.cache:
        with quietly():
            scores.cache["influence"] = _influence(scores)
    influence: Influence = scores.cache["influence"]
    return influence


def _influence(scores: Scores) -> Influence:
    predictions, metric, target = scores.predictions, scores.metric, scores.predictions.target
    counted, repeats = metric.counted(predictions.tested_rows), list(scores.tested.repeats())
    ids, firsts, units = np.unique(counted if target.groups is None else target.groups[counted], True, True)
    # Repeats on the same folds are no new evidence.
    numbers = predictions.distinct_repeats
    distinct = np.unique(numbers, return_index=True)[1]
    folds = np.array([_by_row(repeats[i], repeats[i].part_numbers())[counted[firsts]] for i in distinct])
    if metric.formula is None:
        unit_of_row, repeats = np.zeros(len(target.y), dtype=np.intp), [repeats[i] for i in distinct]
        unit_of_row[counted] = units
        values = influences_by_scorer(scores, repeats, unit_of_row, folds)
        return Influence(values, folds[: len(values)], ids, tilt_by_scorer(scores, repeats) if values.size else 0.0)
    values, labels = (np.array(side)[:, counted] for side in zip(*_by_formula(scores, repeats), strict=True))
    if len(distinct) < len(repeats):
        values, labels = (
            np.array([values[numbers == number].mean(axis=0) for number in numbers[distinct]]),
            labels[distinct],
        )
    tilt = 0.0
    if metric.reads_labels and len(values) > 1:
        wavering = values - values.mean(axis=0)
        tilt = ((np.bincount(labels.ravel(), wavering.ravel()) / (len(values) - 1)) ** 2).sum() / 2
    if target.groups is not None:
        values = np.array([np.bincount(units, repeat) for repeat in values])
    return Influence(values, folds, ids, float(tilt))


def _by_row(repeat: Tested, values: Array) -> Array:
    """Return values that are given for the parts end to end, at the positions of their rows."""
    placed = np.zeros(len(repeat.target.y), dtype=values.dtype)
    placed[np.concatenate([part.array() for part in repeat.parts])] = values
    return placed


def _by_formula(scores: Scores, repeats: list[Tested]) -> Iterator[tuple[Array, Array]]:
    """Yield, for each repeat, every row's influence, and the code of its predicted label if the metric reads that."""
    assert scores.formula_inputs is not None
    start = 0
    for repeat in repeats:
        weights = row_weights(scores.metric, repeat, scores.aggregation)
        truth, response = (given[start : start + len(weights)] for given in scores.formula_inputs)
        start, used, values = start + len(weights), weights > 0, np.zeros(len(weights))
        if used.any():
            values[used] = _row_influence(
                scores, truth[used], response[used], repeat.part_numbers()[used], weights[used]
            )
        yield (
            _by_row(repeat, values),
            _by_row(repeat, response if scores.metric.reads_labels else np.zeros(len(values), bool)),
        )


def _row_influence(scores: Scores, truth: Array, response: Array, part_numbers: Array, weights: Array) -> Array:
    formula = scores.metric.formula
    assert formula is not None
    if scores.aggregation.kind == "levelled":
        assert isinstance(formula, WithinParts)
        response = formula.levelled(truth, response, part_numbers, weights)
    elif scores.aggregation.kind in MEANS and part_numbers.any():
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
    if not has_influence(scores) or not len(scores.on_all_rows) or "sums" in scores.derived:
        return False
    return bool(
        scores.on_all_rows.mean() - scores.estimate <= _MEMORISES * math.sqrt(between_units(influence_of(scores)))
    )


def estimate(a: Scores, b: Scores | None, source: str = "influence") -> Estimate:
    """Return the estimate of ``a``, or of ``a`` minus ``b``. The source "training" adds the term for one repeat."""
    both = [a] if b is None else [a, b]
    if not all(map(has_influence, both)):
        raise Undefined(f'it needs {NEEDS_PREDICTIONS}. Use "guarded_t".')
    influence = influence_of(a) if b is None else _difference(influence_of(a), influence_of(b))
    variance, n_rarest = variance_from(influence), independent_units(a.predictions, a.metric)
    if math.isnan(variance):
        raise Undefined(TOO_RARE)
    if source == "training" and all(map(has_training_term, both)):
        on_all_rows = a.on_all_rows if b is None else paired_differences(a.on_all_rows, b.on_all_rows)
        variance = _WITH_TRAINING * (between_units(influence) + (len(on_all_rows) - 1) * on_all_rows.var())
    df = df_of(influence, a)
    formula, is_holdout = a.metric.formula, a.predictions.design.kind == "holdout"
    if (
        a.predictions.target.groups is not None
        and not is_holdout
        and n_rarest < (_FEW_GROUPS if formula else _FEW_GROUPS_BY_SCORER)
    ):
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
    return max(1, min(len(influence.units) - 1, 2 * (independent_units(scores.predictions, scores.metric) - 1)))


def with_floor(found: Estimate, a: Scores, b: Scores | None) -> Estimate:
    """Allow for one more row of a class that the models never find, which has no influence but would move the score."""
    both, variance = [a] if b is None else [a, b], found.variance
    if (b is not None or a.metric.range == UNBOUNDED) and (variance > 0 or all(map(_misses_a_class, both))):
        return replace(found, variance=max(variance, min(map(one_row_effect, both)) ** 2))
    return found


def _misses_a_class(scores: Scores) -> bool:
    if not scores.metric.reads_labels:
        return False
    truth, predicted = scores.predictions.target.y[scores.joined[0]], scores.joined[1]["predict"]
    return not np.isin(truth, truth[truth == predicted]).all()
