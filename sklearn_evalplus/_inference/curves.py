"""The test scores of all splits as one ranking, and its curves, with pointwise bands from resampling the units."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special
from scipy.interpolate import CubicSpline
from scipy.stats import rankdata
from sklearn.metrics import get_scorer

from .._data.arrays import Array, Responses
from .._data.responses import RISK_SCORE
from .._data.targets import Target
from .._scoring.aggregation import are_unequal, reported_aggregation
from .._scoring.metric import Metric
from .._scoring.ranking import comparable_scores, scores_of_class
from .._scoring.recognise import describe
from .._scoring.rows import units_by_content
from .._scoring.scores import Scores
from .._scoring.stand_in import refuse_pair_columns
from .._validation import quietly
from ..metrics._counts import divide
from ..metrics._survival import Censoring, events_by
from ..metrics._usefulness import finite_logits, fit_logistic
from ..stats._test_set import effective_beta_bounds
from .estimate import by_cosines

_ALIKE = 1.1  # parts whose weights differ by less are taken as they are
_N_RESAMPLES = 400
_N_BINS = 400
_ROWS_OF_A_CLASS_PER_KNOT = 15


class Ranked(NamedTuple):
    """Every tested row once for each time that it was tested, with weights under which it counts once."""

    rows: Array
    units: Array
    is_positive: Array
    scores: Array
    weights: Array
    is_in_time: bool
    mixes_scales: bool = False


def _auc_of(target: Target) -> Metric:
    return describe("roc_auc", get_scorer("roc_auc"), target)


def ranked(scores: Scores, positive: int) -> Ranked | None:
    """Return the rows' scores for one class, combined over the splits as for ROC AUC; None if the models gave none."""
    predictions, rows = scores.predictions, scores.own_rows
    target, rows = rows.target, replace(rows, target=rows.target.as_binary(rows.target.codes == positive))
    aggregation = reported_aggregation(_auc_of(rows.target), predictions.aggregate, rows, None)
    if not aggregation.is_defined:
        raise ValueError(
            f"{predictions.estimator} has no curve: no test part holds every class, and the scores of different models "
            'cannot be ranked together. Fit with "roc_auc" among the metrics, or use fewer, stratified folds.'
        )
    rows = aggregation.view(rows)
    # Probabilities first: those of different splits' models are more likely to share a scale than margins are.
    given = rows.responses.get("predict_proba", rows.responses.get("decision_function"))
    if given is None:
        return None
    refuse_pair_columns(given, target)
    truth, is_in_time = rows.target.y[rows.rows], rows.periods is not None
    found = Ranked(rows.rows, rows.units, truth, scores_of_class(given, positive), rows.weights_once, is_in_time)
    if not aggregation.scores_parts or len(rows.parts) == 1:
        return found._replace(mixes_scales=aggregation.mixes_scales(_auc_of(rows.target)))
    is_as_given = aggregation.is_mean and not are_unequal(rows)
    weights = found.weights * (1 if is_as_given else aggregation.weights(rows) / rows.weights)
    is_kept = rows.class_masses().all(axis=1)[rows.part_numbers]
    if not is_kept.any():
        return found._replace(weights=weights)
    found = Ranked._make([*(column[is_kept] for column in (*found[:4], weights)), is_in_time, False])
    comparable = comparable_scores(found.is_positive, found.scores, rows.part_numbers[is_kept], found.weights)
    return found._replace(scores=comparable)


def probabilities_of(scores: Scores, positive: int) -> Ranked | None:
    """Return the rows' probabilities of one class as they are, since they claim one scale; None if there are none."""
    rows, aggregate = scores.own_rows, scores.predictions.aggregate
    if "predict_proba" not in rows.responses:
        return None
    weights = rows.weights_once
    totals = np.bincount(rows.part_numbers, weights)
    is_averaged = aggregate == "mean" or (scores.aggregation.is_mean and not scores.metric.is_ranking)
    if is_averaged and totals.max() > _ALIKE * totals.min():  # each part counts the same, as in the table
        weights = weights * (totals.mean() / totals)[rows.part_numbers]
    probabilities = rows.responses["predict_proba"][:, positive].astype(float)
    is_positive = rows.target.codes[rows.rows] == positive
    return Ranked(rows.rows, rows.units, is_positive, probabilities, weights, rows.periods is not None)


