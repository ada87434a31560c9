"""Several estimators on several data sets, compared by rank."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from .. import stats
from .._data import Array, PickledByFields
from .._format.document import Block
from .._format.numbers import format_estimate, format_pvalue, join_words
from .._format.tables import TextTable
from .._inference.pairs import PairResult, adjusted, find_pair, pairs_to_test
from .._inference.tests import lead_in_ranks
from .._report import methods, wording
from .._scoring.pooling import quietly
from .._store.documents import dump_fields, dump_notes, load_fields, load_notes
from .._store.predictions import Note
from .._validation import check_name, import_extra
from ..stats._differences import paired_differences
from .saving import Saveable

_FIELDS = (
    "scores dataset_names estimator_names _title _sign _baseline _correction _confidence_level _provenance _versions"
)


@dataclass(frozen=True, eq=False, repr=False)
class DatasetComparison(PickledByFields, Saveable):
    """What :func:`compare_across_datasets` returns. Print it for a summary.

    Attributes
    ----------
    scores : ndarray of shape (n_datasets, n_estimators)
        Signed so that greater is better.
    dataset_names, estimator_names : tuple of str
        The names of its rows and columns.
    """

    _kind: ClassVar[str] = "across_datasets"
    scores: Array
    dataset_names: tuple[str, ...]
    estimator_names: tuple[str, ...]
    _title: str
    _sign: int
    _baseline: str | None
    _correction: str | None
    _confidence_level: float
    _provenance: str  # where the scores came from, as a sentence
    _versions: dict[str, str]
    _run_notes: tuple[Note, ...] = ()

    @cached_property
    def friedman(self) -> stats.FriedmanResult:
        """Friedman's test in Iman and Davenport's form, with its ``statistic`` and ``pvalue``."""
        return stats.friedman_test(self.scores)

    @property
    def mean_ranks(self) -> dict[str, float]:
        """Each estimator's mean rank, where 1 is best."""
        return dict(zip(self.estimator_names, self.friedman.mean_ranks, strict=True))

    @cached_property
    def pairs(self) -> tuple[PairResult, ...]:
        """Wilcoxon's test of each pair, with the members of ``Comparison.pairs``."""
        family = pairs_to_test(self.estimator_names, self._baseline, self._correction)
        return adjusted([self._test(a, b) for a, b in family], self._correction)

    def _columns(self, *names: str) -> list[Array]:
        for name in names:
            check_name("estimator", name, self.estimator_names)
        return [self.scores[:, self.estimator_names.index(name)] for name in names]

    def _test(self, a: str, b: str) -> PairResult:
        with quietly():  # too few data sets become a note
            return PairResult.of(a, b, stats.wilcoxon_test(*self._columns(a, b)))

    def pair(self, a: str, b: str) -> PairResult:
        """Return the test of ``a`` minus ``b``, in either order.

        Parameters
        ----------
        a : str
            The name of one estimator.
        b : str
            The name of the other.

        Returns
        -------
        PairResult
            With the members that ``Comparison.pairs`` lists.
        """
        return replace(self._test(a, b), adjusted_pvalue=find_pair(self.pairs, a, b).adjusted_pvalue)

    @property
    def notes(self) -> tuple[Note, ...]:
        """What a careful reviewer would point out, each with a ``code`` and a ``message``."""
        columns = (self._columns(pair.a, pair.b) for pair in self.pairs)
        least = [replace(pair, pvalue=_least_pvalue(a, b)) for pair, (a, b) in zip(self.pairs, columns, strict=True)]
        level = 1 - self._confidence_level
        stuck = [f"{p.a} - {p.b}" for p in adjusted(least, self._correction) if p.adjusted_pvalue >= level]
        if not stuck:
            return self._run_notes
        message = f"Too few data sets differ for {join_words(stuck, most=4)} ever to be significant. Add data sets."
        return (Note("few_datasets", message), *self._run_notes)

    def to_frame(self) -> Any:
        """Return the scores as a pandas table of data sets by estimators.

        Returns
        -------
        pandas.DataFrame
            A new table. It needs the ``pandas`` extra.
        """
        pandas = import_extra("pandas", "pandas")
        return pandas.DataFrame(self.scores.copy(), index=list(self.dataset_names), columns=list(self.estimator_names))

    def methods_text(self) -> str:
        """Return a paragraph for a paper that says exactly what was run.

        Returns
        -------
        str
            The paragraph, as plain text.
        """
        form = "Iman and Davenport's F form" if "iman" in self.friedman.method else "its chi-square form"
        names = join_words(self.estimator_names, most=100)
        sentences = [
            f"We compared {names} by {self._title} on {len(self.scores)} data sets.",
            self._provenance,
            f"Ranks were compared by Friedman's test in {form}, corrected for ties, and pairs by the two-sided "
            "Wilcoxon signed-rank test.",
            methods.adjustment_sentence(self._correction, self.pairs, self._baseline),
            methods.versions_sentence([self._versions]),
        ]
        return " ".join(filter(None, sentences))

    def _document(self) -> dict[str, Any]:
        return {**dump_fields(self, _FIELDS), "notes": dump_notes(self._run_notes)}

    @classmethod
    def _from_document(cls, document: Mapping[str, Any]) -> "DatasetComparison":
        result = cls(**load_fields(document, _FIELDS), _run_notes=load_notes(document["notes"]))
        if result.scores.shape != (len(result.dataset_names), len(result.estimator_names)):
            raise ValueError("its arrays do not fit together")
        return result

    def _summary(self) -> list[Block]:
        ranks, friedman = self.mean_ranks, self.friedman
        title = wording.with_direction(self._title, self._sign)
        rows = [
            [name, f"{ranks[name]:.2f}", format_estimate(self._sign * float(np.median(self._columns(name)[0])))]
            for name in sorted(ranks, key=ranks.__getitem__)
        ]
        leads = [lead_in_ranks(*self._columns(pair.a, pair.b)) for pair in self.pairs]
        form = "Iman-Davenport F" if "iman" in friedman.method else "chi-square"
        test = f"Wilcoxon signed-rank test{wording.adjustment(self._correction, len(self.pairs))}"
        return [
            f"{len(ranks)} estimators on {len(self.scores)} data sets. Friedman test: {form} = "
            f"{friedman.statistic:.2f}, p {'' if friedman.pvalue < 0.001 else '= '}{format_pvalue(friedman.pvalue)}",
            TextTable(["", "mean rank", f"median {title}"], rows),
            wording.pair_table(test, self.pairs, self._sign, self._confidence_level, self._baseline is not None),
            "",
            wording.verdict(self.pairs, self._confidence_level, leads),
            *wording.note_lines(self.notes),
        ]

    def __repr__(self) -> str:
        return f"<DatasetComparison of {join_words(self.estimator_names)} on {len(self.scores)} data sets>"


def _least_pvalue(a: Array, b: Array) -> float:
    """Wilcoxon's, if every data set that differs favoured the same estimator."""
    return min(1.0, 2.0 ** (1 - int(np.count_nonzero(paired_differences(a, b)))))
