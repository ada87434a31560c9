"""The one view of the test rows. Scores, intervals, tests and figures see nothing else."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._data.arrays import Array, Responses, RowSet, Split, codes_by_appearance
from .._data.targets import Target
from .._splitters._design import Design, find_repeats, sizes_of_repeats
from ..exceptions import EvaluationError


def take_responses(responses: Responses, positions: Array | slice) -> Responses:
    return {method: response[positions] for method, response in responses.items()}


def join(responses: Sequence[Responses]) -> Responses:
    """Return several models' responses end to end. Only the methods that every model has are kept."""
    shared = [m for m in responses[0] if all(m in r and r[m].shape[1:] == responses[0][m].shape[1:] for r in responses)]
    return {method: np.concatenate([split[method] for split in responses]) for method in shared}


class Outputs(NamedTuple):
    """All that the splits' models gave. Each list has an entry for each split."""

    on_test_rows: Sequence[Responses] = ()
    rebalanced: Sequence[Responses] | None = None  # the same, of models whose training sets had equal class counts
    on_all_rows: Sequence[Responses] | None = None

    def take(self, places: Mapping[int, Array | slice]) -> "Outputs":
        """Return the outputs of some splits, in this order. ``places`` has the positions to keep in each test part."""
        test, rebalanced = (
            own and [take_responses(own[split], kept) for split, kept in places.items()] for own in self[:2]
        )
        return Outputs(test or (), rebalanced, self.on_all_rows and [self.on_all_rows[split] for split in places])

    def map(self, function: Callable[[int, Any, Responses], Responses], parts: Sequence[RowSet]) -> "Outputs":
        """Apply a function of the split's position, the rows and their responses to every output."""
        test, rebalanced = (
            own and [function(split, parts[split].array(), one) for split, one in enumerate(own)] for own in self[:2]
        )
        on_all_rows = self.on_all_rows and [
            function(split, slice(None), one) for split, one in enumerate(self.on_all_rows)
        ]
        return Outputs(test or (), rebalanced, on_all_rows)


