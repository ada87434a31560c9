"""A score beside those of the same procedure on permuted targets."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data import Array
from .._format.document import Block, Reportable
from .._report.permutation import permutation_methods, permutation_summary
from .._store.predictions import Note
from .._store.scores import Scores
from .._validation import import_extra
from .evaluation import Evaluation


@dataclass(frozen=True, eq=False, repr=False)
class PermutationResult(Reportable):
    """What :func:`permutation_test` returns. Print it for a summary.

    ``evaluation`` is that on the true target, and ``null_scores`` are signed as its score is.
    """

    evaluation: Evaluation
    null_scores: Array
    _scheme: str
    _own_notes: tuple[Note, ...]
    shuffle: str = "free"

    @property
    def score(self) -> float:
        """On the true target, signed so that greater is better."""
        return self.evaluation.score()

    @property
    def pvalue(self) -> float:
        """(1 + the number of null scores at least as good) / (1 + their number). An undefined one counts as good."""
        is_worse = self.null_scores < self.score - 1e-12 * abs(self.score)  # a tie may be off by rounding
        return float((1 + (~is_worse).sum()) / (1 + len(is_worse)))

    @property
    def notes(self) -> tuple[Note, ...]:
        """Those of the test, then those of the evaluation."""
        return (*self._own_notes, *self.evaluation.notes)

    def to_frame(self) -> Any:
        """Return a pandas table with one row: the score, the mean and spread of the null scores, and p.

        Returns
        -------
        pandas.DataFrame
            A new table. It needs the ``pandas`` extra.
        """
        return import_extra("pandas", "pandas").DataFrame([self._row()])

    def methods_text(self) -> str:
        """Return a paragraph for a paper.

        Returns
        -------
        str
            Plain text.
        """
        return permutation_methods(self._scores, self._scheme, self.shuffle, len(self.null_scores))

    @property
    def _scores(self) -> Scores:
        return self.evaluation._metric(None)

    def _row(self) -> dict[str, Any]:
        defined = self.null_scores[~np.isnan(self.null_scores)]
        return {
            "metric": self._scores.metric.name,
            "score": self.score,
            "null_mean": defined.mean() if len(defined) else math.nan,
            "null_std": defined.std() if len(defined) else math.nan,
            "n_permutations": len(self.null_scores),
            "pvalue": self.pvalue,
        }

    def _summary(self) -> list[Block]:
        return permutation_summary(self._scores, self._scheme, self.shuffle, self._row(), self.notes)

    def __repr__(self) -> str:
        return f"<Permutation test of {self._scores.predictions.estimator}: p={self.pvalue:.3g}>"
