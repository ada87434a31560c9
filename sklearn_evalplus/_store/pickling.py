"""The user's own objects, which a pickle keeps beside a result's document where it can."""

import pickle
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .predictions import Predictions
from .scores import Scores


def pickles(value: Any) -> bool:
    try:
        pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True


def objects_of(predictions: Predictions, scores: Mapping[str, Scores]) -> dict[str, Any]:
    """Return the user's own target, settings and scorers. What cannot be pickled, such as a lambda in the grid, is left
    out.
    """
    settings = [predictions.best_params, predictions.tuning and predictions.tuning.params]
    return {
        "y": predictions.target.given if pickles(predictions.target.given) else None,
        "settings": settings if pickles(settings) else None,
        "scorers": {name: (one.metric.scorer, one.metric.metadata, one.metric.key) for name, one in scores.items()},
    }


def predictions_with(objects: Mapping[str, Any], predictions: Predictions) -> Predictions:
    log = predictions.log
    if log is not None and objects["settings"] is not None:
        best_params, params = objects["settings"]
        log = replace(log, best_params=best_params, tuning=log.tuning and replace(log.tuning, params=params))
    return replace(predictions, target=replace(predictions.target, given=objects["y"]), log=log)


def scores_with(objects: Mapping[str, Any], scores: Scores) -> Scores:
    scorer, metadata, key = objects["scorers"][scores.metric.name]
    return replace(
        scores, metric=replace(scores.metric, scorer=scorer or scores.metric.scorer, metadata=metadata, key=key)
    )
