"""Predict and score with one fitted candidate."""

import copy
import time
from typing import Any

from ..._data import Array, RowSet
from ..._estimators import is_search, last_step
from ..._scoring.metric import Metric
from ..._scoring.stand_in import aligned_response
from ..candidates import Candidate
from ..context import Context
from ..plan import Answer, Failure, Question
from .inputs import Path
from .shortcuts import Fitted, decline_near_ties


class Examiner:
    """Answers the questions put to one fitted candidate, predicting at most once for each method and part."""

    def __init__(self, context: Context, candidate: Candidate, fitted: Fitted, path: Path) -> None:
        self._context, self._candidate, self._fitted, self._path = context, candidate, fitted, path
        self._target = context.target
        self._responses: dict[tuple[str, RowSet], tuple[Array, float]] = {}
        self.has_failed_to_respond = False

    def answer(self, question: Question, is_own_fit: bool, shares_models: bool) -> Answer:
        model = self._fitted.model
        answer = Answer(fit_time=self._path.seconds, predict_time=0.0, is_own_fit=is_own_fit)
        if question.keeps_model:
            answer.model = self._whole_model(must_copy=shares_models)
        if question.stored and is_search(model):
            answer.chosen = getattr(model, "best_params_", None)
        if question.rows is None:
            return answer
        for slot in question.slots:
            try:
                answer.scores[slot] = self._score(self._context.metrics[slot], question.rows, answer)
            except Exception as error:
                answer.scores[slot] = Failure.of(error)
        try:
            answer.responses = self._stored(question.stored, question.rows, answer)
        except Exception as error:
            answer.failure = Failure.of(error)
        return answer

    def _whole_model(self, must_copy: bool = False) -> Any:
        models = list(self._path.models)
        return self._candidate.assemble(copy.deepcopy(models) if must_copy else models)

    def _score(self, metric: Metric, rows: RowSet, answer: Answer) -> Any:
        positions = self._path.raw.positions(rows)
        if metric.is_live:
            start = time.perf_counter()
            value = metric.call(
                self._whole_model(), self._path.raw.part(rows), self._target.take(positions), self._target, positions
            )
            answer.predict_time = answer.predict_time or time.perf_counter() - start
            return value
        if not metric.methods:
            return metric.replay(self._target, positions, self._stored(metric.wanted_methods, rows, answer))
        method = metric.methods[0]
        if len(metric.methods) > 1:
            method = next((name for name in metric.methods if hasattr(self._fitted.model, name)), method)
        return metric.score(self._target, positions, {method: self._respond(method, rows, answer, metric.may_rank)})

    def _stored(self, methods: tuple[str, ...], rows: RowSet, answer: Answer) -> dict[str, Array]:
        responses = {}
        for method in methods:
            if method == "predict":
                responses[method] = self._respond(method, rows, answer)
            elif hasattr(self._fitted.model, method):
                try:
                    responses[method] = self._respond(method, rows, answer)
                except Exception as error:  # a metric that needs it will say so; the others are not harmed
                    Failure.of(error)
        return responses

    def _respond(self, method: str, rows: RowSet, answer: Answer, may_rank: bool = True) -> Array:
        if (method, rows) not in self._responses:
            getattr(self._fitted.model, method)  # a shortcut must not answer what the model could not
            try:
                transforming = self._path.inputs.seconds_for(rows)
                start = time.perf_counter()
                output = self._fitted.respond(method, rows)
            except Exception:
                self.has_failed_to_respond = True
                raise
            seconds = transforming + time.perf_counter() - start
            classes = getattr(self._fitted.model, "classes_", None)
            if method == "decision_function":
                _refuse_pairs_as_classes(self._fitted.model, classes)
            self._responses[method, rows] = aligned_response(method, output, classes, self._target, rows.size), seconds
        response, seconds = self._responses[method, rows]
        may_round, is_label = self._fitted.may_round, method == "predict" and self._target.n_classes
        if may_rank and not is_label and may_round is not None and may_round(rows):
            try:
                decline_near_ties(response)
            except Exception:
                self.has_failed_to_respond = True
                raise
        answer.predict_time = answer.predict_time or seconds
        return response


def _refuse_pairs_as_classes(model: Any, classes: Any) -> None:
    """Three classes make three pairs, so the number of columns would not give the mistake away."""
    if getattr(last_step(model), "decision_function_shape", None) == "ovo" and len(classes) == 3:
        raise ValueError('Its decision values are for pairs of classes. Use decision_function_shape="ovr".')
