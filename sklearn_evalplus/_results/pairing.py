"""Bringing the evaluations of a comparison to one metric and one aggregation, and their scores onto the same rows."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._scoring.aggregation import Aggregation, shared_by_all
from .._store.aligning import Mismatch, aligned, check_same_pairing
from .._store.scores import Scores
from .evaluation import Evaluation


def on_common_rows(scores: Mapping[str, Scores]) -> dict[str, Scores]:
    """Return the scores with their rows and folds in one order. Tables from elsewhere may list them in any."""
    given = {name: one.predictions for name, one in scores.items()}

    def precedence(name: str) -> tuple[bool, bool, bool, int]:
        """Return a sort key that ignores input order."""
        one, names = given[name], given[name].row_names
        return (
            one.log is not None,
            names is None,
            names is not None and names.dtype.kind in "iuf",
            one.target.y.itemsize,
        )

    reference, common = max(given, key=precedence), dict(scores)
    tables = [name for name in given if given[name].log is None and name != reference]
    named = [name for name in tables if given[name].row_names is not None and given[reference].row_names is None]
    for name in tables:
        other = reference
        try:
            common[name] = aligned(scores[name], given[reference])
            if name in named[1:]:
                check_same_pairing(given[name], given[other := named[0]], given[reference])
        except Mismatch as aspect:
            raise ValueError(
                f"{name} and {other} have different {''.join(aspect.args)}, so their scores are not paired. Pass the "
                "same rows, folds, groups and weights for both, and row= for both if their order may differ."
            ) from None
    return common


def in_one_way(evaluations: Sequence[Evaluation]) -> list[Evaluation]:
    """Return the evaluations with the splits combined alike for each metric that they all have."""
    for name in evaluations[0]._scores:
        scores = [one._scores[name] for one in evaluations if name in one._scores]
        if len(scores) == len(evaluations) and all(one.metric.is_like(scores[0].metric) for one in scores):
            ways = shared_by_all([one.aggregation for one in scores])
            if any(way != one.aggregation and not one.can_replay for way, one in zip(ways, scores, strict=True)):
                ways = [
                    Aggregation() if one.aggregation.is_defined else one.aggregation for one in scores
                ]  # all have their splits' scores
            evaluations = list(map(with_scores, evaluations, map(Scores.combined_by, scores, ways)))
    return list(evaluations)


def with_scores(evaluation: Evaluation, scores: Scores) -> Evaluation:
    name = scores.metric.name
    if evaluation._scores.get(name) is scores:
        return evaluation
    predictions, earlier = evaluation._predictions, evaluation._scores.get(name)
    if (
        earlier is not None
        and predictions.tuning
        and predictions.tuning.metric == name
        and not scores.measures_like(earlier)
    ):
        predictions = predictions.with_tuning_metric("")  # another scorer has taken its name
    return Evaluation(predictions, {**evaluation._scores, name: scores}, evaluation._main)


def with_metric(evaluations: Mapping[str, Evaluation], metric: Any) -> tuple[dict[str, Evaluation], str]:
    if metric is None:
        metric = next(iter(evaluations.values()))._main
    if not isinstance(metric, str) and not callable(metric):
        raise ValueError(f"metric must be one metric name or one scorer; got {metric!r}.")
    completed = {}
    for key, evaluation in evaluations.items():
        if isinstance(metric, str) and metric in evaluation._scores:
            completed[key] = evaluation
        elif not evaluation._predictions.target.has_truth:
            raise ValueError(
                f"The scores of {key} are named {evaluation._main!r}, not {metric!r}, and have no labels from which to "
                "compute another metric. Pass the same metric= to evaluate_scores for all."
            )
        else:
            try:
                completed[key] = with_scores(evaluation, evaluation.rescore(metric)._metric(None))
            except ValueError as error:
                raise type(error)(f"{key}: {error}") from error
    return completed, metric if isinstance(metric, str) else "score"
