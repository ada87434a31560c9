"""Is a procedure above chance? Repeat all of it on permuted targets."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from .._data.arrays import Array, read_only
from .._engine.execute import Executor
from .._engine.plan import Plan, Rounds
from .._estimators import unseeded_components
from .._report import methods, wording
from .._report.format import PARAGRAPH, Block, TextTable, format_estimate, format_pvalue
from .._results.base import Result
from .._results.evaluation import Evaluation
from .._scoring.predictions import Note
from .._scoring.scores import Scores
from .._search.collect import collect, evaluation_of, predictions_of, run_together, started
from .._search.many_targets import agrees_with, batch_size, nested_cv_of_targets
from .._search.prepare import Run, draw_inner_splits, prepare
from .._search.procedure import Goals, Outcome, Procedure, nested_cv
from .._search.search import RANDOM_STATE, Search
from .._search.tuner import warn_of_failures
from .._splitters._draw import check_plan_size
from .._splitters._permutations import Permutations
from .._validation import check_count, check_option, quietly, warn_caller
from ..exceptions import EvaluationError

_SHUFFLES = {
    "rows": "among the rows",
    "between_groups": "between whole groups, since each group has one",
    "within_groups": "within each group",
    "shifts": "by circular shifts of the periods",
}
_EXCHANGEABLE = {
    "rows": "It takes the rows as exchangeable. If a subject has several, pass groups=subject.",
    "between_groups": "It takes whole groups as exchangeable, so they must not share subjects.",
    "within_groups": "It takes the rows of a group as exchangeable. If a group is a site whose subjects have several "
    "rows, p is too small: pass groups=subject, with a split for each site as cv.",
    "shifts": "It takes the shifts as exchangeable, and matches the rows of two periods by their order in the table.",
}
_BY_WEIGHT = "Targets took their weights along, and moved only among similar weights unless these followed the target."
_FEW_PERMUTATIONS = 200
_MANY_FIXED_ROWS = 0.5
_TRIALS = 4
_PERMUTATIONS_PER_WORKER = 4  # in one plan, so that no worker waits for a round's last fit


@dataclass(frozen=True, eq=False, repr=False)
class PermutationResult(Result, kind="permutation"):
    """The score, its null scores and the p-value, from :func:`permutation_test`.

    Attributes
    ----------
    evaluation : Evaluation
        The evaluation on the true target.
    null_scores : ndarray of shape (n_permutations,)
        The score on each permuted target, signed so that greater is better. Each is a mean or is pooled by the same
        rule as the true score, applied to its own target.
    shuffle : {"free", "within_folds"}
        How the targets were shuffled.
    """

    evaluation: Evaluation
    null_scores: Array
    _scheme: str
    _own_notes: tuple[Note, ...]
    shuffle: str = "free"

    @property
    def score(self) -> float:
        """The score on the true target, signed so that greater is better."""
        return self.evaluation.score()

    @property
    def pvalue(self) -> float:
        """(1 + the number of null scores at least as good) / (1 + their number). An undefined one counts as good."""
        is_worse = self.null_scores < self.score - 1e-12 * abs(self.score)  # a tie may be off by rounding
        return float((1 + (~is_worse).sum()) / (1 + len(is_worse)))

    @property
    def notes(self) -> tuple[Note, ...]:
        """The notes on the test, then those on the evaluation."""
        return (*self._own_notes, *self.evaluation.notes)

    @property
    def _scores(self) -> Scores:
        return self.evaluation._metric(None)

    def _frame(self) -> list[dict[str, Any]]:
        defined = self.null_scores[~np.isnan(self.null_scores)]
        row = {
            "metric": self._scores.metric.name,
            "score": self.score,
            "null_mean": defined.mean() if len(defined) else math.nan,
            "null_std": defined.std() if len(defined) else math.nan,
            "n_permutations": len(self.null_scores),
            "pvalue": self.pvalue,
        }
        return [row]

    def _verdict(self) -> str:
        where = " within groups" if self._scheme == "within_groups" else ""
        if self.pvalue > 0.05:
            return f"No skill above chance detected{where}. This does not show that there is none."
        return (
            f"At the 5% level, the features tell something of the target{where}. That does not show that the score is "
            "useful, nor that no confounder is behind it."
        )

    def _summary(self) -> list[Block]:
        predictions, metric, row = self._scores.predictions, self._scores.metric, self._frame()[0]
        cells = [
            wording.directed_title(metric),
            format_estimate(metric.sign * self.score),
            f"{format_estimate(metric.sign * row['null_mean'])} ({format_estimate(row['null_std'])})",
            format_pvalue(self.pvalue),
        ]
        inside = ", inside each fold" if self.shuffle == "within_folds" else ""
        return [
            wording.headline([predictions]),
            TextTable([predictions.estimator, "score", "by chance (SD)", "p"], [cells]),
            "",
            f"Chance is the score of {wording.with_tuning('the procedure', [predictions])}, on {len(self.null_scores)} "
            f"permutations of the target {_SHUFFLES[self._scheme]}{inside}. {_EXCHANGEABLE[self._scheme]}",
            self._verdict(),
            *wording.pooling_lines({"": [self._scores]}),
        ]

    def _methods(self) -> list[str]:
        predictions, n_permutations = self._scores.predictions, len(self.null_scores)
        is_by_weight = self._scores.rows.is_weighted and not predictions.target.n_classes
        splits = "on the same splits" if self._scheme == "shifts" else "with any stratified splits drawn again"
        if self.shuffle == "within_folds":
            splits = "on the same splits, with the targets shuffled only inside each fold"
        return [
            *methods.procedure_sentences(predictions),
            PARAGRAPH,
            f"To test against chance, the target was permuted {n_permutations} times {_SHUFFLES[self._scheme]}, and "
            f"the whole procedure was repeated each time, {splits}. The one-sided p-value is one plus the number of "
            f"permutations whose {self._scores.metric.title} was at least as good, over {n_permutations + 1} (Ojala "
            "and Garriga, 2010).",
            _EXCHANGEABLE[self._scheme].partition(". ")[0].removesuffix(".") + ".",
            _BY_WEIGHT if is_by_weight and self._scheme != "shifts" else "",
            methods.versions_sentence([predictions.versions]),
        ]


def permutation_test(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    n_permutations: int = 999,
    scoring: Any = None,
    pos_label: Any = None,
    cv: Any = "auto",
    shuffle: str = "auto",
    n_jobs: int | None = None,
    random_state: Any = RANDOM_STATE,
    progress: bool | str = "auto",
    checkpoint: str | PathLike[str] | None = None,
) -> PermutationResult:
    """Test whether a procedure scores above chance, by repeating all of it on permuted targets.

    A target that is constant within each group is permuted between whole groups; any other, within each group. In
    time order it is shifted by a random number of periods, wrapping around, which keeps its runs and trends. The
    mean weight of the rows with each target moves with that target, so weights may balance the classes. Rows with a
    weight of 0 exchange no target with the others. Unless ``y`` is one column of classes, targets are exchanged only
    between rows of similar weight, or between any rows if the weights clearly depend on ``y``. Weights that follow
    both ``y`` and ``X`` are refused.

    Parameters
    ----------
    estimator : estimator, pair, search or dict
        Anything that :func:`compare_estimators` takes as an entry. Its tuning is repeated for each permutation.
    X, y, groups, time, sample_weight
        As in ``NestedCrossValidator.fit``.
    n_permutations : int, default=999
        The least possible p-value is ``1 / (n_permutations + 1)``.
    scoring : str or callable, optional
        The metric. By default a search's own, or else the estimator's ``score``. Of several, the main one is tested.
    cv : int, splitter or list of splits, default="auto"
        As in :class:`NestedCrossValidator`. ``"auto"`` is the estimator's own ``cv`` if it is one of those and has one,
        and otherwise 5 folds.
    shuffle : {"auto", "free", "within_folds"}, default="auto"
        ``"free"`` shuffles across the folds, and draws stratified splits again; ready-made splits move with the
        targets. ``"within_folds"`` keeps the splits and shuffles inside each fold. That is far faster, since the
        permutations then share work. ``"auto"`` takes it for stratified or ready-made splits, if it leaves enough
        distinct permutations. Splits that do not depend on the target stay as they are under a free shuffle too.
    pos_label, n_jobs, random_state, progress, checkpoint
        As in :class:`NestedCrossValidator`. ``random_state`` also seeds the permutations.

    Returns
    -------
    PermutationResult
        With ``score``, ``null_scores``, ``pvalue``, ``evaluation`` and ``notes``.

    References
    ----------
    Ojala, M. and Garriga, G. C. (2010). Permutation tests for studying classifier performance. Journal of Machine
    Learning Research 11.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn_evalplus import permutation_test
    >>> X, y = load_iris(return_X_y=True)
    >>> permutation_test(GaussianNB(), X, y, n_permutations=19).pvalue
    0.05
    """
    check_count("n_permutations", n_permutations, 1)
    check_option("shuffle", shuffle, ["auto", "free", "within_folds"])
    search, is_default = Search.of(estimator), isinstance(cv, str) and cv == "auto"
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
        default_cv=5 if is_default else None,
        cv=None if is_default else cv,
        n_jobs=n_jobs,
        random_state=random_state,
        progress=progress,
        checkpoint=checkpoint,
    )
    (procedure,) = run.procedures
    tuning = procedure.tuning_metric
    next((one for one in run.metrics if one.slot == tuning.slot), run.metrics[0]).require_direction("be tested")
    n_fits = len(procedure.outer.splits) + len(procedure.candidates) * sum(map(len, procedure.inner or []))
    check_plan_size(n_permutations * n_fits, f"A test with {n_permutations:,} permutations")
    free = Permutations.of(run.data)
    chosen = Shuffle.choose(shuffle, run, free)
    is_hampered = shuffle == "within_folds" and not chosen.permutations.loses_little_of(free)
    if is_hampered and chosen.permutations.count() == 1:
        raise ValueError('These folds leave no target to shuffle within them. Use shuffle="free", or larger folds.')
    evaluation, null_scores, causes = _run_permutations(run, chosen, n_permutations)
    notes = tuple(_notes(chosen.permutations, null_scores, causes, is_hampered))
    shuffle = "within_folds" if chosen.permutations.is_within_folds else "free"
    return PermutationResult(evaluation, null_scores, chosen.permutations.scheme, notes, shuffle)


class Shuffle(NamedTuple):
    """How a permutation test shuffles, and what becomes of the splits."""

    permutations: Permutations
    # "kept"; "moved", each with its target; "drawn" again; or "inner drawn", under outer splits that are kept
    splits: str

    @classmethod
    def choose(cls, shuffle: str, run: Run, free: Permutations) -> "Shuffle":
        """Choose a shuffle under which the splits suit every permuted target as well as they suit the true one."""
        (procedure,) = run.procedures
        outer, drawn = procedure.outer, cls(free, "drawn")
        if outer.design.is_ordered and shuffle == "within_folds":
            raise ValueError("In time order, targets are shifted and not shuffled within folds. Leave shuffle out.")
        if outer.design.is_ordered:
            return cls(free, "kept")
        other = replace(run.data, target=run.data.target.permuted(free.draw(np.random.default_rng(0))))
        are_fixed = outer.are_fixed(other)
        if shuffle != "within_folds" and not are_fixed:
            if drawn._keeps(run, attrgetter("outer.splits")):
                return drawn._or_kept(run)
            if shuffle == "free":
                return drawn
        within = free.within_folds(outer.splits)
        if not (shuffle == "within_folds" or (shuffle == "auto" and within.loses_little_of(free))):
            return cls(free, "moved" if free.scheme != "within_groups" else "drawn") if are_fixed else drawn
        # A splitter's own inner splits cannot be drawn again without its outer ones.
        if procedure.inner is None or outer.resolve_inner(procedure.search.inner_cv) is not None:
            return cls(within, "inner drawn")._or_kept(run)
        within_all = within.within_folds([split for splits in procedure.inner for split in splits])
        is_kept = shuffle == "within_folds" or are_fixed or within_all.loses_little_of(free)
        return cls(within_all, "kept") if is_kept else drawn

    def _keeps(self, run: Run, read: Callable[[Procedure], Any]) -> bool:
        """Return whether some splits come out the same for several permuted targets, and so do not read the target."""
        trials = (self.applied(run, self.permutations.draw(np.random.default_rng(seed))) for seed in range(_TRIALS))
        try:
            return all(read(one) == read(run.procedures[0]) for one in trials)
        except ValueError:
            return False

    def _or_kept(self, run: Run) -> "Shuffle":
        return self._replace(splits="kept") if self._keeps(run, attrgetter("inner")) else self

    def applied(self, run: Run, order: Array) -> Procedure:
        procedure = run.procedures[0].permuted(order, run.data)
        data, outer = replace(run.data, target=procedure.target), procedure.outer
        if self.splits == "kept":
            return procedure
        if self.splits != "inner drawn":
            outer = outer.moved(order, data) if self.splits == "moved" else outer.drawn_again(data)
        return replace(procedure, outer=outer, inner=draw_inner_splits({"": procedure.search}, outer, data)[""])


def _run_permutations(run: Run, shuffle: Shuffle, n_permutations: int) -> tuple[Evaluation, Array, list[str]]:
    """Return the evaluation on the true target, the score on each permuted one, and why any of those is NaN."""
    causes: list[str] = []

    def order_of(position: int) -> Array:
        """A stream for each, so that a run with more permutations resumes from the checkpoint of one with fewer."""
        return shuffle.permutations.draw(np.random.default_rng([run.seed, position]))

    def score_permuted(position: int, plan: Plan) -> Rounds[float]:
        try:
            outcome = yield from nested_cv(shuffle.applied(run, order_of(position)), plan, refits_beside_tests=False)
            with quietly():
                return evaluation_of(outcome, predictions_of(outcome, run))._metric(None).estimate_or_pooled
        except ValueError as error:  # such as a training set that is left with one class
            causes.append(str(error))
            return math.nan

    with started(run) as (executor, procedures):
        run = replace(run, procedures=procedures)
        (outcome,) = run_together(procedures, executor, n_plans_to_follow=n_permutations)
        (evaluation,) = collect(run, [outcome]).values()
        if math.isnan(evaluation.score()):
            raise EvaluationError("The score is undefined for these splits, so it cannot be tested. Use fewer folds.")
        scores = {}
        if shuffle.splits == "kept":
            scores = dict(_in_batches(executor, run, outcome, evaluation._metric(None), order_of, n_permutations))
        left = [position for position in range(n_permutations) if position not in scores]
        size = 1 if executor.pool.n_workers == 1 else _PERMUTATIONS_PER_WORKER * executor.pool.n_workers
        for start in range(0, len(left), size):
            plan, positions = Plan(run.options.share_work), left[start : start + size]
            rounds = [score_permuted(one, plan) for one in positions]
            scores.update(zip(positions, executor.run(plan, rounds, (len(left) - start - 1) // size), strict=True))
    warn_of_failures({procedures[0].name: outcome.tuners} if outcome.inner else {})
    return evaluation, read_only([scores[position] for position in range(n_permutations)]), causes


def _in_batches(
    executor: Executor, run: Run, outcome: Outcome, true: Scores, order_of: Callable[[int], Array], n_permutations: int
) -> Iterator[tuple[int, float]]:
    """Yield the position and score of each permutation that can share work with others.

    The true target leads the first batch. Unless it gets the result of its own run there, nothing is yielded.
    """
    size = batch_size(outcome, true.metric)
    for start in range(-1, n_permutations, size) if size else ():
        plan, positions = Plan(run.options.share_work), range(start, min(start + size, n_permutations))
        orders = np.array([order_of(position) if position >= 0 else np.arange(run.data.n) for position in positions])
        batch = nested_cv_of_targets(outcome, true.metric, run, orders, plan)
        (found,) = executor.run(plan, [batch], (n_permutations - start - 1) // size)
        if start < 0 and not agrees_with(outcome, true, found[0]):
            if found[0] is not None and not unseeded_components(one.estimator for one in run.candidates):
                cause = "Sharing work between permutations changed a score, so each was run alone."
                warn_caller(UserWarning(f"{cause} The results are right, but took longer."))
            return
        yield from (
            (position, one.score) for position, one in zip(positions, found, strict=True) if one and position >= 0
        )


def _notes(permutations: Permutations, null_scores: Array, causes: Sequence[str], is_hampered: bool) -> Iterator[Note]:
    n_distinct, n_drawn = permutations.count(), len(null_scores)
    if is_hampered:
        yield Note(
            "few_permutations",
            'Shuffling within these folds moves few targets, so the test has little power. Use shuffle="free".',
        )
    elif n_distinct < _FEW_PERMUTATIONS:
        yield Note(
            "few_permutations",
            f"The target has only {n_distinct:.0f} distinct permutations, so even a perfect model gets a p of about "
            f"{1 / n_distinct:.2g} or more. A large p says little here; only more data can change that.",
        )
    if n_drawn < 99:
        yield Note("few_permutations", f"p cannot be below {1 / (1 + n_drawn):.2g}. Raise n_permutations.")
    if permutations.scheme == "within_groups" and (fixed := permutations.share_of_fixed_rows()) >= _MANY_FIXED_ROWS:
        yield Note(
            "mostly_fixed_targets",
            f"{fixed:.0%} of the rows are in groups with one target, which no shuffle within groups changes. To test "
            "differences between groups, give every group one label, or leave out the groups that have several.",
        )
    if n_undefined := int(np.isnan(null_scores).sum()):
        yield Note(
            "undefined_null_scores",
            f"{n_undefined} null scores are undefined and count as good ones, so p is too large. Use fewer folds."
            + "".join(f" The first cause: {cause.splitlines()[0]}" for cause in causes[:1]),
        )
