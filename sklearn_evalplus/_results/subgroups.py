"""One evaluation, seen apart for each subgroup."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._format.numbers import join_words
from .._format.tables import Block, TextTable
from .._report import wording
from .._report.wording import gathered_notes
from .._store.predictions import Note, Predictions
from .._store.scores import Scores
from .base import Result


@dataclass(frozen=True, eq=False, repr=False)
class Subgroups(Result, kind="subgroups"):
    """What :meth:`Evaluation.subgroups` returns. ``to_frame()`` has each subgroup's size, scores and intervals."""

    _evaluations: dict[Any, Any]
    _headline: str

    @property
    def evaluations(self) -> dict[Any, Any]:
        """Label -> the :class:`Evaluation` of that subgroup's rows."""
        return dict(self._evaluations)

    @property
    def notes(self) -> tuple[Note, ...]:
        """The subgroups' notes, with the labels that they concern."""
        return gathered_notes(self._evaluations)

    @property
    def _scores(self) -> dict[Any, list[Scores]]:
        return {label: list(evaluation._scores.values()) for label, evaluation in self._evaluations.items()}

    def _frame(self) -> list[dict[str, Any]]:
        return [
            {"subgroup": label} | wording.score_row(own, _sizes(own[0].predictions))
            for label, own in self._scores.items()
        ]

    def _summary(self) -> list[Block]:
        scores = self._scores
        first = next(iter(scores.values()))
        titles = [f"{wording.directed_title(one.metric)} [95% CI]" for one in first]
        rows = [
            [
                str(label),
                *map(str, _sizes(own[0].predictions).values()),
                *(wording.score_cell(one, 0.95) for one in own),
            ]
            for label, own in scores.items()
        ]
        return [
            self._headline,
            TextTable([first[0].predictions.estimator, *_sizes(first[0].predictions), *titles], rows),
            "",
            "Each interval is for that subgroup alone, and is not adjusted for their number. This is no test of "
            "whether the subgroups differ.",
        ]

    def _methods(self) -> Iterator[str]:
        scores = self._scores
        sizes = (
            f"{label} ({len(own[0].predictions.tested_rows)} {own[0].predictions.row_word})"
            for label, own in scores.items()
        )
        yield (
            f"The same test predictions were evaluated apart for the subgroups {join_words(sizes, most=100)}, without "
            "refitting; their 95% confidence intervals were not adjusted for multiplicity."
        )

    def __repr__(self) -> str:
        return f"<Subgroups {join_words(self._evaluations)}>"


def _sizes(predictions: Predictions) -> dict[str, int]:
    rows, groups = predictions.tested_rows, predictions.target.groups
    return {predictions.row_word: len(rows)} | ({} if groups is None else {"groups": len(np.unique(groups[rows]))})
