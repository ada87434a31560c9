"""Bringing the evaluations of a comparison onto the same rows, and to the same metric."""

from collections.abc import Mapping
from typing import Any

from .._store.aligning import Mismatch, aligned, check_same_pairing
from .._store.scores import Scores
from .evaluation import Evaluation


def on_common_rows(evaluations: Mapping[str, Evaluation]) -> dict[str, Evaluation]:
    """Return the evaluations with their rows and folds in one order. Tables from elsewhere may list them in any."""
    given = {name: one._predictions for name, one in evaluations.items()}

    def precedence(name: str) -> tuple[bool, bool, bool, int]:
        """Return the choice must not depend on the order of the entries."""
        one, names = given[name], given[name].row_names
        return (
            one.log is not None,
            names is None,
            names is not None and names.dtype.kind in "iuf",
            one.target.y.itemsize,
        )

    reference, common = max(given, key=precedence), dict(evaluations)
    tables = [name for name in given if given[name].log is None and name != reference]
    named = [name for name in tables if given[name].row_names is not None and given[reference].row_names is None]
    for name in tables:
        other = reference
        try:
            predictions, scores = aligned(given[name], evaluations[name]._scores, given[reference])
            if name in named[1:]:
                check_same_pairing(given[name], given[other := named[0]], given[reference])
        except Mismatch as aspect:
            raise ValueError(
                f"{name} and {other} have different {''.join(aspect.args)}, so their scores are not paired. Pass the "
                "same rows, folds, groups and weights for both, and row= if their order differs."
            ) from None
        common[name] = Evaluation(predictions, scores, evaluations[name]._main, evaluations[name]._notes)
    return common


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
