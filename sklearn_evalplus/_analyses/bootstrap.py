"""The out-of-bag, .632 and .632+ bootstrap estimates."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.arrays import Array, Responses, Split
from .._data.targets import Dataset
from .._report.format import Block, format_estimate
from .._report.methods import resampling_sentences
from .._report.wording import directed_title
from .._results.base import Result
from .._scoring import formulas
from .._scoring.aggregation import lack_a_class
from .._scoring.metric import Metric, score_or_nan
from .._scoring.predictions import Note
from .._scoring.resolve import on_predictions
from .._scoring.rows import TestRows, take_responses
from .._search.collect import logged_predictions, run_all
from .._search.prepare import prepare
from .._search.search import RANDOM_STATE, Search
from .._splitters._draw import OuterSplits, check_split_count
from .._splitters._kfold import BootstrapSplit
from .._validation import check_count, check_option, quietly
from ..exceptions import EvaluationError, ReliabilityWarning

_SHUFFLES = 50
_OF_DISTANCES = ("r2_score", "mean_absolute_error", "mean_squared_error", "root_mean_squared_error")
_MOST_PAIRINGS = 2_000_000  # rows times classes; beyond it, shuffles stand in for all pairings


@dataclass(frozen=True, repr=False)
class BootstrapResult(Result, kind="bootstrap"):
    """The bootstrap estimates, from :func:`bootstrap_score`.

    Scores are signed so that greater is better.

    Attributes
    ----------
    estimate : float
        The estimate of ``method``. It is a point estimate, with no interval.
    out_of_bag : float
        The score on rows that were not drawn.
    apparent, no_information : float
        The score of the model fitted to all rows on those rows, and on labels unrelated to them; NaN where the method
        does not need it.
    """

    estimate: float
    method: str
    out_of_bag: float
    apparent: float
    no_information: float
    n_resamples: int
    notes: tuple[Note, ...]
    _title: str
    _sign: int
    _procedure: tuple[str, ...] = ()  # sentences on the data and the tuning

    def _summary(self) -> list[Block]:
        parts = {"out of bag": self.out_of_bag, "apparent": self.apparent, "no information": self.no_information}
        known = [
            f"{name} {format_estimate(self._sign * value)}" for name, value in parts.items() if not math.isnan(value)
        ]
        estimate = format_estimate(self._sign * self.estimate)
        head = f"{self.method} bootstrap, {self.n_resamples} resamples: {self._title} {estimate}"
        return [f"{head} ({', '.join(known)})"]

    def _frame(self) -> list[dict[str, Any]]:
        names = "method", "estimate", "out_of_bag", "apparent", "no_information", "n_resamples"
        return [{name: getattr(self, name) for name in names}]

    def _methods(self) -> list[str]:
        method = "out-of-bag" if self.method == "oob" else self.method
        return [
            f"We estimated {self._title} by the {method} bootstrap (Efron and Tibshirani, 1997), with "
            f"{self.n_resamples} resamples.",
            *self._procedure,
        ]


def bootstrap_score(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    method: str = ".632+",
    n_resamples: int = 200,
    scoring: Any = None,
    pos_label: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    random_state: Any = RANDOM_STATE,
) -> BootstrapResult:
    """Estimate the score on new data by the bootstrap estimates of Efron and Tibshirani.

    For a classifier it draws within classes, so every resample has the data's class counts. The published
    estimators draw from all rows.

    Parameters
    ----------
    estimator : estimator, (estimator, param_grid) pair, search object or NestedCrossValidator
        Tuning is repeated inside each resample, with the copies of a row kept on one side.
    X, y, groups, sample_weight
        As in ``NestedCrossValidator.fit``. With groups, whole groups are drawn.
    method : {".632+", ".632", "oob"}, default=".632+"
        ``"oob"`` is pessimistic. ``".632"`` is optimistic for a model that fits its training rows perfectly, which
        ``".632+"`` corrects.
    n_resamples : int, default=200
        The number of training sets.
    scoring : str or scorer, optional
        One metric of the predictions. For a row mean or a count-based metric, each row counts once, over the models
        that did not see it; other metrics are averaged over the resamples.
    pos_label, n_jobs, random_state
        As in :class:`NestedCrossValidator`. ``random_state`` seeds the draws.

    Returns
    -------
    BootstrapResult

    References
    ----------
    Efron, B. (1983). Estimating the error rate of a prediction rule: improvement on cross-validation. Journal of
    the American Statistical Association 78.

    Efron, B. and Tibshirani, R. (1997). Improvements on cross-validation: the .632+ bootstrap method. Journal of
    the American Statistical Association 92.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn_evalplus import bootstrap_score
    >>> bootstrap_score(GaussianNB(), *load_iris(return_X_y=True), n_resamples=50).estimate > 0.9
    True
    """
    check_option("method", method, [".632+", ".632", "oob"])
    check_count("n_resamples", n_resamples, 1)
    search = Search.of(estimator)

    def resample(data: Dataset, seed: int) -> list[Split]:
        check_split_count(n_resamples, 8 * data.n, "The bootstrap")  # a drawn row takes more room than a mask
        splitter = BootstrapSplit(
            n_resamples, stratify=bool(data.target.kind.stratified_by) and "auto", random_state=seed
        )
        splits, everything = OuterSplits.draw(splitter, data, seed).splits, np.arange(data.n)
        return splits if method == "oob" else [*splits, Split.of(everything, everything)]

    settings = {"pos_label": pos_label, "n_jobs": n_jobs, "random_state": random_state}
    run = prepare(search, X, y, groups, sample_weight, scoring, resample=resample, **settings)
    target = run.data.target
    metric = on_predictions(run.only_metric, target)
    if method != "oob":
        metric.require_direction(f"be corrected by the {method} method")
    if metric.needs_estimator:
        raise ValueError("bootstrap_score needs a metric of the predictions alone. Name one, or use make_scorer.")
    predictions = logged_predictions(run_all(run)[0], run)
    resamples = predictions.take(
        dict.fromkeys(range(n_resamples), slice(None)), replace(predictions.design, repeat_sizes=(n_resamples,))
    )
    estimate = out_of_bag = _out_of_bag(metric, resamples.rows_for(metric))
    apparent = no_information = math.nan
    if method != "oob":
        rows = predictions.rows_for(metric)
        whole = rows.parts[-1], rows.outputs.on_test_rows[-1]
        apparent = metric.score(target, *whole)
        estimate = 0.368 * apparent + 0.632 * out_of_bag
    if method == ".632+":
        no_information = _no_information(metric, rows, *whole)
        drop = apparent - max(out_of_bag, no_information)
        overfitting = drop / (apparent - no_information) if apparent > max(out_of_bag, no_information) else 0.0
        estimate -= drop * 0.368 * 0.632 * overfitting / (1 - 0.368 * overfitting)
    if not math.isfinite(estimate):
        raise EvaluationError(f"{metric.name!r} is undefined for these predictions. Use another metric.")
    words = directed_title(metric), metric.sign, resampling_sentences(predictions)
    return BootstrapResult(
        estimate, method, out_of_bag, apparent, no_information, n_resamples, predictions.notes, *words
    )


def _out_of_bag(metric: Metric, rows: TestRows) -> float:
    compares_rows = isinstance(metric.formula, formulas.WithinParts)  # which pooling several models would bias
    reads_labels, lacking = metric.methods == ("predict",), lack_a_class(metric, rows)
    if (metric.function and metric.traits.is_row_mean) or (
        metric.formula is not None and reads_labels and not compares_rows
    ):
        if skipped := len(rows.of_sample) - len(rows.distinct):
            message = f"{skipped} rows were drawn in every resample, so they were never tested. Raise n_resamples."
            warnings.warn(message, ReliabilityWarning, stacklevel=3)
        return metric.score(rows.target, rows.rows, rows.responses, rows.weights_once / rows.weights)
    if lacking.any() and reads_labels:
        return metric.score(rows.target, rows.rows, rows.responses)
    with quietly():
        scores = np.where(lacking, np.nan, [score_or_nan(metric, rows.target, *part) for part in rows.by_part()])
    n_undefined = int(np.isnan(scores).sum())
    if 0 < n_undefined < len(scores):
        message = f"{metric.title} was undefined in {n_undefined} of {len(scores)} resamples, which were left out."
        warnings.warn(message, ReliabilityWarning, stacklevel=3)
    return float(np.nanmean(scores)) if n_undefined < len(scores) else math.nan


def _no_information(metric: Metric, view: TestRows, rows: Array, responses: Responses) -> float:
    """Return the score over all pairings of a target with a prediction, without forming the pairs."""
    target, n, weights = view.target, len(rows), view.weight_of[rows]
    shares = weights / weights.sum()
    if target.n_classes and metric.formula is not None and n * target.n_classes <= _MOST_PAIRINGS:
        # Each prediction meets one row of each class, weighted by that class's share.
        _, firsts, codes = np.unique(target.codes[rows], return_index=True, return_inverse=True)
        repeated = take_responses(responses, np.tile(np.arange(n), len(firsts)))
        factors = np.outer(np.bincount(codes, shares), weights).ravel()
        return replace(metric, metadata={}).score(target, np.repeat(rows[firsts], n), repeated, factors)
    if metric.function in _OF_DISTANCES and metric.formula and target.y.ndim == 1:
        y, predicted = target.y[rows].astype(float), responses["predict"].astype(float)
        spread = shares @ (y - shares @ y) ** 2
        squared = spread + shares @ (predicted - shares @ y) ** 2
        if metric.function == "r2_score":
            return metric.sign * float(1 - squared / spread)
        if metric.function == "mean_absolute_error":
            return metric.sign * _mean_distance(y, predicted, shares)
        return metric.sign * float(squared if metric.function == "mean_squared_error" else np.sqrt(squared))
    rng, given = np.random.default_rng(0), weights if view.is_weighted else None
    return float(np.mean([metric.score(target, rng.permutation(rows), responses, given) for _ in range(_SHUFFLES)]))


def _mean_distance(first: Array, second: Array, shares: Array) -> float:
    """Return the mean of ``abs(a - b)`` over all pairs, by sorting. ``shares`` weight the rows of both."""
    order = np.argsort(first)
    masses, sums = np.append(0, shares[order].cumsum()), np.append(0, (shares * first)[order].cumsum())
    n_below = first[order].searchsorted(second)
    return float(shares @ (second * (2 * masses[n_below] - 1) + sums[-1] - 2 * sums[n_below]))