def at_horizon(scores: Sequence[Scores]) -> Scores:
    """Return a survival result as one of two classes, an event by the first metric's horizon or none, to draw curves.

    Its weights make up for censoring, and its estimate is the AUC at that horizon, or NaN if the result has none.
    """
    timed = next((one for one in scores if one.metric.horizon is not None), None)
    if timed is None:
        raise ValueError("A curve of survival times needs a horizon. Evaluate with a make_horizon_scorer metric.")
    rows, metric, y = timed.rows, timed.metric, timed.rows.target.y
    assert metric.horizon is not None
    known, weights = Censoring(y[rows.distinct], metric.horizon, rows.weight_of[rows.distinct]), np.zeros(len(y))
    weights[rows.distinct] = known.weights * known.is_defined

    def as_of_two_classes(split: int, part: Any, responses: Responses) -> Responses:
        risk = metric.response_of(responses)
        if responses.keys() <= {"predict", RISK_SCORE}:
            return {"decision_function": risk}
        return {"predict_proba": np.column_stack([1 - risk, risk]).clip(0, 1)}

    binary = timed.predictions.mapped(as_of_two_classes, rows.target.as_binary(events_by(y, metric.horizon)))
    auc = replace(
        _auc_of(binary.target), metadata={"sample_weight": weights}, description=f"an event by {metric.horizon:g}"
    )
    alike = (one for one in scores if (one.metric.function, one.metric.horizon) == ("horizon_roc_auc", metric.horizon))
    return Scores(binary, auc, timed.by_split, next((one.estimate for one in alike), math.nan), timed.aggregation)


class Band(NamedTuple):
    """A curve and its bounds, which are NaN without a band. Rows are binned by score, so a resample costs one pass."""

    x: Array
    y: Array
    low: Array
    high: Array


def _masses(ranking: Ranked, bins: Array, n_bins: int, n_resamples: int) -> tuple[Array, Array]:
    """Return the weight of the negative and of the positive rows in each bin: in the data, then in each resample."""
    units = np.unique(ranking.units, return_inverse=True)[1]
    units = units_by_content(units, ranking.is_positive, ranking.scores.round(9), ranking.weights.round(9))
    n_units, rng = int(units.max()) + 1, np.random.default_rng(0)
    cells = bins + n_bins * ranking.is_positive
    by_unit = sparse.csr_array((ranking.weights, (cells, units)), shape=(2 * n_bins, n_units))
    masses = [by_unit @ np.ones(n_units)]
    for _ in range(n_resamples if n_units > 1 else 0):
        masses.append(by_unit @ np.bincount(rng.integers(n_units, size=n_units), minlength=n_units))
    widened = np.maximum(0, masses[0] + (masses - masses[0]) * math.sqrt(_design_effect(ranking)))
    return widened[:, :n_bins], widened[:, n_bins:]


def _design_effect(ranking: Ranked) -> float:
    """Return how many times persistence raises the variance of the classes' shares, or of the scores within them."""
    if not ranking.is_in_time:
        return 1.0
    ranks, weights = rankdata(ranking.scores), ranking.weights
    series = [ranking.is_positive - np.average(ranking.is_positive, weights=weights)]
    series += [(ranks - ranks[own].mean()) * own for own in (ranking.is_positive, ~ranking.is_positive) if own.any()]
    return max(by_cosines(np.bincount(ranking.units, weights * one)).design_effect for one in series)


def _band(x: Array, curves: Array, level: float | None) -> Band:
    if level is None or len(curves) == 1:
        return Band(x, curves[0], np.full(len(x), np.nan), np.full(len(x), np.nan))
    with quietly():  # a resample may lack a class
        low, high = np.nanquantile(curves[1:], [(1 - level) / 2, (1 + level) / 2], axis=0)
    return Band(x, curves[0], low, high)


