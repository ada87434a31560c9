"""Training sets drawn with replacement."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._data import Array
from .._validation import check_count
from ._base import Layout, SeededSplitter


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

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of draws.

        Parameters
        ----------
        X : object, optional
            Ignored.
        y : object, optional
            Ignored.
        groups : object, optional
            Ignored.

        Returns
        -------
        int
            The number of pairs that ``split`` yields.
        """
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        """Yield (drawn rows, rows not drawn), both ascending.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows. Without groups, copies of a row stay together.
        y : array-like of shape (n_samples,), optional
            The target, by which the parts are stratified.
        groups : array-like of shape (n_samples,), optional
            Each row's subject. The rows of a group stay together.

        Yields
        ------
        tuple of two ndarrays
            The positions of the rows to fit on, and of those to score on.
        """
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
