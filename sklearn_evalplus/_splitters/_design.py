"""What kind of resampling a list of splits amounts to. It is read off the rows, so foreign splitters need no help."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._data import Pair, RowSet, Target


@dataclass(frozen=True)
class Design:
    kind: str  # "holdout", "kfold", "leave_one_out", "time_series", "subsampling" or "bootstrap"
    n_splits: int
    n_repeats: int
    n_train: float  # the mean number of distinct training rows
    n_test: float
    is_ordered: bool  # every test part comes after its training rows
    tests_rows_once: bool
    is_stratified: bool
    source: str  # the splitter, in words

    @property
    def n_folds(self) -> int:
        return self.n_splits // self.n_repeats

    @classmethod
    def read(cls, pairs: Sequence[Pair], target: Target, is_stratified: bool, source: str) -> "Design":
        n = len(target.y)
        sizes, is_ordered, tested = [], True, np.zeros(n, dtype=np.intp)
        for pair in pairs:
            train, test = pair.train.array(), pair.test.array()
            sizes.append(pair.train.size if pair.train.is_bitmask else len(np.unique(train)))
            is_ordered = is_ordered and bool(train.max() < test.min())
            tested[test] += 1
        n_repeats = count_repeats([pair.test for pair in pairs])
        if len(pairs) == 1:
            kind = "holdout"
        elif is_ordered:
            kind = "time_series"
        elif any(size < pair.train.size for size, pair in zip(sizes, pairs, strict=True)):
            kind = "bootstrap"
        elif np.isin(tested, (0, n_repeats)).all():
            kind = "leave_one_out" if all(pair.test.size == 1 for pair in pairs) else "kfold"
        else:
            kind = "subsampling"
        if kind == "kfold" and not tested.all() and all(pair.train.size + pair.test.size == n for pair in pairs):
            kind = "subsampling"  # a few test parts that happen not to overlap
        n_test = float(np.mean([pair.test.size for pair in pairs]))
        tests_rows_once = bool(tested.max() == 1)
        n_train = float(np.mean(sizes))
        return cls(kind, len(pairs), n_repeats, n_train, n_test, is_ordered, tests_rows_once, is_stratified, source)


def count_repeats(parts: Sequence[RowSet]) -> int:
    """The number of equally long runs of parts that each partition the same rows; 1 if there is no such pattern."""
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
    return len(runs) if len(set(runs)) == len(set(lengths)) == 1 and lengths[0] > 1 else 1
