"""One evaluation, seen apart for each subgroup."""

from dataclasses import dataclass
from typing import Any

from .._format.document import Block, Reportable
from .._format.numbers import join_words
from .._report.subgroups import subgroup_methods, subgroup_rows, subgroup_summary
from .._report.wording import gathered_notes
from .._store.predictions import Note
from .._store.scores import Scores
from .._validation import import_extra


@dataclass(frozen=True, eq=False, repr=False)
class Subgroups(Reportable):
    """What :meth:`Evaluation.subgroups` returns. Print it for a summary."""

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

    def to_frame(self) -> Any:
        """Return a pandas table with a row for each subgroup: its size, its scores and their bounds.

        Returns
        -------
        pandas.DataFrame
            A new table. It needs the ``pandas`` extra.
        """
        return import_extra("pandas", "pandas").DataFrame(list(subgroup_rows(self._scores)))

    def methods_text(self) -> str:
        """Return a sentence for a paper, to follow the methods text of the whole evaluation.

        Returns
        -------
        str
            The sentence, as plain text.
        """
        return subgroup_methods(self._scores)

    def _summary(self) -> list[Block]:
        return subgroup_summary(self._headline, self._scores, self.notes)

    def __repr__(self) -> str:
        return f"<Subgroups {join_words(self._evaluations)}>"
