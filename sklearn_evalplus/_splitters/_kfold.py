"""The splitters that draw many splits: k folds with an inner loop, and bootstrap samples."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._data.arrays import Array, codes_by_appearance
from .._validation import check_count, check_flag, check_option
from ._base import Layout, NestedSplit, SeededSplitter, assign_folds

_ATTEMPTS_AT_A_NEW_PARTITION = 60


class NestedKFold(SeededSplitter):
    """K-fold cross-validation, stratified and grouped, with inner folds for tuning.

    Parameters
    ----------
    n_splits : int, default=5
        The number of outer folds.
    inner : {"remaining", "single"} or int, default="remaining"
        ``"remaining"``: each other outer fold validates in turn, which lets outer folds share their fits. (Two outer
        folds leave only one, so each training half is then cut in two.) ``"single"``: the next fold validates and
        ``n_splits - 2`` folds train. An int: that many folds, drawn anew inside each outer training set.
    n_repeats : int, default=1
        The number of partitions. They all differ, unless the data allow too few.
    stratify : "auto" or bool, default="auto"
        ``"auto"`` stratifies class labels. ``True`` also stratifies a continuous target, by quantiles.
    shuffle : bool, default=True
        Whether to shuffle the rows, or the groups.
    random_state : int, RandomState or None, default=0
        Whatever its value, one splitter object always gives the same splits for the same data.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_evalplus import NestedKFold
    >>> split = next(NestedKFold(3, shuffle=False).split_nested(np.zeros((6, 1))))
    >>> split.test, split.inner[0]
    (array([0, 1]), (array([4, 5]), array([2, 3])))
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        inner: str | int = "remaining",
        n_repeats: int = 1,
        stratify: bool | str = "auto",
        shuffle: bool = True,
        random_state: Any = 0,
    ) -> None:
        super().__init__(stratify, random_state)
        check_count("n_splits", n_splits, 2)
        check_count("n_repeats", n_repeats, 1)
        check_flag("shuffle", shuffle)
        if isinstance(inner, str):
            check_option("inner", inner, ["remaining", "single"])
        else:
            check_count("inner", inner, 2)
        if inner == "single" and n_splits < 3:
            raise ValueError('inner="single" needs n_splits of at least 3: one fold each to train, validate and test.')
        if n_repeats > 1 and not shuffle:
            raise ValueError("n_repeats above 1 needs shuffle=True; otherwise every repeat is the same.")
        self.n_splits = n_splits
        self.inner = inner
        self.n_repeats = n_repeats
        self.shuffle = shuffle

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of outer splits, over all repeats."""
        return self.n_splits * self.n_repeats

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        """Yield the (train, test) positions of each outer fold. No group, nor any copy, is on both sides."""
        for folds in self._partitions(self._layout(X, y, groups)):
            for fold in range(self.n_splits):
                yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)

    def split_nested(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[NestedSplit]:
        """Yield each fold with ``train``, ``test`` and its (train, validation) pairs ``inner``, all as rows of X."""
        layout = self._layout(X, y, groups)
        for repeat, folds in enumerate(self._partitions(layout)):
            for fold in range(self.n_splits):
                train = np.flatnonzero(folds != fold)
                inner_folds = folds[train]
                if self.inner == "single":
                    validating = [(fold + 1) % self.n_splits]
                elif self.inner == "remaining" and self.n_splits > 2:
                    validating = [other for other in range(self.n_splits) if other != fold]
                else:
                    validating = list(range(2 if isinstance(self.inner, str) else self.inner))
                    rng = self._rng(2, repeat, fold) if self.shuffle else None
                    inner_folds = assign_folds(layout.subset(train), len(validating), rng)
                inner = [(train[inner_folds != other], train[inner_folds == other]) for other in validating]
                yield NestedSplit(train, np.flatnonzero(folds == fold), inner)

    def _partitions(self, layout: Layout) -> Iterator[Array]:
        seen = set()
        for repeat in range(self.n_repeats):
            rng = self._rng(1, repeat) if self.shuffle else None
            best = folds = assign_folds(layout, self.n_splits, rng)
            # A few groups may have one best partition. Loosen the balance, little by little, to find another.
            for attempt in range(_ATTEMPTS_AT_A_NEW_PARTITION if self.n_repeats > 1 else 0):
                signature = hash(codes_by_appearance(folds).tobytes())
                if signature not in seen:
                    seen.add(signature)
                    best = folds
                    break
                folds = assign_folds(layout, self.n_splits, rng, max(0, attempt - 5) / _ATTEMPTS_AT_A_NEW_PARTITION)
            yield best


class BootstrapSplit(SeededSplitter):
    """Draw rows, or whole groups, with replacement; the rows not drawn are the test part.

    A drawn set holds copies of rows. A search that cross-validates inside it puts copies on both sides and overrates
    flexible models; this package's own tuning keeps copies together.

    Parameters
    ----------
    n_splits : int, default=200
        The number of draws. One that leaves no row out is drawn again.
    stratify : "auto" or bool, default="auto"
        ``"auto"`` draws within classes. ``True`` also draws within the quantiles of a continuous target. A group
        counts as of its rarest class.
    random_state : int, RandomState or None, default=0
        Whatever its value, one splitter object always gives the same splits for the same data.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_evalplus import BootstrapSplit
    >>> drawn, left_out = next(BootstrapSplit().split(np.zeros((50, 1))))
    >>> len(drawn), len(set(drawn) | set(left_out))
    (50, 50)
    """

    def __init__(self, n_splits: int = 200, *, stratify: bool | str = "auto", random_state: Any = 0) -> None:
        super().__init__(stratify, random_state)
        check_count("n_splits", n_splits, 1, 200_000)
        self.n_splits = n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        """Yield (drawn rows, rows not drawn), both ascending. A group, or a row with its copies, is drawn whole."""
        layout = self._layout(X, y, groups)
        layout.require_units(2, "non-empty parts")
        units = np.arange(layout.n) if layout.groups is None else layout.groups
        pools = _pools(layout, units)
        for split in range(self.n_splits):
            rng = self._rng(split)
            times = np.ones(layout.n, dtype=np.intp)
            while times.all():
                drawn = np.concatenate([rng.choice(pool, len(pool)) for pool in pools])
                times = np.bincount(drawn, minlength=len(drawn))[units]
            yield np.repeat(np.arange(layout.n), times), np.flatnonzero(times == 0)


def _pools(layout: Layout, units: Array) -> list[Array]:
    """Return the units of each stratum; one pool if stratifying would leave nothing to chance."""
    rarest = np.zeros(units.max() + 1, dtype=np.intp)
    if layout.strata is not None:
        rarity = np.argsort(np.argsort(-np.bincount(layout.strata), kind="stable"))
        np.maximum.at(rarest, units, rarity[layout.strata])
    pools = [np.flatnonzero(rarest == stratum) for stratum in np.unique(rarest)]
    return pools if len(pools) < len(rarest) else [np.arange(len(rarest))]
