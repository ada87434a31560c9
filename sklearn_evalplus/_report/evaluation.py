"""The printed summary and the methods paragraph of one evaluation."""

from collections.abc import Sequence

from .._format.document import Block
from .._format.numbers import format_estimate
from .._format.tables import TextTable
from .._store.predictions import Note, Predictions
from .._store.scores import Scores
from . import methods, wording
from .tuning import choices, tuning_sentences


def evaluation_summary(predictions: Predictions, scores: Sequence[Scores], notes: Sequence[Note]) -> list[Block]:
    header = [predictions.estimator, "test [95% CI]"]
    rows = [[wording.directed_title(one.metric), wording.score_cell(one, 0.95)] for one in scores]
    if any(one.training is not None for one in scores):
        header.append("training")
        for row, one in zip(rows, scores, strict=True):
            row.append("" if one.training is None else format_estimate(one.metric.sign * one.training.mean()))
    is_holdout = predictions.design.kind == "holdout"
    subject = "this fitted model" if is_holdout else wording.with_tuning("the procedure", [predictions])
    return [
        wording.headline([predictions]),
        TextTable(header, rows),
        "",
        f"Intervals are for {subject}: {wording.interval_names(scores)}.",
        *choices(predictions),
        *wording.note_lines(notes),
    ]


def procedure_sentences(predictions: Predictions, with_choices: bool = True) -> list[str]:
    return [
        methods.data_sentence(predictions),
        f"Performance was estimated {methods.splits_in_words(predictions)}",
        *tuning_sentences(predictions.estimator, predictions, with_choices),
    ]


def evaluation_methods(predictions: Predictions, scores: Sequence[Scores]) -> str:
    sentences = [
        *procedure_sentences(predictions),
        methods.scores_sentences(scores, 0.95),
        methods.versions_sentence([predictions.versions]),
    ]
    return " ".join(sentences)
