"""The same predictions, seen one column of the target at a time."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import make_scorer

from .._data import Responses
from .._scoring.recognise import recipe_of
from .predictions import Predictions
from .scores import Scores

_AVERAGES = r"_(macro|micro|samples|weighted)$"
_MOST_COLUMNS = 1000


def columns_of(predictions: Predictions) -> dict[Any, Predictions]:
    target = predictions.target
    if target.y.ndim < 2:
        raise ValueError(f"by_label needs a y with several columns; this has {target.kind.words}.")
    if len(target.columns) > _MOST_COLUMNS:
        raise ValueError(f"y has {len(target.columns):,} columns, and the limit for by_label is {_MOST_COLUMNS:,}.")
    return {name: _of_column(predictions, position) for position, name in enumerate(target.columns)}


def _of_column(predictions: Predictions, position: int) -> Predictions:
    target = predictions.target
    classes = np.array([0, 1], dtype=target.y.dtype) if target.is_multilabel else None

    def picked(split: int, rows: Any, responses: Responses) -> Responses:
        own = {
            method: one[:, position] for method, one in responses.items() if classes is not None or method == "predict"
        }
        own.pop("predict_log_proba", None)
        if "predict_proba" in own:
            own["predict_proba"] = np.column_stack([1 - own["predict_proba"], own["predict_proba"]])
        return own

    own = replace(target, y=target.y[:, position], given=None, declared_classes=classes, column_names=())
    return replace(
        predictions.with_tuning_metric("").mapped(picked, own), design=replace(predictions.design, is_stratified=False)
    )


def scorers_of_one_column(scores: Iterable[Scores]) -> dict[str, Any]:
    """Return each metric as it scores one column: without its average over the columns."""
    scorers = {}
    for one in scores:
        metric = one.metric
        if metric.function is None or metric.traits.is_unusual:
            may_average = one.predictions.target.is_classification  # over labels, which would become the two classes
            weights_outputs = (recipe := recipe_of(metric.scorer)) and np.ndim(recipe.arguments.get("multioutput", ""))
            if may_average or weights_outputs or metric.scorer is None or not one.can_replay or metric.key:
                raise ValueError(f"{metric.name!r} cannot be taken for one column. Pass scoring= to by_label.")
            scorers[metric.name] = metric.scorer
            continue
        options = {key: value for key, value in metric.options.items() if key not in ("positive", "average")}
        scorer = make_scorer(
            metric.traits.function, response_method=metric.methods, greater_is_better=metric.sign > 0, **options
        )
        name = re.sub(_AVERAGES, "", metric.name)
        scorers[name if repr(scorers.get(name, scorer)) == repr(scorer) else metric.name] = scorer
    return scorers
