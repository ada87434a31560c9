"""The printed summary, the table and the methods sentence of an evaluation by subgroups."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._format.document import Block
from .._format.numbers import join_words
from .._format.tables import TextTable
from .._store.predictions import Note, Predictions
from .._store.scores import Scores
from . import wording


def _sizes(predictions: Predictions) -> dict[str, int]:
    rows, groups = predictions.tested_rows, predictions.target.groups
    return {predictions.row_unit: len(rows)} | ({} if groups is None else {"groups": len(np.unique(groups[rows]))})


def subgroup_rows(scores: Mapping[Any, Sequence[Scores]]) -> Iterator[dict[str, Any]]:
    for label, own in scores.items():
        sizes = {f"n_{unit}": size for unit, size in _sizes(own[0].predictions).items()}
        yield {"subgroup": label, **sizes, **wording.score_columns(own, 0.95)}


def subgroup_summary(headline: str, scores: Mapping[Any, Sequence[Scores]], notes: Sequence[Note]) -> list[Block]:
    first = next(iter(scores.values()))
    titles = [f"{wording.directed_title(one.metric)} [95% CI]" for one in first]
    rows = [
        [str(label), *map(str, _sizes(own[0].predictions).values()), *(wording.score_cell(one, 0.95) for one in own)]
        for label, own in scores.items()
    ]
    return [
        headline,
        TextTable([first[0].predictions.estimator, *_sizes(first[0].predictions), *titles], rows),
        "",
        "Each interval is for that subgroup alone, and is not adjusted for their number. This is no test of whether "
        "the subgroups differ.",
        *wording.note_lines(notes),
    ]


def subgroup_methods(scores: Mapping[Any, Sequence[Scores]]) -> str:
    sizes = (
        f"{label} ({len(own[0].predictions.tested_rows)} {own[0].predictions.row_unit})"
        for label, own in scores.items()
    )
    return (
        f"The same test predictions were evaluated apart for the subgroups {join_words(sizes, most=100)}, without "
        "refitting; their 95% confidence intervals were not adjusted for multiplicity."
    )
