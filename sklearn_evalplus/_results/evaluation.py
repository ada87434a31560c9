"""How well one estimator, tuning included, does on rows that it has not seen."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._analyses import regrouping
from .._analyses.breakdown import LabelsResult, columns_of, scorers_of_one_column
from .._analyses.regrouping import label_of_each_row, on_other_rows, score_or_explain, subgroups_of
from .._analyses.sample_size import SampleSizeResult, size_for_width
from .._analyses.sites import SitesResult, sites_of
from .._analyses.subgroups import Subgroups
from .._data.arrays import Array, Table, read_only
from .._inference.defaults import default_estimates
from .._inference.intervals import estimate_interval, undefined_score
from .._inference.notes import review
from .._inference.variances.bootstrap import resampled
from .._inference.variances.by_scorer import level_variance, one_row_effect
from .._inference.variances.influence import has_influence, on_all_rows
from .._inference.variances.seeds import by_seed
from .._inference.variances.splits import part_values, share_slopes
from .._io import documents
from .._io.archive import FORMAT_VERSION
from .._io.upgrades import upgraded
from .._report import columns, methods, wording
from .._report.format import Block, TextTable, format_estimate
from .._report.tuning import choices
from .._scoring.catalogue import title_of
from .._scoring.predictions import Note, Predictions
from .._scoring.recognise import scorer_name
from .._scoring.rows import TestRows
from .._scoring.scores import Scores, metrics_for, score_anew
from .._validation import check_name, warn_caller
from ..exceptions import ReliabilityWarning
from ..metrics import ConfusionMatrix
from ..stats import Interval
from .base import Result


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result, kind="evaluation"):
    """The stored test predictions of one estimator, and all that follows from them. Print it for a summary.

    It comes from ``NestedCrossValidator.evaluation_``, ``Comparison.evaluations``, :func:`evaluate_predictions`,
    :func:`evaluate_fitted` or :func:`load_result`. Scores are
    signed as in scikit-learn, so that greater is better; only the printed forms show a loss as a positive number.
    Where a method takes ``metric=None``, it means the metric that tuned. Tables are dicts of equally long columns.
    ``to_frame()`` has a row for each split: its sizes, scores, times and chosen parameters.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn_evalplus import NestedCrossValidator
    >>> evaluation = NestedCrossValidator(GaussianNB(), scoring="uar").fit(*load_iris(return_X_y=True)).evaluation_
    >>> interval = evaluation.interval()
    >>> interval.low < evaluation.score() < interval.high
    True
    >>> list(evaluation.rescore(["f1_macro", "neg_log_loss"]).scores)
    ['f1_macro', 'neg_log_loss']
    """

    _predictions: Predictions
    _scores: dict[str, Scores]
    _main: str
    _stored_notes: Sequence[tuple[Note, ...]] = ()  # its one entry has those of a file, if that holds them

    def _metric(self, metric: str | None) -> Scores:
        if metric is not None and metric not in self._scores:
            titled = [one for one in self._scores.values() if one.metric.title in (metric, title_of(str(metric)))]
            if len(titled) == 1:
                return titled[0]
            check_name("metric", metric, list(self._scores))
        return self._scores[self._main if metric is None else metric]

    @property
    def _rows(self) -> TestRows:
        """The view of the test rows under the main metric's weights."""
        return self._metric(None).own_rows

    @property
    def scores(self) -> dict[str, Array]:
        """Metric name -> its score on each split. A pooled metric's :meth:`score` is not their mean."""
        return {name: read_only(scores.by_split) for name, scores in self._scores.items()}

    @property
    def train_scores(self) -> dict[str, Array]:
        """The same on each split's training rows; empty without ``return_train_score=True``."""
        return {name: read_only(one.training) for name, one in self._scores.items() if one.training is not None}

    @property
    def splits(self) -> list[tuple[Array, Array]]:
        """The (train, test) row positions of each outer split."""
        return [(pair.train.array(), pair.test.array()) for pair in self._predictions.splits]

    @property
    def best_params(self) -> list[dict[str, Any]]:
        """The parameters chosen for each outer split."""
        return [dict(params) for params in self._predictions.best_params]

    @property
    def thresholds(self) -> Array | None:
        """The decision threshold of each outer split; None if the run set none."""
        thresholds = self._predictions.thresholds
        return None if thresholds is None else read_only(thresholds)

    @property
    def predictions(self) -> Table:
        """Columns ``row``, ``split``, ``y_true``, ``y_pred``, ``proba_<class>``, ``decision_<class>``, ``group``.

        Several labels or outputs have ``y_true_<name>`` and so on for each. Survival has ``event``, ``time`` and
        ``risk_by_<horizon>``. Per-item scores have ``score``, and training runs their ``seed``.
        """
        return columns.prediction_table(self._predictions)

    @property
    def inner_results(self) -> Table:
        """Each candidate's inner score (``mean_score``, ``std_score``) and times for each outer split."""
        return columns.inner_results(self._predictions)

    @property
    def candidates(self) -> Table:
        """Each candidate's ``params``, ``times_chosen``, and inner score and times averaged over the outer splits."""
        return columns.candidates(self._predictions)

    @property
    def shortcuts(self) -> Table:
        """What was shared between candidates, and why something was not.

        The columns are ``estimator`` (the class of the step), ``shortcut``, ``n_served`` (the fits that it answered
        for) and ``declined`` (why it left any to separate fits; empty if it left none).
        """
        return columns.shortcuts(self._predictions)

    @property
    def optimism(self) -> float:
        """How much tuning flatters itself, as the chosen candidates' mean inner score minus the outer score.

        It is NaN without tuning, or if the metric that tuned is not one of this evaluation's.
        """
        tuning = self._predictions.tuning
        if tuning is None or tuning.metric not in self._scores:
            return float("nan")
        inner = tuning.means[np.arange(len(tuning.winners)), tuning.winners].mean()
        return float(inner - self._metric(tuning.metric).as_in_tuning)

    @property
    def n_fits(self) -> int:
        """The number of model fits behind this result, the final tuning and refit included."""
        return self._predictions.log.n_fits if self._predictions.log else 0

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        """What a careful reviewer would point out, each with a ``code`` and a ``message``."""
        if self._stored_notes:
            return self._stored_notes[0]
        return review(self._predictions, list(self._scores.values()), self._metric(None))

    def score(self, metric: str | None = None) -> float:
        """Return the estimate: as a rule the mean over splits. The methods text says how they were combined.

        Parameters
        ----------
        metric : str, optional
            One of the result's metrics; by default the main one.

        Returns
        -------
        float
            Signed so that greater is better.
        """
        return self._metric(metric).estimate

    def interval(
        self,
        metric: str | None = None,
        *,
        confidence_level: float = 0.95,
        method: str = "auto",
        score_range: tuple[float, float] | None = None,
    ) -> Interval:
        """Return a confidence interval: for the procedure with several splits, for the tested model with one.

        Parameters
        ----------
        metric : str, optional
            One of the evaluation's metrics.
        confidence_level : float, default=0.95
            The coverage aimed at.
        method : str, default="auto"
            With training seeds ``"seeds_t"``. With several splits ``"influence_t"``, ``"guarded_t"``,
            ``"corrected_t"`` or ``"naive_t"``. With one, ``"influence_t"``, ``"wilson"``, ``"clopper_pearson"``,
            ``"wald"``, ``"delong"`` or ``"bootstrap"``. Any ``method`` that an interval reports can be passed too.
        score_range : (float, float), optional
            The bounds of your own metric. ``(0, 1)`` gives it the beta interval that accuracy gets.

        Returns
        -------
        Interval
            Signed like the score. Its bounds are NaN, with a warning, where there is no interval.
        """
        interval, problem = estimate_interval(self._metric(metric), confidence_level, method, score_range)
        if problem is not None:
            warnings.warn(problem.message, ReliabilityWarning, stacklevel=2)
        return interval

    def recall_intervals(self, *, confidence_level: float = 0.95) -> dict[Any, Interval]:
        """Return each class's recall with its interval, by label.

        Parameters
        ----------
        confidence_level : float, default=0.95
            The coverage aimed at.

        Returns
        -------
        dict
            Label -> :class:`Interval`.
        """
        recalls = columns.class_recalls(self._metric(None))
        found = {label: estimate_interval(scores, confidence_level) for label, scores in recalls.items()}
        for label, (_, problem) in found.items():
            if problem is not None:
                warnings.warn(f"Class {label!r}: {problem.message}", ReliabilityWarning, stacklevel=2)
        return {label: interval for label, (interval, _) in found.items()}

    def confusion_matrix(self) -> ConfusionMatrix:
        """Return the confusion matrix of the tested rows. Each counts once, shared out over its repeats.

        Returns
        -------
        ConfusionMatrix
            Its counts may be fractions.
        """
        return columns.confusion_matrix(self._predictions, self._rows)

    def rescore(self, scoring: Any) -> "Evaluation":
        """Return a new evaluation of the same predictions by other metrics. Nothing is refitted or tuned again.

        Parameters
        ----------
        scoring : str, scorer, list or dict
            The metrics. They must need only predictions, not the fitted model or ``X``.

        Returns
        -------
        Evaluation
            With these metrics only; the first is its main one.
        """
        predictions = self._predictions
        scores = score_anew(predictions, scoring, self._metric(None).metric.sample_weight)
        for one in scores.values():
            if math.isnan(one.estimate):
                warn_caller(ReliabilityWarning(undefined_score(one).message))
        same = {name for name in scores.keys() & self._scores.keys() if scores[name].measures_like(self._metric(name))}
        scores.update({name: replace(scores[name], training=self._scores[name].training) for name in same})
        if predictions.tuning is not None and predictions.tuning.metric not in same:
            predictions = predictions.with_tuning_metric("")
        return Evaluation(predictions, scores, next(iter(scores)))

    def by_group(self, combine: str = "mean") -> "Evaluation":
        """Evaluate one decision for each group, such as a speaker or a patient. Nothing is refitted.

        Parameters
        ----------
        combine : {"mean", "vote"}, default="mean"
            Average the rows' class scores (in a regression, their predictions), and decide by the split's threshold or
            else for the highest; if the rows' labels follow a rule of your own, the commonest one decides. Or always
            take the commonest label, with the shares of the votes as probabilities. A tie goes to the higher score.

        Returns
        -------
        Evaluation
            With the groups as its rows. A group's weight is the mean of its rows' weights.
        """
        predictions = regrouping.by_group(self._predictions, combine, self._metric(None).metric.sample_weight)
        scores = {
            name: Scores.compute(predictions, regrouping.metric_for_groups(one, self._predictions.target))
            for name, one in self._scores.items()
        }
        return Evaluation(predictions, scores, self._main)

    def subgroups(self, by: Any) -> Subgroups:
        """Evaluate the same predictions apart for each sex, site or other subgroup. Nothing is refitted.

        Parameters
        ----------
        by : array-like or dict
            One label for each row of ``X``; after :func:`evaluate_predictions`, for each line of your table. Or a dict
            or a Series from the rows' names (after :meth:`by_group`, the groups' names) to labels.

        Returns
        -------
        Subgroups
            With ``evaluations`` by label, and ``pvalue`` and ``pair`` for whether they differ in the main metric. A
            score that a subgroup is too small for is NaN, with a note.
        """
        by_label = subgroups_of(self._predictions, self._rows, label_of_each_row(self._predictions, by, "by"), "by")
        return Subgroups(self._evaluations_of(by_label), wording.headline([self._predictions]))

    def by_site(self, sites: Any, *, groups: Any = None) -> SitesResult:
        """Evaluate each site, pool them, and say what a new site can expect. The sites count as a sample of sites.

        Parameters
        ----------
        sites : array-like or dict
            Each row's site, in any form that :meth:`subgroups` takes.
        groups : array-like or dict, optional
            Each row's subject, over which a site's interval is taken. By default the evaluation's own groups, unless
            those are the sites; then its rows. No subject may be in two sites.

        Returns
        -------
        SitesResult
            With ``evaluations`` by site, ``pooled()`` and ``new_site()``. A site that is too small to score is named
            in a note, and left out of the pooling.
        """
        by_site, are_trained_on = sites_of(self._predictions, self._rows, sites, groups)
        predictions = self._predictions
        return SitesResult(
            self._evaluations_of(by_site), wording.headline([predictions]), predictions.notes, are_trained_on
        )

    def by_label(self, scoring: Any = None) -> LabelsResult:
        """Evaluate each label of a multilabel target, or each output of a regression, by itself. Nothing is refitted.

        Parameters
        ----------
        scoring : str, scorer, list or dict, optional
            The metrics. By default the evaluation's own, without their average: ``"f1_macro"`` becomes ``"f1"``.

        Returns
        -------
        LabelsResult
            With ``evaluations`` by the name of the column in ``y``, or else by its position.
        """
        evaluations, weights = {}, self._metric(None).metric.sample_weight
        by_column = columns_of(self._predictions)
        scoring = scorers_of_one_column([self._metric(None), *self._scores.values()]) if scoring is None else scoring
        for label, own in by_column.items():
            scores = {metric.name: score_or_explain(own, metric) for metric in metrics_for(own, scoring, weights)}
            evaluations[label] = Evaluation(own, scores, next(iter(scores)))
        return LabelsResult(evaluations, wording.headline([self._predictions]))

    def _evaluations_of(self, subsets: Mapping[Any, Predictions]) -> dict[Any, "Evaluation"]:
        return {
            label: Evaluation(
                own, {name: score_or_explain(own, on_other_rows(one)) for name, one in self._scores.items()}, self._main
            )
            for label, own in subsets.items()
        }

    def sample_size(self, *, width: float, metric: str | None = None) -> SampleSizeResult:
        """Return how large a new test set must be for a 95% interval of this width. The tested rows are the pilot.

        Parameters
        ----------
        width : float
            The whole width of the interval, in the metric's units.
        metric : str, optional
            One of the result's metrics; by default the main one.

        Returns
        -------
        SampleSizeResult
            With ``n`` rows, or groups if there are groups, and the range ``low`` to ``high`` that the pilot allows.
        """
        return size_for_width(self._metric(metric), width)

    def _frame(self) -> Table:
        return columns.by_split(self._predictions, self._scores)

    def _methods(self) -> list[str]:
        predictions, scores = self._predictions, methods.scores_sentences(list(self._scores.values()), 0.95)
        return [*methods.procedure_sentences(predictions), scores, methods.versions_sentence([predictions.versions])]

    def _verdict(self) -> str:
        main = self._metric(None)
        found = f"{main.metric.title} is {wording.score_cell(main, 0.95)}"
        level = "" if math.isnan(estimate_interval(main)[0].low) else ", with its 95% confidence interval"
        return f"For {self._predictions.estimator}, {found}{level}."

    def _summary(self) -> list[Block]:
        predictions, scores = self._predictions, list(self._scores.values())
        header = [predictions.estimator, "test [95% CI]"]
        rows = [[wording.directed_title(one.metric), wording.score_cell(one, 0.95)] for one in scores]
        if any(one.training is not None for one in scores):
            header.append("training")
            for row, one in zip(rows, scores, strict=True):
                row.append("" if one.training is None else format_estimate(one.metric.sign * one.training.mean()))
        seeded = default_estimates({"": self._metric(None)})[0].values() if self._rows.n_seeds else []
        doubt = wording.sources_of_doubt([one.share_from_seeds for one in seeded], predictions.unit_word)
        return [
            wording.headline([predictions]),
            TextTable(header, rows),
            "",
            wording.about_intervals([predictions]),
            *wording.pooling_lines({"": scores}),
            *filter(None, [doubt]),
            *choices(predictions),
        ]

    def __repr__(self) -> str:
        scores = ", ".join(f"{one.metric.title} {wording.score_cell(one, 0.95)}" for one in self._scores.values())
        return f"<Evaluation of {self._predictions.estimator} on {len(self._predictions.splits)} splits: {scores}>"

    def __deepcopy__(self, memo: Any) -> "Evaluation":
        return self

    def _document(self) -> dict[str, Any]:
        return self._dump({name: detached(one) for name, one in self._scores.items()})

    def _dump(self, scores: Mapping[str, Scores]) -> dict[str, Any]:
        """Return the document. The notes are left to the loaded result, if it can work them out."""
        can_review_later = all(one.metric.scorer or one.formula_inputs is not None for one in scores.values())
        return {
            **documents.dump_predictions(self._predictions),
            "metrics": [documents.dump_scores(one) for one in scores.values()],
            "main_metric": self._main,
            "notes": None if can_review_later and not self._stored_notes else documents.dump_notes(self.notes),
        }

    @classmethod
    def _from_document(cls, document: Mapping[str, Any]) -> "Evaluation":
        objects, predictions = document.get("objects"), documents.load_predictions(document)
        if objects:
            predictions = documents.predictions_with(objects, predictions)
        loaded = [documents.load_scores(entry, predictions) for entry in document["metrics"]]
        scores = {one.metric.name: documents.scores_with(objects, one) if objects else one for one in loaded}
        notes = [] if document["notes"] is None else [documents.load_notes(document["notes"])]
        return cls(predictions, scores, scores[document["main_metric"]].metric.name, notes)

    def __getstate__(self) -> dict[str, Any]:
        """Return the saved document, with those of the user's own objects that can be pickled."""
        scores = {name: one if documents.pickles(one.metric) else detached(one) for name, one in self._scores.items()}
        objects = documents.objects_of(self._predictions, scores)
        return {"kind": self._kind, "version": FORMAT_VERSION, **self._dump(scores), "objects": objects}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(self._from_document(upgraded(state))))


def detached(scores: Scores) -> Scores:
    """Return a copy without the scorer, which has first computed all that inference may want of it."""
    design, metric = scores.rows.design, scores.metric
    if scorer_name(metric, scores.rows.target):  # it is made again from that name
        return scores
    if scores.formula_inputs is None and not math.isnan(scores.estimate):
        needed = [by_seed if scores.rows.n_seeds else part_values, on_all_rows, share_slopes]
        can_resample = design.kind == "holdout" and design.tests_rows_once and not design.is_ordered
        needed += [one_row_effect, level_variance] * has_influence(scores) + [resampled] * can_resample
        for compute in needed:
            compute(scores)
    return replace(scores, metric=metric.without_scorer())
