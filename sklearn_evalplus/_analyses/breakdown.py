"""A result that holds an evaluation for each piece of another, and the simplest one: a piece for each label."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.metrics import make_scorer

from .._data.arrays import Responses
from .._data.names import shown_name
from .._report import wording
from .._report.format import Block, TextTable, format_estimate, join_words
from .._results.base import Result
from .._scoring.predictions import Note, Predictions
from .._scoring.recognise import recipe_of
from .._scoring.scores import Scores
from .._scoring.stand_in import SCORE_METHODS

_AVERAGES = r"_(macro|micro|samples|weighted)$"
_MOST_COLUMNS = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Breakdown(Result):
    """One evaluation, seen apart for each subgroup, site or column."""

    _evaluations: dict[Any, Any]
    _headline: str

    @property
    def evaluations(self) -> dict[Any, Any]:
        """The :class:`Evaluation` of each, by its name."""
        return dict(self._evaluations)

    @property
    def _first(self) -> Any:
        return next(iter(self._evaluations.values()))

    @property
    def notes(self) -> tuple[Note, ...]:
        """The evaluations' notes, with the names of those that they concern."""
        return wording.gathered_notes({label: evaluation.notes for label, evaluation in self._evaluations.items()})

    def _by_label(self, metric: str | None = None) -> dict[Any, Scores]:
        return {label: evaluation._metric(metric) for label, evaluation in self._evaluations.items()}

    def _rows(self, heading: str) -> list[dict[str, Any]]:
        by_label = {label: list(evaluation._scores.values()) for label, evaluation in self._evaluations.items()}
        return [{heading: label} | wording.score_row(own, wording.sizes_of(own)) for label, own in by_label.items()]

    def _table(self) -> TextTable:
        by_label = {label: list(evaluation._scores.values()) for label, evaluation in self._evaluations.items()}
        sizes, first = {label: wording.sizes_of(own) for label, own in by_label.items()}, next(iter(by_label.values()))
        counted = dict.fromkeys(name for own in sizes.values() for name in own)
        rows = []
        for label, own in by_label.items():
            counts = [str(sizes[label].get(name, "")) for name in counted]
            rows.append([shown_name(label), *counts, *(wording.score_cell(one, 0.95) for one in own)])
        titles = (f"{wording.directed_title(one.metric)} [95% CI]" for one in first)
        return TextTable([first[0].predictions.estimator, *counted, *titles], rows)

    def _sizes_in_words(self) -> str:
        own, word = self._by_label().items(), self._first._predictions.row_word
        return join_words((f"{shown_name(label)} ({len(one.rows.distinct)} {word})" for label, one in own), 30)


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
        methods = ["predict", *SCORE_METHODS] if target.is_multilabel else ["predict"]
        own = {method: one[:, position] for method, one in responses.items() if method in methods}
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


@dataclass(frozen=True, eq=False, repr=False)
class LabelsResult(Breakdown, kind="labels"):
    """The scores of each label or output, from :meth:`Evaluation.by_label`.

    ``to_frame()`` has each column's scores and intervals.
    """

    def _frame(self) -> list[dict[str, Any]]:
        return self._rows("label")

    def _verdict(self) -> str:
        scores = {label: one for label, one in self._by_label().items() if not math.isnan(one.estimate)}
        if not scores:
            return "No column could be scored."
        ends = (pick(scores, key=lambda label: scores[label].estimate) for pick in (min, max))
        cells = (f"{format_estimate(scores[label].value)} for {label}" for label in ends)
        return f"{self._first._metric(None).metric.title} ranges from {' to '.join(cells)}."

    def _summary(self) -> list[Block]:
        return [
            self._headline,
            self._table(),
            "",
            "Each interval is for that column alone, not adjusted for their number.",
            *wording.pooling_lines({label: list(one._scores.values()) for label, one in self._evaluations.items()}),
        ]

    def _methods(self) -> Iterator[str]:
        yield (
            f"The same test predictions were evaluated apart for {join_words(self._evaluations, 30)}; their 95% "
            "confidence intervals were not adjusted for multiplicity."
        )
