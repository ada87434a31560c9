"""The fall in the outer score when some columns are shuffled."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..._data import Array, Responses, take_rows
from ..._responses import has_response
from ..._scoring.stand_in import responses_of
from ..._store.scores import Scores
from ..._validation import quietly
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
        rows = self.scores.rows
        return len(rows.parts) == 1 or bool(
            np.median(list(map(rows.count_units, rows.parts))) >= _LEAST_UNITS_IN_A_PART
        )

    @cached_property
    def _donors(self) -> list[list[Array]]:
        """By repeat and split, the rows whose values the test rows get. They are the same for every feature."""
        rows, rng = self.scores.rows, np.random.default_rng(self.seed)
        if self.is_within_parts:
            return [list(map(rng.permutation, rows.parts)) for _ in range(self.n_repeats)]
        orders = [rng.permutation(rows.distinct) for _ in range(self.n_repeats)]
        return [[order[rows.distinct.searchsorted(part)] for part in rows.parts] for order in orders]

    def falls(self, features: Sequence[list[int]]) -> list[tuple[float, float]]:
        """Return each feature's mean fall in the score, and its standard deviation over the splits if those are
        averaged.
        """
        parts, found = self.scores.rows.parts, []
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
        metric, rows, aggregation = self.scores.metric, self.scores.rows, self.scores.aggregation
        models, target, by_part = [self.models[split] for split in rows.split_positions], rows.target, None
        if metric.needs_estimator:
            calls = zip(models, inputs, rows.parts, strict=True)
            by_part = np.array(
                [metric.pick(metric.call(one, X, target.take(part), target, part)) for one, X, part in calls]
            )
        else:
            rows = rows.with_responses([self._responses(model, X) for model, X in zip(models, inputs, strict=True)])
        if aggregation.is_mean:
            return aggregation.part_values(metric, rows, by_part)
        return np.array([aggregation.score(metric, rows, by_part)])

    def _responses(self, model: Any, X: Any) -> Responses:
        metric, target = self.scores.metric, self.scores.predictions.target
        methods = [method for method in metric.wanted_methods if has_response(model, method)]
        if metric.methods and self.scores.aggregation.is_mean:
            methods = methods[:1]
        return responses_of(model, methods, X, target)
