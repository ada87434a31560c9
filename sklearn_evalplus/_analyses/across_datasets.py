"""Which estimator ranks best over several data sets?"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from os import PathLike
from typing import Any

import numpy as np

from .. import stats
from .._api.compare import named_searches
from .._data.arrays import Array, read_only, reads_as_number
from .._inference.pairs import PairResult, adjusted_pairs, find_pair, pairs_to_test
from .._inference.tests import lead_in_ranks
from .._report import methods, wording
from .._report.format import Block, TextTable, format_estimate, join_words, p_equals
from .._report.tuning import tuning_sentences
from .._results.base import Result
from .._results.evaluation import Evaluation
from .._scoring.predictions import Note, library_versions
from .._scoring.resolve import name_scorers
from .._search.collect import collect, run_all
from .._search.prepare import common_scoring, prepare
from .._search.search import AGGREGATE, RANDOM_STATE, SHARE_WORK
from .._validation import check_confidence_level, check_flag, check_name, check_option, import_extra, quietly
from ..stats._independent import as_score_table
from ..stats._types import adjust_pvalues, paired_differences


@dataclass(frozen=True, eq=False, repr=False)
class DatasetComparison(Result, kind="across_datasets"):
    """Mean ranks and their tests, from :func:`compare_across_datasets`.

    Attributes
    ----------
    scores : ndarray of shape (n_datasets, n_estimators)
        Signed so that greater is better.
    dataset_names, estimator_names : tuple of str
        The names of its rows and columns.
    """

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
        return self._test(pairs_to_test(self.estimator_names, self._baseline, self._correction))

    def _columns(self, *names: str) -> list[Array]:
        for name in names:
            check_name("estimator", name, self.estimator_names)
        return [self.scores[:, self.estimator_names.index(name)] for name in names]

    def _test(self, names: list[tuple[str, str]]) -> tuple[PairResult, ...]:
        with quietly():  # too few data sets become a note
            results = {(a, b): stats.wilcoxon_test(*self._columns(a, b)) for a, b in names}
        return adjusted_pairs(results, self._correction, self._confidence_level, len(self.estimator_names))

    def pair(self, a: str, b: str) -> PairResult:
        """Return the test of ``a`` minus ``b``, in either order.

        Parameters
        ----------
        a, b : str
            The names of the two estimators.

        Returns
        -------
        PairResult
            With the members that ``Comparison.pairs`` lists.
        """
        return replace(self._test([(a, b)])[0], adjusted_pvalue=find_pair(self.pairs, a, b).adjusted_pvalue)

    @property
    def notes(self) -> tuple[Note, ...]:
        """What a careful reviewer would point out, each with a ``code`` and a ``message``."""
        least = adjust_pvalues([_least_pvalue(*self._columns(p.a, p.b)) for p in self.pairs], self._correction)
        level = 1 - self._confidence_level
        stuck = [f"{p.a} - {p.b}" for p, pvalue in zip(self.pairs, least, strict=True) if pvalue >= level]
        if not stuck:
            return self._run_notes
        message = f"Too few data sets differ for {join_words(stuck, most=4)} ever to be significant. Add data sets."
        return (Note("few_datasets", message), *self._run_notes)

    def _frame(self) -> Any:
        pandas = import_extra("pandas", "pandas")
        return pandas.DataFrame(self.scores, list(self.dataset_names), list(self.estimator_names))

    def _methods(self) -> list[str]:
        form = "Iman and Davenport's F form" if isinstance(self.friedman.df, tuple) else "its chi-square form"
        names = join_words(self.estimator_names, most=100)
        return [
            f"We compared {names} by {self._title} on {len(self.scores)} data sets.",
            self._provenance,
            f"Ranks were compared by Friedman's test in {form}, corrected for ties, and pairs by the two-sided "
            "Wilcoxon signed-rank test.",
            methods.adjustment_sentence(self._correction, self.pairs, self._baseline),
            methods.versions_sentence([self._versions]),
        ]

    def __post_init__(self) -> None:
        if self.scores.shape != (len(self.dataset_names), len(self.estimator_names)):
            raise ValueError("its arrays do not fit together")

    def _verdict(self) -> str:
        leads = [lead_in_ranks(*self._columns(pair.a, pair.b)) for pair in self.pairs]
        return wording.verdict(self.pairs, self._confidence_level, leads)

    def _summary(self) -> list[Block]:
        ranks, friedman = self.mean_ranks, self.friedman
        title = wording.with_direction(self._title, self._sign)
        rows = [
            [name, f"{ranks[name]:.2f}", format_estimate(self._sign * float(np.median(self._columns(name)[0])))]
            for name in sorted(ranks, key=ranks.__getitem__)
        ]
        form = "Iman-Davenport F" if isinstance(friedman.df, tuple) else "chi-square"
        test = f"Wilcoxon test{wording.adjustment(self._correction, len(self.pairs))}"
        return [
            f"{len(ranks)} estimators on {len(self.scores)} data sets. Friedman test: {form} = "
            f"{friedman.statistic:.2f}, {p_equals(friedman.pvalue)}",
            TextTable(["", "mean rank", f"median {title}"], rows),
            wording.pair_table(test, self.pairs, self._sign, self._confidence_level, self._baseline is not None),
            "",
            self._verdict(),
        ]


def _least_pvalue(a: Array, b: Array) -> float:
    """Return the p-value of Wilcoxon's test if every data set that differs favoured the same estimator."""
    return min(1.0, 2.0 ** (1 - int(np.count_nonzero(paired_differences(a, b)))))


