"""Predictions from elsewhere, laid out on the rows and splits of another result, so that the two can be paired."""

from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._data import Array, codes_by_appearance
from .._names import as_text, is_reordered, positions_of
from .._scoring.metric import take_responses
from .predictions import Predictions
from .scores import Scores


class Mismatch(Exception):
    """Its arguments name what differs, and may give a case."""


def aligned(
    given: Predictions, scores: Mapping[str, Scores], reference: Predictions
) -> tuple[Predictions, dict[str, Scores]]:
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
        return given, dict(scores)
    by_rows: dict[bytes, deque[int]] = defaultdict(deque)
    for position, part in enumerate(given.parts):
        by_rows[np.sort(place[part.array()]).tobytes()].append(position)
    try:
        order = [by_rows[np.sort(part.array()).tobytes()].popleft() for part in reference.parts]
    except IndexError:
        raise Mismatch("splits") from None
    if len(order) != len(given.splits):
        raise Mismatch("splits")
    responses = []
    for position, part in zip(order, reference.parts, strict=True):
        rows = place[given.splits[position].test.array()]
        sorter = np.argsort(rows)
        responses.append(
            take_responses(given.responses[position], sorter[rows.searchsorted(part.array(), sorter=sorter)])
        )
    moved = replace(
        given.of_splits(order),
        target=reference.target,
        sample_weight=reference.sample_weight,
        splits=reference.splits,
        design=reference.design,
        responses=responses,
        row_names=reference.row_names,
        entry_rows=reference.entry_rows,
        index=reference.index,
    )
    is_in_order = np.array_equal(ours, theirs) and order == sorted(order)
    return moved, {name: _moved(one, moved, order, is_in_order) for name, one in scores.items()}


def paired_rows(given: Predictions, reference: Predictions) -> tuple[Array, Array]:
    """Return the tested rows of both, in an order in which they are the same cases.

    They are matched by name. Against rows without names, whole numbers are positions; other rows go by their order.
    """
    ours, theirs = given.tested_rows, reference.tested_rows
    if len(ours) != len(theirs):
        raise Mismatch("numbers of test rows", *_a_row_of_only_one(given, reference))
    is_listed_alike = np.array_equal(ours, theirs) and given.row_names is not None and reference.row_names is not None
    if is_listed_alike and np.array_equal(given.row_names, reference.row_names):  # type: ignore[arg-type]
        _check_rows(given, ours, reference, theirs)
        return ours, theirs
    if given.row_names is not None:
        own_names = given.row_names[ours].tolist()
        names = theirs if reference.row_names is None else reference.row_names[theirs]
        try:
            theirs = theirs[positions_of(own_names, names.tolist())]
        except KeyError:
            are_positions = reference.log is not None and all(as_text(name).isdigit() for name in own_names)
            if reference.row_names is not None or are_positions:
                raise Mismatch("rows", *_a_row_of_only_one(given, reference)) from None
        else:
            _check_rows(given, ours, reference, theirs)
            return ours, theirs
    if is_reordered(given.index, reference.index):
        raise Mismatch("orders of their pandas index")
    ours, theirs = _in_given_order(given), _in_given_order(reference)
    _check_rows(given, ours, reference, theirs)
    return ours, theirs


def _a_row_of_only_one(first: Predictions, second: Predictions) -> list[str]:
    if first.row_names is None or second.row_names is None:
        return []
    ours, theirs = ({*map(as_text, one.row_names[one.tested_rows].tolist())} for one in (first, second))  # type: ignore[index]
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
        return predictions.tested_rows
    rows = predictions.entry_rows[np.sort(np.unique(predictions.entry_rows, return_index=True)[1])]
    return np.asarray(rows[np.isin(rows, predictions.tested_rows)])


def _check_rows(given: Predictions, ours: Array, reference: Predictions, theirs: Array) -> None:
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
            raise Mismatch(aspect)


def _moved(scores: Scores, predictions: Predictions, order: list[int], is_in_order: bool) -> Scores:
    stored = {"sample_weight": predictions.sample_weight, "groups": predictions.target.named_groups}
    metric = replace(
        scores.metric, metadata={name: stored.get(name, value) for name, value in scores.metric.metadata.items()}
    )
    kept = [
        "share_slopes",
        "by_seed",
        "sums",
        *(["influences", "tilt", "one_row"] if is_in_order else []),
    ]  # the rest follows the order
    derived = {name: value for name, value in scores.derived.items() if name in kept}
    return replace(scores, predictions=predictions, metric=metric, by_split=scores.by_split[order], derived=derived)
