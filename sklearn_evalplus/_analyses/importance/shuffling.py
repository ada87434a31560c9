"""The fall in the outer score when some columns are shuffled."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..._data import Array, Responses, take_rows
from ..._responses import has_response
from ..._scoring.aggregation import combined_score
from ..._scoring.pooling import quietly
from ..._scoring.stand_in import responses_of
from ..._store.scores import Scores
from .columns import with_borrowed_columns

_LEAST_UNITS_IN_A_PART = 5  # in a smaller part, most rows would get their own group's values back


@dataclass(frozen=True, eq=False)
class Shuffling:
    """The outer models with their test rows, and the metric that judges them."""

    models: Sequence[Any]
    X: Any
    scores: Scores
    n_repeats: int
    seed: int

    @cached_property
    def is_within_parts(self) -> bool:
        predictions = self.scores.predictions
        groups, parts = predictions.target.groups, [part.array() for part in predictions.parts]
        sizes = [len(np.unique(rows if groups is None else groups[rows])) for rows in parts]
        return len(parts) == 1 or bool(np.median(sizes) >= _LEAST_UNITS_IN_A_PART)

    @cached_property
    def _donors(self) -> list[list[Array]]:
        """By repeat and split, the rows whose values the test rows get. They are the same for every feature."""
        predictions, rng = self.scores.predictions, np.random.default_rng(self.seed)
        parts, tested = [part.array() for part in predictions.parts], predictions.tested_rows

        def shuffled(rows: Array) -> Array:
            donors, is_counted = rows.copy(), self.scores.metric.weights_of(rows) > 0  # the others may hold anything
            donors[is_counted] = rng.permutation(rows[is_counted])
            return donors

        if self.is_within_parts:
            return [list(map(shuffled, parts)) for _ in range(self.n_repeats)]
        orders = [shuffled(tested) for _ in range(self.n_repeats)]
        return [[order[tested.searchsorted(rows)] for rows in parts] for order in orders]

    def falls(self, features: Sequence[list[int]]) -> list[tuple[float, float]]:
        """Return each feature's mean fall in the score, and its standard deviation over the splits if those are
        averaged.
        """
        parts, found = [part.array() for part in self.scores.predictions.parts], []
        with quietly():
            baseline = self._score(take_rows(self.X, rows) for rows in parts)
            for columns in features:
                shuffled = [
                    self._score(
                        with_borrowed_columns(self.X, rows, columns, lent)
                        for rows, lent in zip(parts, donors, strict=True)
                    )
                    for donors in self._donors
                ]
                falls = np.mean(baseline - np.array(shuffled), axis=0)
                found.append((float(falls.mean()), float(falls.std()) if len(falls) > 1 else math.nan))
        return found

    def _score(self, inputs: Iterable[Any]) -> Array:
        """Return one score for each split, or one for all."""
        metric, tested = self.scores.metric, self.scores.predictions.tested
        target, parts = tested.target, [part.array() for part in tested.parts]
        by_split: Array | None
        if metric.needs_estimator:
            calls = zip(self.models, inputs, parts, strict=True)
            by_split = np.array(
                [metric.pick(metric.call(model, X, target.take(rows), target, rows)) for model, X, rows in calls]
            )
        else:
            tested = tested._replace(
                responses=[self._responses(model, X) for model, X in zip(self.models, inputs, strict=True)]
            )
            by_split = (
                np.array([metric.score(target, *part) for part in tested.by_part()]) if self.scores.is_mean else None
            )
        if self.scores.is_mean and by_split is not None:
            return by_split
        return np.array([combined_score(metric, tested, self.scores.aggregation, by_split)])

    def _responses(self, model: Any, X: Any) -> Responses:
        metric, target = self.scores.metric, self.scores.predictions.target
        methods = [method for method in metric.wanted_methods if has_response(model, method)]
        if metric.methods and self.scores.is_mean:
            methods = methods[:1]
        return responses_of(model, methods, X, target)
