"""The test scores of all splits as one ranking, from which a curve can be drawn."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import get_scorer

from .._data import Array, Responses, Target
from .._responses import RISK_SCORE
from .._scoring.aggregation import are_unequal, reported_aggregation
from .._scoring.metric import Metric
from .._scoring.ranking import comparable_scores, scores_of_class
from .._scoring.recognise import describe
from .._scoring.stand_in import refuse_pair_columns
from .._store.scores import Scores
from ..metrics._survival import Censoring, events_by

_ALIKE = 1.1  # parts whose weights differ by less are taken as they are


class Ranked(NamedTuple):
    """Every tested row once for each time that it was tested, with weights under which it counts once."""

    rows: Array
    units: Array
    is_positive: Array
    scores: Array
    weights: Array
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
    found = Ranked(rows.rows, rows.units, rows.target.y[rows.rows], scores_of_class(given, positive), rows.weights_once)
    if not aggregation.scores_parts or len(rows.parts) == 1:
        return found._replace(mixes_scales=aggregation.mixes_scales(_auc_of(rows.target)))
    is_as_given = aggregation.is_mean and not are_unequal(rows)
    weights = found.weights * (1 if is_as_given else aggregation.weights(rows) / rows.weights)
    is_kept = rows.class_masses().all(axis=1)[rows.part_numbers]
    if not is_kept.any():
        return found._replace(weights=weights)
    found = Ranked._make([*(column[is_kept] for column in (*found[:4], weights)), False])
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
    return Ranked(rows.rows, rows.units, rows.target.codes[rows.rows] == positive, probabilities, weights)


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