def _quantile_bins(scores: Array) -> tuple[Array, int]:
    distinct = np.unique(scores)
    if len(distinct) > _N_BINS:
        distinct = np.unique(np.quantile(scores, np.arange(_N_BINS) / _N_BINS, method="lower"))
    return distinct.searchsorted(scores, side="right") - 1, len(distinct)


def roc_band(ranking: Ranked, level: float) -> Band:
    masses = _masses(ranking, *_quantile_bins(-ranking.scores), _N_RESAMPLES)
    alarms, hits = (
        divide(np.pad(mass.cumsum(axis=1), ((0, 0), (1, 0))), mass.sum(axis=1, keepdims=True)) for mass in masses
    )
    x = np.linspace(0, 1, 201)
    curves = np.array([np.interp(x, *curve) for curve in zip(alarms, hits, strict=True)]).round(12)
    if len(curves) == 1:
        return _band(x, curves, None)
    # Where a sample has found all its positives no resample misses one, so percentiles would have no width.
    masses_of_positives = np.bincount(ranking.units, ranking.weights * ranking.is_positive)
    most_rows = masses_of_positives.sum() ** 2 / (masses_of_positives**2).sum()
    with quietly():  # a resample may lack a class
        variances = np.nanvar(curves[1:], axis=0)
    low, high = np.transpose(
        [effective_beta_bounds(y, v, None, most_rows, level) for y, v in zip(curves[0], variances, strict=True)]
    )
    return Band(x, curves[0], np.where(x == 1, 1, low), high)


def benefit_band(ranking: Ranked, thresholds: Array, level: float | None) -> Band:
    bins = thresholds.searchsorted(ranking.scores, side="right")  # the number of thresholds at which it is treated
    negatives, positives = _masses(ranking, bins, len(thresholds) + 1, 0 if level is None else _N_RESAMPLES)
    alarms, hits = (mass[:, ::-1].cumsum(axis=1)[:, ::-1][:, 1:] for mass in (negatives, positives))
    totals = (negatives + positives).sum(axis=1, keepdims=True)
    odds = thresholds / (1 - thresholds)
    band = _band(thresholds, divide(hits - alarms * odds, totals), level)
    # No resample holds a kind of row that the sample lacks, so each end allows for one more: treated in vain, or well.
    one_row = 1 / len(np.unique(ranking.rows))
    return band._replace(low=band.low - odds * one_row, high=band.high + one_row)


def calibration_band(ranking: Ranked, level: float | None) -> Band:
    """Fit the outcome on a natural cubic spline of the logit, with 2 to 5 knots as the rarer class allows."""
    logits = finite_logits(ranking.scores)
    bins, n_bins = _quantile_bins(logits)
    centres = np.bincount(bins, logits) / np.bincount(bins)
    negatives, positives = _masses(ranking, bins, n_bins, 0 if level is None else _N_RESAMPLES)
    if n_bins == 1:
        return _band(special.expit(centres), divide(positives, positives + negatives), level)
    n_rarer = min(len(np.unique(ranking.rows[ranking.is_positive == label])) for label in (False, True))
    n_knots = int(np.clip(n_rarer // _ROWS_OF_A_CLASS_PER_KNOT, 2, 5))
    knots = np.unique(np.quantile(centres, np.linspace(0, 1, n_knots), method="nearest"))
    basis = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    weights = np.hstack([negatives, positives]) / ranking.weights.sum() * len(np.unique(ranking.rows))
    truth = np.repeat([0.0, 1.0], n_bins)
    # The faint ridge keeps a stretch without any row of one class from running off to infinity.
    coefficients = fit_logistic(np.tile(basis(centres), (2, 1)), truth, weights, ridge=1e-3)
    x = np.linspace(special.expit(centres[0]), special.expit(centres[-1]), 200)
    return _band(x, special.expit(coefficients @ basis(np.clip(special.logit(x), centres[0], centres[-1])).T), level)
