"""How well one estimator, tuning included, does on rows that it has not seen."""

import pickle
import warnings
from collections import Counter
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any

import numpy as np
from sklearn.utils.metadata_routing import get_routing_for_object

from .._data import Array, Table, Target, read_only
from .._format.document import Block, Reportable
from .._format.numbers import format_estimate
from .._format.tables import TextTable
from .._inference.intervals import estimate_interval
from .._inference.notes import review
from .._inference.pairs import check_name
from .._report import columns as tables
from .._report import methods, wording
from .._scoring.metric import Metric
from .._scoring.pooling import reason_to_pool
from .._scoring.resolve import make_metric, name_scorers
from .._scoring.stand_in import NeedsLiveModel
from .._store.predictions import Note, Record
from .._store.scores import Scored
from .._validation import import_extra
from ..exceptions import ReliabilityWarning
from ..metrics import ConfusionMatrix
from ..stats import Interval


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Reportable):
    """The stored test predictions of one estimator, and all that follows from them. Print it for a summary.

    It comes from ``NestedCrossValidator.evaluation_``, ``Comparison.evaluations`` or :func:`load_result`. Scores are
    signed as in scikit-learn, so that greater is better; only the printed forms show a loss as a positive number.
    Where a method takes ``metric=None``, it means the metric that tuned. Tables are dicts of equally long columns.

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

    _record: Record
    _scored: dict[str, Scored]
    _main: str
    _notes: list[tuple[Note, ...]] = field(default_factory=list)  # filled on first use

    def _metric(self, metric: str | None) -> Scored:
        if metric is not None:
            check_name("metric", metric, list(self._scored))
        return self._scored[self._main if metric is None else metric]

    @property
    def scores(self) -> dict[str, Array]:
        """Metric name -> its score on each split. A pooled metric's :meth:`score` is not their mean."""
        return {name: read_only(scored.by_split) for name, scored in self._scored.items()}

    @property
    def train_scores(self) -> dict[str, Array]:
        """The same on each split's training rows; empty without ``return_train_score=True``."""
        return {name: read_only(one.training) for name, one in self._scored.items() if one.training is not None}

    @property
    def splits(self) -> list[tuple[Array, Array]]:
        """The (train, test) row positions of each outer split."""
        return [(pair.train.array(), pair.test.array()) for pair in self._record.pairs]

    @property
    def best_params(self) -> list[dict[str, Any]]:
        """The parameters chosen for each outer split."""
        return [dict(params) for params in self._record.best_params]

    @property
    def predictions(self) -> Table:
        """The columns ``row``, ``split``, ``y_true``, ``y_pred``, ``proba_<class>`` and ``decision_<class>``."""
        return tables.predictions(self._record)

    @property
    def inner_results(self) -> Table:
        """Each candidate's inner score (``mean_score``, ``std_score``) and times for each outer split."""
        return tables.inner_results(self._record)

    @property
    def candidates(self) -> Table:
        """Each candidate's ``params``, ``times_chosen``, and inner score and times averaged over the outer splits."""
        return tables.candidates(self._record)

    @property
    def optimism(self) -> float:
        """The chosen candidates' mean inner score minus the outer score: how much tuning flatters itself.

        It is NaN without tuning, or if the metric that tuned is not one of this evaluation's.
        """
        tuning = self._record.tuning
        if tuning is None or tuning.metric not in self._scored:
            return float("nan")
        scored, record = self._metric(tuning.metric), self._record
        # Tuning averages a precision that is 0/0 on a part, so like is compared with like.
        is_averaged = record.aggregate == "auto" and not reason_to_pool(scored.metric, record.target, record.parts)
        outer = scored.by_split.mean() if is_averaged and np.isfinite(scored.by_split).all() else scored.estimate
        return float(tuning.means[np.arange(len(tuning.winners)), tuning.winners].mean() - outer)

    @property
    def n_fits(self) -> int:
        """The number of model fits behind this result, the final tuning and refit included."""
        return self._record.n_fits

    @property
    def notes(self) -> tuple[Note, ...]:
        """What a careful reviewer would point out, each with a ``code`` and a ``message``."""
        if not self._notes:
            self._notes.append(review(self._record, list(self._scored.values()), self._metric(None)))
        return self._notes[0]

    def score(self, metric: str | None = None) -> float:
        """Return the estimate: the mean over splits, or over each repeat's pooled predictions."""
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
            With several splits ``"guarded_t"`` (the default), ``"corrected_t"`` or ``"naive_t"``. With one,
            ``"wilson"``, ``"clopper_pearson"``, ``"wald"``, ``"delong"`` or ``"bootstrap"``.
        score_range : (float, float), optional
            The bounds of your own metric. ``(0, 1)`` gives it the beta interval that accuracy gets.
        """
        interval, problem = estimate_interval(self._metric(metric), confidence_level, method, score_range)
        if problem is not None:
            warnings.warn(problem.message, ReliabilityWarning, stacklevel=2)
        return interval

    def recall_intervals(self, *, confidence_level: float = 0.95) -> dict[Any, Interval]:
        """Return each class's recall with its interval, by label."""
        recalls = tables.class_recalls(self._record, self._metric(None).metric.weights)
        found = {label: estimate_interval(scored, confidence_level) for label, scored in recalls.items()}
        for label, (_, problem) in found.items():
            if problem is not None:
                warnings.warn(f"Class {label!r}: {problem.message}", ReliabilityWarning, stacklevel=2)
        return {label: interval for label, (interval, _) in found.items()}

    def confusion_matrix(self) -> ConfusionMatrix:
        """Return the confusion matrix of the tested rows. Each counts once, shared out over its repeats."""
        return tables.confusion_matrix(self._record, self._metric(None).metric.weights)

    def rescore(self, scoring: Any) -> "Evaluation":
        """Return a new evaluation of the same predictions by other metrics. Nothing is refitted or tuned again."""
        record, weights = self._record, self._metric(None).metric.weights
        scored: dict[str, Scored] = {}
        for name, scorer in name_scorers(scoring, record.target.classes.tolist()).items():
            metric = make_metric(name, scorer, record.target, _metadata_for(scorer, record.target, weights), [])
            for entry in entries_of(replace(metric, is_live=False), record):
                scored[entry.name] = Scored.compute(record, entry)
        same = {name for name in scored.keys() & self._scored.keys() if scored[name].measures_like(self._metric(name))}
        scored.update({name: replace(scored[name], training=self._scored[name].training) for name in same})
        if record.tuning is not None and record.tuning.metric not in same:
            record = record.without_tuning_metric()
        return Evaluation(record, scored, next(iter(scored)))

    def to_frame(self) -> Any:
        """Return a pandas table with a row for each split: its sizes, scores, times and chosen parameters."""
        return import_extra("pandas", "pandas").DataFrame(tables.by_split(self._record, self._scored))

    def methods_text(self) -> str:
        """Return a paragraph for a paper that says exactly what was run."""
        record = self._record
        return " ".join(
            [
                methods.data_sentence(record),
                f"Performance was estimated {methods.splits_in_words(record)}",
                *methods.tuning_sentences(record.estimator, record),
                methods.scores_sentences(list(self._scored.values()), 0.95),
                methods.versions_sentence([record.versions]),
            ]
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write this result to one file, with no pickle, for :func:`load_result`."""
        from .storage import save_result

        save_result(self, path)

    def _summary(self) -> list[Block]:
        record, scored = self._record, list(self._scored.values())
        rows = [[wording.directed_title(one.metric), wording.score_cell(one, 0.95)] for one in scored]
        header = [record.estimator, "test [95% CI]"]
        if self.train_scores:
            header.append("training")
            for row, one in zip(rows, scored, strict=True):
                row.append("" if one.training is None else format_estimate(one.metric.sign * one.training.mean()))
        subject = (
            "this fitted model" if record.design.kind == "holdout" else wording.with_tuning("the procedure", [record])
        )
        blocks: list[Block] = [wording.headline([record]), TextTable(header, rows), ""]
        blocks.append(f"Intervals are for {subject}: {wording.interval_names(scored)}.")
        if any(record.best_params):
            choice, times = Counter(map(wording.describe_params, record.described().best_params)).most_common(1)[0]
            often = f" most often ({times} of {len(record.pairs)} splits)" if len(record.pairs) > 1 else ""
            blocks.append(f"Chosen{often}: {choice}.")
        return [*blocks, *wording.note_lines(self.notes)]

    def __repr__(self) -> str:
        scores = ", ".join(f"{name}={one.estimate:.4g}" for name, one in self._scored.items())
        return f"<Evaluation of {self._record.estimator} on {len(self._record.pairs)} splits: {scores}>"

    def __deepcopy__(self, memo: Any) -> "Evaluation":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A lambda among the scorers or in the grid must not keep a result from being pickled."""
        record, scored = self._record, self._scored
        if not _pickles([record.best_params, record.tuning]):
            record = record.described()
        if not all(_pickles(one.metric) for one in scored.values()):
            _ = self.notes
            scored = {name: one if _pickles(one.metric) else one.detached() for name, one in scored.items()}
        scored = {name: replace(one, record=record) for name, one in scored.items()}
        return Evaluation, (record, scored, self._main, self._notes)


def _metadata_for(scorer: Any, target: Target, weights: Array | None) -> dict[str, Any]:
    """What a run would give this scorer: the weights unless it declines them, and the groups if it requests them."""
    stored = {"sample_weight": weights, "groups": target.named_groups}
    routing = get_routing_for_object(scorer)
    requests = {"sample_weight": True} | {
        name: request
        for name, request in getattr(getattr(routing, "score", None), "requests", {}).items()
        if request is not None
    }
    keys = {name: name if request is True else request for name, request in requests.items() if request}
    if lacking := sorted(set(keys.values()) - stored.keys()):
        raise ValueError(
            f"The scorer requests {lacking}, which a result does not store. Pass it as scoring= when fitting."
        )
    return {name: stored[key] for name, key in keys.items() if stored[key] is not None}


def entries_of(metric: Metric, record: Record, value: Any = None) -> list[Metric]:
    """One metric for each entry, if the scorer returns a dict; ``value`` is what it returned for some split."""
    if value is None and not metric.methods:
        try:
            value = metric.replay(record.target, record.pairs[0].test.array(), record.responses[0])
        except (NeedsLiveModel, ValueError, AttributeError):  # scoring proper will report it
            return [metric]
    return [replace(metric, name=key, key=key) for key in value] if isinstance(value, dict) else [metric]


def _pickles(value: Any) -> bool:
    try:
        pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True
