"""Would more data help? Repeat a whole procedure on smaller training sets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np

from .._data.arrays import Array, as_column, read_only
from .._data.targets import Dataset
from .._report import methods, wording
from .._report.format import Block, TextTable, format_estimate, join_words
from .._results.base import Result
from .._results.evaluation import Evaluation
from .._results.pairing import in_one_way
from .._scoring.predictions import Note, Predictions
from .._scoring.scores import Scores
from .._search.collect import collect, run_together, started
from .._search.prepare import Run, prepare
from .._search.procedure import Goals, Procedure
from .._search.search import RANDOM_STATE, Search
from .._search.step_checks import check_own_splits
from .._search.tuner import warn_of_failures
from .._splitters._draw import split_inside
from .._splitters._subsets import Subsets
from .._validation import check_count, is_integer
from ..exceptions import EvaluationError


@dataclass(frozen=True, eq=False, repr=False)
class LearningCurveResult(Result, kind="learning_curve"):
    """The score at each training size, from :func:`evaluate_learning_curve`.

    ``to_frame()`` has the scores and intervals at each size.
    """

    _evaluations: tuple[Evaluation, ...]

    @property
    def evaluations(self) -> list[Evaluation]:
        """The evaluation at each of ``sizes``. All have the same test rows."""
        return list(self._evaluations)

    @property
    def sizes(self) -> Array:
        """The mean numbers of training rows, any validation rows included, in ascending order."""
        return read_only([_mean_training_size(one._predictions) for one in self._evaluations])

    @property
    def notes(self) -> tuple[Note, ...]:
        """The evaluations' notes, with the sizes that they concern."""
        by_size = zip(self.sizes, self._evaluations, strict=True)
        return wording.gathered_notes({f"{size:.4g} rows": one.notes for size, one in by_size})

    @property
    def _scores(self) -> list[list[Scores]]:
        return [list(evaluation._scores.values()) for evaluation in self._evaluations]

    def _frame(self) -> list[dict[str, Any]]:
        return [wording.score_row(own, _sizes(own[0])) for own in self._scores]

    def _verdict(self) -> str:
        ends = [(self.evaluations[end]._metric(None), self.sizes[end]) for end in (0, -1)]
        cells = (f"{format_estimate(one.value)} with {size:.0f} training rows" for one, size in ends)
        return f"{ends[0][0].metric.title} is {', and '.join(dict.fromkeys(cells))}."

    def _summary(self) -> list[Block]:
        scores = self._scores
        predictions = scores[-1][0].predictions
        header = [f"training {unit}" for unit in _sizes(scores[-1][0])]
        header += [f"{wording.directed_title(one.metric)} [95% CI]" for one in scores[-1]]
        rows = [
            [f"{size:.0f}" for size in _sizes(own[0]).values()] + [wording.score_cell(one, 0.95) for one in own]
            for own in scores
        ]
        return [
            wording.headline([_at_any_size(predictions)]),
            TextTable(header, rows),
            "",
            f"Each line is {wording.with_tuning(predictions.estimator, [predictions])}, on the same test rows. A score "
            "that still improves at the end suggests that more data would help. It does not say by how much, and the "
            f"intervals are no test between sizes.{_unfitted_rows(predictions)}",
            *wording.pooling_lines({f"{size:.0f} rows": own for size, own in zip(self.sizes, scores, strict=True)}),
        ]

    def _methods(self) -> list[str]:
        scores = self._scores
        predictions = scores[-1][0].predictions
        sizes = join_words((f"{size:.0f}" for size in self.sizes), most=100)
        units = "whole groups" if scores[-1][0].rows.is_grouped else "rows"
        stratified = ", stratified by class" if predictions.target.n_classes else ""
        tuning = " The tuning was repeated at each size, on the inner splits cut to the same rows."
        return [
            *methods.procedure_sentences(_at_any_size(predictions), with_choices=False),
            f"For the learning curve, each training set was cut to nested random subsets of {units}{stratified}, with "
            f"{sizes} rows on average; the test rows stayed the same.{tuning if predictions.tuning else ''}"
            + _unfitted_rows(predictions),
            methods.scores_sentences(scores[-1], 0.95, [one for own in scores[:-1] for one in own]),
            methods.versions_sentence([predictions.versions]),
        ]


