"""Scoring stored predictions by metrics that a run did not compute."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from sklearn.utils.metadata_routing import get_routing_for_object

from .._data import Array, Target
from .._scoring.metric import Metric
from .._scoring.recognise import with_traits_noted
from .._scoring.resolve import make_metric, name_scorers
from .._scoring.stand_in import NeedsEstimator
from .predictions import Predictions
from .scores import Scores


def score_anew(predictions: Predictions, scoring: Any, weights: Array | None) -> dict[str, Scores]:
    return {metric.name: Scores.compute(predictions, metric) for metric in metrics_for(predictions, scoring, weights)}


def metrics_for(predictions: Predictions, scoring: Any, weights: Array | None) -> Iterator[Metric]:
    target = predictions.target
    if not target.has_truth:
        raise ValueError(f"The metric {scoring!r} needs labels and predictions; this has {target.kind.words}.")
    for name, scorer in name_scorers(scoring, target.classes.tolist()).items():
        metric = make_metric(name, scorer, target.with_every_class(), metadata_for(scorer, target, weights), [])
        for entry in entries_of(replace(metric, needs_estimator=False), predictions):
            yield with_traits_noted(entry, target.with_every_class())


def metadata_for(scorer: Any, target: Target, weights: Array | None) -> dict[str, Any]:
    """Return what a run would give this scorer: the weights unless it declines them, and the groups if it requests
    them.
    """
    stored = {"sample_weight": weights, "groups": target.named_groups}
    routing = get_routing_for_object(scorer)
    requests = {"sample_weight": True} | {
        name: request
        for name, request in getattr(getattr(routing, "score", None), "requests", {}).items()
        if request is not None
    }
    keys = {name: name if request is True else request for name, request in requests.items() if request}
    if lacking := sorted(set(keys.values()) - stored.keys()):
        raise ValueError(
            f"The scorer requests {lacking}, which a result does not store. Pass it as scoring= when fitting."
        )
    return {name: stored[key] for name, key in keys.items() if stored[key] is not None}


def entries_of(metric: Metric, predictions: Predictions, value: Any = None) -> list[Metric]:
    """Return one metric for each entry, if the scorer returns a dict; ``value`` is what it returned for some split."""
    if value is None and not metric.methods:
        try:
            value = metric.replay(predictions.target, predictions.splits[0].test.array(), predictions.responses[0])
        except (NeedsEstimator, ValueError, AttributeError):  # scoring proper will report it
            return [metric]
    return [replace(metric, name=key, key=key) for key in value] if isinstance(value, dict) else [metric]


def metric_for(predictions: Predictions, name: str, scorer: Any, models: Sequence[Any]) -> Metric:
    """Return the metric that a run of these models would have made of a scorer."""
    return make_metric(
        name, scorer, predictions.target, metadata_for(scorer, predictions.target, predictions.sample_weight), models
    )
