"""What kind of resampling a list of splits amounts to. It is read off the rows, so foreign splitters need no help."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.arrays import Array, RowSet, Split

FINISHED_MODEL = "a test set for a finished model"  # the source of a design in which nothing was split or fitted


@dataclass(frozen=True)
class Design:
    """The facts about a list of splits on which the choice of an interval or a test depends."""

    kind: str  # "holdout", "kfold", "leave_one_out", "time_series", "subsampling" or "bootstrap"
    n_splits: int
    repeat_sizes: tuple[int, ...]  # the number of splits in each repeat
    n_train: float  # the mean number of distinct training rows
    n_test: float
    is_ordered: bool  # the rows are in time order: by their periods, or else by their positions
    tests_rows_once: bool
    is_stratified: bool
    source: str  # the splitter, in words
    seeds: tuple[Any, ...] = ()  # the names of two or more training runs, each of which is a repeat of the same splits

    @property
    def n_repeats(self) -> int:
        return len(self.repeat_sizes)

    @property
    def n_folds(self) -> int:
        return self.n_splits // self.n_repeats

    def with_seeds(self, seeds: tuple[Any, ...]) -> "Design":
        """Return the design in which these seeds, or a single run if there are none, have the splits of one of ours."""
        if not seeds and not self.seeds:
            return self
        sizes = self.repeat_sizes[: 1 if self.seeds else None] * max(len(seeds), 1)
        return replace(self, n_splits=sum(sizes), repeat_sizes=sizes, tests_rows_once=len(sizes) == 1, seeds=seeds)

    def without_rows(self, splits: Sequence[Split], is_dropped: Array, repeat_sizes: tuple[int, ...]) -> "Design":
        """Return the design that these of its splits would have if the dropped rows had never been there."""
        if self.is_ordered:
            kind = "holdout" if max(repeat_sizes) == 1 else self.kind
            return replace(self, kind=kind, n_splits=len(splits), repeat_sizes=repeat_sizes)
        of_one_seed = splits[: len(splits) // max(len(self.seeds), 1)]
        cut = [Split(train.where(~is_dropped), test.where(~is_dropped)) for train, test in of_one_seed]
        sizes = repeat_sizes[: 1 if self.seeds else None]
        return self.read(cut, int((~is_dropped).sum()), self.is_stratified, self.source, sizes).with_seeds(self.seeds)

    @classmethod
    def read(
        cls,
        splits: Sequence[Split],
        n_rows: int,
        is_stratified: bool,
        source: str,
        repeat_sizes: tuple[int, ...] = (),
        is_ordered: bool = False,
    ) -> "Design":
        sizes = []
        tested = np.zeros(max(split.test.array().max() for split in splits) + 1, dtype=np.intp)
        for split in splits:
            train, test = split.train.array(), split.test.array()
            sizes.append(np.count_nonzero(np.bincount(train)))
            tested[test] += 1
        repeat_sizes = repeat_sizes or find_repeats([split.test for split in splits])
        if len(splits) == 1:
            kind = "holdout"
        elif is_ordered:
            kind = "time_series"
        elif any(size < split.train.size for size, split in zip(sizes, splits, strict=True)):
            kind = "bootstrap"
        elif np.isin(tested, (0, len(repeat_sizes))).all():
            kind = "leave_one_out" if all(split.test.size == 1 for split in splits) else "kfold"
        else:
            kind = "subsampling"
        is_whole = all(split.train.size + split.test.size == n_rows for split in splits)
        if kind == "kfold" and np.count_nonzero(tested) < n_rows and is_whole:
            kind = "subsampling"  # a few test parts that happen not to overlap
        return cls(
            kind=kind,
            n_splits=len(splits),
            repeat_sizes=repeat_sizes,
            n_train=float(np.mean(sizes)),
            n_test=float(np.mean([split.test.size for split in splits])),
            is_ordered=is_ordered,
            tests_rows_once=bool(tested.max() == 1),
            is_stratified=is_stratified,
            source=source,
        )


def least_gap(splits: Sequence[Split], periods: Array) -> int:
    """Return the fewest periods between a training set and its test part; negative unless all splits look forward."""
    return int(min(periods[test.array()].min() - periods[train.array()].max() - 1 for train, test in splits))


def sizes_of_repeats(repeat_sizes: Sequence[int], kept_splits: Sequence[int]) -> tuple[int, ...]:
    """Return the number of splits in each repeat that has any, if only some splits are kept."""
    repeat_of_split = np.repeat(np.arange(len(repeat_sizes)), repeat_sizes)[kept_splits]
    return tuple(np.unique(repeat_of_split, return_counts=True)[1].tolist())


def find_repeats(parts: Sequence[RowSet]) -> tuple[int, ...]:
    """Return the lengths of equally long runs of parts that each partition the same rows; one run if there are none."""
    runs: list[bytes] = []
    lengths = [0]
    seen = np.zeros(max(int(part.array().max()) for part in parts) + 1, dtype=bool)
    for part in parts:
        rows = part.array()
        if seen[rows].any():
            runs.append(np.packbits(seen).tobytes())
            seen[:] = False
            lengths.append(0)
        seen[rows] = True
        lengths[-1] += 1
    runs.append(np.packbits(seen).tobytes())
    return tuple(lengths) if len(set(runs)) == len(set(lengths)) == 1 and lengths[0] > 1 else (len(parts),)