def compare_across_datasets(
    estimators: Any,
    datasets: Mapping[str, Any] | None = None,
    *,
    scoring: Any = None,
    pos_label: Any = None,
    cv: Any = None,
    inner_cv: Any = None,
    aggregate: str = AGGREGATE,
    greater_is_better: bool = True,
    baseline: str | None = None,
    correction: str | None = "auto",
    confidence_level: float = 0.95,
    error_score: float | str = np.nan,
    share_work: bool | str = SHARE_WORK,
    n_jobs: int | None = None,
    random_state: Any = RANDOM_STATE,
    progress: bool | str = "auto",
    checkpoint: str | PathLike[str] | None = None,
) -> DatasetComparison:
    """Rank estimators over several data sets: Friedman's test, then Wilcoxon's on each pair.

    Friedman's test for this purpose follows Demšar, and the pairwise Wilcoxon tests Benavoli, Corani and Mangili.

    Parameters
    ----------
    estimators : dict, list or table
        As in :func:`compare_estimators`. Without ``datasets``, scores computed elsewhere: a table of data sets by
        estimators, or a dict of each estimator's scores.
    datasets : dict, optional
        Name -> ``(X, y)`` or ``(X, y, groups)``. Folds of one data set are not data sets.
    scoring : str or scorer, optional
        One metric. With a table of scores, its name.
    pos_label, cv, inner_cv, aggregate
        As in :class:`NestedCrossValidator`, for each data set.
    greater_is_better : bool, default=True
        ``False`` for a table of losses.
    baseline, correction, confidence_level, error_score, share_work, n_jobs, random_state, progress, checkpoint
        As in :func:`compare_estimators`.

    Returns
    -------
    DatasetComparison
        With ``scores``, ``mean_ranks``, ``friedman``, ``pairs``, ``pair(a, b)`` and ``notes``.

    References
    ----------
    Demšar, J. (2006). Statistical comparisons of classifiers over multiple data sets. Journal of Machine Learning
    Research 7.

    Benavoli, A., Corani, G. and Mangili, F. (2016). Should we really use post-hoc tests based on mean-ranks?
    Journal of Machine Learning Research 17.

    Examples
    --------
    >>> from sklearn_evalplus import compare_across_datasets
    >>> compare_across_datasets({"forest": [0.9, 0.8, 0.7, 0.6], "tree": [0.8, 0.7, 0.75, 0.5]}).mean_ranks
    {'forest': 1.25, 'tree': 1.75}
    """
    check_confidence_level(confidence_level)
    check_option("correction", correction, ["auto", "holm", "bonferroni", "fdr_bh", None])
    check_flag("greater_is_better", greater_is_better)
    result = partial(
        DatasetComparison,
        _baseline=baseline,
        _correction="holm" if correction == "auto" else correction,
        _confidence_level=confidence_level,
        _versions=library_versions(),
    )
    if datasets is None:
        table, rows, columns = _read_table(estimators)
        pairs_to_test(columns, baseline, correction)
        sign, title = 1 if greater_is_better else -1, scoring if isinstance(scoring, str) else "score"
        provenance = "The scores were computed elsewhere."
        return result(read_only(sign * table), rows, columns, _title=title, _sign=sign, _provenance=provenance)
    if not greater_is_better:
        raise ValueError("greater_is_better is for a table of scores; a scorer already knows its direction.")
    if not isinstance(datasets, Mapping) or len(datasets) < 2:
        raise ValueError("datasets must be a dict of at least two data sets by name. For one, use compare_estimators.")
    searches = named_searches(estimators, inner_cv)
    pairs_to_test(list(searches), baseline, correction)
    scoring = common_scoring(scoring, searches)
    if len(name_scorers(scoring, [])) > 1:
        raise ValueError(f"Estimators are ranked by one metric; got scoring={scoring!r}.")
    settings: dict[str, Any] = {"cv": cv, "aggregate": aggregate, "pos_label": pos_label, "random_state": random_state}
    settings |= {"error_score": error_score, "share_work": share_work, "n_jobs": n_jobs}
    runs = {}
    for name, given in datasets.items():
        if not isinstance(given, tuple | list) or len(given) not in (2, 3):
            raise ValueError(f"The data set {name!r} must be (X, y) or (X, y, groups).")
        try:
            X, y, groups = given if len(given) == 3 else (*given, None)
            run = prepare(searches, X, y, groups, None, scoring, progress=progress, checkpoint=checkpoint, **settings)
            run.metrics[0].require_direction("rank estimators")
            runs[str(name)] = run
        except ValueError as error:
            raise ValueError(f"Data set {name!r}: {error}") from error
    results = {name: list(collect(run, run_all(run)).values()) for name, run in runs.items()}
    metric = next(iter(results.values()))[0]._metric(None).metric
    notes = {f"{one._predictions.estimator} on {name}": one.notes for name, row in results.items() for one in row}
    return result(
        scores=read_only([[evaluation.score(metric.name) for evaluation in row] for row in results.values()]),
        dataset_names=tuple(results),
        estimator_names=tuple(searches),
        _title=metric.title,
        _sign=metric.sign,
        _provenance=_provenance(list(searches), results),
        _run_notes=wording.gathered_notes(notes),
    )


