"""Predictions from elsewhere, laid out on the rows and splits of another result, so that the two can be paired."""

from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from .._data import Array, codes_by_appearance
from .._names import as_text, is_reordered, positions_of
from .predictions import Predictions
from .scores import Scores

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


def _misplaced_group(given: Predictions, reference: Predictions, ours: Array, theirs: Array) -> str | None:
    """Say so if a group that both name is not on the same lines in both."""
    here, there = given.target.named_groups, reference.target.named_groups
    if here is None or there is None or given.target.group_names is None or reference.target.group_names is None:
        return None
    firsts = np.unique(here[ours].astype(str), return_index=True)[1]
    names, others = ([*map(as_text, one[firsts].tolist())] for one in (here[ours], there[theirs]))
    known = set(others)
    misplaced = next((name for name, other in zip(names, others, strict=True) if name != other and name in known), None)
    return misplaced and f"orders of their groups (such as {misplaced})"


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