def evaluate_learning_curve(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    train_sizes: Any = (0.1, 0.25, 0.5, 0.75, 1.0),
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    scoring: Any = None,
    pos_label: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    random_state: Any = RANDOM_STATE,
    progress: bool | str = "auto",
    checkpoint: str | PathLike[str] | None = None,
) -> LearningCurveResult:
    """Evaluate a procedure on nested, stratified subsets of whole groups from each training set. The test rows stay.

    In time order, each subset has the latest periods of its training set.

    Parameters
    ----------
    estimator : estimator, pair, search or dict
        Anything that :func:`compare_estimators` takes as an entry. Its tuning is repeated for each size.
    X, y, groups, time, sample_weight
        As in ``NestedCrossValidator.fit``.
    train_sizes : array-like, default=(0.1, 0.25, 0.5, 0.75, 1.0)
        Shares of each training set, or numbers of rows if they are all integers. Each is met as nearly as whole groups
        allow, and sizes that give the same subsets count once.
    scoring, pos_label, cv
        As in :class:`NestedCrossValidator`. By default the estimator's own, if it is one of those.
    n_jobs, random_state, progress, checkpoint
        As in :class:`NestedCrossValidator`. ``random_state`` also seeds the subsets.

    Returns
    -------
    LearningCurveResult
        With ``sizes``, ``evaluations`` and ``notes``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn_evalplus import evaluate_learning_curve
    >>> X, y = load_iris(return_X_y=True)
    >>> evaluate_learning_curve(GaussianNB(), X, y, train_sizes=[0.25, 1.0], cv=5).sizes
    array([ 30., 120.])
    """
    search = Search.of(estimator)
    run = prepare(
        search,
        X,
        y,
        groups,
        sample_weight,
        scoring,
        time=time,
        goals=Goals(varies_rows=True),
        pos_label=pos_label,
        cv=cv,
        n_jobs=n_jobs,
        random_state=random_state,
        progress=progress,
        checkpoint=checkpoint,
    )
    n_train = min(split.train.size for split in run.procedures[0].outer.splits)
    sizes = np.unique(as_column(train_sizes, "train_sizes"))
    check_count("The number of train_sizes", len(sizes), 0, 1000)
    most = 1 if sizes.dtype.kind == "f" else n_train
    if sizes.dtype.kind not in "iuf" or not len(sizes) or sizes[0] <= 0 or sizes[-1] > most:
        raise ValueError(
            f"train_sizes must be shares above 0 and up to 1.0, or integers up to {n_train}, the size of the smallest "
            f"training set; got {train_sizes!r}."
        )
    return LearningCurveResult(tuple(in_one_way(_run_sizes(run, sizes))))


def _run_sizes(run: Run, train_sizes: Array) -> list[Evaluation]:
    """Return an evaluation for each size that gives new subsets. A float is a share of the training set."""
    (whole,) = run.procedures
    subsets = [
        Subsets.of(split, whole.inner[i] if whole.inner else [], whole.target, np.random.default_rng([run.seed, i]))
        for i, split in enumerate(whole.outer.splits)
    ]
    by_trains = {}
    for size in train_sizes.tolist():
        try:
            smaller = _cut_to(size, whole, subsets, run.data)
            check_own_splits(smaller, run.data)
        except ValueError as error:
            cause = str(error).rstrip(".")
            raise ValueError(f"The training size {size} is too small: {cause}. Start train_sizes higher.") from None
        by_trains[tuple(smaller.outer.splits)] = smaller
    evaluations: list[Evaluation] = []
    tuners = []
    with started(run) as (executor, (proven,)):
        for n_left, smaller in zip(reversed(range(len(by_trains))), by_trains.values(), strict=True):
            try:
                (outcome,) = run_together([replace(smaller, candidates=proven.candidates)], executor, n_left)
                evaluations += collect(run, [outcome]).values()
            except EvaluationError as error:
                raise type(error)(f"With {smaller.outer.design.n_train:.0f} training rows: {error}") from error
            tuners += outcome.tuners
    warn_of_failures({whole.name: tuners} if tuners else {})
    return evaluations


def _cut_to(size: float, procedure: Procedure, subsets: Sequence[Subsets], data: Dataset) -> Procedure:
    cuts = [one.cut_to(size if is_integer(size) else size * one.split.train.size) for one in subsets]
    splits, inner_cv = [split for split, _ in cuts], procedure.outer.resolve_inner(procedure.search.inner_cv)
    if procedure.inner and data.target.periods is not None:  # the early windows of the inner loop are gone
        cuts = [(split, split_inside(split.train, inner_cv or 2, data)) for split in splits]
    n_train = float(np.mean([len(np.unique(split.train.array())) for split in splits]))
    outer = replace(procedure.outer, splits=splits, design=replace(procedure.outer.design, n_train=n_train))
    return replace(procedure, outer=outer, inner=procedure.inner and [inner for _, inner in cuts])


def _mean_training_size(predictions: Predictions) -> float:
    return float(np.mean([split.train.size for split in predictions.splits]))


def _unfitted_rows(predictions: Predictions) -> str:
    is_merged = predictions.tuning is None or predictions.tuning.merge_validation
    return "" if is_merged else " The sizes include the validation rows, on which the tested models were not fitted."


def _sizes(scores: Scores) -> dict[str, float]:
    sizes = {"rows": _mean_training_size(scores.predictions)}
    if scores.rows.is_grouped:
        counts = [scores.rows.count_units(split.train.array()) for split in scores.predictions.splits]
        sizes["groups"] = float(np.mean(counts))
    return sizes


def _at_any_size(predictions: Predictions) -> Predictions:
    """Return the predictions without their training size, for the sentences that hold for the whole curve."""
    design = predictions.design
    return replace(predictions, design=replace(design, n_train=len(predictions.target.y) - design.n_test))
