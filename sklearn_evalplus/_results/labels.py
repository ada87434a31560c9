"""One evaluation of several labels or outputs, seen apart for each."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .._format.numbers import format_estimate, join_words
from .._format.tables import Block
from .._report import wording
from .._store.predictions import Note
from .breakdown import Breakdown


@dataclass(frozen=True, eq=False, repr=False)
class LabelsResult(Breakdown, kind="labels"):
    """The scores of each label or output, from :meth:`Evaluation.by_label`.

    ``to_frame()`` has each column's scores and intervals.
    """

    @property
    def notes(self) -> tuple[Note, ...]:
        """The columns' notes, with the names of those that they concern."""
        return self._gathered_notes()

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
