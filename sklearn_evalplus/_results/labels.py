"""One evaluation of several labels or outputs, seen apart for each."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .._format.numbers import join_words
from .._format.tables import Block
from .._report import wording
from .._store.predictions import Note
from .breakdown import Breakdown


@dataclass(frozen=True, eq=False, repr=False)
class LabelsResult(Breakdown, kind="labels"):
    """What :meth:`Evaluation.by_label` returns. ``to_frame()`` has each column's scores and intervals."""

    @property
    def notes(self) -> tuple[Note, ...]:
        """The columns' notes, with the names of those that they concern."""
        return wording.gathered_notes(self._evaluations)

    def _frame(self) -> list[dict[str, Any]]:
        return self._rows("label")

    def _summary(self) -> list[Block]:
        return [
            self._headline,
            self._table(),
            "",
            "Each interval is for that column alone, not adjusted for their number.",
        ]

    def _methods(self) -> Iterator[str]:
        yield (
            f"The same test predictions were evaluated apart for {join_words(self._evaluations, 30)}; their 95% "
            "confidence intervals were not adjusted for multiplicity."
        )
