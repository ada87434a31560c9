"""The test scores of all splits as one ranking, from which a curve can be drawn."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.metrics import get_scorer

from .._data import Array, Responses, Target
from .._responses import RISK_SCORE
from .._scoring.aggregation import MEANS, are_unequal, row_weights
from .._scoring.pooling import counting_once
from .._scoring.ranking import comparable_scores, scores_of_class
from .._scoring.recognise import describe
from .._scoring.stand_in import refuse_pair_columns
from .._store.predictions import Predictions
from .._store.scores import Scores
from ..metrics._survival import Censoring, events_by

_ALIKE = 1.1  # parts whose weights differ by less are taken as they are


class Ranked(NamedTuple):
    """Every tested row once for each time that it was tested, with weights under which it counts once."""

    rows: Array
    is_positive: Array
    scores: Array
    weights: Array
    mixes_scales: bool


def ranked(predictions: Predictions, positive: int, sample_weight: Array | None) -> Ranked | None:
    """Return the tested rows' scores for one class, combined over the splits as for ROC AUC; None if the models gave no
    scores.
    """
    target = predictions.target
    one_against_rest = replace(predictions, target=Target(target.codes == positive, True, target.groups))
    auc = describe("roc_auc", get_scorer("roc_auc"), one_against_rest.target)
    auc = replace(auc, metadata={"sample_weight": sample_weight})
    aggregation = one_against_rest.aggregation_of(auc)
    tested = predictions.tested_for(aggregation)
    rows, responses = tested.joined()
    # Probabilities first: those of different splits' models are more likely to share a scale than margins are.
    given = responses.get("predict_proba", responses.get("decision_function"))
    if given is None:
        return None
    refuse_pair_columns(given, target)
    is_positive, scores = target.codes[rows] == positive, scores_of_class(given, positive)
    weights = counting_once(rows, sample_weight)
    if aggregation.kind == "by_rows" or (aggregation.kind == "mean" and are_unequal(tested.parts)):
        weights = row_weights(auc, one_against_rest.tested, aggregation) / np.bincount(rows)[rows]
    if aggregation.kind in MEANS and len(tested.parts) > 1:
        part_numbers = tested.part_numbers()
        masses = np.array([np.bincount(part_numbers, weights * (is_positive == label)) for label in (False, True)])
        is_mixed = masses.all(axis=0)
        if is_mixed.any():
            to_overall_shares = masses.sum(axis=1) / masses[:, is_mixed].sum(axis=1)
            weights = weights * to_overall_shares[is_positive.astype(int)]
            kept = is_mixed[part_numbers]
            rows, is_positive, weights = rows[kept], is_positive[kept], weights[kept]
            scores = comparable_scores(is_positive, scores[kept], part_numbers[kept], weights)
    return Ranked(rows, is_positive, scores, weights, mixes_scales=aggregation.kind in ("pooled", "undefined"))


def probabilities_of(predictions: Predictions, positive: int, sample_weight: Array | None) -> Ranked | None:
    """Return the tested rows' probabilities of one class as they are, since they claim one scale; None if there are
    none.
    """
    rows, responses = predictions.tested.joined()
    if "predict_proba" not in responses:
        return None
    probabilities = responses["predict_proba"][:, positive].astype(float)
    is_positive = predictions.target.codes[rows] == positive
    weights = counting_once(rows, sample_weight)
    part_numbers = predictions.tested.part_numbers()
    totals = np.bincount(part_numbers, weights)
    is_averaged = predictions.aggregate == "mean" or (
        predictions.aggregate == "auto" and not are_unequal(predictions.parts)
    )
    if is_averaged and totals.max() > _ALIKE * totals.min() > 0:  # each part counts the same, as in the table
        weights = weights * (totals.mean() / totals)[part_numbers]
    kept = weights > 0
    return Ranked(rows[kept], is_positive[kept], probabilities[kept], weights[kept], mixes_scales=False)


def at_horizon(scores: Sequence[Scores]) -> Scores:
    """Return a survival result as one of two classes, an event by the first metric's horizon or none, to draw curves.

    Its weights make up for censoring, and its estimate is the AUC at that horizon, or NaN if the result has none.
    """
    timed = next((one for one in scores if one.metric.horizon is not None), None)
    if timed is None:
        raise ValueError("A curve of survival times needs a horizon. Evaluate with a make_horizon_scorer metric.")
    predictions, metric, rows = timed.predictions, timed.metric, timed.predictions.tested_rows
    assert metric.horizon is not None
    known, weights = (
        Censoring(predictions.target.y[rows], metric.horizon, metric.weights_of(rows)),
        np.zeros(len(predictions.target.y)),
    )
    weights[rows] = known.weights * known.is_defined
    is_case = events_by(predictions.target.y, metric.horizon)
    target = Target(is_case, True, predictions.target.groups, declared_classes=np.array([False, True]))
    responses: list[Responses] = [
        {"decision_function": risk}
        if own.keys() <= {"predict", RISK_SCORE}
        else {"predict_proba": np.column_stack([1 - risk, risk]).clip(0, 1)}
        for own, risk in zip(predictions.responses, map(metric.response_of, predictions.responses), strict=True)
    ]
    binary = replace(predictions, target=target, responses=responses)
    auc = replace(describe("roc_auc", get_scorer("roc_auc"), target), metadata={"sample_weight": weights})
    alike = (one for one in scores if (one.metric.function, one.metric.horizon) == ("horizon_roc_auc", metric.horizon))
    auc = replace(auc, description=f"an event by {metric.horizon:g}")
    return Scores(binary, auc, timed.by_split, next((one.estimate for one in alike), math.nan), timed.aggregation)