def _provenance(names: list[str], results: Mapping[str, list[Evaluation]]) -> str:
    designs: dict[str, list[str]] = {}
    for dataset, evaluations in results.items():
        designs.setdefault(methods.splits_in_words(evaluations[0]._predictions), []).append(dataset)
    sentences = ["Each data set gave one score for each estimator."]
    sentences += [f"On {join_words(alike, most=100)}, it was estimated {text}" for text, alike in designs.items()]
    for (position, name), row in product(enumerate(names), results.values()):
        sentences += tuning_sentences(name, row[position]._predictions, with_choices=False)
    return " ".join(dict.fromkeys(sentences))


def _read_table(table: Any) -> tuple[Any, tuple[str, ...], tuple[str, ...]]:
    columns = list(table) if isinstance(table, Mapping) else getattr(table, "columns", None)
    rows = table.index if hasattr(table, "iloc") else None
    if isinstance(table, Mapping):
        values = list(table.values())
        if values and all(hasattr(column, "keys") for column in values):  # matched by data set, not by position
            rows = list(dict.fromkeys(key for column in values for key in column.keys()))  # noqa: SIM118
            values = [[column.get(row, np.nan) for row in rows] for column in values]
    cells = np.array(values, dtype=object).T if isinstance(table, Mapping) else np.array(table, dtype=object)
    if cells.ndim != 2 or not reads_as_number(cells).any():
        raise ValueError(
            "Without datasets, the first argument must be a table of numbers, data sets by estimators. "
            "To fit estimators, pass datasets."
        )
    rows, columns = (
        list(range(n) if names is None else names) for names, n in zip((rows, columns), cells.shape, strict=True)
    )
    for row, column in np.argwhere(~reads_as_number(cells)):
        raise ValueError(
            f"The score of {columns[column]!r} on the data set {rows[row]!r} (row {row}, counting from 0) is missing "
            f"or no number: {cells[row, column]!r}. Correct it, or drop that row or column. Names belong in the index."
        )
    scores = as_score_table(cells)
    if len(set(map(str, columns))) < scores.shape[1]:
        raise ValueError(f"The estimators' names must differ; got {list(columns)}.")
    return scores, tuple(map(str, rows)), tuple(map(str, columns))