@dataclass(frozen=True, eq=False)
class TestRows:
    """The test rows that count, and what the models gave on them.

    Rows without weight are gone, and so is a split that has no others. Weights, units and repeats are always there.
    A unit is a period, or else a group, or else a row. An entry is one test of one row; entries come part by part.
    """

    __test__ = False  # for pytest, which goes by the name

    target: Target
    weight_of: Array  # each row of the data
    parts: Sequence[Array]  # the test rows of each split
    split_positions: Array  # of those splits, among all that were stored
    repeat_sizes: Sequence[int]  # the number of parts in each repeat
    outputs: Outputs  # empty before the fits
    _design: Design | None

    @classmethod
    def of(
        cls,
        target: Target,
        splits: Sequence[Split],
        sample_weight: Array | None,
        outputs: Outputs | None = None,
        design: Design | None = None,
    ) -> "TestRows":
        """Return the view of these splits' test rows. An inner loop needs no design."""
        weight_of = np.broadcast_to(1.0, len(target.y)) if sample_weight is None else sample_weight
        parts, outputs = [split.test.array() for split in splits], outputs or Outputs()
        sizes = design.repeat_sizes if design else find_repeats([split.test for split in splits])
        if sample_weight is None or sample_weight.all():
            return cls(target, weight_of, parts, np.arange(len(parts)), sizes, outputs, design)
        places = {split: kept for split, rows in enumerate(parts) if len(kept := np.flatnonzero(weight_of[rows]))}
        if not places:
            raise EvaluationError("Every test row has a weight of 0, so there is nothing to score.")
        sizes = sizes_of_repeats(sizes, list(places))
        if design and sum(map(len, places.values())) < sum(map(len, parts)):
            design = design.without_rows([splits[split] for split in places], weight_of == 0, sizes)
        parts = [parts[split][kept] for split, kept in places.items()]
        return cls(target, weight_of, parts, np.array(list(places)), sizes, outputs.take(places), design)

    @property
    def design(self) -> Design:
        assert self._design is not None
        return self._design

    @property
    def n_seeds(self) -> int:
        """The number of training runs, each of which is a repeat; 0 if the model was trained only once."""
        return len(self.design.seeds)

    @property
    def is_grouped(self) -> bool:
        return self.target.groups is not None

    @cached_property
    def is_weighted(self) -> bool:
        return bool(np.ptp(self.weight_of[self.distinct]))

    @cached_property
    def unit_of(self) -> Array:
        """A number for the unit of each row of the data, which is the same in every view of that data."""
        groups, periods = self.target.groups, self.periods
        if groups is None or periods is None:
            return next(one for one in (periods, groups, np.arange(len(self.target.y))) if one is not None)
        starts = np.full(groups.max() + 1, periods.max())  # a group stays whole, in its first period
        np.minimum.at(starts, groups, periods)
        return starts[groups]

    @property
    def periods(self) -> Array | None:
        """The period of each row of the data, or None unless the rows are in time order."""
        is_by_position = self.target.periods is None and self._design is not None and self._design.is_ordered
        return np.arange(len(self.target.y)) if is_by_position else self.target.periods

    @cached_property
    def rows(self) -> Array:
        """The row of each entry."""
        return np.concatenate(self.parts)

    @cached_property
    def distinct(self) -> Array:
        """Each tested row once, in ascending order."""
        return np.flatnonzero(np.bincount(self.rows))

    @cached_property
    def of_sample(self) -> Array:
        """All rows of the data that count, tested or not."""
        return np.flatnonzero(self.target.is_labelled * self.weight_of)

    @property
    def weights(self) -> Array:
        """The weight of each entry."""
        return np.asarray(self.weight_of[self.rows])

    @property
    def weights_once(self) -> Array:
        """The weight of each entry, shared out so that a row counts once however often it was tested."""
        return np.asarray(self.weights / np.bincount(self.rows)[self.rows])

    @cached_property
    def units(self) -> Array:
        """The unit of each entry, numbered from 0 in the order of time, or else of the rows."""
        if self.periods is not None:
            return np.asarray((np.bincount(self.unit_of[self.rows]) > 0).cumsum()[self.unit_of[self.rows]] - 1)
        return codes_by_appearance(self.unit_of[self.distinct])[self.distinct.searchsorted(self.rows)]

    @cached_property
    def part_numbers(self) -> Array:
        """The part of each entry."""
        return np.repeat(np.arange(len(self.parts)), list(map(len, self.parts)))

    @cached_property
    def responses(self) -> Responses:
        """The responses of all entries."""
        return join(self.outputs.on_test_rows)

    def count_units(self, rows: Array | None = None) -> int:
        """Return the number of units among these rows; by default among all that are tested."""
        return int(np.count_nonzero(np.bincount(self.unit_of[self.distinct if rows is None else rows])))

    def class_masses(self) -> Array:
        """Return the weight of each class in each part."""
        n_classes = self.target.n_classes
        cells = self.part_numbers * n_classes + self.target.codes[self.rows]
        return np.bincount(cells, self.weights, len(self.parts) * n_classes).reshape(-1, n_classes)

    def by_part(self) -> Iterator[tuple[Array, Responses]]:
        return zip(self.parts, self.outputs.on_test_rows, strict=True)

    @cached_property
    def repeats(self) -> list["TestRows"]:
        """The view of each repeat."""
        if len(self.repeat_sizes) == 1:
            return [replace(self)]  # a copy, or the view would hold itself and be freed late
        return [
            replace(
                self,
                parts=self.parts[start:end],
                split_positions=self.split_positions[start:end],
                repeat_sizes=[end - start],
                outputs=self.outputs.take(dict.fromkeys(range(start, end), slice(None))),
            )
            for start, end in pairwise([0, *np.cumsum(self.repeat_sizes)])
        ]

    def with_responses(self, by_part: Sequence[Responses]) -> "TestRows":
        """Return the view with other responses, which are given for its own parts."""
        return replace(self, outputs=Outputs(by_part))

    @cached_property
    def distinct_repeats(self) -> Array:
        """A number for each repeat, which is the same for repeats that divide the rows into the same folds."""
        if self.n_seeds:
            return np.arange(self.n_seeds)
        return _numbered([frozenset(np.sort(part).tobytes() for part in repeat.parts) for repeat in self.repeats])

    @cached_property
    def distinct_splits(self) -> Array:
        """A number for each part, which is the same for the copies of a fold in such repeats."""
        if self.distinct_repeats.max() + 1 == len(self.repeat_sizes):
            return np.arange(len(self.parts))
        repeats = np.repeat(self.distinct_repeats, self.repeat_sizes)
        return _numbered([(repeat, np.sort(part).tobytes()) for repeat, part in zip(repeats, self.parts, strict=True)])

    def difference_from(self, other: "TestRows") -> str | None:
        """Return what keeps two views from being paired entry by entry, or None."""
        if self.is_grouped != other.is_grouped or not np.array_equal(self.unit_of, other.unit_of):
            return "groups" if self.periods is None and other.periods is None else "times or groups"
        return None if np.array_equal(self.weight_of, other.weight_of) else "sample weights"


def _numbered(keys: list[Any]) -> Array:
    return codes_by_appearance(np.fromiter(keys, dtype=object))


def units_by_content(units: Array, *columns: Array) -> Array:
    """Number the entries' units by what they hold, so that random draws of them do not follow their names or order."""
    keys = np.zeros(len(units))
    for position, column in enumerate(columns):
        codes = np.unique(column, axis=0 if column.ndim > 1 else None, return_inverse=True)[1].ravel()
        keys = keys * 31 % 2**20 + np.random.default_rng(position).integers(2**20, size=codes.max() + 1)[codes]
    return np.asarray(np.argsort(np.argsort(np.bincount(units, keys), kind="stable"))[units])
