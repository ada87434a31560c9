"""One procedure's evaluations at several training sizes."""

from dataclasses import dataclass
from typing import Any

from .._data import Array, read_only
from .._format.document import Block, Reportable
from .._report.learning_curve import curve_methods, curve_rows, curve_summary, mean_training_size
from .._report.wording import gathered_notes
from .._store.predictions import Note
from .._store.scores import Scores
from .._validation import import_extra
from .evaluation import Evaluation


@dataclass(frozen=True, eq=False, repr=False)
class LearningCurveResult(Reportable):
    """What :func:`evaluate_learning_curve` returns. Print it for a summary."""

    _evaluations: tuple[Evaluation, ...]

    @property
    def evaluations(self) -> list[Evaluation]:
        """One for each of ``sizes``, all on the same test rows."""
        return list(self._evaluations)

    @property
    def sizes(self) -> Array:
        """The mean numbers of training rows, in ascending order."""
        return read_only([mean_training_size(one._predictions) for one in self._evaluations])

    @property
    def notes(self) -> tuple[Note, ...]:
        """The evaluations' notes, with the sizes that they concern."""
        return gathered_notes(
            {f"{size:.4g} rows": one for size, one in zip(self.sizes, self._evaluations, strict=True)}
        )

    @property
    def _scores(self) -> list[list[Scores]]:
        return [list(evaluation._scores.values()) for evaluation in self._evaluations]

    def to_frame(self) -> Any:
        """Return a pandas table with a row for each size: its scores and their bounds.

        Returns
        -------
        pandas.DataFrame
            A new table. It needs the ``pandas`` extra.
        """
        return import_extra("pandas", "pandas").DataFrame(list(curve_rows(self._scores)))

    def methods_text(self) -> str:
        """Return a paragraph for a paper.

        Returns
        -------
        str
            Plain text.
        """
        return curve_methods(self._scores)

    def _summary(self) -> list[Block]:
        return curve_summary(self._scores, self.notes)

    def __repr__(self) -> str:
        return f"<Learning curve of {self._evaluations[0]._predictions.estimator} at {len(self.sizes)} sizes>"
