"""A search's results in the layout of ``GridSearchCV.cv_results_``."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from .._data.arrays import Array
from .._engine.plan import Reply
from .._scoring.metric import Metric
from .._validation import is_integer
from .tuner import Tuner


def cv_results(
    tuner: Tuner, params: Sequence[Mapping[str, Any]], metrics: Mapping[str, Metric], error_score: float
) -> dict[str, Any]:
    """Return scikit-learn's ``cv_results_``. ``metrics`` are keyed by their columns' suffix. ``error_score`` is shown
    for a failure, but never ranks.
    """
    results: dict[str, Any] = {}
    for name, read in (("fit_time", lambda a: a.fit_time), ("score_time", lambda a: a.predict_time)):
        times = tuner.table(read)
        results[f"mean_{name}"], results[f"std_{name}"] = times.mean(axis=1), times.std(axis=1)
    for name in dict.fromkeys(name for candidate in params for name in candidate):
        results[f"param_{name}"] = _parameter_column(params, name)
    results["params"] = [dict(candidate) for candidate in params]
    for suffix, metric in metrics.items():
        means = tuner.mean_scores(metric)
        failed = tuner.table(partial(Reply.failure_for, metric=metric), metric).astype(bool)
        _add_scores(results, f"test_{suffix}", np.where(failed, error_score, tuner.split_scores(metric)))
        if not tuner.is_averaged(metric):
            results[f"mean_test_{suffix}"] = np.where(failed.any(axis=1), error_score, means)
        ranks = stats.rankdata(np.where(np.isnan(means), np.inf, -means), method="min")
        results[f"rank_test_{suffix}"] = ranks.astype(np.int32)
        if tuner.rules.scores_training:
            training = tuner.split_scores(metric, of_training=True)
            _add_scores(results, f"train_{suffix}", np.where(failed, error_score, training))
    return results


def _add_scores(results: dict[str, Any], name: str, scores: Array) -> None:
    results.update({f"split{split}_{name}": column.copy() for split, column in enumerate(scores.T)})
    with np.errstate(invalid="ignore"):  # an infinite score has no spread
        results[f"mean_{name}"], results[f"std_{name}"] = scores.mean(axis=1), scores.std(axis=1)


def _parameter_column(params: Sequence[Mapping[str, Any]], name: str) -> Any:
    values = [candidate[name] for candidate in params if name in candidate]
    is_numeric = all(isinstance(value, int | float | np.number) for value in values)
    column = np.ma.array(np.zeros(len(params), dtype=np.array(values).dtype if is_numeric else object), mask=True)
    for i, candidate in enumerate(params):
        if name in candidate:
            column[i] = candidate[name]
    return column


def chosen_by(
    refit: Callable[[dict[str, Any]], Any], params: Sequence[Mapping[str, Any]], is_multimetric: bool, tuner: Tuner
) -> int:
    """Ask the user's function, as ``GridSearchCV`` does."""
    metrics: dict[str, Metric] = {}
    for metric in tuner.metrics:
        values = (reply.scores.get(metric.slot) for i in range(len(params)) for reply in tuner.replies(i, metric))
        entries = next((value for value in values if isinstance(value, dict)), None)
        if entries:
            metrics |= {key: replace(metric, key=key) for key in entries}
        elif is_multimetric or metric is tuner.metrics[0]:
            metrics[metric.name if is_multimetric else "score"] = metric
    winner = refit(cv_results(tuner, params, metrics, np.nan))
    if not is_integer(winner):
        raise TypeError(f"best_index_ returned is not an integer: refit must return a position; got {winner!r}.")
    if not 0 <= winner < len(params):
        raise IndexError(f"best_index_ index out of range: refit returned {winner}, for {len(params)} candidates.")
    if np.isnan(tuner.means[winner]):
        raise ValueError(f"refit chose candidate {winner}, which failed. Skip NaN scores, as np.nanargmax does.")
    return int(winner)
