"""What kind of resampling a list of splits amounts to. It is read off the rows, so foreign splitters need no help."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data import RowSet, Split, Target


@dataclass(frozen=True)
class Design:
    """The facts about a list of splits on which the choice of an interval or a test depends."""

    kind: str  # "holdout", "kfold", "leave_one_out", "time_series", "subsampling" or "bootstrap"
    n_splits: int
    repeat_sizes: tuple[int, ...]  # the number of splits in each repeat
    n_train: float  # the mean number of distinct training rows
    n_test: float
    is_ordered: bool  # every test part comes after its training rows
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

    @classmethod
    def read(
        cls,
        splits: Sequence[Split],
        target: Target,
        is_stratified: bool,
        source: str,
        repeat_sizes: tuple[int, ...] = (),
    ) -> "Design":
        n = len(target.y)
        sizes, is_ordered, tested = [], True, np.zeros(n, dtype=np.intp)
        for split in splits:
            train, test = split.train.array(), split.test.array()
            sizes.append(split.train.size if split.train.is_bitmask else len(np.unique(train)))
            is_ordered = is_ordered and len(train) > 0 and bool(train.max() < test.min())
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
        if kind == "kfold" and not tested.all() and all(split.train.size + split.test.size == n for split in splits):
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
