"""The printed summary, the table and the methods paragraph of a learning curve."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._format.document import Block
from .._format.numbers import join_words
from .._format.tables import TextTable
from .._store.predictions import Note, Predictions
from .._store.scores import Scores
from . import methods, wording
from .evaluation import procedure_sentences


def mean_training_size(predictions: Predictions) -> float:
    return float(np.mean([split.train.size for split in predictions.splits]))


def _sizes(predictions: Predictions) -> dict[str, float]:
    sizes, groups = {"rows": mean_training_size(predictions)}, predictions.target.groups
    if groups is not None:
        sizes["groups"] = float(np.mean([len(np.unique(groups[split.train.array()])) for split in predictions.splits]))
    return sizes


def _at_any_size(predictions: Predictions) -> Predictions:
    """For the words that the whole curve shares, which must name no training size."""
    design = predictions.design
    return replace(predictions, design=replace(design, n_train=len(predictions.target.y) - design.n_test))


def curve_rows(scores: Sequence[Sequence[Scores]]) -> Iterator[dict[str, Any]]:
    for own in scores:
        sizes = {f"n_{unit}": size for unit, size in _sizes(own[0].predictions).items()}
        yield sizes | wording.score_columns(own, 0.95)


def curve_summary(scores: Sequence[Sequence[Scores]], notes: Sequence[Note]) -> list[Block]:
    predictions = scores[-1][0].predictions
    header = [f"training {unit}" for unit in _sizes(predictions)]
    header += [f"{wording.directed_title(one.metric)} [95% CI]" for one in scores[-1]]
    rows = [
        [
            *(f"{size:.0f}" for size in _sizes(own[0].predictions).values()),
            *(wording.score_cell(one, 0.95) for one in own),
        ]
        for own in scores
    ]
    return [
        wording.headline([_at_any_size(predictions)]),
        TextTable(header, rows),
        "",
        f"Each line is {wording.with_tuning(predictions.estimator, [predictions])}, on the same test rows. A score "
        "that still improves at the end suggests that more data would help. It does not say by how much, and the "
        "intervals are no test between sizes.",
        *wording.note_lines(notes),
    ]


def curve_methods(scores: Sequence[Sequence[Scores]]) -> str:
    predictions = scores[-1][0].predictions
    sizes = join_words((f"{mean_training_size(own[0].predictions):.0f}" for own in scores), most=100)
    units = "rows" if predictions.target.groups is None else "whole groups"
    stratified = ", stratified by class" if predictions.target.n_classes else ""
    tuning = " The tuning was repeated at each size, on the inner splits cut to the same rows."
    return " ".join(
        [
            *procedure_sentences(_at_any_size(predictions), with_choices=False),
            f"For the learning curve, each training set was cut to nested random subsets of {units}{stratified}, with "
            f"{sizes} rows on average; the test rows stayed the same.{tuning if predictions.tuning else ''}",
            methods.scores_sentences(scores[-1], 0.95),
            methods.versions_sentence([predictions.versions]),
        ]
    )
