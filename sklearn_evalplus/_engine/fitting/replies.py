"""Predict and score with one fitted candidate."""

import copy
import time
from collections.abc import Callable, Mapping
from typing import Any

from ..._data.arrays import Array, RowSet
from ..._data.responses import has_response, horizon_of
from ..._data.targets import Target
from ..._estimators import is_search, last_step, stops_early
from ..._scoring.metric import Metric
from ..._scoring.rows import join
from ..._scoring.stand_in import aligned_response, refuse_pairs_as_classes
from ..candidates import Candidate
from ..plan import Failure, Reply, Request
from .inputs import Prefix
from .shortcuts import Fitted, decline_near_ties


class Predictor:
    """A fitted candidate, which predicts at most once for each method and part."""

    def __init__(self, candidate: Candidate, fitted: Fitted, prefix: Prefix, target: Target) -> None:
        self.candidate, self.fitted, self.prefix, self.target = candidate, fitted, prefix, target
        self._responses: dict[tuple[str, RowSet], Array] = {}
        self.seconds: dict[RowSet, float] = {}  # of the first prediction for these rows
        self.error: Exception | None = None  # the last that predicting raised

    def whole_model(self, must_copy: bool = False) -> Any:
        models = list(self.prefix.models)
        return self.candidate.assemble(copy.deepcopy(models) if must_copy else models)

    def respond(self, method: str, rows: RowSet, may_rank: bool = True) -> Array:
        model, may_round = self.fitted.model, self.fitted.may_round
        if (method, rows) not in self._responses:
            # A shortcut must not answer what the model could not.
            getattr(model, "predict" if "@" in method else method)
            output = self._watched(self._timed_output, method, rows)
            classes = getattr(model, "classes_", None)
            if method == "decision_function":
                refuse_pairs_as_classes(model, classes)
            self._responses[method, rows] = aligned_response(method, output, classes, self.target, rows.size)
        is_label = method == "predict" and self.target.n_classes > 0
        if may_rank and not is_label and may_round is not None and may_round(rows):
            self._watched(decline_near_ties, self._responses[method, rows])
        return self._responses[method, rows]

    def _timed_output(self, method: str, rows: RowSet) -> Any:
        transforming = self.prefix.inputs.seconds_for(rows)
        start = time.perf_counter()
        output = self.fitted.respond(method, rows)
        self.seconds.setdefault(rows, transforming + time.perf_counter() - start)
        return output

    def _watched(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            self.error = error
            raise


def reply_to(request: Request, predictor: Predictor, metrics: Mapping[str, Metric], shares_models: bool) -> Reply:
    reply = Reply(fit_time=predictor.prefix.seconds, predict_time=0.0)
    if request.keeps_model:
        reply.model = predictor.whole_model(must_copy=shares_models)
    if request.stored and is_search(predictor.fitted.model):
        reply.chosen = getattr(predictor.fitted.model, "best_params_", None)
    if request.stored and stops_early(last_step(predictor.fitted.model)):
        reply.stopped_at = int(last_step(predictor.fitted.model).best_iteration_)
    if request.rows is None:
        return reply
    for slot in request.slots:
        try:
            reply.scores[slot] = _score(predictor, metrics[slot], request.rows)
        except Exception as error:
            reply.scores[slot] = Failure.of(error)
    try:
        blocks = predictor.prefix.raw.blocks_of(request.rows) if request.may_fail else [request.rows]
        found = [_responses(predictor, request.stored, rows, may_rank=not request.may_fail) for rows in blocks]
        reply.responses = join(found) if len(blocks) > 1 else found[0]
    except Exception as error:
        failure = Failure.of(error)
        reply.failure = None if request.may_fail else failure
    reply.predict_time = predictor.seconds.get(request.rows, 0.0)
    return reply


def _score(predictor: Predictor, metric: Metric, rows: RowSet) -> Any:
    target, raw = predictor.target, predictor.prefix.raw
    positions = raw.positions(rows)
    if metric.needs_estimator:
        start = time.perf_counter()
        value = metric.call(predictor.whole_model(), raw.part(rows), target.take(positions), target, positions)
        predictor.seconds.setdefault(rows, time.perf_counter() - start)
        return value
    if not metric.methods:
        return metric.replay(target, positions, _responses(predictor, metric.wanted_methods, rows))
    method = metric.methods[0]
    if len(metric.methods) > 1:
        method = next((name for name in metric.methods if has_response(predictor.fitted.model, name)), method)
    return metric.score(target, positions, {method: predictor.respond(method, rows, metric.may_rank)})


def _responses(predictor: Predictor, methods: tuple[str, ...], rows: RowSet, may_rank: bool = True) -> dict[str, Array]:
    responses = {}
    for method in methods:
        if method == "predict" or (horizon_of(method) and has_response(predictor.fitted.model, method)):
            responses[method] = predictor.respond(method, rows, may_rank)
        elif has_response(predictor.fitted.model, method):
            try:
                responses[method] = predictor.respond(method, rows, may_rank)
            except Exception as error:  # a metric that needs it will say so; the others are not harmed
                Failure.of(error)
    return responses
