"""Several results, laid out on the same rows and splits and scored in one way, so that they can be paired."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import rankdata

from .._data.arrays import Array, codes_by_appearance
from .._data.names import as_text, is_reordered, positions_of
from .._scoring.aggregation import shared_by_all
from .._scoring.predictions import Predictions
from .._scoring.scores import Scores
from .evaluation import Evaluation

_IN_ANY_ORDER = ("share_slopes", "by_seed", "one_row")  # of the arrays that need the scorer


class Mismatch(Exception):
    """Its arguments name what differs, and may give a case."""


def aligned(scores: Scores, reference: Predictions) -> Scores:
    """Return the scores of a table, laid out on the rows and splits of another result."""
    given = scores.predictions
    ours, theirs = paired_rows(given, reference)
    place = np.zeros(len(given.target.y), dtype=np.intp)
    place[ours] = theirs
    seeds = given.design.seeds
    reference = replace(
        reference, splits=reference.splits_of_one_seed * max(len(seeds), 1), design=reference.design.with_seeds(seeds)
    )
    numbers: Any = (given.target.y, reference.target.y), (given.sample_weight, reference.sample_weight)
    numbers += ((given.target.periods, reference.target.periods),)
    is_exact = all(np.array_equal(*pair) for pair in numbers)
    if given.splits == reference.splits and np.array_equal(ours, theirs) and is_exact:
        return scores
    by_rows: dict[bytes, deque[int]] = defaultdict(deque)
    for position, part in enumerate(given.parts):
        by_rows[np.sort(place[part.array()]).tobytes()].append(position)
    try:
        order = [by_rows[np.sort(part.array()).tobytes()].popleft() for part in reference.parts]
    except IndexError:
        raise Mismatch("splits") from None
    if len(order) != len(given.splits):
        raise Mismatch("splits")
    places = {}
    for position, part in zip(order, reference.parts, strict=True):
        rows = place[given.splits[position].test.array()]
        sorter = np.argsort(rows)
        places[position] = sorter[rows.searchsorted(part.array(), sorter=sorter)]
    layout = {name: getattr(reference, name) for name in ("target", "sample_weight", "splits")}
    moved = replace(given.take(places, reference.design), **layout)
    stored = {"sample_weight": moved.sample_weight, "groups": moved.target.named_groups}
    metric = replace(
        scores.metric, metadata={name: stored.get(name, one) for name, one in scores.metric.metadata.items()}
    )
    is_in_order = np.array_equal(ours, theirs) and order == sorted(order)
    derived = {name: one for name, one in scores.derived.items() if is_in_order or name in _IN_ANY_ORDER}
    return replace(scores, predictions=moved, metric=metric, by_split=scores.by_split[order], derived=derived)


def paired_rows(given: Predictions, reference: Predictions) -> tuple[Array, Array]:
    """Return the tested rows of both, in an order in which they are the same cases.

    They are matched by name if both have names. Against a run of ours, whole numbers are positions. Otherwise the lines
    go by their order, unless their names may as well be positions in the other table.
    """
    ours, theirs = _tested(given), _tested(reference)
    if len(ours) != len(theirs):
        raise Mismatch("numbers of test rows", *_a_row_of_only_one(given, reference))
    by_name = None
    if given.row_names is not None:
        names = theirs if reference.row_names is None else reference.row_names[theirs]
        with suppress(KeyError):
            is_alike = np.array_equal(given.row_names[ours], names)
            by_name = ours, theirs if is_alike else theirs[positions_of(given.row_names[ours].tolist(), names.tolist())]
        are_positions = reference.log is not None and all(
            as_text(one).isdigit() for one in given.row_names[ours].tolist()
        )
        if reference.row_names is not None or are_positions:
            if by_name is None:
                raise Mismatch("rows", *_a_row_of_only_one(given, reference))
            if difference := _difference(given, reference, *by_name):
                raise Mismatch(difference)
            return by_name
    by_order = _in_given_order(given), _in_given_order(reference)
    difference = "orders of their pandas index" if is_reordered(given.index, reference.index) else None
    difference = difference or _difference(given, reference, *by_order) or _misplaced_group(given, reference, *by_order)
    if by_name is not None and _difference(given, reference, *by_name) is None:
        if difference is None and not np.array_equal(by_order[1][np.argsort(by_order[0])], by_name[1]):
            raise Mismatch("orders by their lines and by row=, and either could be meant")
        return by_name
    if difference:
        raise Mismatch(difference)
    return by_order


def _tested(predictions: Predictions) -> Array:
    return predictions.test_rows(None).distinct


def _group_names(given: Predictions, reference: Predictions, ours: Array, theirs: Array) -> list[tuple[str, str]]:
    """Return the two names of each group of these paired rows; none unless both have named their groups."""
    here, there = given.target, reference.target
    if here.groups is None or here.group_names is None or there.group_names is None:
        return []
    firsts = np.unique(here.groups[ours], return_index=True)[1]
    return [(as_text(here.name_of_group(ours[i])), as_text(there.name_of_group(theirs[i]))) for i in firsts]


def _misplaced_group(given: Predictions, reference: Predictions, ours: Array, theirs: Array) -> str | None:
    """Say so if both have the same names for their groups, but on other lines."""
    names = _group_names(given, reference, ours, theirs)
    misplaced = next((name for name, other in names if name != other), None)
    is_same_set = len(set(map(frozenset, zip(*names, strict=True)))) == 1
    return f"orders or codes of their groups (such as {misplaced})" if misplaced and is_same_set else None


def check_same_group_names(named: Mapping[str, Predictions]) -> None:
    """Refuse paired results that have different names for one group, since groups are paired by name."""
    (first, reference), *others = named.items()
    for name, one in others:
        given, other = sorted([one, reference], key=lambda side: side.log is not None)
        for names in _group_names(given, other, *paired_rows(given, other)):
            if names[0] != names[1]:
                raise ValueError(f"{first} and {name} call one group {' and '.join(names)}. Name their groups alike.")


def _a_row_of_only_one(first: Predictions, second: Predictions) -> list[str]:
    if first.row_names is None or second.row_names is None:
        return []
    ours, theirs = ({*map(as_text, one.row_names[_tested(one)].tolist())} for one in (first, second))  # type: ignore[index]
    return [f" (only the {'first' if name in ours else 'second'} has row {name})" for name in sorted(ours ^ theirs)[:1]]


def check_same_pairing(first: Predictions, second: Predictions, reference: Predictions) -> None:
    """Refuse two tables with names that the reference, which has none, would pair against those names."""
    places = []
    for one in (first, second):
        ours, theirs = paired_rows(one, reference)
        places.append(np.zeros(len(one.target.y), dtype=np.intp))
        places[-1][ours] = theirs
    ours, theirs = paired_rows(first, second)
    if not np.array_equal(places[0][ours], places[1][theirs]):
        raise Mismatch("orders of their rows, and a third result has no names to go by")


def _in_given_order(predictions: Predictions) -> Array:
    if predictions.entry_rows is None or predictions.log is not None:
        return _tested(predictions)
    rows = predictions.entry_rows[np.sort(np.unique(predictions.entry_rows, return_index=True)[1])]
    return np.asarray(rows[np.isin(rows, _tested(predictions))])


def _difference(given: Predictions, reference: Predictions, ours: Array, theirs: Array) -> str | None:
    """Return what shows that these rows of the two are not the same cases, or None."""

    def columns(predictions: Predictions, rows: Array) -> dict[str, Any]:
        target, weights = predictions.target, predictions.sample_weight
        return {
            "targets": target.y[rows],
            "classes": target.classes,
            "groups": None if target.groups is None else codes_by_appearance(target.groups[rows]),
            "sample weights": None if weights is None else weights[rows],
        }

    here, there = given.target.periods, reference.target.periods
    if here is not None and there is not None and (rankdata(here[ours]) != rankdata(there[theirs])).any():
        return "times"
    expected = columns(reference, theirs)
    for aspect, column in columns(given, ours).items():
        are_numbers = all(one is not None and one.dtype.kind == "f" for one in (column, expected[aspect]))
        if are_numbers and column.shape == expected[aspect].shape:  # one may have been kept in single precision
            is_same = np.allclose(column, expected[aspect], rtol=2e-7, atol=0)
        else:
            is_same = np.array_equal(column, expected[aspect])
        if not is_same:
            return aspect
    return None


def on_common_rows(scores: Mapping[str, Scores]) -> dict[str, Scores]:
    """Return the scores with their rows and folds in one order. Tables from elsewhere may list them in any."""
    given = {name: one.predictions for name, one in scores.items()}

    def precedence(name: str) -> tuple[int, ...]:
        """Return a sort key that ignores input order."""
        one, names = given[name], given[name].row_names
        has_numbers = names is not None and names.dtype.kind in "iuf"
        return one.log is not None, one.design.is_ordered, names is None, has_numbers, one.target.y.itemsize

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


def in_one_way(evaluations: Sequence[Evaluation], tested: str | None = None) -> list[Evaluation]:
    """Return the evaluations with the splits combined alike for each metric that they all have."""
    for name in evaluations[0]._scores:
        scores = [one._scores[name] for one in evaluations if name in one._scores]
        if len(scores) == len(evaluations) and all(one.metric.is_like(scores[0].metric) for one in scores):
            ways = shared_by_all([one.aggregation for one in scores], [one.rows for one in scores])
            if any(way != one.aggregation and not one.can_replay for way, one in zip(ways, scores, strict=True)):
                if name == tested:
                    raise ValueError(
                        f"{name!r} has to be pooled for all, but its scorer is not stored. Pass it again as metric=."
                    )
                continue
            evaluations = list(map(with_scores, evaluations, map(Scores.combined_by, scores, ways)))
    return list(evaluations)


def with_scores(evaluation: Evaluation, scores: Scores) -> Evaluation:
    name = scores.metric.name
    if evaluation._scores.get(name) is scores:
        return evaluation
    predictions, earlier = evaluation._predictions, evaluation._scores.get(name)
    has_tuned = predictions.tuning and predictions.tuning.metric == name
    if has_tuned and earlier is not None and not scores.measures_like(earlier):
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
