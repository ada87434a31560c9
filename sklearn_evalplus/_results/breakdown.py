"""What subgroups, sites and labels share: a table of evaluations, each of a piece of the same predictions."""

from dataclasses import dataclass
from typing import Any

from .._format.numbers import join_words
from .._format.tables import TextTable
from .._names import shown_name
from .._report import wording
from .._store.predictions import Note
from .._store.scores import Scores
from .base import Result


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

    def _gathered_notes(self) -> tuple[Note, ...]:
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
        rows = [
            [
                shown_name(label),
                *(str(sizes[label].get(name, "")) for name in counted),
                *(wording.score_cell(one, 0.95) for one in own),
            ]
            for label, own in by_label.items()
        ]
        titles = (f"{wording.directed_title(one.metric)} [95% CI]" for one in first)
        return TextTable([first[0].predictions.estimator, *counted, *titles], rows)

    def _sizes_in_words(self) -> str:
        own, word = self._by_label().items(), self._first._predictions.row_word
        return join_words((f"{shown_name(label)} ({len(one.rows.distinct)} {word})" for label, one in own), 30)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {join_words(self._evaluations)}>"
